"""Lists a tree for a snapshot, and reads its files, whatever modes user code has given them."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple, Self

from witnessbox.changes.nofollow import closing_fd, open_folder
from witnessbox.sandbox.snapshot import rows
from witnessbox.sandbox.snapshot.rows import BLOCK_BYTES, MAX_DEPTH, Row

_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_FOLDER_ACCESS = stat.S_IRUSR | stat.S_IXUSR


class Entry(NamedTuple):
    row: Row
    path: str
    details: os.stat_result


class TreeReader:
    """A folder that its owner may not read is opened up, and gets its mode back when the reader is closed."""

    def __init__(self, top: str) -> None:
        self._path = top
        self._cleanup = ExitStack()
        self._first_links: dict[int, str] = {}  # By inode.
        self._parent: tuple[str, int] | None = None  # The folder of the file that was last read.

    def __enter__(self) -> Self:
        self._details = os.stat(self._path)
        if _is_closed(self._details):
            os.chmod(self._path, self._details.st_mode | _FOLDER_ACCESS)
            self._cleanup.callback(os.chmod, self._path, self._details.st_mode)
        self._top = self._cleanup.enter_context(closing_fd(os.open(self._path, os.O_RDONLY | os.O_DIRECTORY)))
        return self

    def __exit__(self, *_: object) -> None:
        if self._parent:
            os.close(self._parent[1])
        self._cleanup.close()

    def entries(self) -> Iterator[Entry]:
        yield _entry(rows.FOLDER, 0, "", "", self._details)
        yield from self._contents(self._top, "", depth=1)
        yield Entry(Row(rows.END), "", self._details)

    def read(self, block: Entry) -> bytes:
        folder, _, name = block.path.rpartition("/")
        if self._parent is None or self._parent[0] != folder:
            earlier, self._parent = self._parent, (folder, open_folder(self._top, folder))
            if earlier:
                os.close(earlier[1])
        with closing_fd(_open_file(self._parent[1], name, block.details)) as file:
            data = os.pread(file, block.row.size, block.row.offset)
        if len(data) != block.row.size:
            raise OSError(errno.EBUSY, "It changed while it was read", block.path)
        return data

    def _contents(self, folder: int, above: str, depth: int) -> Iterator[Entry]:
        for name in sorted(os.listdir(folder)):
            path, details = above + name, os.lstat(name, dir_fd=folder)
            if depth > MAX_DEPTH:
                raise OSError(errno.ENAMETOOLONG, f"It lies more than {MAX_DEPTH} folders deep", path)
            if stat.S_ISREG(details.st_mode):
                yield from self._file(folder, _entry(rows.FILE, depth, name, path, details, details.st_size))
            elif stat.S_ISLNK(details.st_mode):
                yield _entry(rows.LINK, depth, name, path, details, target=os.readlink(name, dir_fd=folder))
            elif stat.S_ISFIFO(details.st_mode):
                yield _entry(rows.PIPE, depth, name, path, details)
            elif stat.S_ISDIR(details.st_mode):
                yield _entry(rows.FOLDER, depth, name, path, details)
                if _is_closed(details):
                    _change_mode(folder, name, details.st_mode | _FOLDER_ACCESS)
                    self._cleanup.callback(self._close_folder, path, details.st_mode)
                with closing_fd(os.open(name, _READ | os.O_DIRECTORY, dir_fd=folder)) as inner:
                    yield from self._contents(inner, f"{path}/", depth + 1)

    def _file(self, folder: int, file: Entry) -> Iterator[Entry]:
        details = file.details
        if details.st_nlink > 1 and (first := self._first_links.setdefault(details.st_ino, file.path)) != file.path:
            yield file._replace(row=file.row._replace(kind=rows.HARD_LINK, target=first))
            return
        yield file
        has_holes = details.st_blocks * 512 < details.st_size
        for start, end in _extents(folder, file) if has_holes else [(0, details.st_size)]:
            for offset in range(start, end, BLOCK_BYTES):
                yield Entry(Row(rows.DATA, size=min(BLOCK_BYTES, end - offset), offset=offset), file.path, details)

    def _close_folder(self, path: str, mode: int) -> None:
        with suppress(OSError), closing_fd(open_folder(self._top, path)) as folder:
            os.fchmod(folder, mode)


def _entry(
    kind: str, depth: int, name: str, path: str, details: os.stat_result, size: int = 0, target: str = ""
) -> Entry:
    row = Row(kind, depth, name, stat.S_IMODE(details.st_mode), details.st_mtime_ns, size, 0, target)
    return Entry(row, path, details)


def _is_closed(folder: os.stat_result) -> bool:
    return folder.st_mode & _FOLDER_ACCESS != _FOLDER_ACCESS


def _extents(folder: int, file: Entry) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each part of a file that is not a hole."""
    with closing_fd(_open_file(folder, file.row.name, file.details)) as descriptor:
        end = 0
        while end < file.row.size:
            try:
                start = os.lseek(descriptor, end, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:  # Only a hole is left.
                    return
                raise
            yield start, (end := os.lseek(descriptor, start, os.SEEK_HOLE))


def _open_file(folder: int, name: str, details: os.stat_result) -> int:
    if details.st_mode & stat.S_IRUSR:
        return os.open(name, _READ, dir_fd=folder)
    _change_mode(folder, name, details.st_mode | stat.S_IRUSR)
    try:
        return os.open(name, _READ, dir_fd=folder)
    finally:
        _change_mode(folder, name, details.st_mode)


def _change_mode(folder: int, name: str, mode: int) -> None:
    # chmod by name would follow a link, and fchmod refuses the only kind of descriptor that needs no permission.
    with closing_fd(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)) as handle:
        os.chmod(f"/proc/self/fd/{handle}", mode)
