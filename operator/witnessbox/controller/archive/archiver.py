"""Gets every closed record into the archive, and keeps each namespace's index signed."""

import asyncio
import json
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import islice

from witnessbox.api.base import seconds
from witnessbox.api.reasons import Reason
from witnessbox.attestation.signing import Signer
from witnessbox.controller import metrics
from witnessbox.controller.archive.signing_keys import SigningKeys
from witnessbox.controller.archive.space_archive import SpaceArchive
from witnessbox.controller.cluster.cluster_info import ClusterInfo
from witnessbox.controller.cluster.store_client import StoreClient
from witnessbox.controller.runtime.workqueue import WorkQueue
from witnessbox.controller.settings import Settings
from witnessbox.kube.api import Api, Manifest
from witnessbox.kube.records import RECORDS
from witnessbox.policy.store import layout
from witnessbox.policy.store.layout import Space
from witnessbox.policy.store.protocol import StoreError

log = logging.getLogger(__name__)

_BATCH = 50
_RETRY_SECONDS, _RETRY_WITHOUT_ROOM_SECONDS = 2, 15
_MOST_BYTES_IN_MEMORY = 32 * 2**20
_INDEX_AGE = timedelta(hours=12)
_DRAIN_SECONDS = 1  # A leader that has lost its Lease must stop soon.


@dataclass
class _Tenant:
    """What is to do in one namespace. Records are under their names."""

    handed: dict[str, tuple[Space, bytes]] = field(default_factory=dict)  # Just closed, and held as JSON.
    listed: dict[str, None] = field(default_factory=dict)  # Closed ones in the cluster, oldest first.
    archived: set[str] = field(default_factory=set)
    rejected: set[str] = field(default_factory=set)
    indexes: set[Space] = field(default_factory=set)  # Those whose date is to be checked.
    handed_bytes: int = 0

    @property
    def waiting(self) -> set[str]:
        return self.handed.keys() | self.listed.keys()


