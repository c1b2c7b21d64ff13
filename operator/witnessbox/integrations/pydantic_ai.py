"""A workspace backend for Pydantic AI."""

import asyncio
import errno
import math
import posixpath
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceCommand,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from witnessbox import (
    AsyncClient,
    AsyncSandbox,
    CommandTimeout,
    FileError,
    FileInfo,
    InputRefused,
    NotFound,
    SandboxEnded,
)
from witnessbox.integrations.conventions import as_os_errors, exit_code_of

__all__ = ["WitnessboxBackend"]

_PROVIDER = "witnessbox"
_MAX_OUTPUT_BYTES = 64 * 2**20  # What the SDK keeps of each stream.
_MAX_READ_BYTES = 256 * 2**20


class WitnessboxBackend:
    """Creates a Sandbox at its first use, or attaches to the one that `ref` names. It never deletes the Sandbox."""

    def __init__(self, client: AsyncClient, ref: WorkspaceRef | None = None, **fields: Any) -> None:
        """`fields` are those of `client.sandboxes.create`."""
        if ref and (ref.provider, ref.id.partition("/")[0]) != (_PROVIDER, client.namespace):
            raise ValueError(f"{ref.id} of {ref.provider} is no Sandbox in {client.namespace}. Use another client.")
        self._client = client
        self._ref = ref
        self._fields = fields
        self._opening: asyncio.Task[AsyncSandbox] | None = None
        self._working_dir = ""

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    async def sandbox(self) -> AsyncSandbox:
        """The Sandbox itself, as for `diff` or `delete`."""
        if self._opening is None or (self._opening.done() and (self._opening.cancelled() or self._opening.exception())):
            self._opening = asyncio.create_task(self._open())
        return await asyncio.shield(self._opening)  # If this caller is cancelled, the new Sandbox still gets its ref.

    async def working_dir(self) -> str:
        self._working_dir = self._working_dir or await self.realpath(".")
        return self._working_dir

    async def realpath(self, path: str) -> str:
        result = await self.run(["realpath", "-m", "--", path])
        if result.exit_code:
            raise OSError(f"{path} was not resolved. The sandbox must be able to run GNU realpath. {result.stderr}")
        return result.stdout.removesuffix("\n")

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,  # noqa: ASYNC109
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("Pass one line of text with shell=True, or a list of words without.")
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError("A timeout is a positive number of seconds, or None.")
        try:
            async with self._using() as sandbox:
                result = await sandbox.commands.run(command, env=env, timeout=timeout)
        except CommandTimeout as error:
            raise WorkspaceTimeoutError(str(error), stdout=error.result.stdout, stderr=error.result.stderr) from error
        except InputRefused as error:
            if (code := exit_code_of(error)) is None:
                raise
            return CommandResult(exit_code=code, stdout="", stderr=str(error))
        if result.truncated:
            raise WorkspaceOutputLimitError("The output is too long. Send it to a file.", limit=_MAX_OUTPUT_BYTES)
        return CommandResult(exit_code=result.exit_code, stdout=result.stdout, stderr=result.stderr)

    async def read_bytes(self, path: str) -> bytes:
        async with self._at(path) as sandbox:
            content = await sandbox.files.read(path, text=False, max_bytes=_MAX_READ_BYTES + 1)
        if len(content) > _MAX_READ_BYTES:
            raise OSError(errno.EFBIG, f"It is larger than {_MAX_READ_BYTES // 2**20} MiB. Split it", path)
        return content

    async def write_bytes(self, path: str, data: bytes) -> None:
        async with self._at(path) as sandbox:
            await sandbox.files.write(path, data, force=False)

    async def stat(self, path: str) -> FileEntry:
        async with self._at(path) as sandbox:
            return _entry(path, await sandbox.files.stat(path))

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        async with self._at(path) as sandbox:
            listed = {posixpath.join(path, each.name): each for each in await sandbox.files.list(path)}
            for link in [inner for inner, each in listed.items() if each.kind == "link"]:
                with suppress(NotFound, FileError):  # It leads nowhere, or in a circle.
                    listed[link] = await sandbox.files.stat(link)
        return [_entry(inner, each) for inner, each in listed.items()]

    async def make_dir(self, path: str) -> None:
        async with self._at(path) as sandbox:
            await sandbox.files.make_folder(path)

    async def remove(self, path: str) -> None:
        folder, name = posixpath.split(path.rstrip("/") or "/")  # A link itself is removed, not its target.
        target = posixpath.normpath(posixpath.join(await self.realpath(folder or "."), name))
        if f"{await self.working_dir()}/".startswith(posixpath.join(target, "")):
            raise ValueError(f"{path} is or holds the working folder, and cannot be removed.")
        async with self._at(path) as sandbox:
            await sandbox.files.remove(path, recursive=True)

    async def exists(self, path: str) -> bool:
        with suppress(NotADirectoryError):
            async with self._at(path) as sandbox:
                return await sandbox.files.exists(path)
        return False

    async def _open(self) -> AsyncSandbox:
        if self._ref is None:
            sandbox = await self._client.sandboxes.create(**self._fields)
            self._ref = WorkspaceRef(provider=_PROVIDER, id=_id_of(sandbox))
            return sandbox
        with suppress(NotFound):
            sandbox = await self._client.sandboxes.connect(self._ref.id.partition("/")[2].partition("/")[0])
            if _id_of(sandbox) == self._ref.id:
                return sandbox
        raise WorkspaceUnavailableError(f"The Sandbox {self._ref.id} no longer exists. Start a new workspace.")

    @asynccontextmanager
    async def _using(self) -> AsyncIterator[AsyncSandbox]:
        try:
            yield await self.sandbox()
        except SandboxEnded as error:
            raise WorkspaceUnavailableError(str(error)) from error

    @asynccontextmanager
    async def _at(self, path: str) -> AsyncIterator[AsyncSandbox]:
        async with self._using() as sandbox:
            with as_os_errors(path):
                yield sandbox


def _id_of(sandbox: AsyncSandbox) -> str:
    """It has the uid, as a later Sandbox can have the same name."""
    return f"{sandbox.namespace}/{sandbox.name}/{sandbox.manifest['metadata']['uid']}"


def _entry(path: str, info: FileInfo) -> FileEntry:
    size = info.size if info.kind == "file" else None
    return FileEntry(name=posixpath.basename(path), path=path, is_dir=info.kind == "folder", size=size)
