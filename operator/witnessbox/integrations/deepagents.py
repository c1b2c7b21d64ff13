"""A backend for LangChain's deepagents."""

import errno

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from witnessbox import CommandTimeout, InputRefused, Sandbox
from witnessbox.integrations.conventions import NOT_ALLOWED, TIMED_OUT, errno_of, exit_code_of

__all__ = ["WitnessboxSandbox"]

_INVALID_PATH = "invalid_path"
_MAX_DOWNLOAD_BYTES = 256 * 2**20
_ERRORS = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "permission_denied",
    errno.EISDIR: "is_directory",
    errno.ENOTDIR: _INVALID_PATH,
    errno.EINVAL: _INVALID_PATH,
}


class WitnessboxSandbox(BaseSandbox):
    """Runs an agent's commands and file tools in a Sandbox, which stays the caller's to delete."""

    def __init__(self, sandbox: Sandbox, *, timeout: int = 600) -> None:
        """`timeout` is for a command that has none of its own, in seconds."""
        self._sandbox = sandbox
        self._timeout = timeout

    @property
    def id(self) -> str:
        return f"{self._sandbox.namespace}/{self._sandbox.name}"

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        seconds = self._timeout if timeout is None else timeout
        try:
            result = self._sandbox.commands.run(command, timeout=seconds or None, merge_stderr=True)
        except CommandTimeout as error:
            return ExecuteResponse(f"{error.result.stdout}\n{error}", TIMED_OUT, error.result.truncated)
        except InputRefused as error:  # The model can correct that.
            return ExecuteResponse(str(error), exit_code_of(error) or NOT_ALLOWED)
        return ExecuteResponse(result.stdout, result.exit_code, result.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, _INVALID_PATH)
        try:
            self._sandbox.files.write(path, content, force=False)
        except InputRefused as error:
            return FileUploadResponse(path, _code_of(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, error=_INVALID_PATH)
        try:
            content = self._sandbox.files.read(path, text=False, max_bytes=_MAX_DOWNLOAD_BYTES + 1)
        except InputRefused as error:
            return FileDownloadResponse(path, error=_code_of(error))
        if len(content) > _MAX_DOWNLOAD_BYTES:
            return FileDownloadResponse(path, error=f"It is larger than {_MAX_DOWNLOAD_BYTES // 2**20} MiB. Split it.")
        return FileDownloadResponse(path, content)


def _code_of(error: InputRefused) -> str:
    return _ERRORS.get(errno_of(error) or 0, str(error))
