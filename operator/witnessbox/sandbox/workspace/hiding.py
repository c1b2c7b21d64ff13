"""Lets a cached setup step see only the files that its key covers. No user code runs while these functions do."""

import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from witnessbox.changes.patch import folders_above
from witnessbox.sandbox.directories import remove

_FOLDER_MODE = 0o755


class HiddenWorkspace:
    def __init__(self, work: str, hidden: str, mounts: Collection[str], patterns: list[list[str]]) -> None:
        """Move all that is in `work` to `hidden`. The folders in `mounts` stay, empty."""
        self._work = work
        self._hidden = hidden
        self._shown = -1
        _move_out(work, hidden, [path for path in mounts if path != "."])
        self._files = [sorted(_matching(hidden, "", each)) for each in patterns]
        self.digests = list(map(self._digest_of, self._files))

    def show(self, step: int) -> None:
        """Copy in a step's files. After the last step, put the workspace back, over what the steps have left."""
        if step <= self._shown:
            return
        self._shown = step
        if step >= len(self._files):
            _move_over(self._hidden, self._work)
            return
        _make_folder(self._work)
        for path in self._files[step]:
            for above in folders_above(path):
                _make_folder(f"{self._work}/{above}")
            remove(copy := f"{self._work}/{path}")
            shutil.copy(f"{self._hidden}/{path}", copy, follow_symlinks=False)  # Not its times, which no key covers.

    def _digest_of(self, paths: list[str]) -> str:
        digest = hashlib.sha256()
        for path in paths:
            mode = os.lstat(place := f"{self._hidden}/{path}").st_mode
            if stat.S_ISLNK(mode):
                content = os.readlink(place)
            else:
                with open(place, "rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
            digest.update(os.fsencode(f"{path}\0{mode:o}\0{content}\0"))
        return digest.hexdigest()


def _matching(top: str, above: str, patterns: list[str]) -> Iterator[str]:
    """Yield the files and links that match a pattern, or lie in a folder that does."""
    for entry in os.scandir(f"{top}/{above}"):
        is_match = any(fnmatchcase(above + entry.name, each) or above + entry.name == each for each in patterns)
        if entry.is_dir(follow_symlinks=False):
            yield from _matching(top, f"{above}{entry.name}/", ["*"] if is_match else patterns)
        elif is_match:
            yield above + entry.name


def _move_out(folder: str, hidden: str, mounts: Collection[str]) -> None:
    os.mkdir(hidden)
    for name in os.listdir(folder):
        if below := [path.partition("/")[2] for path in mounts if path.partition("/")[0] == name]:
            _move_out(f"{folder}/{name}", f"{hidden}/{name}", list(filter(None, below)))
        else:
            shutil.move(f"{folder}/{name}", f"{hidden}/{name}")
    shutil.copymode(folder, hidden)
    with suppress(PermissionError):  # The kubelet's folders are root's, and the same for every commit.
        os.chmod(folder, _FOLDER_MODE)


def _move_over(hidden: str, folder: str) -> None:
    _make_folder(folder)
    for entry in list(os.scandir(hidden)):
        place = f"{folder}/{entry.name}"
        if entry.is_dir(follow_symlinks=False) and _is_folder(place):
            _move_over(entry.path, place)
        else:
            remove(place)
            shutil.move(entry.path, place)
    with suppress(PermissionError):
        shutil.copymode(hidden, folder)


def _make_folder(path: str) -> None:
    """Make sure of a folder that can be written to, in place of whatever a step has left there."""
    if not _is_folder(path):
        remove(path)
        os.mkdir(path, _FOLDER_MODE)
    with suppress(PermissionError):
        os.chmod(path, os.lstat(path).st_mode | stat.S_IRWXU)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
