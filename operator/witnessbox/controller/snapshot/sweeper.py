"""Deletes the snapshots and patches that nothing names any more, and the packs that only they had."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import suppress

from witnessbox.api import names
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_snapshot import SandboxSnapshot
from witnessbox.api.witness_run import WitnessRun
from witnessbox.controller.runtime.cache import Cache
from witnessbox.controller.runtime.workqueue import WorkQueue
from witnessbox.controller.snapshot.vault import Vault
from witnessbox.kube.api import TRANSIENT_ERRORS, Api, Manifest
from witnessbox.kube.kinds import ours
from witnessbox.kube.watch import pages
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.snapshots import references
from witnessbox.policy.store import layout
from witnessbox.policy.store.layout import Space
from witnessbox.policy.store.protocol import StoreError

log = logging.getLogger(__name__)

_ROUND_SECONDS = 10 * 60
_GATHER_SECONDS = 1  # Deletions come in batches, and one sweep serves them all.


class Sweeper:
    def __init__(self, api: Api, cache: Cache, vault: Vault) -> None:
        self.queue: WorkQueue[str] = WorkQueue("sweeps", self._sweep, lambda namespace: namespace)
        self._api = api
        self._vault = vault
        self._store = vault.store
        vault.on_litter = self.queue.add
        cache.snapshots.listeners.append(self._on_deletion)

    async def follow(self) -> None:
        """Sweeps every namespace now and then, for the caches that have expired and the deletions that went unseen."""
        while True:
            with suppress(StoreError):
                for space in await self._store.spaces():
                    self.queue.add(space.namespace)
            await asyncio.sleep(_ROUND_SECONDS)

    def _on_deletion(self, _old: Manifest | None, snapshot: Manifest, is_gone: bool) -> None:
        if is_gone:
            self.queue.add(snapshot["metadata"]["namespace"])

    async def _sweep(self, namespace: str) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        try:
            spaces = [each for each in await self._store.spaces() if each.namespace == namespace]
            for space in (each for each in spaces if re.fullmatch(layout.SPACE, str(each))):
                async with self._vault.alone_in(space):
                    await self._sweep_space(space)
        except (StoreError, TerminalError, *TRANSIENT_ERRORS) as error:
            log.info("The snapshots of %s were not swept: %s", namespace, error)

    async def _sweep_space(self, space: Space) -> None:
        store = self._store
        stored = [*await store.keys(space, layout.SNAPSHOTS), *await store.keys(space, layout.CHANGES)]
        if not stored:
            return
        # The pins are read first. What is unpinned after that is in a resource by the time that those are read.
        named, caches = self._vault.pinned(space), await store.keys(space, layout.CACHES)
        if await store.space_of(space.namespace) != space:
            await store.delete(space, [*caches, *stored])
            return
        async for key in self._references(space, caches):
            named.add(key)
        needed = set(named)
        for key in named.intersection(stored):
            needed |= await self._packs_of(space, key)
        await store.delete(space, references.unneeded(stored, needed))

    async def _references(self, space: Space, caches: list[str]) -> AsyncIterator[str]:
        """Asks the API server, as a cache that is behind would cost a user's files."""
        # In this order, as a snapshot can take a digest over from a Sandbox that has ended.
        for plural, selector, keys_in in (
            (Sandbox.plural, "", references.of_owner),
            (SandboxSnapshot.plural, "", references.of_snapshot),
            (WitnessRun.plural, f"!{names.RETIRED_LABEL}", references.of_owner),
        ):
            async for page in pages(self._api, ours(plural).path(space.namespace), {"labelSelector": selector}):
                for key in (key for each in page["items"] for key in keys_in(each)):
                    yield key
        for entry in caches:
            try:
                if digest := await self._store.get(space, entry):
                    yield layout.snapshot_key(digest.decode())
            except StoreError as error:
                if error.reason is not Reason.OBJECT_DAMAGED:
                    raise

    async def _packs_of(self, space: Space, key: str) -> set[str]:
        """A damaged manifest stops the sweep until its snapshot is deleted, as a backup could make it whole again."""
        manifest = await self._vault.manifest(space, key.rpartition("/")[2])
        return set(map(layout.snapshot_key, manifest.packs))
