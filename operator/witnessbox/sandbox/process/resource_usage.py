"""Notices when the sandbox exceeds its memory or its disk. The kernel tells user code about neither."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import suppress

from witnessbox.sandbox.directories import disk_usage
from witnessbox.sandbox.writable_folders import WritableFolders
from witnessbox.wire.messages.core import Cause, Failure
from witnessbox.wire.shared.pod_layout import SCRATCH

_MEMORY_EVENTS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")  # cgroup v2, v1
_FULL_WALK_SECONDS = 10
_BLOCK_BYTES = 4096
_HEADROOM_BYTES = 16 * _BLOCK_BYTES  # Room for the folders and the file system's metadata that a file needs.
_IN_IMAGE_VOLUMES = " A VOLUME of the image counts too, and an unreadable folder in one counts as full."


class ResourceMonitor:
    """Tracks how much disk user code has used since the start, by walking the writable folders."""

    def __init__(self, limit: int, folders: WritableFolders) -> None:
        self._limit = limit
        self._folders = folders
        self._baseline = sum(self._sizes())
        self._may_use_other_disk = any(
            os.stat(each).st_dev != os.stat(SCRATCH).st_dev for each in folders.image_volumes
        )
        self._written = 0
        self._reserved = 0
        self._walked_at = time.monotonic()
        self._free_when_walked = _free_bytes()

    async def check_limits(self) -> Failure | None:
        """Return a Failure if the sandbox has run out of memory or has filled its disk."""
        if failure := out_of_memory_failure():
            return failure
        await self.refresh()
        if self._written >= self._limit:
            return Failure(
                Cause.SCRATCH_FULL,
                f"The sandbox filled its {self._limit:,} bytes of disk in {', '.join(self._folders.on_disk):.200}. "
                f"Raise resources.scratchSize.{_IN_IMAGE_VOLUMES if self._folders.image_volumes else ''}",
            )
        return None

    def reserve(self, size: int) -> bool:
        """Count bytes that the supervisor is about to write for a client, and return whether they fit.

        The reservation lasts until the next walk, which measures the real usage.
        """
        self._reserved += -(-size // _BLOCK_BYTES) * _BLOCK_BYTES
        return self._written + self._reserved + _HEADROOM_BYTES < self._limit

    async def refresh(self) -> None:
        """Measure the disk usage again, unless it is clearly far below the limit."""
        # Walking a large workspace is slow. The drop in the whole disk's free space is a cheap upper estimate of what
        # was written since the last walk.
        at_most = self._written + max(self._reserved, self._free_when_walked - _free_bytes())
        is_recent = time.monotonic() - self._walked_at < _FULL_WALK_SECONDS
        if at_most < self._limit / 2 and is_recent and not self._may_use_other_disk:
            return
        self._free_when_walked, self._reserved, total = _free_bytes(), 0, 0
        for count, size in enumerate(self._sizes()):
            total += size
            if count % 500 == 499:
                await asyncio.sleep(0)
        self._written, self._walked_at = total - self._baseline, time.monotonic()

    def _sizes(self) -> Iterator[int]:
        folders = self._folders.on_disk
        outermost = (each for each in folders if not any(each.startswith(f"{other}/") for other in folders))
        yield from disk_usage(outermost)  # What cannot be read there is left to the kubelet's slower check.
        yield from disk_usage(self._folders.image_volumes, hidden_size=2 * self._limit)


def out_of_memory_failure() -> Failure | None:
    """Return a Failure if the kernel has killed any process of this container for lack of memory."""
    if _out_of_memory_kills():
        return Failure(Cause.OUT_OF_MEMORY, "The sandbox ran out of memory. Raise resources.memory.")
    return None


def _free_bytes() -> int:
    disk = os.statvfs(SCRATCH)
    return disk.f_bfree * disk.f_frsize


def _out_of_memory_kills() -> int:
    for path in _MEMORY_EVENTS:
        with suppress(OSError), open(path) as lines:
            return sum(int(line.split()[1]) for line in lines if line.startswith("oom_kill "))
    return 0
