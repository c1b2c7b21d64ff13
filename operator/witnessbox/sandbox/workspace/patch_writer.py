"""Writes the patch for the paths that `diff_scan` found.

Each file is read only once, so its blob id and its hunks agree even if user code is still writing to it.
"""

import errno
import os
import subprocess
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO

from witnessbox.changes import hunks
from witnessbox.changes.nofollow import BlockedPathError, git_mode, open_file, opened_parent, read_state, read_up_to
from witnessbox.changes.patch import (
    LINK,
    MAX_FILE_BYTES,
    MAX_FILES,
    MAX_NEW_BYTES,
    MAX_PATCH_BYTES,
    MAX_PATCH_LINES,
    Action,
    FileChange,
    blob_id,
    render,
)
from witnessbox.sandbox.workspace.diff_scan import ChangedPath
from witnessbox.sandbox.workspace.limits import Deadline, attribute_errors_to, too_large
from witnessbox.wire.messages.core import Cause, Failed

_BINARY_PROBE_BYTES = 8000  # Like git, call a file binary if it has a NUL byte within this many bytes.
_MAX_SHOWN_REMOVAL_BYTES = 2**20
_MAX_DIFF_LINES = 400_000  # Git needs about 150 bytes of memory for each line that it compares.


@dataclass(frozen=True)
class _FileVersion:
    """A file or a link as it is in the baseline or in /work."""

    mode: int
    id: str
    content: bytes | None  # None for a file of the baseline that is too large to keep in memory.


@dataclass(frozen=True)
class Comparison:
    """Two open folders, and the paths in which they seemed to differ."""

    baseline: int
    work: int
    changed_paths: list[ChangedPath]


def write_patch(
    comparisons: list[Comparison], output: IO[bytes], private: str, deadline: Deadline
) -> list[tuple[str, Action]]:
    """Write one patch for all comparisons, and return what it does to each path.

    `private` is a folder for temporary files, hidden from user code.
    """
    found = [(changed, each.baseline, each.work) for each in comparisons for changed in each.changed_paths]
    _check_sizes({changed.path: changed.size or 0 for changed, _, _ in found})
    patch = _PatchBuilder(output)
    for changed, baseline, work in sorted(found, key=lambda each: os.fsencode(each[0].path)):
        try:
            deadline.check()
            with attribute_errors_to(changed.path):
                old = _old_version(baseline, changed.path) if changed.in_baseline else None
                new = None if changed.size is None else _new_version(work, changed.path)
            patch.count_new_bytes(changed.path, len(new.content or b"") if new else 0)
            for sides in _version_pairs(old, new):
                patch.add(_make_change(changed.path, *sides, private, deadline))
        except (TimeoutError, subprocess.TimeoutExpired) as error:
            raise too_large(f"takes more than {deadline.seconds} s to compare", {changed.path: 1}) from error
    return patch.files


class _PatchBuilder:
    """Collects the parts of a patch, and raises Failed as soon as the patch exceeds a limit."""

    def __init__(self, output: IO[bytes]) -> None:
        self.files: list[tuple[str, Action]] = []
        self._text = output
        self._lines = self._new_bytes = 0
        self._sizes: dict[str, int] = {}
        self._part_sizes: Counter[str] = Counter()

    def count_new_bytes(self, path: str, size: int) -> None:
        """Check the size limits again with the size that was read, because the file may have grown since the scan."""
        self._sizes[path] = size
        self._new_bytes += size
        if size > MAX_FILE_BYTES or self._new_bytes > MAX_NEW_BYTES:
            _check_sizes(self._sizes)

    def add(self, change: FileChange) -> None:
        self._text.write(part := render(change))
        self.files.append((change.path, change.action))
        self._lines += part.count(b"\n")
        self._part_sizes[change.path] += len(part)
        if len(self.files) > MAX_FILES:
            raise too_large(f"has more than {MAX_FILES:,} files", dict.fromkeys(self._sizes, 1))
        if self._text.tell() > MAX_PATCH_BYTES or self._lines > MAX_PATCH_LINES:
            raise too_large(f"has more than {MAX_PATCH_BYTES:,} bytes or {MAX_PATCH_LINES:,} lines", self._part_sizes)


