"""A gateway of a release that cannot read requests refuses the hosts that need that, and serves the others."""

import pytest

from e2e.support.harness import until
from releases import RELEASES

pytestmark = [pytest.mark.slow, pytest.mark.disruptive, pytest.mark.timeout(900)]


def test_it_refuses_a_credentials_host_and_a_host_with_methods(author, cluster, site, api, class_name, gateway):
    limited = f"elsewhere.{site.domain}"
    urls = [f"https://{api.host}/v1/digest", f"http://{limited}/v1/digest", f"http://{site.host}/"]
    sandbox = author.client.sandboxes.create(
        sandbox_class_name=class_name, credentials=["api"], egress=[f"GET {limited}", site.host]
    )

    def reached():
        return [sandbox.commands.run(["curl", "-sSf", url]).exit_code == 0 for url in urls]

    assert reached() == [True, True, True]
    with gateway.with_container(image=RELEASES[0].images(cluster).server):
        assert until(lambda: (found := reached())[-1] and found, "the old gateway to serve") == [False, False, True]
    until(lambda: all(reached()), "the new gateway to serve")
