"""The chart's values, as the gateway reads them."""

import pytest

from unit.repo.test_chart import rendered
from witnessbox.gateway.settings import GatewaySettings


def install(monkeypatch, *values):
    """Returns the gateway's settings, and the resources that it may read across the cluster."""
    objects = {(each["kind"], each["metadata"]["name"]): each for each in rendered(*values)}
    for variable in objects["Deployment", "witnessbox-gateway"]["spec"]["template"]["spec"]["containers"][0]["env"]:
        monkeypatch.setenv(variable["name"], variable.get("value", ""))
    rules = objects["ClusterRole", "witnessbox-gateway"]["rules"]
    return GatewaySettings(pod_name="a", ca_file=None), {name for rule in rules for name in rule["resources"]}


def test_the_bounds_and_the_cluster_ranges_arrive(monkeypatch):
    values = ("gateway.maxConnections=40", "gateway.socketBufferSize=1Mi", "egress.clusterRanges={192.0.2.0/24}")
    settings, _ = install(monkeypatch, *values)
    assert (settings.connection_limit, settings.socket_buffer_bytes) == (40, 2**20)
    assert list(map(str, settings.cluster_ranges)) == ["192.0.2.0/24"]


def test_values_that_lack_them_get_the_defaults(monkeypatch):
    values = ("gateway.maxConnections=null", "gateway.socketBufferSize=null", "egress.clusterRanges=null")
    assert install(monkeypatch, *values) == install(monkeypatch)


@pytest.mark.parametrize(("values", "may"), [([], True), (["namespaces={team}"], False)])
def test_an_installation_for_some_namespaces_reads_no_other_namespaces_services(monkeypatch, values, may):
    settings, readable = install(monkeypatch, *values)
    assert settings.may_list_services is ("services" in readable) is may


def test_the_gateway_may_read_the_listed_secrets_and_no_list_of_all(monkeypatch):
    values = ("credentials.secretNames={tokens}", "credentials.caSecret=ours")
    settings, _ = install(monkeypatch, *values)
    (role,) = (
        each for each in rendered(*values) if (each["kind"], each["metadata"]["name"]) == ("Role", "witnessbox-gateway")
    )
    named = {name for rule in role["rules"] if rule["resources"] == ["secrets"] for name in rule["resourceNames"]}
    assert (settings.credential_secrets, settings.ca_secret) == (("tokens", "witnessbox-conformance"), "ours")
    assert named == {"tokens", "ours", "witnessbox-conformance", "witnessbox-key", "witnessbox-proxy-ca"}
