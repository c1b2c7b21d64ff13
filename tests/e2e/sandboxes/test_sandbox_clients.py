"""A sandbox's life as the SDK sees it, and who gets in by which way."""

import asyncio
import json
import re
import subprocess
from datetime import timedelta

import pytest
import yaml

from e2e.support.harness import SYSTEM, restricted_pod, shell, until
from e2e.support.people import Person, recorded
from witnessbox import Client, ClusterError, InputRefused, NotFound, SandboxEnded, WitnessboxError
from witnessbox.client.sandboxes.commands import AsyncCommands
from witnessbox.client.transport.tunnel import TunnelPool

IN_A_POD = """
import sys, witnessbox
client = witnessbox.Client()
print(client.namespace, client.sandboxes.connect(sys.argv[1]).commands.run("echo reached").stdout)
"""


@pytest.fixture(scope="module")
def sandbox(regular):
    with regular.client.sandboxes.create() as made:
        yield made


def test_create_connect_list_extend_and_delete(author, tenant):
    sandboxes = author.client.sandboxes
    with sandboxes.create(name="mine", labels={"team": "a"}, ttl=timedelta(minutes=10)) as sandbox:
        expires_at = sandbox.status.expires_at
        with sandboxes.connect("mine") as guest:
            guest.files.write("note", "from a guest")
            assert guest.extend("5m") == expires_at + timedelta(minutes=5)
        assert sandbox.files.read("note") == "from a guest"
        assert sandbox.extend(0.5) == expires_at + timedelta(seconds=300.5)
        with pytest.raises(InputRefused, match=r"limits\.ttl"):
            sandbox.extend("24h")
        with pytest.raises(InputRefused, match="already exists"):
            sandboxes.create(name="mine")
        assert [[each.name for each in sandboxes.list(f"team={team}")] for team in "ab"] == [["mine"], []]

    with sandboxes.create(name="mine") as successor:
        for attempt in (lambda: sandbox.commands.run("true"), lambda: guest.extend("1m"), sandbox.refresh):
            with pytest.raises(SandboxEnded) as ended:
                attempt()
            assert ended.value.reason == "Deleted"
        sandbox.delete()
        assert not successor.files.exists("note")
    assert {"CREATED", "DELETED"} <= {event.action for event in sandbox.events()}
    with pytest.raises(NotFound):
        sandboxes.connect("another")


def test_the_async_client_does_the_same_and_extensions_add_up(author, tmp_path):
    async def scenario():
        async with author.async_client() as client, await client.sandboxes.create(upload=tmp_path) as sandbox:
            expires_at, guest = sandbox.status.expires_at, await client.sandboxes.connect(sandbox.name)
            await asyncio.gather(sandbox.extend("1m"), sandbox.extend("1m"), guest.extend("1m"))
            await sandbox.update(allowed_commands=["cat"])
            assert (await sandbox.refresh()).expires_at == expires_at + timedelta(minutes=3)
            assert (await guest.commands.run("cat given")).stdout == "text"
            assert [each.status.allowed_commands for each in await client.sandboxes.list()] == [["cat"]]

    (tmp_path / "given").write_text("text")
    asyncio.run(scenario())

    until(lambda: not author.client.sandboxes.list(), "the sandbox to go")


def test_a_create_that_fails_or_is_cancelled_leaves_nothing(author, tenant, tmp_path):
    waits_for_ever = {"config_map": "missing"}

    async def cancel_a_create():
        async with author.async_client() as client:
            creating = asyncio.create_task(client.sandboxes.create(name="cancelled", **waits_for_ever))
            await asyncio.to_thread(until, lambda: tenant.get("Sandbox", "cancelled"), "the resource")
            creating.cancel()
            await asyncio.wait([creating])
            assert creating.cancelled()

    for fields, error, words in [
        ({"sandbox_class_name": "missing", "wait": 1}, WitnessboxError, "missing"),
        ({"ttl": "9d"}, InputRefused, r"limits\.ttl"),
        ({"ttl": "soon"}, InputRefused, "such as 90s"),
        ({"resources": {"memroy": "1Gi"}}, InputRefused, "memroy"),
        ({"upload": tmp_path / "missing"}, InputRefused, "missing"),
        ({**waits_for_ever, "wait": 0.5}, ClusterError, "did not start"),
    ]:
        with pytest.raises(error, match=words):
            author.client.sandboxes.create(**fields)
    asyncio.run(cancel_a_create())

    until(lambda: not tenant.list("Sandbox") and not tenant.sandbox_pods(), "all to go")


def test_a_run_is_awaited_and_takes_no_commands(author, tmp_path):
    async def try_a_command():
        async with author.async_client() as client:
            run = await client.runs.create(witnesses=[shell("sleep 600")])
            with pytest.raises(WitnessboxError, match="takes no commands"):  # The SDK has no method that would ask.
                await AsyncCommands(TunnelPool(run._handle)).run("true")
            await run.delete()

    (tmp_path / "given").write_text("text")
    witnesses = [{"name": "reads", "command": ["cat", "given"], "timeout": 60}, shell("exit 1", "fails")]
    run = author.client.runs.create(upload=tmp_path, witnesses=witnesses)
    asyncio.run(try_a_command())
    status = run.wait()

    assert (status.verdict, [each.verdict for each in status.results]) == ("FAIL", ["PASS", "FAIL"])
    assert status.results[0].stdout == "text"
    assert status.digest and author.client.runs.connect(run.name).wait().digest == status.digest
    assert [event.subject for event in run.events() if event.action == "EXECUTED"] == ["reads", "fails"]


