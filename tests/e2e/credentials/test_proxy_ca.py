"""The proxy's CA is replaced while sandboxes use it, by the gateways or by an administrator."""

import json
import subprocess

import pytest

from cluster import chart
from e2e.support.harness import until

pytestmark = [pytest.mark.slow, pytest.mark.disruptive]

# It reads its trust once, and then makes a new connection for each line of input.
LONG_LIVED = """
import os, ssl, sys, urllib.request
context = ssl.create_default_context()
for _ in sys.stdin:
    request = urllib.request.Request(sys.argv[1], headers={"Authorization": os.environ["TOKEN"]})
    print(urllib.request.urlopen(request, context=context).status, flush=True)
"""


def test_it_rotates_with_no_break_and_an_administrator_can_bring_one(
    author, cluster, api, class_name, gateway, tmp_path
):
    system, url = gateway.system, f"https://{api.host}/v1/digest"

    def start():
        return author.client.sandboxes.create(sandbox_class_name=class_name, credentials=["api"])

    def start_with(is_wanted):
        return until(lambda: is_wanted((sandbox := start()).status.proxy_ca) and sandbox, "a sandbox with the next CA")

    def works(sandbox):
        return sandbox.commands.run(["curl", "-sSf", url]).exit_code == 0

    first = start()
    process = first.commands.run(["python3", "-c", LONG_LIVED, url], background=True)
    output = process.output()

    def goes_on():
        process.send_stdin("\n")
        return next(each.data for each in output if each.data.strip()).strip() == "200"

    assert goes_on()
    system.kubectl("annotate", "secret", "witnessbox-proxy-ca", "witnessbox.dev/rotate=now")
    second = start_with(lambda certificate: certificate != first.status.proxy_ca)
    assert (works(second), goes_on()) == (True, True)

    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=brought -keyout key -out certificate"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    system.kubectl("create", "secret", "tls", "brought", f"--key={tmp_path}/key", f"--cert={tmp_path}/certificate")
    try:
        chart.install(cluster.images, "--set=credentials.caSecret=brought")
        third = start_with(lambda certificate: certificate == (tmp_path / "certificate").read_text())
        assert (works(third), works(second), goes_on()) == (True, True, True)
    finally:
        chart.install(cluster.images)
        system.delete("Secret", "brought")

    system.kubectl("patch", "secret", "witnessbox-proxy-ca", "--patch", json.dumps({"data": None}))  # As after a leak.
    before = first.status.proxy_ca
    until(lambda: first.refresh().proxy_ca != before and works(first), "new commands to trust the new CA")
