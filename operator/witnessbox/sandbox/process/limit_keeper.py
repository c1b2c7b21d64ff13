"""Decides what follows when user code hits its limit of memory or disk, and reports the usage.

A run ends there, as its results could no longer be trusted. A Sandbox lives on. The kernel has killed the process with
the most memory already. At the disk's limit, writes to files fail until enough is removed, much as on a full disk.
"""

import math
import time

from witnessbox.sandbox.linux import cgroup
from witnessbox.sandbox.process.disk_meter import DiskMeter
from witnessbox.sandbox.process.process_table import descendants_except
from witnessbox.sandbox.process.spawner import Spawner
from witnessbox.sandbox.writable_folders import WritableFolders
from witnessbox.wire.messages.commands import Used
from witnessbox.wire.messages.core import Cause, Failure
from witnessbox.wire.messages.job import Start
from witnessbox.wire.messages.proof import Confine
from witnessbox.wire.shared.pod_layout import most_disk_bytes

OUT_OF_MEMORY = Failure(Cause.OUT_OF_MEMORY, "The sandbox ran out of memory. Raise resources.memory.")
_BLAMED_SECONDS = 5  # A command that fails any later after a limit was hit has probably failed for another reason.
_IN_IMAGE_VOLUMES = " A VOLUME of the image counts too, and an unreadable folder in one counts as full."


class LimitKeeper:
    def __init__(self, job: Start, limits: Confine, folders: WritableFolders, spawner: Spawner) -> None:
        self.disk = DiskMeter(limits.scratch_bytes, folders, job.source_bytes)
        self._limits = limits
        self._folders = folders
        self._spawner = spawner
        self._is_run = job.is_run
        self._kills = 0
        self._killed_at = self._full_at = -math.inf

    @property
    def interval(self) -> float:
        """Seconds between checks. A small disk has little room for what a fast writer adds meanwhile."""
        return 0.05 if self._limits.scratch_bytes < 2**29 else 0.25

    async def check(self) -> Failure | None:
        """Look at memory and disk. Return a Failure if the whole sandbox must end."""
        self._count_kills()
        if self._kills and self._is_run:
            return OUT_OF_MEMORY
        await self.disk.refresh()
        limit, written = self._limits.scratch_bytes, self.disk.written
        if written >= (limit if self._is_run else most_disk_bytes(limit)):
            return self._disk_full("Raise resources.scratchSize.")
        if written >= limit:
            self._full_at = time.monotonic()
        if written >= limit or self._spawner.are_writes_blocked:
            self._spawner.block_writes(written >= limit)
        return None

    async def blame(self, exit_code: int, started_at: float) -> Failure | None:
        """Return the limit that was hit just before a command of a Sandbox failed, if any."""
        if exit_code == 0:
            return None
        await self.check()
        since = max(started_at, time.monotonic() - _BLAMED_SECONDS)
        if self._killed_at >= since:
            return OUT_OF_MEMORY
        return self._disk_full("Remove files, or raise resources.scratchSize.") if self._full_at >= since else None

    async def before_start(self) -> None:
        """Bring the state up to date, so that a new command is neither blamed nor blocked for an earlier one."""
        self._count_kills()
        if self._spawner.are_writes_blocked:
            await self.check()

    async def usage(self) -> Used:
        await self.disk.refresh(exactly=True)
        limits = self._limits
        return Used(
            memory_bytes=cgroup.memory_bytes(),
            memory_limit=limits.memory_bytes,
            disk_bytes=max(0, self.disk.written),
            disk_limit=limits.scratch_bytes,
            processes=len(descendants_except(())),
            process_limit=limits.pids,
            cpu_seconds=cgroup.cpu_seconds(),
            cpu_limit=limits.millicores and limits.millicores / 1000,
        )

    def _count_kills(self) -> None:
        if (kills := cgroup.out_of_memory_kills()) > self._kills:
            self._kills, self._killed_at = kills, time.monotonic()

    def _disk_full(self, advice: str) -> Failure:
        folders, note = ", ".join(self._folders.on_disk), _IN_IMAGE_VOLUMES if self._folders.image_volumes else ""
        problem = f"The sandbox filled its {self._limits.scratch_bytes:,} bytes of disk in {folders:.200}."
        return Failure(Cause.SCRATCH_FULL, f"{problem} {advice}{note}")
