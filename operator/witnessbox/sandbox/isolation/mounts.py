"""Finds the mounts that user code could write to. It only looks, and writes nothing."""

import os
import re
import stat
from collections.abc import Collection

_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
_MAX_ENTRIES = 10_000
# Where containerd, CRI-O and Docker keep a folder that they make for one container, and remove with it.
_IMAGE_VOLUME = re.compile(
    r"/containers/[0-9a-f]{64}/volumes/[0-9a-f]{64}$|/[0-9a-f]{64}/userdata/mounts/|/volumes/[0-9a-f]{64}/_data$"
)


def mount_points() -> set[str]:
    """Return the path of each mount in this container."""
    return set(_sources_by_mount())


def image_volumes() -> list[str]:
    """Return the paths at which the runtime has mounted a folder for a VOLUME line of the image."""
    return [mount for mount, source in _sources_by_mount().items() if _IMAGE_VOLUME.search(source)]


def _sources_by_mount() -> dict[str, str]:
    """Return the path, inside its file system, of what is mounted last at each mount point."""
    with open("/proc/self/mountinfo", errors="surrogateescape") as lines:
        pairs = [line.split(" ")[3:5] for line in lines]
    return {re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), mount): source for source, mount in pairs}


def is_mounted_read_write(path: str) -> bool:
    """Return whether this is a folder or a regular file within our reach, on a mount that is not read-only."""
    return (os.path.isdir(path) or os.path.isfile(path)) and not os.statvfs(path).f_flag & os.ST_RDONLY


def write_access(mount: str, all_mounts: Collection[str]) -> str | None:
    """Say how this uid could write to the mount, or return None if it cannot.

    A runtime may add a read-write mount whose modes keep user code out, as CRI-O does with /run/secrets.
    """
    if not is_mounted_read_write(mount):
        return None
    if any(f"{mount}/".startswith(f"{folder}/") for folder in _KERNEL_FOLDERS):
        # These are meant to have writable entries further down, such as /dev/null.
        return f"{mount} is writable" if os.access(mount, os.W_OK) else None
    return search_for_writable(mount, all_mounts)


def search_for_writable(top: str, skipped: Collection[str]) -> str | None:
    """Look through a tree for anything that this uid could write to. What cannot be looked through counts too."""
    pending, entries = [top], 0
    while pending:
        path = pending.pop()
        try:
            details = os.lstat(path)
            if stat.S_ISLNK(details.st_mode):  # Its target is judged where it lies.
                continue
            if details.st_uid == os.getuid() or os.access(path, os.W_OK):  # An owner can change the mode.
                return f"{path} is writable"
            if stat.S_ISDIR(details.st_mode) and os.access(path, os.X_OK):
                with os.scandir(path) as listing:
                    for entry in listing:
                        if (entries := entries + 1) > _MAX_ENTRIES:
                            return f"{top} is mounted read-write, and has too many files to check"
                        if entry.path not in skipped:
                            pending.append(entry.path)
        except OSError as error:
            return f"{top} is mounted read-write, and {path} cannot be checked: {error.strerror}"
    return None
