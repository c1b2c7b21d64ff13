"""Files in a sandbox. A relative path starts where commands do, and `~` stands for HOME."""

import asyncio
import codecs
import errno
import io
import json
import os
import posixpath
import secrets
import stat
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any, Literal, cast, overload

from witnessbox.client.errors import FileError, InputRefused, NotFound, SandboxViolation, local_files
from witnessbox.client.specs import LocalPath
from witnessbox.client.transport.tunnel import Tunnel, TunnelPool
from witnessbox.client.workspace.local_files import Destination, pieces_of, walk
from witnessbox.wire.messages import commands
from witnessbox.wire.messages.commands import ANY_DEPTH, Entry, EntryKind
from witnessbox.wire.messages.core import Cause, Chunk, Done, Message
from witnessbox.wire.transport.channel import expect

_LATEST_TIME = 2**33


@dataclass(frozen=True)
class FileInfo:
    name: str
    kind: Literal["file", "folder", "link", "other"]
    size: int
    mode: int
    modified: datetime


class AsyncFiles:
    def __init__(self, tunnels: TunnelPool) -> None:
        self._tunnels = tunnels

    @overload
    async def read(self, path: str, *, text: Literal[True] = ..., max_bytes: int | None = ...) -> str: ...
    @overload
    async def read(self, path: str, *, text: Literal[False], max_bytes: int | None = ...) -> bytes: ...
    async def read(self, path: str, *, text: bool = True, max_bytes: int | None = None) -> str | bytes:
        """A file, or only its first `max_bytes`, as UTF-8 text or as bytes. For a large one, use `download`."""
        if max_bytes is not None and max_bytes < 0:
            raise InputRefused(f"max_bytes is {max_bytes}. Give 0 or more, or leave it out to read the whole file.")
        content, is_cut = io.BytesIO(), False
        with Destination(content) as target:
            async with aclosing(self._get(path, 0, with_contents=True)) as messages:
                async for message in messages:
                    target.take(message, path)
                    if is_cut := max_bytes is not None and content.tell() > max_bytes:
                        content.truncate(max_bytes)
                        break
        if not text:
            return content.getvalue()
        try:  # The cut may fall inside a character, which is then left out.
            return codecs.getincrementaldecoder("utf-8")().decode(content.getvalue(), final=not is_cut)
        except UnicodeDecodeError as error:
            raise FileError(f"{path!r} is not UTF-8 text. Read it with text=False.", errno=errno.EILSEQ) from error

    async def write(
        self, path: str, content: str | bytes | IO[bytes], *, mode: int | None = None, force: bool = True
    ) -> None:
        """Replace a file, all at once. Missing folders are made. By default it keeps its mode.

        Without `force`, a file that its mode makes read-only is refused, as it is for a program that opens it.
        """
        with suppress(NotFound):
            if not (force or (await self.stat(path)).mode & stat.S_IWUSR):
                raise FileError(f"{path!r} is read-only. Change its mode first.", errno=errno.EACCES)
        data = content.encode() if isinstance(content, str) else content
        source = io.BytesIO(data) if isinstance(data, bytes | bytearray | memoryview) else data
        await self._put([Entry(os.fspath(path), EntryKind.FILE, mode=mode)], pieces_of(source))

    async def make_folder(self, path: str) -> None:
        """Make a folder, and those above it that are missing. It may exist already."""
        if await self._kind_of(path) not in (None, EntryKind.FOLDER):
            raise FileError(f"{path!r} exists, and is not a folder. Remove it first.", errno=errno.EEXIST)
        await self._put([Entry(os.fspath(path), EntryKind.FOLDER)], iter(()))

    async def upload(self, source: LocalPath, path: str) -> None:
        """Copy a file or a folder of this machine to `path`, in constant memory."""
        await self._put([], walk(Path(source), os.fspath(path)))

    async def download(self, path: str, destination: LocalPath | IO[bytes]) -> list[str]:
        """Copy a file or a folder to `destination`, in constant memory. Returns the unsafe paths that it left out."""
        is_path = isinstance(destination, str | os.PathLike)
        with local_files(), Destination(destination) as target:
            async with aclosing(self._get(path, ANY_DEPTH if is_path else 0, with_contents=True)) as messages:
                async for message in messages:
                    target.take(message, path)
        return target.left_out

    async def stat(self, path: str) -> FileInfo:
        """The kind, size, mode and time of what is at that path. Links are followed."""
        entry, *_ = [expect(Entry, each) async for each in self._get(path, 0, with_contents=False)]
        return _info(entry, posixpath.normpath(path))

    async def exists(self, path: str) -> bool:
        """Whether there is anything at that path. Links are followed."""
        return await self._kind_of(path) is not None

    async def is_folder(self, path: str) -> bool:
        """Whether that path is a folder, or a link to one."""
        return await self._kind_of(path) == EntryKind.FOLDER

    async def remove(self, path: str, *, recursive: bool = False) -> None:
        """Remove a file, a link or an empty folder; or with `recursive`, any folder."""
        await self._tunnels.ask(commands.Remove(os.fspath(path), secrets.token_hex(8), recursive), Done)

    async def append_jsonl(self, path: str, record: Mapping[str, Any]) -> None:
        """Append one JSON object of at most 8,192 bytes as a line. Anything else raises SandboxViolation."""
        try:
            plain = dict(record) if isinstance(record, Mapping) else record
            line = json.dumps(plain, ensure_ascii=False, separators=(",", ":")).encode()
        except (TypeError, ValueError, RecursionError) as error:
            message = f"Nothing was appended, as the record is not JSON: {error!s:.200}."
            raise SandboxViolation(message, Cause.INVALID_RECORD) from error
        # A record that is too long is sent anyway, so that the sandbox refuses it and audits the refusal.
        request = commands.AppendRecord(os.fspath(path), secrets.token_hex(8), line[: commands.MAX_RECORD_BYTES + 1])
        await self._tunnels.ask(request, Done)

    async def list(self, path: str = ".") -> list[FileInfo]:
        """What is in a folder, by name."""
        folder, *entries = [expect(Entry, each) async for each in self._get(path, 1, with_contents=False)]
        if folder.kind is not EntryKind.FOLDER:
            raise FileError(f"{path!r} is not a folder. List the one that it is in.", errno=errno.ENOTDIR)
        return [_info(entry, entry.path) for entry in entries]

    async def _kind_of(self, path: str) -> str | None:
        try:
            return (await self.stat(path)).kind
        except NotFound:
            return None

    async def _get(self, path: str, depth: int, *, with_contents: bool) -> AsyncGenerator[Message]:
        """Yields each Entry, and after a file's its Chunks and their Done."""
        async with self._tunnels.exchange(commands.Get(os.fspath(path), depth, with_contents), Entry) as (
            tunnel,
            first,
        ):
            message: Message = first
            while not isinstance(message, Done):
                yield (entry := expect(Entry, message))
                if with_contents and entry.kind is EntryKind.FILE:
                    while not isinstance(message := await tunnel.receive(), Done):
                        yield expect(Chunk, message)
                    yield message
                message = await tunnel.receive()
            tunnel.is_reusable = True

    async def _put(self, first: Iterable[Message], rest: Iterator[Message]) -> None:
        async with self._tunnels.exchange(commands.Put(), Done) as (tunnel, _):
            answer = asyncio.create_task(tunnel.receive())
            try:
                for message in first:
                    await tunnel.send(message)
                await _send_all(tunnel, rest, answer)
                expect(Done, await answer)
            finally:
                answer.cancel()
                await asyncio.gather(answer, return_exceptions=True)
            tunnel.is_reusable = True


def _info(entry: Entry, path: str) -> FileInfo:
    modified = datetime.fromtimestamp(min(max(entry.modified, 0), _LATEST_TIME), UTC)
    return FileInfo(posixpath.basename(path), cast(Any, str(entry.kind)), entry.size, entry.mode or 0, modified)


async def _send_all(tunnel: Tunnel, messages: Iterator[Message], answer: asyncio.Task[Message]) -> None:
    while not answer.done():  # An early answer is a refusal.
        tunnel.expects_answer = False  # The source may be a pipe, which can take any time.
        with local_files():
            message = await asyncio.to_thread(next, messages, None)
        tunnel.expects_answer = True
        await tunnel.send(message or Done())
        if message is None:
            return
