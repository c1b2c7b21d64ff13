"""Writes the private copy of a workspace. The source is untrusted, so no write leaves the root or follows a link."""

import hashlib
import os
import stat
from typing import IO, NoReturn

from witnessbox.changes.patch import MAX_PATH_DEPTH
from witnessbox.wire.messages.core import Cause, Failed
from witnessbox.wire.shared.pod_layout import MAX_WORKSPACE_ENTRIES

_BLOCK_BYTES = 4096
_COPY_BYTES = 2**18
_INLINE_LINK_BYTES = 59  # A longer target does not fit in the inode, and takes a block.


def refuse(problem: str) -> NoReturn:
    """Reject the workspace with this message."""
    raise Failed(Cause.INVALID_WORKSPACE, problem)


class WorkspaceWriter:
    """Creates the entries of a workspace, enforces its size limits, and computes its digest.

    It runs before any user code, so nothing can change between a check and the write that follows it.
    """

    def __init__(self, root: str, max_bytes: int) -> None:
        self._root = root
        self._max_bytes = max_bytes
        self._bytes = 0
        self._entries = 0
        self._folder_modes: dict[str, int | None] = {"": None}
        # The folders of writablePaths and those above them, which are there already, and keep their modes.
        self._mount_points = {os.path.relpath(folder, root) for folder, _, _ in os.walk(root)}
        self._entry_digests: list[bytes] = []

    def add_folder(self, name: str, mode: int) -> None:
        self._count_entry(0)
        if relative := self._relative(name):
            self._make_folders(relative)
            self._folder_modes[relative] = mode

    def add_file(self, name: str, content: IO[bytes], size: int, mode: int = 0o644, mtime: float | None = None) -> None:
        path, digest = self._new_entry(name, size), hashlib.sha256()
        with open(path, "xb", buffering=0) as file:
            while size and (block := content.read(min(size, _COPY_BYTES))):
                size -= len(block)
                digest.update(block)
                while block:
                    block = block[file.write(block) :]
            os.fchmod(file.fileno(), mode & 0o777 | stat.S_IRUSR)
            if mtime is not None and 0 <= mtime < 2**33:
                os.utime(file.fileno(), (mtime, mtime))
        self._add_to_digest(name, b"executable" if mode & stat.S_IXUSR else b"file", digest.digest())

    def add_link(self, name: str, target: str) -> None:
        """Create a symbolic link.

        Any target is safe: it is not followed here, and later resolves inside the sandbox.
        """
        size = len(os.fsencode(target))
        os.symlink(target, self._new_entry(name, size if size > _INLINE_LINK_BYTES else 0))
        self._add_to_digest(name, b"link", os.fsencode(target))

    def finish(self) -> str:
        """Set the modes of the folders, and return the digest of the workspace.

        The digest covers what git would record: paths, contents and the executable bit. The order in which the entries
        were added does not affect it.
        """
        # Folders get their modes last, because a read-only folder could not have been filled.
        for relative, mode in self._folder_modes.items():
            path = os.path.join(self._root, relative)
            if mode is not None and relative not in self._mount_points:
                os.chmod(path, mode & 0o777 | stat.S_IRUSR | stat.S_IXUSR)
        return hashlib.sha256(b"".join(sorted(self._entry_digests))).hexdigest()

    def _add_to_digest(self, name: str, kind: bytes, content: bytes) -> None:
        if not (relative := self._relative(name)).startswith(".git/"):
            self._entry_digests.append(hashlib.sha256(b"\0".join((os.fsencode(relative), kind, content))).digest())

    def _new_entry(self, name: str, size: int) -> str:
        """Check the name, create its parent folders, and return the path at which to create the entry."""
        relative = self._relative(name)
        self._count_entry(size)
        self._make_folders(os.path.dirname(relative))
        path = os.path.join(self._root, relative)
        if os.path.lexists(path):
            if relative in self._mount_points:
                refuse(f"{name!r:.200} is in writablePaths and not a folder. Make the folder around it writable.")
            refuse(f"The workspace has {name!r:.200} twice. Remove one.")
        return path

    def _make_folders(self, relative: str) -> None:
        if relative in self._folder_modes:
            return
        self._make_folders(os.path.dirname(relative))
        path = os.path.join(self._root, relative)
        try:
            os.mkdir(path, 0o755)
        except FileExistsError:
            if not stat.S_ISDIR(os.lstat(path).st_mode):
                refuse(f"The workspace has a path through {relative!r:.200}, which is a link or a file. Remove it.")
        self._count_bytes(_BLOCK_BYTES)
        self._folder_modes[relative] = None

    def _count_entry(self, size: int) -> None:
        self._entries += 1
        self._count_bytes(size)

    def _count_bytes(self, size: int) -> None:
        self._bytes += -(-size // _BLOCK_BYTES) * _BLOCK_BYTES
        if self._bytes > self._max_bytes:
            refuse(
                f"The workspace takes more than {self._max_bytes:,} bytes of disk. "
                "Leave files out with .witnessboxignore, or raise resources.scratchSize."
            )
        if max(self._entries, len(self._folder_modes)) > MAX_WORKSPACE_ENTRIES:
            refuse(f"The workspace has more than {MAX_WORKSPACE_ENTRIES:,} files. Leave some out.")

    @staticmethod
    def _relative(name: str) -> str:
        """Normalise a path from the source. Raise Failed if it leads out of the workspace or is too deep."""
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if name.startswith("/") or ".." in parts or "\0" in name:
            refuse(f"The path {name!r:.200} leads out of the workspace. Paths must be relative, without '..'.")
        if len(parts) > MAX_PATH_DEPTH:
            refuse(f"The path {name!r:.200} is more than {MAX_PATH_DEPTH} folders deep. Leave it out.")
        return "/".join(parts)
