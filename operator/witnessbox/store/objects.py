"""The objects of each space, with their digests and quotas."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from dataclasses import replace

from witnessbox.api.base import amount
from witnessbox.api.reasons import Reason
from witnessbox.policy.digests import sha256
from witnessbox.policy.store import layout, quotas
from witnessbox.policy.store.protocol import CHUNK_BYTES, SpaceUsage, StoreError
from witnessbox.policy.store.quotas import Room, Used
from witnessbox.store import encoding, metrics
from witnessbox.store.backend import Backend, Listed
from witnessbox.store.settings import StoreSettings

log = logging.getLogger(__name__)

_ID = f"{layout.FORMAT_VERSION}/id"


class Objects:
    def __init__(self, backend: Backend, settings: StoreSettings) -> None:
        self.used: dict[str, Used] = {}  # By space. Another replica's writes show here after the next sweep.
        self.limits = settings.limits
        self._backend = backend
        self._capacity = int(amount(settings.capacity)) if settings.capacity else None

    async def identity(self) -> str:
        """Returns the id of the backend's contents, and gives an empty backend a new one."""
        if (known := await self._backend.get(_ID)) is None:
            # Of two replicas only one succeeds. A bucket that cannot make sure of that never becomes ready.
            await self._backend.put(_ID, known := secrets.token_hex(8).encode(), may_replace=False)
        return known.decode(errors="replace")

    async def spaces(self) -> list[str]:
        return await self._backend.folders_in(layout.FORMAT_VERSION)

    async def put(self, space: str, key: str, content: bytes) -> None:
        """Returns once the object would outlast a crash. An entry of the archive is never replaced."""
        stored = await asyncio.to_thread(_encode_checked, key, content)
        used, cost = await self._used_by(space), quotas.cost_of(len(stored))
        if error := quotas.refusal(key, cost, used, self.limits, self.room()):
            raise error
        cost = 0 if key == layout.INDEX else cost  # It takes the place of the last one.
        used.add(key, cost)  # Before the write, so that writes at the same time cannot all take the last bytes.
        try:
            await self._backend.put(_path(space, key), stored, may_replace=layout.area_of(key) != layout.RECORDS)
        except StoreError:
            used.add(key, -cost)
            raise
        metrics.TRAFFIC.labels("written").inc(len(content))

    async def get(self, space: str, key: str) -> bytes | None:
        if (stored := await self._backend.get(_path(space, key))) is None:
            return None
        try:
            content = await asyncio.to_thread(encoding.decode, stored, layout.digest_in(key))
        except ValueError as error:
            log.error("The object %s is damaged: %s", _path(space, key), error)
            message = f"The stored object {key} is damaged: {error}. Ask an administrator to restore it from a backup."
            raise StoreError(Reason.OBJECT_DAMAGED, message) from error
        metrics.TRAFFIC.labels("read").inc(len(content))
        return content

    async def exists(self, space: str, key: str) -> bool:
        return await self._backend.size(_path(space, key)) is not None

    async def delete(self, space: str, key: str) -> None:
        await self._backend.delete(_path(space, key))

    async def remove(self, space: str, key: str) -> None:
        """As `delete`, and gives the room back at once."""
        used = await self._used_by(space)
        if (size := await self._backend.size(_path(space, key))) is not None:
            await self.delete(space, key)
            used.add(key, -quotas.cost_of(size))

    async def discard(self, space: str, folder: str) -> None:
        for key in [each.path async for each in self.below(space, folder)]:
            await self.remove(space, key)

    async def below(self, space: str, folder: str = "", after: str | None = None) -> AsyncIterator[Listed]:
        """Yields the objects of a folder, or of the whole space. Each one's path is its key."""
        root = _path(space, "")
        async for each in self._backend.below((root + folder).rstrip("/"), after and root + after):
            yield replace(each, path=each.path.removeprefix(root))

    async def recount(self, space: str) -> Used:
        used = Used()
        async for each in self.below(space):
            used.add(each.path, quotas.cost_of(each.size))
        return used

    async def usage(self, space: str) -> SpaceUsage:
        used, room = await self._used_by(space), self.room()
        return SpaceUsage(
            output_bytes=used.output,
            output_quota=self.limits.output,
            audit_bytes=used.audit,
            audit_budget=self.limits.audit,
            has_room=room is None or room.free_for_output >= CHUNK_BYTES,
        )

    def room(self) -> Room | None:
        """An emptyDir, and many a claim, is a folder on a larger disk. So both its size and the disk's count."""
        if (disk := self._backend.disk()) is None:
            return None
        capacity = min(self._capacity or disk.capacity, disk.capacity)
        return Room(capacity, min(disk.free, capacity - sum(each.output + each.audit for each in self.used.values())))

    async def _used_by(self, space: str) -> Used:
        return self.used.get(space) or self.used.setdefault(space, await self.recount(space))


def _path(space: str, key: str) -> str:
    return f"{layout.FORMAT_VERSION}/{space}/{key}"


def _encode_checked(key: str, content: bytes) -> bytes:
    if layout.digest_in(key) not in (None, sha256(content)):
        raise StoreError(Reason.DIGEST_MISMATCH, "What arrived does not have the digest that its key names.")
    return encoding.encode(content)
