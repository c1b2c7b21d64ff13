"""Measures how much disk user code has filled. The kernel has no limit for a folder."""

import asyncio
import os
import time
from collections.abc import Iterator

from witnessbox.sandbox.directories import disk_usage
from witnessbox.sandbox.writable_folders import WritableFolders
from witnessbox.wire.shared.pod_layout import SCRATCH, most_disk_bytes, without_nested

_FULL_WALK_SECONDS = 10
_BLOCK_BYTES = 4096
_HEADROOM_BYTES = 16 * _BLOCK_BYTES  # Room for the folders and the file system's metadata that a file needs.


class DiskMeter:
    """Tracks how much disk user code has used since the start, by walking the writable folders."""

    def __init__(self, limit: int, folders: WritableFolders, source_bytes: int | None = None) -> None:
        """With `source_bytes`, the files are an earlier supervisor's, and the rest of them count as written."""
        self._limit = limit
        self._folders = folders
        self._baseline = total = sum(self._sizes())
        if source_bytes is not None:
            self._baseline = min(total, source_bytes + sum(disk_usage(folders.image_volumes)))
        self._may_use_other_disk = any(
            os.stat(each).st_dev != os.stat(SCRATCH).st_dev for each in folders.image_volumes
        )
        self._written = total - self._baseline
        self._reserved = 0
        self._walked_at = time.monotonic()
        self._free_when_walked = _free_bytes()

    @property
    def written(self) -> int:
        """The bytes that user code had added at the last walk."""
        return self._written

    def reserve(self, size: int) -> bool:
        """Count bytes that the supervisor is about to write for a client, and return whether they fit.

        The reservation lasts until the next walk, which measures the real usage.
        """
        self._reserved += -(-size // _BLOCK_BYTES) * _BLOCK_BYTES
        return self._written + self._reserved + _HEADROOM_BYTES < self._limit

    async def refresh(self, *, exactly: bool = False) -> None:
        """Measure the disk usage again. Without `exactly`, skip that if it is clearly far below the limit."""
        # Walking a large workspace is slow. The drop in the whole disk's free space is a cheap upper estimate of what
        # was written since the last walk. A rise counts too, because a neighbour's deletion can hide the writes.
        at_most = self._written + max(self._reserved, abs(self._free_when_walked - _free_bytes()))
        is_recent = time.monotonic() - self._walked_at < _FULL_WALK_SECONDS
        if at_most < self._limit / 2 and is_recent and not (exactly or self._may_use_other_disk):
            return
        self._free_when_walked, self._reserved, total = _free_bytes(), 0, 0
        for count, size in enumerate(self._sizes()):
            total += size
            if count % 500 == 499:
                await asyncio.sleep(0)
        self._written, self._walked_at = total - self._baseline, time.monotonic()

    def _sizes(self) -> Iterator[int]:
        outermost = without_nested(self._folders.on_disk)
        yield from disk_usage(outermost)  # What cannot be read there is left to the kubelet's slower check.
        yield from disk_usage(self._folders.image_volumes, hidden_size=2 * most_disk_bytes(self._limit))


def _free_bytes() -> int:
    disk = os.statvfs(SCRATCH)
    return disk.f_bfree * disk.f_frsize
