"""The chart's own life: upgrade, failover, key rotation, uninstall and install, each under live sandboxes."""

import base64
import secrets

import pytest

from cluster import chart
from e2e.support.credentials import SECRET
from e2e.support.evidence import name_of, printed, saved
from e2e.support.harness import SYSTEM, Kube, events, outcome, reason, results, shell, until
from e2e.support.pools import Pool, start_of
from e2e.support.servers import Server

pytestmark = pytest.mark.disruptive

TWO_OF_EACH = "--set=operator.replicas=2,gateway.replicas=2"
ONCE = "echo ran >> /scratch/count; until [ -e /scratch/go ]; do sleep 0.1; done"
OPERATOR_LOG = ("logs", "--selector=app.kubernetes.io/component=operator")
ECHO = "curl -fsS -o /dev/null http://echo.witnessbox.internal/"


@pytest.fixture
def reinstall(cluster):
    """Before the tenant in a test's arguments, so that it is undone after the tenant has been cleaned up."""
    yield lambda *flags: chart.install(cluster.images, *flags)
    chart.install(cluster.images)


def start_held_run(tenant):
    return tenant.reaches(tenant.start_run(shell(ONCE, "once"), shell("cat /scratch/count", "count")), "Running")


def finish_held_run(tenant, run):
    tenant.kubectl("exec", run["status"]["podName"], "--", "touch", "/scratch/go")
    assert results(tenant.ended(run))["count"]["stdout"] == "ran\n"
    assert tenant.record(run)["spec"]["complete"]


@pytest.mark.slow
def test_sandboxes_run_on_through_an_upgrade_and_each_kind_of_failover(reinstall, tenant, author, operator, gateway):
    sandbox, run = author.client.sandboxes.create(), start_held_run(tenant)
    process = sandbox.commands.run(["cat"], background=True)
    sandbox.commands.run(ECHO, check=True)
    before = {pod["metadata"]["name"] for pod in (*operator.pods(), *gateway.pods())}

    # Every server is replaced, and new pods would get another runner than those that live.
    reinstall(TWO_OF_EACH, "--set-string=gateway.podAnnotations.new=yes,runnerImage.tag=next")
    assert not before & {pod["metadata"]["name"] for pod in (*operator.pods(), *gateway.pods())}
    for _ in range(10):  # Enough to meet both gateways.
        sandbox.commands.run(ECHO, check=True)
    until(
        lambda: sorted(operator.metrics(pod)["witnessbox_leader",] for pod in operator.pods()) == [0, 1], "one leader"
    )

    frozen = operator.leader()
    operator.system.kubectl("delete", "lease", "witnessbox-operator")
    assert until(operator.leader, "the Lease to be made anew")["metadata"]["name"] == frozen["metadata"]["name"]
    operator.signal(frozen, "SIGSTOP")  # As when its node is cut off: it neither renews nor lets go.
    second = operator.successor_of(frozen)
    sandbox.extend("1m")
    operator.signal(frozen, "SIGCONT")
    thawed = operator.system.wait(frozen, lambda pod: pod["status"]["containerStatuses"][0]["restartCount"])
    assert thawed["status"]["containerStatuses"][0]["lastState"]["terminated"]["exitCode"] == 1
    assert operator.leader()["metadata"]["name"] == second["metadata"]["name"]

    operator.system.delete("Pod", second["metadata"]["name"])
    operator.successor_of(second)
    finish_held_run(tenant, run)
    process.send_stdin("still here")
    process.close_stdin()
    assert process.wait().stdout == "still here"
    sandbox.delete()
    record = tenant.record(sandbox.manifest)
    assert (record["spec"]["complete"], len(events(record, "ALLOWED"))) == (True, 11)
    assert "The Lease was free" in str(operator.log_lines())  # Every line of which is JSON.


def test_a_new_key_serves_new_sandboxes_and_a_retired_one_ends_its_own(cluster, tenant, author):
    system = Kube(cluster, SYSTEM)
    secret, old = system.get("Secret", "witnessbox-key"), author.client.sandboxes.create()

    system.patch(secret, {"data": {f"{max(secret['data'])}-2": base64.b64encode(secrets.token_bytes(32)).decode()}})
    until(
        lambda: tenant.run(shell("true"), dryRun=True)["status"]["plan"]["keyID"] != old.status.plan.key_id, "a new key"
    )
    new = author.client.sandboxes.create()
    assert [each.commands.run(ECHO).exit_code for each in (old, new)] == [0, 0]

    system.patch(secret, {"data": dict.fromkeys(secret["data"])})
    assert reason(tenant.retired(old.manifest)) == "KeyRetired"
    assert new.commands.run(ECHO).exit_code == 0
    until(lambda: author.cli("audit", "export", "--signed").returncode == 0, "a StoreToken from the new key")