def _check_sizes(sizes: dict[str, int]) -> None:
    if oversized := {path: size for path, size in sizes.items() if size > MAX_FILE_BYTES}:
        raise too_large(f"has a file of more than {MAX_FILE_BYTES:,} bytes", {max(oversized, key=sizes.__getitem__): 1})
    if sum(sizes.values()) > MAX_NEW_BYTES:
        raise too_large(f"has more than {MAX_NEW_BYTES:,} bytes in its new and modified files", sizes)


def _old_version(baseline: int, path: str) -> _FileVersion | None:
    with opened_parent(baseline, path) as (folder, name):
        if os.lstat(name, dir_fd=folder).st_size > MAX_FILE_BYTES and (state := read_state(folder, name)):
            return _FileVersion(state.mode, state.id, None)
        return _read_version(folder, name)


def _new_version(work: int, path: str) -> _FileVersion | None:
    with suppress(FileNotFoundError, BlockedPathError), opened_parent(work, path) as place:
        return _read_version(*place)
    return None


def _read_version(folder: int, name: str) -> _FileVersion:
    try:
        mode, content = LINK, os.readlink(os.fsencode(name), dir_fd=folder)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        with open_file(folder, name) as file:
            mode, content = git_mode(os.fstat(file.fileno())), read_up_to(file, MAX_FILE_BYTES)
    return _FileVersion(mode, blob_id(content), content)


def _version_pairs(
    old: _FileVersion | None, new: _FileVersion | None
) -> Iterator[tuple[_FileVersion | None, _FileVersion | None]]:
    """Yield the old and new version for each FileChange. A change between file and link needs two of them."""
    if old and new and (old.mode == LINK) != (new.mode == LINK):
        yield from ((old, None), (None, new))
    elif old != new:
        yield old, new


def _make_change(
    path: str, old: _FileVersion | None, new: _FileVersion | None, private: str, deadline: Deadline
) -> FileChange:
    """Describe the difference between two versions, as text hunks if possible and otherwise as binary data."""
    action: Action = "create" if not old else "modify" if new else "delete"
    old_mode, old_id, before = (old.mode, old.id, old.content) if old else (None, None, b"")
    new_mode, new_id, after = (new.mode, new.id, new.content or b"") if new else (None, None, b"")
    change = FileChange(path, action, old_mode, new_mode, old_id, new_id)
    if before == after:
        return change
    if before is None or not _can_show_as_text(before, after):
        return replace(change, is_binary=True, new_size=len(after), deflated=zlib.compress(after))
    if change.needs_old_bytes:
        return replace(change, hunks=_git_hunks(path, before, after, private, deadline))
    return replace(change, hunks=hunks.replace_all(before, after))


def _can_show_as_text(old: bytes, new: bytes) -> bool:
    return (
        b"\0" not in old[:_BINARY_PROBE_BYTES] + new[:_BINARY_PROBE_BYTES]
        and len(old) - len(new) <= _MAX_SHOWN_REMOVAL_BYTES
        and old.count(b"\n") + new.count(b"\n") <= _MAX_DIFF_LINES
    )


def _git_hunks(path: str, old: bytes, new: bytes, private: str, deadline: Deadline) -> bytes:
    """Return the hunks that `git diff` finds.

    The files get fixed names and are outside any repository, so that no git attribute or setting can hide a line.
    """
    with tempfile.TemporaryDirectory(dir=private) as folder, tempfile.TemporaryFile(dir=folder) as output:
        for name, content in (("old", old), ("new", new)):
            with open(os.path.join(folder, name), "wb") as file:
                file.write(content)
        env = {"PATH": os.defpath, "GIT_DIR": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
        command = ["git", "diff", "--no-index", "--text", "--no-color", "--no-ext-diff", "--unified=3", "old", "new"]
        result = subprocess.run(
            command, cwd=folder, env=env, stdout=output, stderr=subprocess.PIPE, timeout=deadline.left, check=False
        )
        if output.seek(0, os.SEEK_END) > MAX_PATCH_BYTES:
            raise too_large(f"has more than {MAX_PATCH_BYTES:,} bytes", {path: 1})
        output.seek(0)
        if result.returncode != 1 or not (start := output.read(1024).find(b"\n@@ ") + 1):
            problem = result.stderr.decode(errors="replace").strip() or f"exit code {result.returncode}"
            raise Failed(Cause.INVALID_WORKSPACE, f"git could not compare {path!r:.200}: {problem:.300}. Try again.")
        output.seek(start)
        return output.read()