def test_a_token_opens_only_its_own_sandbox_and_a_viewer_has_none(sandbox, regular, tmp_path):
    viewer = Person(regular.tenant, "view", tmp_path).client.sandboxes

    with pytest.raises(ClusterError) as refused:
        viewer.connect(sandbox.name).commands.run("touch entered")
    assert refused.value.reason == "Forbidden"
    with regular.client.sandboxes.create() as other:
        readable_hash = viewer.connect(sandbox.name).manifest["metadata"]["annotations"]["witnessbox.dev/token-sha256"]
        for token in (other.token, readable_hash, "é"):
            with pytest.raises(ClusterError) as refused:
                viewer.connect(sandbox.name, token=token).commands.run("touch entered")
            assert refused.value.reason == "AccessDenied"

    assert not viewer.connect(sandbox.name, token=sandbox.token).files.exists("entered")


def test_an_administrator_who_impersonates_has_only_that_users_rights(sandbox, regular, cluster, tmp_path):
    kubeconfig = yaml.safe_load(cluster.kubectl("config", "view", "--flatten", "--minify").stdout)

    def acting_as(name):
        kubeconfig["users"][0]["user"]["as"] = name
        (tmp_path / "config").write_text(json.dumps(kubeconfig))
        return Client(regular.tenant.namespace, kubeconfig=str(tmp_path / "config")).sandboxes

    assert acting_as(regular.name).connect(sandbox.name).commands.run("echo reached").stdout == "reached\n"
    with pytest.raises(ClusterError, match='User "nobody" cannot get'):
        acting_as("nobody").connect(sandbox.name)


def test_a_plugins_token_that_the_api_server_rejects_is_replaced(sandbox, regular, tmp_path):
    kubeconfig, version = json.loads(regular.kubeconfig.read_text()), "client.authentication.k8s.io/v1beta1"
    for name, token in {"stale": "stale", "fresh": regular.token}.items():
        answer = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}
        (tmp_path / name).write_text(json.dumps(answer))
    script = ["-c", 'cd "$0" && cat stale && cp fresh stale', str(tmp_path)]
    kubeconfig["users"][0]["user"] = {"exec": {"apiVersion": version, "command": "sh", "args": script}}
    (tmp_path / "config").write_text(json.dumps(kubeconfig))

    with Client(kubeconfig=str(tmp_path / "config")) as client:
        assert client.sandboxes.connect(sandbox.name).commands.run("echo reached").stdout == "reached\n"


def test_a_guest_whose_token_was_withdrawn_gets_another(sandbox, regular):
    with regular.client.sandboxes.connect(sandbox.name) as guest:
        guest.commands.run("true")
    first, keys = guest.token, [key for key in guest.manifest["metadata"]["annotations"] if key.startswith("token.")]
    regular.tenant.patch(guest.manifest, {"metadata": {"annotations": dict.fromkeys(keys)}})

    assert guest.commands.run("true").exit_code == 0
    assert guest.token != first


def test_the_gateway_is_reached_at_a_url(sandbox, regular, cluster):
    scope = ["--kubeconfig", cluster.kubeconfig, "--namespace", SYSTEM]
    command = [cluster.bin / "kubectl", *scope, "port-forward", "deploy/witnessbox-gateway", ":8080", ":9090"]
    with subprocess.Popen([*command, "--address=127.0.0.1"], stdout=subprocess.PIPE, text=True) as kubectl:
        try:
            addresses = [re.search(r"127\S+", kubectl.stdout.readline())[0] for _ in range(2)]
            gateway, monitoring = (
                Client(kubeconfig=str(regular.kubeconfig), gateway_url=f"http://{address}").sandboxes
                for address in addresses
            )
            assert gateway.connect(sandbox.name).commands.run("echo reached").stdout == "reached\n"
            with pytest.raises(ClusterError, match="not as a gateway"):
                monitoring.connect(sandbox.name).commands.run("true")
        finally:
            kubectl.kill()


@pytest.mark.slow
def test_a_pod_uses_its_service_account(sandbox, regular, cluster):
    command, tenant = ["python3", "-c", IN_A_POD, sandbox.name], regular.tenant
    pod = tenant.create("Pod", spec=restricted_pod(cluster.images.server, command, serviceAccountName=regular.account))

    tenant.wait(pod, lambda found: found["status"]["phase"] in ("Succeeded", "Failed"))

    assert tenant.log(pod["metadata"]["name"], "main").strip() == f"{tenant.namespace} reached"


@pytest.mark.disruptive
def test_commands_and_their_whole_output_outlive_a_gateway(author, gateway):
    lines = []

    def on_line(line):
        lines.append(line)
        if line == "1000":
            gateway.kill()

    with author.client.sandboxes.create() as sandbox:
        background = sandbox.commands.run("cat", background=True)
        background.send_stdin("before ")
        # More than the sandbox holds for a reader, so the command is still running.
        result = sandbox.commands.run("seq 600000", on_stdout=on_line)
        background.send_stdin("after")
        background.close_stdin()

        assert lines == [str(number + 1) for number in range(600000)]
        assert (result.exit_code, result.truncated) == (0, False)
        assert background.wait().stdout == "before after"
        sandbox.commands.run("true")
        assert recorded(sandbox, "EXECUTED", "Exec", "true") == [("Exec", each) for each in ("cat", "seq", "true")]