@pytest.mark.slow
def test_an_uninstall_leaves_only_the_users_data_and_an_install_can_serve_listed_namespaces(
    reinstall, cluster, new_tenant, new_class, operator, tmp_path
):
    tenant, unlisted, gone = new_tenant(), new_tenant(), new_tenant()
    new_class(warmPools=[{"namespace": tenant.namespace, "size": 1}])
    until(tenant.sandbox_pods, "a warm pod")
    holding = tenant.start_run(shell("touch /scratch/a"), artifacts={"paths": ["a"]})
    live = [tenant.reaches(tenant.sandbox(), "Running"), start_held_run(tenant)]
    tenant.ended(holding)
    key = saved(tenant, tmp_path / "key.pem", "audit", "key")

    chart.uninstall()

    try:
        assert [tenant.list(kind) for kind in ("Pod", "NetworkPolicy", "ResourceQuota", "StoreToken")] == [[]] * 4
        kept = [tenant.refresh(each) for each in (*live, holding)]
        assert [(reason(each), each["metadata"].get("finalizers")) for each in kept] == [
            ("Uninstalled", None),
            ("Uninstalled", None),
            ("Passed", None),
        ]
        assert [tenant.record(each)["spec"]["complete"] for each in kept] == [True] * 3
        system = Kube(cluster, SYSTEM)
        assert [system.list(kind) for kind in ("Deployment", "Job", "NetworkPolicy")] == [[]] * 3
        stays = [name_of(each) for kind in ("Secret", "PersistentVolumeClaim") for each in system.list(kind)]
        assert set(stays) - {SECRET} == {"witnessbox-signing-key", "witnessbox-store"}  # Other tests make that one.
    finally:
        reinstall(f"--set=namespaces={{{tenant.namespace},{gone.namespace}}}")

    # The rights in a listed namespace go with it, and then it must not hold up the others.
    gone.kubectl("delete", "rolebindings", "--all")
    operator.replace()
    ignored = unlisted.start_run(shell("true"))
    assert tenant.cli("run", "--", "true").returncode == 0
    printed(tenant, "artifacts", name_of(holding), tmp_path)
    until(lambda: printed(tenant, "audit", "verify", "--key", key).startswith("PASS  4 records"), "the last to close")
    assert outcome(tenant.refresh(live[1])) == ("ERROR", "Uninstalled")
    assert unlisted.refresh(ignored)["status"] == {"observedGeneration": -1}
    for server, verb, kind in (("operator", "create", "pods"), ("gateway", "get", "sandboxes")):
        asked = ("auth", "can-i", verb, kind, f"--as=system:serviceaccount:{SYSTEM}:witnessbox-{server}")
        assert [each.kubectl(*asked, check=False).stdout for each in (tenant, unlisted)] == ["yes\n", "no\n"]


@pytest.mark.slow
def test_a_secondary_installation_serves_its_own_namespaces_and_no_others(reinstall, cluster, new_tenant, operator):
    home, ours, theirs = new_tenant(), new_tenant(), new_tenant()
    second = Server(home, "operator")

    def install(namespace, *flags):
        values = [*chart.value_flags(cluster.images), f"--set=secondary=true,namespaces={{{namespace}}}"]
        home.helm("upgrade", "--install", "more", chart.CHART, *values, "--set=store.persistence.enabled=false", *flags)

    install(theirs.namespace)
    try:
        until(lambda: "serves every namespace" in str(home.kubectl(*OPERATOR_LOG, check=False)), "the refusal")
    finally:
        home.helm("uninstall", "more", "--wait")

    reinstall(f"--set=namespaces={{{ours.namespace}}}")
    with pytest.raises(AssertionError, match=r"witnessbox-operator-tenants.*exists"):
        install(ours.namespace)
    install(theirs.namespace, "--wait")
    try:
        with operator.stopped():
            waiting = ours.start_run(shell("true"))
            assert theirs.cli("run", "--", "sh", "-c", ECHO).returncode == 0
            with Pool.open(theirs, operator=second) as pool:
                pool.full()
                assert start_of(theirs.run(shell("true"), sandbox=pool.sandbox()))[0] == "Warm"
            assert ours.refresh(waiting)["status"] == {"observedGeneration": -1}
        assert outcome(ours.ended(waiting)) == ("PASS", "Passed")
        live = [each.reaches(each.sandbox(), "Running") for each in (ours, theirs)]
    finally:
        home.helm("uninstall", "more", "--wait")
    assert (reason(ours.refresh(live[0])), reason(theirs.refresh(live[1]))) == ("Running", "Uninstalled")
    assert [theirs.list(kind) for kind in ("Pod", "NetworkPolicy", "ResourceQuota")] == [[], [], []]

    install(theirs.namespace, "--wait")
    try:
        reinstall()
        until(lambda: "serves every namespace" in str(home.kubectl(*OPERATOR_LOG, check=False)), "it to give way")
    finally:
        home.helm("uninstall", "more", "--wait")
