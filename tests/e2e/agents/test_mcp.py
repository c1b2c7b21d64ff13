"""`witnessbox mcp` as a real process, driven by the official client."""

import asyncio
import base64
import json
import signal
import subprocess
from contextlib import asynccontextmanager

import anyio
import pytest
from mcp import Client, StdioServerParameters

from e2e.checks.conftest import project, site_fixture  # noqa: F401
from e2e.support.harness import ROOT, WITNESSBOX, until
from e2e.support.pages import code_blocks

IMAGE = ROOT / "docs/guides/audit-report.png"


class Model:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    async def is_refused(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text

    async def sees(self, command):
        return (await self("run_command", command=command))["output"]

    async def until(self, tool, holds, **arguments):
        async with asyncio.timeout(60):
            while not holds(result := await self(tool, **arguments)):  # noqa: ASYNC110
                await asyncio.sleep(0.2)
        return result


@asynccontextmanager
async def served(person, *arguments, cwd=None):
    server = StdioServerParameters(
        command=str(WITNESSBOX), args=list(arguments), cwd=cwd, env={"KUBECONFIG": str(person.kubeconfig)}
    )
    async with Client(server) as client:
        yield Model(client)


def test_a_model_works_in_the_pages_configuration_and_a_person_approves(tenant, author, approver, tmp_path):
    (block,) = code_blocks((ROOT / "docs/integrations/mcp.md").read_text())
    (tmp_path / "stats.py").write_bytes(b"def double(x):\r\n    return x + 2\r\n")
    (tmp_path / "chart.png").write_bytes(IMAGE.read_bytes())

    async def main():
        async with served(author, *json.loads(block.content)["mcpServers"]["sandbox"]["args"], cwd=tmp_path) as model:
            tools = {each.name: each for each in (await model.client.list_tools()).tools}
            assert all(each.annotations and each.output_schema and each.description for each in tools.values())
            assert (len(tools), tools["read_file"].annotations.read_only_hint, tenant.list("Sandbox")) == (13, True, [])

            listing, found = await asyncio.gather(model("list_files"), model("search_files", pattern="x [+]"))
            assert [each["name"] for each in listing["entries"]] == ["chart.png", "stats.py"]
            assert found["output"].startswith("./stats.py:2:")
            await model("edit_file", path="stats.py", old_text=":\n    return x + 2", new_text=":\n    return x * 2")
            await model("write_file", path="/scratch/try.py", content="import stats; print(stats.double(21))")
            assert await model.sees("[[ -f stats.py ]] && PYTHONPATH=. python3 -B /scratch/try.py") == "42\n"
            assert (await model("read_file", path="stats.py", line=2))["text"] == "    return x * 2\r\n"
            (image,) = (await model.client.call_tool("read_file", {"path": "chart.png"})).content
            assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", IMAGE.read_bytes())

            assert "Write there." in await model.is_refused("write_file", path="/etc/motd", content="")
            await model.sees("curl -s https://example.org/")
            shown = await model.until("show_blocked", lambda result: len(result["blocked"]) == 2)
            assert {each["what"] for each in shown["blocked"]} == {"/etc/motd", "example.org:443"}
            return await model("diff", message="Double")

    proposal = asyncio.run(main())

    (sandbox,) = tenant.list("Sandbox")
    assert "+    return x * 2" in proposal["patch"]["output"]
    assert "deletionTimestamp" not in sandbox["metadata"]
    approved = approver.cli("approve", "--digest", proposal["digest"], "--to", str(tmp_path))
    assert (approved.returncode, b"x * 2" in (tmp_path / "stats.py").read_bytes()) == (0, True), approved.stderr


@pytest.mark.slow
def test_long_work_is_paged_reports_progress_and_can_be_cancelled(tenant, author):
    async def main():
        async with served(author, "mcp") as model:
            cut = await model("run_command", command="seq 20000; exit 3")
            assert (cut["exit_code"], cut["output"][-6:], "characters are cut" in cut["output"]) == (3, "20000\n", True)
            text, page = cut["output"][: cut["next_offset"]], cut
            while (page := await model("read_output", id=cut["id"], offset=page["next_offset"]))["output"]:
                text += page["output"]
            assert text.split() == [str(each) for each in range(1, 20001)]
            assert "longer one" in (await model("run_command", command="sleep 600", timeout=0.5))["note"]

            server = await model("run_command", command="echo listening; sleep 601", background=True)
            assert (await model.until("read_output", lambda page: page["output"], id=server["id"]))["is_running"]
            assert (await model("kill_command", id=server["id"]))["exit_code"] == 137

            with anyio.CancelScope() as scope:

                async def on_progress(*_):
                    scope.cancel()

                await model.client.call_tool(
                    "run_command", {"command": "touch begun; sleep 602"}, progress_callback=on_progress
                )
            await model.until(
                "run_command", lambda page: page["output"] == "begun\n", command="ls begun; pgrep -x sleep"
            )

    asyncio.run(main())
    until(lambda: not tenant.list("Sandbox"), "the sandbox to go with its client")


@pytest.mark.slow
def test_a_restore_brings_files_back_and_widens_nothing(tenant, author, tmp_path):
    (tmp_path / "notes").write_text("first\n")
    foreign = author.client.sandboxes.create(name="foreign")
    foreign.snapshot("foreign")
    foreign.delete(wait=60)

    async def main():
        async with served(
            author, "mcp", "--upload", str(tmp_path), "--writable", ".", "--allow", "example.org"
        ) as model:
            await model.sees("echo second > notes")
            saved = await model("snapshot")
            await model.sees("rm notes")
            await model("diff")
            assert saved["snapshot"] in await model.is_refused("restore", snapshot="foreign")
            author.client.sandboxes.list()[0].update(egress=[])

            restored = await model("restore", **saved)
            assert (await model.sees("cat notes"), (await model("show_blocked"))["allowed_hosts"]) == ("second\n", [])

            author.client.sandboxes.connect(restored["sandbox"]).delete(wait=60)
            assert "Call restore" in await model.is_refused("run_command", command="true")
            assert (await model.sees("cat notes"), (await model("show_blocked"))["allowed_hosts"]) == ("first\n", [])

    asyncio.run(main())
    until(lambda: not tenant.list("Sandbox"), "the sandboxes to go")
    assert [each.name for each in author.client.snapshots.list()] == ["foreign"]


@pytest.mark.slow
def test_a_check_gives_its_verdict_and_the_output_of_what_failed(tenant, author, project):  # noqa: F811
    project.check("one")
    project.pull_request(7, "echo none > works")

    async def main():
        async with served(author, "mcp") as model:
            assert "--check NAME" in await model.is_refused("run_check", name="pr")
        async with served(author, "mcp", "--check", "pr", "--check", "other") as model:
            assert "no WitnessCheck" in await model.is_refused("run_check", name="other")
            return await model("run_check", name="pr"), await model("run_check", name="pr", ref="refs/pull/7/head")

    base, broken = asyncio.run(main())
    assert (base["passed"], broken["passed"], "testing one" in broken["summary"]["output"]) == (True, False, True)


@pytest.mark.slow
@pytest.mark.parametrize("phase", ["Pending", "Running"])
def test_a_signal_deletes_the_sandbox(tenant, author, phase):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "run_command", "arguments": {"command": "sleep 600"}}},
    ]
    flags = ["--env-secret", "A=sandbox-missing/key"] * (phase == "Pending")
    command = [WITNESSBOX, "mcp", "--kubeconfig", author.kubeconfig, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        print(*(json.dumps({"jsonrpc": "2.0", **each}) for each in messages), sep="\n", file=server.stdin, flush=True)
        until(
            lambda: [each.get("status", {}).get("phase") for each in tenant.list("Sandbox")] == [phase], "the sandbox"
        )
        server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 143
    until(lambda: not tenant.list("Sandbox"), "the sandbox to go")
