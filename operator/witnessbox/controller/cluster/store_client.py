"""The operator's requests to the store, and what it knows of the store's state."""

import asyncio
import json
import logging
import time
from collections.abc import Callable, Sequence

from witnessbox.api.reasons import Reason
from witnessbox.controller import metrics
from witnessbox.kube.api import TRANSIENT_ERRORS, Api
from witnessbox.kube.kinds import NAMESPACES
from witnessbox.policy.store import protocol
from witnessbox.policy.store.layout import Space
from witnessbox.policy.store.protocol import SpaceUsage, StoreError, StoreStatus
from witnessbox.serving.keys import Keyring
from witnessbox.serving.store_access import OPERATOR, Access, StoreConnection

log = logging.getLogger(__name__)

_POLL_SECONDS = 2
_STATUS_SECONDS = 5
_TOKEN_SECONDS = 3600  # Allows for a store whose clock is ahead.


class StoreClient:
    """Each request raises StoreError if it fails."""

    def __init__(self, api: Api, connection: StoreConnection, keyring: Keyring, *, is_durable: bool) -> None:
        self.is_durable = is_durable
        self._down_since: float | None = None
        self.on_emptied: list[Callable[[], None]] = []
        self.on_audit_room: list[Callable[[], None]] = []  # Called when a namespace has lost or regained room.
        self._api = api
        self._connection = connection
        self._keyring = keyring
        self._id: str | None = None
        self._without_audit_room: set[Space] = set()
        self._is_full = False

    @property
    def is_down(self) -> bool:
        """By the last poll. Work that can do without the store then does not wait for it."""
        return self._down_since is not None

    @property
    def seconds_down(self) -> float:
        return 0 if self._down_since is None else time.monotonic() - self._down_since

    async def follow(self) -> None:
        while True:
            try:
                async with asyncio.timeout(_STATUS_SECONDS):
                    self._take(StoreStatus.model_validate_json(await self._call("GET", "status")))
            except (StoreError, TimeoutError) as error:
                if not self.is_down:
                    log.warning("The store is unavailable. Runs go on without it. %s", error)
                    self._down_since = time.monotonic()
            metrics.STORE_UP.set(not self.is_down)
            await asyncio.sleep(_POLL_SECONDS)

    async def space_of(self, namespace: str) -> Space | None:
        """It is never cached by name, as a namespace that was made again must not get the earlier one's space."""
        found = await self._api.find(NAMESPACES.path(name=namespace))
        return Space(namespace, found["metadata"]["uid"]) if found else None

    async def is_audit_full(self, namespace: str) -> bool:
        """Answers from the last poll, so it never waits for the store."""
        is_suspect = any(each.namespace == namespace for each in self._without_audit_room)
        return self._is_full or (is_suspect and await self.space_of(namespace) in self._without_audit_room)

    async def spaces(self) -> list[Space]:
        return [Space.parse(each) for each in json.loads(await self._call("GET", "spaces"))]

    async def put(self, space: Space, key: str, content: bytes = b"") -> None:
        await self._call("PUT", f"spaces/{space}/objects", [("key", key)], content)

    async def get(self, space: Space, key: str) -> bytes | None:
        return next(protocol.unpack_objects(await self._call("GET", f"spaces/{space}/objects", [("key", key)])))

    async def keys(self, space: Space, folder: str) -> list[str]:
        return list(json.loads(await self._call("GET", f"spaces/{space}/keys", [("folder", folder)])))

    async def missing(self, space: Space, keys: list[str]) -> set[str]:
        return set(json.loads(await self._call("POST", f"spaces/{space}/missing", body=json.dumps(keys).encode())))

    async def discard(self, space: Space, folder: str) -> None:
        await self._call("DELETE", f"spaces/{space}/objects", [("folder", folder)])

    async def delete(self, space: Space, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), protocol.MAX_KEYS_PER_READ):
            batch = keys[start : start + protocol.MAX_KEYS_PER_READ]
            await self._call("DELETE", f"spaces/{space}/objects", [("key", key) for key in batch])

    async def usage(self, space: Space) -> SpaceUsage:
        return SpaceUsage.model_validate_json(await self._call("GET", f"spaces/{space}/usage"))

    async def _call(
        self, method: str, route: str, params: Sequence[tuple[str, str]] = (), body: bytes | None = None
    ) -> bytes:
        token = Access(OPERATOR).token(self._keyring.current, time.time() + _TOKEN_SECONDS)
        return await self._connection.call(method, f"/v1/{route}", token, params, body)

    def _take(self, status: StoreStatus) -> None:
        was_emptied, self._id, self._down_since = self._id not in (None, status.id), status.id, None
        for listener in self.on_emptied if was_emptied else ():
            listener()
        without_room = set(map(Space.parse, status.spaces_without_audit_room))
        if self.is_durable and (without_room, status.is_full) != (self._without_audit_room, self._is_full):
            self._without_audit_room, self._is_full = without_room, status.is_full
            for listener in self.on_audit_room:
                listener()


class OwnerSpace:
    """Finds the space of one resource, once. Its finalizer keeps the namespace from being replaced until then."""

    def __init__(self, store: StoreClient, namespace: str) -> None:
        self.store = store
        self.known: Space | None = None
        self._namespace = namespace

    async def get(self) -> Space:
        try:
            self.known = self.known or await self.store.space_of(self._namespace)
        except TRANSIENT_ERRORS as error:
            raise StoreError(Reason.STORE_UNAVAILABLE, "The operator could not read the namespace.") from error
        if self.known is None:
            raise StoreError(Reason.NOT_STORED, "The namespace was deleted first.")
        return self.known
