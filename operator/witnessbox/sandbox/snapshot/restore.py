"""Writes a tree from its packs. Call it only while no user code runs. No listing can make it write outside the tree."""

import os
import stat
from collections.abc import Awaitable, Callable
from contextlib import suppress

from witnessbox.changes.nofollow import closing_fd, opened_folder, opened_parent
from witnessbox.sandbox.directories import empty_around
from witnessbox.sandbox.snapshot import rows
from witnessbox.sandbox.snapshot.rows import MAX_DEPTH, Row
from witnessbox.wire.messages.snapshot import Tree

_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_CREATE_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


async def restore(tree: Tree, next_pack: Callable[[], Awaitable[bytes]]) -> None:
    """Raises OSError if the file system refuses an entry, and ValueError or TypeError for a malformed listing."""
    empty_around(tree.path, tree.mounts)
    with closing_fd(os.open(tree.path, os.O_RDONLY | os.O_DIRECTORY)) as top:
        writer, data = _TreeWriter(top), memoryview(b"")
        try:
            while True:
                for row in rows.decode(await next_pack()):
                    if row.kind == rows.END:
                        writer.finish()
                        return
                    if row.kind == rows.DATA:
                        data = data or memoryview(await next_pack())
                        writer.write(row, data[: row.size])
                        data = data[row.size :]
                    else:
                        writer.add(row)
        finally:
            writer.close()


class _TreeWriter:
    """An entry gets its mode and its time once all that is in it has been written."""

    def __init__(self, top: int) -> None:
        self._top = top
        self._open: list[tuple[int, Row]] = []  # The folders down to the latest entry, and that entry if it is a file.
        self._closed_folders: list[tuple[str, int]] = []  # They get their modes last, as a hard link may lead there.
        self._written_up_to = 0

    def add(self, row: Row) -> None:
        if row.depth == 0 and row.kind == rows.FOLDER and not self._open:
            self._open.append((os.dup(self._top), row))
            return
        if not 0 < row.depth <= min(len(self._open), MAX_DEPTH) or "/" in row.name or row.name in ("", ".", ".."):
            raise ValueError("an entry has no place in its tree")
        self._leave_to(row.depth)
        folder, name = self._open[-1][0], row.name
        if row.kind == rows.FILE:
            self._open.append((os.open(name, _CREATE_FILE, 0o600, dir_fd=folder), row))
            self._written_up_to = 0
        elif row.kind == rows.FOLDER:
            with suppress(FileExistsError):  # It is mounted, or is on the way to a mount.
                os.mkdir(name, 0o700, dir_fd=folder)
            self._open.append((os.open(name, _OPEN_FOLDER, dir_fd=folder), row))
        elif row.kind == rows.HARD_LINK:
            if ".." in row.target.split("/"):
                raise ValueError("a hard link leads out of its tree")
            with opened_parent(self._top, row.target) as (source, first):
                os.link(first, name, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)
        else:
            _add_link_or_pipe(folder, row)

    def write(self, block: Row, data: memoryview) -> None:
        if not self._open or len(data) != block.size:
            raise ValueError("a block has no file, or no data")
        self._written_up_to = block.offset
        while data:
            count = os.pwrite(self._open[-1][0], data, self._written_up_to)
            data, self._written_up_to = data[count:], self._written_up_to + count

    def finish(self) -> None:
        self._leave_to(0)
        for path, mode in self._closed_folders:
            with opened_folder(self._top, path) as folder:
                os.fchmod(folder, mode)

    def close(self) -> None:
        while self._open:
            os.close(self._open.pop()[0])

    def _leave_to(self, depth: int) -> None:
        while len(self._open) > depth:
            descriptor, row = self._open[-1]
            mode = row.mode
            if row.kind == rows.FILE and self._written_up_to != row.size:
                os.ftruncate(descriptor, row.size)
            elif row.kind == rows.FOLDER and mode & stat.S_IRWXU != stat.S_IRWXU:
                self._closed_folders.append(("/".join(each.name for _, each in self._open[1:]), mode))
                mode |= stat.S_IRWXU
            try:
                os.fchmod(descriptor, mode)
                os.utime(descriptor, ns=(row.mtime_ns, row.mtime_ns))
            except PermissionError:  # The kubelet made this folder, so it is root's.
                if mode != row.mode:
                    self._closed_folders.pop()
            os.close(self._open.pop()[0])


def _add_link_or_pipe(folder: int, row: Row) -> None:
    if row.kind == rows.LINK:
        os.symlink(row.target, row.name, dir_fd=folder)
    elif row.kind == rows.PIPE:
        os.mkfifo(row.name, dir_fd=folder)
        os.chmod(row.name, row.mode, dir_fd=folder)
    else:
        raise ValueError("an entry is of an unknown kind")
    os.utime(row.name, ns=(row.mtime_ns, row.mtime_ns), dir_fd=folder, follow_symlinks=False)
