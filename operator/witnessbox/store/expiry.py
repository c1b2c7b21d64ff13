"""Deletes what has expired, and counts what is left."""

import asyncio
import logging
import re
from datetime import UTC, datetime, timedelta

from witnessbox.api.base import seconds
from witnessbox.api.reasons import Reason
from witnessbox.attestation.archive_format import ArchiveEntry, Envelope, Index
from witnessbox.policy.store import layout
from witnessbox.policy.store.protocol import StoreError
from witnessbox.policy.store.quotas import Used
from witnessbox.store import metrics
from witnessbox.store.objects import Objects
from witnessbox.store.settings import StoreSettings

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10
_KEEP_CACHES = timedelta(days=7)  # Each use renews an entry. The operator then deletes the packs that none names.


class Sweeper:
    def __init__(self, objects: Objects, settings: StoreSettings) -> None:
        self._objects = objects
        self._interval = settings.sweep_interval
        self._keep_output = timedelta(seconds=seconds(settings.retention))
        self._keep_archive = timedelta(seconds=seconds(settings.archive_retention))

    async def run(self) -> None:
        while True:
            try:
                await self.sweep(datetime.now(UTC))
            except StoreError as error:
                log.warning("The sweep was cut short: %s", error)
                await asyncio.sleep(min(self._interval, _RETRY_SECONDS))
            else:
                await asyncio.sleep(self._interval)

    async def sweep(self, now: datetime) -> None:
        spaces = {each for each in await self._objects.spaces() if re.fullmatch(layout.SPACE, each)}
        for space in spaces | self._objects.used.keys():
            await self._expire_output(space, now - self._keep_output)
            await self._delete_below(space, layout.CACHES, now - min(self._keep_output, _KEEP_CACHES))
            await self._expire_archive(space, now - self._keep_archive)
            self._objects.used[space] = await self._objects.recount(space)
            if self._objects.used[space] == Used():
                del self._objects.used[space]

    async def _expire_output(self, space: str, cut_off: datetime) -> None:
        for record in await self._idle_folders(space, layout.OUTPUT, cut_off):
            await self._delete_below(space, f"{layout.OUTPUT}/{record}", cut_off)

    async def _expire_archive(self, space: str, cut_off: datetime) -> None:
        """Deletes only what the signed index calls expired, as any other missing record would fail a verification."""
        try:
            stored = await self._objects.get(space, layout.INDEX)
            index = Index.claimed_in(Envelope.model_validate_json(stored)) if stored else None
        except (StoreError, ValueError) as error:
            log.warning("Nothing in the archive of %s expires, as its index cannot be read: %s", space, error)
            return
        if index:
            await self._expire_entries(space, cut_off := min(cut_off, index.expired_before))
            await self._delete_below(space, layout.TERMS, cut_off)
            await self._delete_below(space, layout.NAMES, cut_off)
        for record in await self._idle_folders(space, layout.EVENTS, cut_off):
            if not await self._objects.exists(space, layout.name_key(record)):
                await self._delete_below(space, layout.events_folder(record), cut_off)
        # The index goes last, once it is all that is left.
        if index and index.head_signed_at < cut_off and not await self._has_more_than_index(space):
            await self._delete(space, layout.INDEX)

    async def _expire_entries(self, space: str, cut_off: datetime) -> None:
        entries = [(each.path, each.written_at) async for each in self._objects.below(space, layout.RECORDS)]
        for key, written_at in sorted(entries):
            # The signed time decides, because the backend's clock may be behind the operator's.
            if written_at >= cut_off or (await self._signed_at(space, key) or written_at) >= cut_off:
                return
            await self._delete(space, key)

    async def _signed_at(self, space: str, key: str) -> datetime | None:
        """Returns None for an entry that is damaged or gone."""
        try:
            return ArchiveEntry.model_validate_json(await self._objects.get(space, key) or b"").claim.signed_at
        except StoreError as error:
            if error.reason is not Reason.OBJECT_DAMAGED:
                raise
        except ValueError:
            log.warning("The entry %s of %s cannot be read.", key, space)
        return None

    async def _has_more_than_index(self, space: str) -> bool:
        async for each in self._objects.below(space):
            if each.path != layout.INDEX:
                return True
        return False

    async def _idle_folders(self, space: str, area: str, cut_off: datetime) -> list[str]:
        """The records to which nothing was added since the cut-off. A log expires whole, and not chunk by chunk."""
        is_idle: dict[str, bool] = {}
        async for each in self._objects.below(space, area):
            record = each.path.split("/")[1]
            is_idle[record] = is_idle.get(record, True) and each.written_at < cut_off
        return [record for record, idle in is_idle.items() if idle]

    async def _delete_below(self, space: str, folder: str, cut_off: datetime) -> None:
        for key in sorted(
            [each.path async for each in self._objects.below(space, folder) if each.written_at < cut_off]
        ):
            await self._delete(space, key)

    async def _delete(self, space: str, key: str) -> None:
        await self._objects.delete(space, key)
        metrics.EXPIRED.inc()
