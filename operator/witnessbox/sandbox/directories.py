"""Measures and empties folders in which user code may have created anything."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress


def empty(folder: str) -> None:
    """Delete everything in a folder. Call it only while no user code runs.

    Each subfolder is first moved to the top and made writable, so that neither its depth nor its mode can stop this.
    """
    _open_up(folder)
    pending = [entry.path for entry in os.scandir(folder)]
    while pending:
        path = pending.pop()
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            continue
        os.chmod(path, 0o700)
        for entry in list(os.scandir(path)):
            if entry.is_dir(follow_symlinks=False):
                os.chmod(entry.path, 0o700)
                pending.append(os.path.join(folder, os.urandom(16).hex()))
                os.rename(entry.path, pending[-1])
            else:
                os.unlink(entry.path)
        os.rmdir(path)


def empty_around(folder: str, mounts: Collection[str]) -> None:
    """As `empty`, but keep the folders at these relative paths, and those above them. They are emptied too."""
    if not mounts:
        empty(folder)
        return
    _open_up(folder)
    for entry in list(os.scandir(folder)):
        below = [path.partition("/")[2] for path in mounts if path.partition("/")[0] == entry.name]
        if below and entry.is_dir(follow_symlinks=False):
            empty_around(entry.path, list(filter(None, below)))
        else:
            remove(entry.path)


def remove(path: str) -> None:
    """Delete a file, a link or a whole folder, if there is one."""
    if os.path.isdir(path) and not os.path.islink(path):
        empty(path)
        os.rmdir(path)
    elif os.path.lexists(path):
        os.unlink(path)


def disk_usage(folders: Iterable[str], hidden_size: int = 0) -> Iterator[int]:
    """Yield the bytes that each entry takes. A folder in which files could be hidden counts as `hidden_size`."""
    pending, linked = list(folders), set()
    while pending:
        folder = pending.pop()
        try:
            for path, details in _entries(folder):
                if stat.S_ISDIR(details.st_mode):
                    pending.append(path)
                elif details.st_nlink > 1:
                    if details.st_ino in linked:
                        continue
                    linked.add(details.st_ino)
                yield details.st_blocks * 512
        except OSError:
            yield hidden_size if hidden_size and _could_hide_files(folder) else 0


def _open_up(folder: str) -> None:
    if (details := os.stat(folder)).st_uid == os.getuid():
        os.chmod(folder, stat.S_IMODE(details.st_mode) | stat.S_IRWXU)


def _entries(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                yield entry.path, entry.stat(follow_symlinks=False)


def _could_hide_files(folder: str) -> bool:
    """Return False for a folder that this uid can neither enter nor open up, such as one of root's."""
    try:
        return os.lstat(folder).st_uid == os.getuid() or os.access(folder, os.X_OK)
    except OSError:
        return True
