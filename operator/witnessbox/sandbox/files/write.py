"""Writes, appends to and removes files for a client, only inside the writable folders."""

import asyncio
import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from witnessbox.sandbox.files import jsonl
from witnessbox.sandbox.files.read import MAX_RECURSION_DEPTH
from witnessbox.sandbox.files.safe_paths import ResolvedPath, opened, resolve, translate_os_errors
from witnessbox.sandbox.process.disk_meter import DiskMeter
from witnessbox.sandbox.process.launcher import Launcher
from witnessbox.wire.messages.commands import MAX_RECORD_BYTES, AppendRecord, Entry, EntryKind, Put, Remove
from witnessbox.wire.messages.core import Action, Cause, Chunk, Done, Failed, Message
from witnessbox.wire.transport.channel import Channel, expect


class FileWriter:
    """Handles the requests that change files. A write outside the writable folders is recorded in the audit."""

    def __init__(self, launcher: Launcher, usage: DiskMeter) -> None:
        self._launcher = launcher
        self._usage = usage
        self._roots = launcher.folders.all

    async def put(self, _: Put, channel: Channel) -> Done:
        """Receive entries until Done. A file's Entry is followed by its Chunks and by a Done of its own."""
        await self._usage.refresh()
        await channel.send(Done())
        try:
            while not isinstance(message := await channel.receive(Message), Done):
                entry = expect(Entry, message)
                with translate_os_errors(entry.path):
                    await self._put_entry(entry, channel)
        except Failed as error:
            await channel.send(error.failure)
            # Discard the rest until the client disconnects. Closing a socket with unread data resets the connection,
            # and the client could lose the error.
            while True:
                await channel.receive_frame()
        return Done()

    async def append_record(self, request: AppendRecord) -> Message:
        try:
            jsonl.check_record(request.data)
        except ValueError as error:
            rule = f"A record is one JSON object of at most {MAX_RECORD_BYTES:,} bytes"
            self._deny(Cause.INVALID_RECORD, request.path, f"Nothing was appended: {error!s:.100}. {rule}.")
        await self._usage.refresh()
        with translate_os_errors(request.path), self._resolve_writable(request.path) as resolved:
            self._reserve_space(resolved, len(request.data))
            resolved.make_folders()
            with opened(resolved.name, resolved.folder, os.O_RDWR | os.O_APPEND | os.O_CREAT) as file:
                jsonl.append(file, request.data)
        return Done()

    async def remove(self, request: Remove) -> Message:
        with translate_os_errors(request.path), self._resolve_writable(request.path, follow_last=False) as resolved:
            if not resolved.rest:
                raise OSError(errno.EINVAL, "Name the folder itself, without '..'")
            await _remove(resolved.folder, resolved.name, MAX_RECURSION_DEPTH if request.recursive else 0)
        return Done()

    async def _put_entry(self, entry: Entry, channel: Channel) -> None:
        is_link = entry.kind is EntryKind.LINK
        with self._resolve_writable(entry.path, follow_last=not is_link) as start:
            if entry.kind is EntryKind.FOLDER:
                self._reserve_space(start, len(start.rest))
                return start.make_folders(including_last=True)
            # Write under a temporary name and then rename, so that a broken transfer leaves the old file as it was.
            temporary_name = f".witnessbox-{os.urandom(8).hex()}"
            try:
                if is_link:
                    os.symlink(entry.target, temporary_name, dir_fd=start.folder)
                else:
                    await self._receive(start, temporary_name, entry.mode, channel)
                # Resolve the path again, because user code may have changed it during the transfer.
                with self._resolve_writable(entry.path, follow_last=not is_link) as end:
                    if not end.rest:
                        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
                    end.make_folders()
                    os.rename(temporary_name, end.name, src_dir_fd=start.folder, dst_dir_fd=end.folder)
            finally:
                with suppress(OSError):
                    os.unlink(temporary_name, dir_fd=start.folder)

    async def _receive(self, resolved: ResolvedPath, temporary_name: str, mode: int | None, channel: Channel) -> None:
        """Receive a file's content. If `mode` is None, keep the mode of the file that it will replace."""
        with opened(temporary_name, resolved.folder, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as file:
            with suppress(OSError):
                mode = (
                    os.stat(resolved.name, dir_fd=resolved.folder, follow_symlinks=False).st_mode
                    if mode is None
                    else mode
                )
            os.fchmod(file, 0o644 if mode is None else mode & 0o777)
            while not isinstance(message := await channel.receive(Message), Done):
                left = memoryview(expect(Chunk, message).data)
                self._reserve_space(resolved, len(left))
                while left:
                    left = left[os.write(file, left) :]

    def _reserve_space(self, resolved: ResolvedPath, size: int) -> None:
        """Refuse a write that would fill the disk. The supervisor's own writes are never blocked."""
        self._launcher.control.raise_if_halted()
        if not any(map(resolved.is_within, self._launcher.folders.in_memory)) and not self._usage.reserve(size):
            raise OSError(errno.ENOSPC, "It does not fit in resources.scratchSize. Remove files, or raise that")

    @contextmanager
    def _resolve_writable(self, path: str, *, follow_last: bool = True) -> Iterator[ResolvedPath]:
        """Resolve a path, and raise Failed unless it leads into a writable folder."""
        self._launcher.control.raise_if_halted()
        with resolve(self._launcher.absolute(path), follow_last=follow_last) as resolved:
            if not any(map(resolved.is_within, self._roots)):
                leads = f"{path!r:.200}" + (f" leads to {resolved.path!r:.200}, which" if resolved.path != path else "")
                self._deny(Cause.PATH_NOT_ALLOWED, path, f"{leads} is not in {', '.join(self._roots)}. Write there.")
            yield resolved

    def _deny(self, cause: Cause, path: str, message: str) -> NoReturn:
        self._launcher.control.raise_if_halted()
        self._launcher.events.add(Action.DENIED, cause, subject=path)
        raise Failed(cause, message)


async def _remove(folder: int, name: str, depth: int) -> None:
    """Remove an entry. For a folder, first remove its contents, down to `depth` levels."""
    if not stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
        os.unlink(name, dir_fd=folder)
        return
    if depth:
        with opened(name, folder, os.O_RDONLY | os.O_DIRECTORY) as inner:
            for child in os.listdir(inner):
                await asyncio.sleep(0)
                with suppress(FileNotFoundError):
                    await _remove(inner, child, depth - 1)
    os.rmdir(name, dir_fd=folder)
