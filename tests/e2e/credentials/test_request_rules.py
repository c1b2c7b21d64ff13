"""methods and paths on an egress rule, and how they shrink on a live sandbox."""

import pytest

from e2e.support.harness import Rejected
from witnessbox import InputRefused

pytestmark = pytest.mark.slow


def status_of(sandbox, method, url):
    return sandbox.commands.run(f"curl -s --path-as-is -o /dev/null -w '%{{http_code}}' -X {method} {url}").stdout


def test_rules_on_requests_can_only_shrink(tenant, author, api, class_name):
    sandbox = author.client.sandboxes.create(sandbox_class_name=class_name, egress=[api.host])
    requests = [("GET", "/v1/digest"), ("POST", "/v1/digest"), ("GET", "/seen"), ("GET", "/v1/../seen")]

    def answers():
        return [status_of(sandbox, method, f"http://{api.host}{path}") for method, path in requests]

    assert (answers()[:3], sandbox.status.proxy_ca) == (["200"] * 3, None)

    sandbox.update(egress=[f"GET,HEAD {api.host}/v1/*"])
    assert answers() == ["200", "403", "403", "403"]
    # New commands trust the proxy, which in turn does not trust this server's certificate.
    assert [status_of(sandbox, method, f"https://{api.host}/v1/digest") for method in ("POST", "GET")] == ["403", "502"]

    for wider in ({}, {"methods": ["GET"]}, {"methods": ["POST"], "paths": ["/v1/*"]}):
        with pytest.raises(Rejected, match="egress can only shrink"):
            tenant.patch(sandbox.manifest, {"spec": {"egress": [{"host": api.host, **wider}]}})
    with pytest.raises(InputRefused, match=r"may not have .*\[GET /\*\]"):
        sandbox.update(egress=[f"GET {api.host}/*"])
    assert answers() == ["200", "403", "403", "403"]
    with pytest.raises(InputRefused, match="credentials can only shrink"):
        sandbox.update(credentials=["api"])


def test_a_class_can_let_a_registry_be_read_and_not_written(author, api, new_class):
    name = new_class(**api.class_spec(egress=[{"host": api.host, "methods": ["GET", "HEAD"]}]))
    common = ["run", "--no-workspace", "--class", name]
    install = f"pip install -q -i http://{api.host}/simple --trusted-host {api.host} greeting"

    refused = author.cli(*common, "--allow", api.host, "--", "true")
    allowed = author.cli(*common, "--allow", f"get {api.host}/simple/*", "--", *install.split())

    assert (refused.returncode, allowed.returncode) == (2, 0), refused.stderr + allowed.stderr
    assert "[GET,HEAD]" in refused.stdout + refused.stderr
