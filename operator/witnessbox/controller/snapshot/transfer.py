"""Copies packs from a pod to the store, and from the store to a pod."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

from witnessbox.api.patterns import DIGEST
from witnessbox.api.reasons import Reason
from witnessbox.controller.cluster.store_client import StoreClient
from witnessbox.controller.pod.client import PodClient
from witnessbox.controller.snapshot.recent_packs import RecentPacks
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.snapshots.contents import Trees
from witnessbox.policy.snapshots.manifest import MAX_PACKS, SnapshotManifest, StoredTree
from witnessbox.policy.store import layout
from witnessbox.policy.store.layout import Space
from witnessbox.policy.store.protocol import StoreError
from witnessbox.wire.messages.core import Chunk, Done, Message
from witnessbox.wire.messages.snapshot import Capture, Pack, Restore, Tree
from witnessbox.wire.shared.pod_layout import Listener
from witnessbox.wire.transport.channel import Channel, expect
from witnessbox.wire.transport.codec import ProtocolError

T = TypeVar("T")

_IN_FLIGHT = 3  # Requests to the store for one container. Each holds a pack.
_SILENCE_SECONDS = 120


class _PackMissing(Exception):
    """The pod has skipped a pack as unchanged, and the store no longer has it."""


class _Pipeline(Generic[T]):
    """Runs requests at the same time, and gives their results in order. What is left at the end is cancelled."""

    def __init__(self) -> None:
        self._tasks: deque[asyncio.Task[T]] = deque()

    def __len__(self) -> int:
        return len(self._tasks)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def add(self, request: Coroutine[Any, Any, T]) -> None:
        self._tasks.append(asyncio.create_task(request))

    async def next(self) -> T:
        return await self._tasks.popleft()

    async def finish(self) -> None:
        """Raises the first error, without waiting for the other requests."""
        for done in asyncio.as_completed(self._tasks):
            await done


@dataclass
class Transfer:
    store: StoreClient
    recent: RecentPacks
    space: Space
    client: PodClient
    damaged: set[str]  # The keys of the space that were found damaged. A snapshot that has such a pack writes it anew.
    _stored: set[str] = field(default_factory=set)

    async def capture(self, trees: Trees, mapped: list[int] | None) -> dict[str, StoredTree]:
        """Returns once the store has every pack of the trees. User code must be stopped."""
        self._stored = set(await self.store.keys(self.space, layout.SNAPSHOTS)) - self.damaged
        found = {tree.name: StoredTree() for each in trees.values() for tree in each}
        async with _Pipeline[None]() as containers:
            for listener, its_trees in trees.items():
                containers.add(self._capture_from(listener, Capture(its_trees, mapped), found))
            await containers.finish()
        return found

    async def restore(self, manifest: SnapshotManifest, trees: Trees) -> None:
        async with _Pipeline[None]() as containers:
            for listener, its_trees in trees.items():
                packs = (digest for tree in its_trees for digest in manifest.trees[tree.name].packs)
                containers.add(self._restore_to(listener, its_trees, packs))
            await containers.finish()

    async def _capture_from(self, listener: Listener, request: Capture, found: dict[str, StoredTree]) -> None:
        # A container can add only to its own trees.
        own = {tree.name: StoredTree() for tree in request.trees}
        try:
            async with self._asking(listener, request) as channel, _Pipeline[None]() as writes:
                while not isinstance(message := await _receive(channel), Done):
                    if (key := self._note(pack := expect(Pack, message), own)) not in self._stored:
                        if not pack.data:
                            raise _PackMissing
                        writes.add(self._put(key, pack.data))
                    if len(writes) >= _IN_FLIGHT:
                        await writes.next()
                await writes.finish()
        except _PackMissing:
            if not request.skips_unchanged:
                raise ProtocolError("a pack has no data") from None
            await self._capture_from(listener, replace(request, skips_unchanged=False), found)
        else:
            found |= own

    def _note(self, pack: Pack, trees: dict[str, StoredTree]) -> str:
        if pack.tree not in trees or not re.fullmatch(DIGEST, pack.digest) or not 0 < pack.size < 2**32:
            raise ProtocolError("a pack is malformed")
        if sum(len(each.packs) for each in trees.values()) >= MAX_PACKS // len(Listener):
            raise TerminalError(Reason.SNAPSHOT_FAILED, "It has too much for one snapshot. Remove some of its files.")
        trees[pack.tree].packs.append(pack.digest)
        trees[pack.tree].size += pack.size
        return layout.snapshot_key(pack.digest)

    async def _put(self, key: str, content: bytes) -> None:
        await self.store.put(self.space, key, content)
        self._stored.add(key)
        self.damaged.discard(key)

    async def _restore_to(self, listener: Listener, trees: list[Tree], packs: Iterable[str]) -> None:
        async with self._asking(listener, Restore(trees)) as channel, _Pipeline[None]() as halves:

            async def send() -> None:
                async with _Pipeline[bytes]() as reads:
                    for digest in packs:
                        reads.add(self._get(digest))
                        if len(reads) >= _IN_FLIGHT:
                            await _send(channel, await reads.next())
                    while reads:
                        await _send(channel, await reads.next())

            async def hear() -> None:  # The pod may refuse long before the last pack.
                await channel.receive(Done)

            halves.add(send())
            halves.add(hear())
            await halves.finish()

    async def _get(self, digest: str) -> bytes:
        try:
            return await self.recent.read(self.space, digest)
        except StoreError as error:
            if error.reason is Reason.OBJECT_DAMAGED:
                self.damaged.add(layout.snapshot_key(digest))
            raise

    @asynccontextmanager
    async def _asking(self, listener: Listener, request: Message) -> AsyncIterator[Channel]:
        # A reused connection would give up on a pod whose disk keeps it from reading for half a minute.
        async with self.client.open(listener, is_new=True) as channel:
            await channel.send(request)
            yield channel


async def _receive(channel: Channel) -> Message:
    async with asyncio.timeout(_SILENCE_SECONDS):
        return await channel.receive(Message)


async def _send(channel: Channel, pack: bytes) -> None:
    async with asyncio.timeout(_SILENCE_SECONDS):
        await channel.send(Chunk(pack))
