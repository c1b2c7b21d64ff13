"""Saves and restores snapshots, and saves large patches."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field

from pydantic import ValidationError

from witnessbox.api.reasons import Reason
from witnessbox.api.snapshot_origin import SnapshotOrigin
from witnessbox.controller.cluster.store_client import StoreClient
from witnessbox.controller.pod.client import PodClient
from witnessbox.controller.snapshot.recent_packs import RecentPacks, read_piece
from witnessbox.controller.snapshot.transfer import Transfer
from witnessbox.policy.digests import sha256
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.snapshots.contents import trees_of, trees_to_restore
from witnessbox.policy.snapshots.manifest import LONGEST_COPY_SECONDS, Saved, SnapshotManifest
from witnessbox.policy.store import layout
from witnessbox.policy.store.layout import Space
from witnessbox.policy.store.protocol import StoreError
from witnessbox.wire.messages.core import Done, Message
from witnessbox.wire.messages.snapshot import Idle, Pause, Paused, Unpause
from witnessbox.wire.messages.workspace import Frozen
from witnessbox.wire.transport.channel import expect

# At once. A namespace's first transfer is not counted among the shared ones, so that no other can keep it waiting.
_SHARED_TRANSFERS, _RESTORES_PER_NAMESPACE = 8, 4
_PAUSE_SECONDS = 40


@dataclass
class _Namespace:
    users: int = 0
    restores: int = 0
    has_transfer: bool = False
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)
    restoring: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_RESTORES_PER_NAMESPACE))


class Vault:
    """What is written is pinned for its holder, who unpins it once a resource names it.

    The methods raise StoreError, or whatever an exchange with the pod does.
    """

    def __init__(self, store: StoreClient) -> None:
        self.store = store
        self.on_litter: Callable[[str], None] = lambda _namespace: None  # A write was left half done.
        self._namespaces: defaultdict[Space, _Namespace] = defaultdict(_Namespace)
        self._transfers = asyncio.Semaphore(_SHARED_TRANSFERS)
        self._recent = RecentPacks(store)
        self._pins: dict[str, tuple[Space, str]] = {}
        self._damaged: defaultdict[Space, set[str]] = defaultdict(set)

    def pinned(self, space: Space) -> set[str]:
        return {key for its_space, key in self._pins.values() if its_space == space}

    def is_restoring(self, namespace: str) -> bool:
        return any(each.restores for space, each in self._namespaces.items() if space.namespace == namespace)

    def unpin(self, holder: str) -> None:
        self._pins.pop(holder, None)

    @asynccontextmanager
    async def alone_in(self, space: Space) -> AsyncIterator[None]:
        """Keeps other writes to the space, and its sweep, waiting."""
        async with self._using(space) as namespace, namespace.writing:
            yield

    async def save(
        self,
        space: Space,
        holder: str,
        client: PodClient,
        plan: Plan,
        origin: SnapshotOrigin | None,
        pause: Pause,
        name: str = "",
        patience: float | None = None,
    ) -> Saved | None:
        """Stops user code, and stores the files. Returns None if `pause` is for an idle sandbox, and this one is not.

        With a name, the snapshot becomes an audit event. `patience` limits the wait for the namespace's other writes.
        """
        async with self._writing(space, patience), client.open() as pausing:
            await pausing.send(pause)
            async with asyncio.timeout(_PAUSE_SECONDS):
                answer = await pausing.receive(Message)
            if isinstance(answer, Idle):
                return None
            mapped = expect(Paused, answer).mapped
            # Another kernel may number inodes, or keep times, in a way of its own. Every file is then read.
            mapped = None if plan.sandbox_class.runtime_class_name else mapped
            trees = await self._transfer(space, client).capture(trees_of(plan), mapped)
            content = (manifest := SnapshotManifest(origin=origin, trees=trees)).encode()
            await self.store.put(space, key := layout.snapshot_key(digest := sha256(content)), content)
            self._pins[holder] = space, key
            if not pause.is_for_suspension:
                await pausing.send(Unpause(name and f"{name} {digest}"))
                async with asyncio.timeout(_PAUSE_SECONDS):
                    await pausing.receive(Done)
        return Saved(digest, manifest.size, manifest.origin)

    async def share(self, space: Space, holder: str, digest: str) -> Saved:
        """Pins a snapshot that the store has already."""
        async with self.alone_in(space):
            manifest = await self.manifest(space, digest)
            self._pins[holder] = space, layout.snapshot_key(digest)
        return Saved(digest, manifest.size, manifest.origin)

    async def manifest(self, space: Space, digest: str) -> SnapshotManifest:
        try:
            return SnapshotManifest.model_validate_json(await read_piece(self.store, space, digest))
        except ValidationError:
            message = "The snapshot has a format that this operator cannot read. Ask an administrator to upgrade it."
            raise TerminalError(Reason.UNSUPPORTED, message) from None

    async def restore(self, space: Space, manifest: SnapshotManifest, client: PodClient, plan: Plan) -> None:
        trees = trees_to_restore(plan, manifest)
        async with self._using(space) as namespace:
            namespace.restores += 1
            try:
                async with namespace.restoring, self._transferring(namespace):
                    with self._recent:
                        await self._transfer(space, client).restore(manifest, trees)
            finally:
                namespace.restores -= 1

    async def save_patch(self, space: Space, holder: str, client: PodClient, sandbox_uid: str, frozen: Frozen) -> None:
        stream = layout.patch_stream(sandbox_uid, frozen.digest)
        async with self._writing(space):
            self._pins[holder] = space, stream
            stored = set(await self.store.keys(space, stream))
            async for offset, piece in client.read_patch(frozen.digest, frozen.size):
                if (key := layout.chunk_key(stream, offset, piece)) not in stored:
                    await self.store.put(space, key, piece)

    def _transfer(self, space: Space, client: PodClient) -> Transfer:
        return Transfer(self.store, self._recent, space, client, self._damaged[space])

    @asynccontextmanager
    async def _writing(self, space: Space, patience: float | None = None) -> AsyncIterator[None]:
        if self.store.is_down:  # So that user code is not stopped for nothing.
            raise StoreError.unreachable()
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(patience):
                    await stack.enter_async_context(self.alone_in(space))
                    await stack.enter_async_context(self._transferring(self._namespaces[space]))
            except TimeoutError:
                raise StoreError(Reason.STORE_UNAVAILABLE, "The store is busy with other snapshots.") from None
            try:
                yield
            except BaseException:
                self.on_litter(space.namespace)
                raise

    @asynccontextmanager
    async def _transferring(self, namespace: _Namespace) -> AsyncIterator[None]:
        is_first, namespace.has_transfer = not namespace.has_transfer, True
        try:
            async with nullcontext() if is_first else self._transfers, asyncio.timeout(LONGEST_COPY_SECONDS) as limit:
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            message = f"Copying the files took over {LONGEST_COPY_SECONDS // 60} minutes. Remove some, or try again."
            raise TerminalError(Reason.SNAPSHOT_FAILED, message) from None
        finally:
            if is_first:
                namespace.has_transfer = False

    @asynccontextmanager
    async def _using(self, space: Space) -> AsyncIterator[_Namespace]:
        (namespace := self._namespaces[space]).users += 1
        try:
            yield namespace
        finally:
            namespace.users -= 1
            if not namespace.users:
                del self._namespaces[space]
                if not self._damaged[space]:
                    del self._damaged[space]