class Archiver:
    def __init__(
        self, api: Api, store: StoreClient, keys: SigningKeys, cluster: ClusterInfo, settings: Settings
    ) -> None:
        self.queue: WorkQueue[str] = WorkQueue("archive", self._process, lambda namespace: namespace)
        self.on_change: Callable[[str], None] = lambda _: None  # Called when a namespace's archive may have changed.
        self._api = api
        self._store = store
        self._keys = keys
        self._cluster = cluster
        self._keep_for = timedelta(seconds=seconds(settings.archive_retention))
        self._index_age = max(min(_INDEX_AGE, self._keep_for / 4), timedelta(seconds=4))
        self._tenants: defaultdict[str, _Tenant] = defaultdict(_Tenant)
        self._bytes_in_memory = 0
        self._key_changed = asyncio.Event()
        store.on_emptied.append(self._start_over)
        metrics.UNARCHIVED_RECORDS.set_function(
            lambda: sum(len(each.waiting) + len(each.rejected) for each in list(self._tenants.values()))
        )

    def add(self, space: Space, manifest: Manifest) -> None:
        """Takes a record as it closes, so that it is archived even if its namespace is deleted at once."""
        tenant, name, content = self._tenants[space.namespace], manifest["metadata"]["name"], json.dumps(manifest)
        if name in tenant.handed:
            return
        tenant.handed[name] = space, content.encode()
        tenant.handed_bytes += len(content)
        self._bytes_in_memory += len(content)
        self.queue.add(space.namespace)
        # The namespace that holds the most gives way, so that its backlog cannot cost another its records.
        while self._bytes_in_memory > _MOST_BYTES_IN_MEMORY:
            namespace, largest = max(self._tenants.items(), key=lambda pair: pair[1].handed_bytes)
            self._let_go(largest, newest := next(reversed(largest.handed)))
            log.warning("Too many records wait. %s/%s is archived only if it stays in the cluster.", namespace, newest)

    def archived_among(self, namespace: str, closed: list[str]) -> set[str]:
        """Takes the closed records that the cluster has now, oldest first, and sets about archiving the others."""
        tenant = self._tenants[namespace]
        tenant.archived.intersection_update(closed)
        tenant.rejected.intersection_update(closed)
        tenant.listed = dict.fromkeys(
            name for name in closed if name not in tenant.archived and name not in tenant.rejected
        )
        if tenant.listed:
            self.queue.add(namespace)
        elif tenant == _Tenant():
            del self._tenants[namespace]
        return tenant.archived

    async def confirm(self, space: Space, name: str) -> bool:
        """Reads a record back from the store, which checks its digest. Call this before deleting the other copy."""
        try:
            number = await self._store.get(space, layout.name_key(name))
            if number and await self._store.get(space, layout.entry_key(int(number))):
                return True
        except StoreError as error:
            if error.reason is not Reason.OBJECT_DAMAGED:
                raise
        log.error("The archive has lost the record %s/%s, which therefore stays in the cluster.", space.namespace, name)
        self._tenants[space.namespace].archived.discard(name)
        self._tenants[space.namespace].rejected.add(name)
        return False

    def resign_indexes(self) -> None:
        self._key_changed.set()

    async def keep_indexes_signed(self) -> None:
        """Also those of deleted namespaces, as a record expires only once a signed index says that it may."""
        while True:
            self._key_changed.clear()
            pause = (self._index_age / 4).total_seconds()
            try:
                for space in await self._store.spaces():
                    self._tenants[space.namespace].indexes.add(space)
                    self.queue.add(space.namespace)
            except StoreError:
                pause = _RETRY_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._key_changed.wait()

    async def drain(self) -> None:
        """Waits a moment for the records that have just closed, before the operator stops."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while self._bytes_in_memory and not self._store.is_down:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)

    async def _process(self, namespace: str) -> float | None:
        if self._store.is_down:
            return _RETRY_SECONDS
        tenant = self._tenants[namespace]
        try:
            if tenant.handed:
                await self._archive_handed(tenant)
            elif tenant.listed:
                await self._archive_listed(namespace, tenant)
            for space in list(tenant.indexes):
                await (await self._open(space)).sign_index(self._index_age)
                tenant.indexes.discard(space)
        except StoreError as error:
            log.warning("The records of %s wait for the archive: %s", namespace, error)
            is_passing = error.reason in (Reason.STORE_UNAVAILABLE, Reason.ALREADY_STORED)
            return _RETRY_SECONDS if is_passing else _RETRY_WITHOUT_ROOM_SECONDS
        self.on_change(namespace)
        return 0 if tenant.waiting else None

    async def _archive_handed(self, tenant: _Tenant) -> None:
        space, _ = next(iter(tenant.handed.values()))
        batch = [name for name, (each, _) in islice(tenant.handed.items(), _BATCH) if each == space]
        await self._archive(tenant, space, batch)

    async def _archive_listed(self, namespace: str, tenant: _Tenant) -> None:
        # The namespace is read before its records. A record that is found afterwards can only be of that very one.
        if space := await self._store.space_of(namespace):
            await self._archive(tenant, space, list(islice(tenant.listed, _BATCH)))
        else:
            tenant.listed.clear()

    async def _archive(self, tenant: _Tenant, space: Space, names: list[str]) -> None:
        archive = await self._open(space)
        missing = await self._store.missing(space, [layout.name_key(name) for name in names])
        tenant.indexes.add(space)  # So that the index is signed later if this is cut short.
        for name in names:
            is_archived = layout.name_key(name) not in missing or await self._append(archive, tenant, space, name)
            (tenant.archived if is_archived else tenant.rejected).add(name)
            tenant.listed.pop(name, None)
            self._let_go(tenant, name)
        await archive.sign_index(self._index_age)
        tenant.indexes.discard(space)

    def _let_go(self, tenant: _Tenant, name: str) -> None:
        if handed := tenant.handed.pop(name, None):
            tenant.handed_bytes -= len(handed[1])
            self._bytes_in_memory -= len(handed[1])

    async def _append(self, archive: SpaceArchive, tenant: _Tenant, space: Space, name: str) -> bool:
        handed = tenant.handed.get(name)
        manifest = json.loads(handed[1]) if handed else await self._api.find(RECORDS.path(space.namespace, name))
        if manifest is None:
            return False
        try:
            await archive.append(manifest)
        except ValueError as error:
            log.error("The record %s/%s is not signed or archived: %s", space.namespace, name, error)
            return False
        return True

    async def _open(self, space: Space) -> SpaceArchive:
        archive = SpaceArchive(
            self._store, Signer(self._keys.current, await self._cluster.name(), space), self._keep_for
        )
        await archive.open()
        return archive

    def _start_over(self) -> None:
        """The store has lost its contents, so the records that the cluster still has are archived again."""
        for namespace, tenant in list(self._tenants.items()):
            tenant.archived.clear()
            tenant.rejected.clear()
            self.on_change(namespace)
