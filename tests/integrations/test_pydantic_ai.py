import pytest
from pydantic_ai.models.test import TestModel
from pydantic_ai.workspaces import WorkspaceUnavailableError
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

from witnessbox import AsyncClient
from witnessbox.integrations.pydantic_ai import WitnessboxBackend


@pytest.fixture(scope="module")
async def async_client():
    async with AsyncClient() as client:
        earlier = {each.name for each in await client.sandboxes.list()}
        yield client
        for sandbox in await client.sandboxes.list():
            if sandbox.name not in earlier:
                await sandbox.delete(wait=60)


class TestSuite(WorkspaceBackendSuite):
    @pytest.fixture(scope="class")
    def backend(self, async_client):
        return WitnessboxBackend(async_client)

    @pytest.fixture
    def fresh_backend(self, async_client):
        return lambda: WitnessboxBackend(async_client)

    @pytest.fixture
    def attach_backend(self, async_client):
        return lambda ref: WitnessboxBackend(async_client, ref)

    @pytest.fixture
    def destroy_environment(self):
        async def destroy(backend):
            await (await backend.sandbox()).delete()

        return destroy


@pytest.mark.anyio
async def test_a_ref_does_not_open_a_later_sandbox_of_the_same_name(async_client):
    first = WitnessboxBackend(async_client, name="reused")
    await (await first.sandbox()).delete(wait=60)
    await async_client.sandboxes.create(name="reused")
    with pytest.raises(WorkspaceUnavailableError):
        await WitnessboxBackend(async_client, first.ref).working_dir()


@pytest.mark.anyio
async def test_the_working_folder_cannot_be_removed_by_another_name(async_client):
    backend = WitnessboxBackend(async_client)
    home = await backend.working_dir()
    await backend.run(["ln", "-s", "/", "/tmp/top"])
    for path in (f"/{home}", f"/tmp/top{home}/", f"{home}/."):
        with pytest.raises(ValueError, match="working folder"):
            await backend.remove(path)
    await backend.remove("/tmp/top")


def test_the_pages_agent_runs_its_tool_in_the_sandbox(snippet, capsys):
    class Listing(TestModel):
        def gen_tool_args(self, _tool):
            return {"command": "whoami; ls"}

    code = snippet("pydantic-ai.md")
    with open("uploaded.txt", "w"):
        exec(code, {"model": Listing()})
    assert capsys.readouterr().out == '{"shell":"sandbox\\nuploaded.txt\\n"}\n'
