import subprocess
from pathlib import Path

import pytest
from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

from witnessbox import Client
from witnessbox.integrations.deepagents import WitnessboxSandbox

pytestmark = pytest.mark.anyio

# The suite expects what BaseSandbox itself does not do. The control below shows that on a backend of this machine.
FULL_PATHS = "BaseSandbox.glob returns full paths, and the suite expects relative ones."
FAIL_ON_ANY_BACKEND = {
    "test_glob": FULL_PATHS,
    "test_glob_basic_pattern": FULL_PATHS,
    "test_glob_hidden_files_explicitly": FULL_PATHS,
    "test_glob_with_character_class": FULL_PATHS,
    "test_glob_with_question_mark": FULL_PATHS,
    "test_glob_with_directories": "BaseSandbox.glob leaves out folders.",
    "test_write_existing_file_fails": "BaseSandbox.write replaces a file.",
}


class LocalSandbox(BaseSandbox):
    id = "local"

    def execute(self, command, *, timeout=None):
        done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return ExecuteResponse(done.stdout, done.returncode)

    def upload_files(self, files):
        for path, content in files:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(content)
        return [FileUploadResponse(path) for path, _ in files]

    def download_files(self, paths):
        return [FileDownloadResponse(path, Path(path).read_bytes()) for path in paths]


class TestSuite(SandboxIntegrationTests):
    @pytest.fixture(autouse=True)
    def expect_failure(self, request):
        if reason := FAIL_ON_ANY_BACKEND.get(request.node.originalname):
            request.applymarker(pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError))

    @pytest.fixture(scope="class")
    def sandbox(self):
        with Client() as client, client.sandboxes.create() as sandbox:
            yield WitnessboxSandbox(sandbox)


def test_the_expected_failures_also_fail_on_a_local_backend(tmp_path):
    def passes(name):
        try:
            getattr(TestSuite(), name)(LocalSandbox(), str(tmp_path / name))
        except AssertionError:
            return False
        return True

    sound = ["test_write_new_file", "test_glob_no_matches"]
    assert [name for name in (*sound, *FAIL_ON_ANY_BACKEND) if passes(name)] == sound


def test_a_timeout_and_a_denied_command_are_results(client):
    with client.sandboxes.create(allowed_commands=["sleep"]) as sandbox:
        backend = WitnessboxSandbox(sandbox, timeout=1)
        assert [backend.execute(each).exit_code for each in ("sleep 60", "id", "sleep 0")] == [124, 126, 0]
        assert backend.upload_files([("/etc/new", b"")])[0].error == "permission_denied"


def test_the_pages_agent_writes_into_the_sandbox(snippet, capsys):
    class Scripted(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

    call = {"name": "write_file", "args": {"file_path": "/work/greeting.txt", "content": "hello\n"}, "id": "1"}
    exec(snippet("deepagents.md"), {"model": Scripted(messages=iter([AIMessage("", tool_calls=[call]), "Done."]))})

    assert "+hello" in capsys.readouterr().out
