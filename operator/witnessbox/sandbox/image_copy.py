"""Copies the folders of writableImagePaths out of the image, into the volume that is then mounted over them."""

import os
import shutil
import stat
from collections.abc import Mapping

from witnessbox.wire.shared.pod_layout import RESERVED_FOLDERS, first_overlap

_BLOCK_BYTES = 4096


def copy_folders(copies: Mapping[str, str], max_bytes: int) -> str | None:
    """Copy each folder to its place, with modes and times. Return the problem, in words, if that cannot be done."""
    room = max_bytes
    for folder, copy in copies.items():
        real = os.path.realpath(folder)
        if reserved := first_overlap(real, RESERVED_FOLDERS):
            return f"{folder} is a link to {real}, which overlaps {reserved}. Leave it out."
        os.makedirs(copy)
        try:
            room = _copy_tree(real, copy, room)
        except PermissionError as error:
            return (
                f"only root, or another user of the image, may read {error.filename!r:.200}, and a sandbox is never "
                "root. Build the image with `RUN chmod -R a+rX` for that path and the folders above it."
            )
        except NotADirectoryError:
            return f"{folder} is not a folder in the image. List the folder around it."
        if room < 0:
            return f"they take more than {max_bytes:,} bytes. List smaller folders, or raise resources.scratchSize."
    return None


def _copy_tree(source: str, copy: str, room: int) -> int:
    """Return the room that is left, which is negative if the copy was given up. A missing folder stays empty."""
    try:
        entries = list(os.scandir(source))
    except FileNotFoundError:
        return room
    for entry in entries:
        details, target = entry.stat(follow_symlinks=False), os.path.join(copy, entry.name)
        room -= -(-details.st_size // _BLOCK_BYTES) * _BLOCK_BYTES
        if room < 0:
            break
        if stat.S_ISDIR(details.st_mode):
            os.mkdir(target)
            room = _copy_tree(entry.path, target, room)
        elif stat.S_ISLNK(details.st_mode):
            os.symlink(os.readlink(entry.path), target)
        elif stat.S_ISREG(details.st_mode):
            shutil.copyfile(entry.path, target)
            _copy_details(details, target, stat.S_IRUSR)
    _copy_details(os.stat(source), copy, stat.S_IRWXU)
    return room


def _copy_details(details: os.stat_result, target: str, at_least: int) -> None:
    """The times are kept because make, and Python's cached bytecode, compare them."""
    os.chmod(target, details.st_mode & 0o777 | at_least)
    os.utime(target, ns=(details.st_atime_ns, details.st_mtime_ns))
