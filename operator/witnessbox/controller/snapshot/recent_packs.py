"""Lets restores that run side by side, as those of forks do, share their reads from the store."""

import asyncio
from collections import OrderedDict

from witnessbox.api.reasons import Reason
from witnessbox.controller.cluster.store_client import StoreClient
from witnessbox.policy.store import layout
from witnessbox.policy.store.layout import Space
from witnessbox.policy.store.protocol import StoreError

_MOST_PACKS = 24


class RecentPacks:
    """Holds the latest packs of all namespaces, and only while several restores are under way."""

    def __init__(self, store: StoreClient) -> None:
        self._store = store
        self._readers = 0
        self._reads: OrderedDict[tuple[Space, str], asyncio.Task[bytes | StoreError]] = OrderedDict()

    def __enter__(self) -> None:
        self._readers += 1

    def __exit__(self, *_: object) -> None:
        self._readers -= 1
        if self._readers < 2:
            self._reads.clear()

    async def read(self, space: Space, digest: str) -> bytes:
        if self._readers < 2:
            return await read_piece(self._store, space, digest)
        if (read := self._reads.get((space, digest))) is None:
            read = self._reads[space, digest] = asyncio.create_task(self._read(space, digest))
            if len(self._reads) > _MOST_PACKS:
                self._reads.popitem(last=False)
        # Shielded, because the others go on if this reader is cancelled.
        if isinstance(result := await asyncio.shield(read), StoreError):
            raise result
        return result

    async def _read(self, space: Space, digest: str) -> bytes | StoreError:
        try:
            return await read_piece(self._store, space, digest)
        except StoreError as error:
            self._reads.pop((space, digest), None)
            return error


async def read_piece(store: StoreClient, space: Space, digest: str) -> bytes:
    """Returns a manifest or a pack. The store has checked it against the digest."""
    if (content := await store.get(space, layout.snapshot_key(digest))) is None:
        message = f"The store lacks the piece {digest:.12} of the snapshot, which was deleted or lost. Use another."
        raise StoreError(Reason.NOT_STORED, message)
    return content
