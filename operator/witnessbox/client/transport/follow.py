"""Follows one resource until it is deleted, and raises if the API server or the operator stops answering.

A watch alone cannot tell a quiet resource from a dead connection or a dead operator. So whenever status has not
changed for a while, the resource is read directly, and the operator's Lease is checked.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from witnessbox.client.errors import OperatorUnavailable, translated
from witnessbox.client.transport.connection import Connection
from witnessbox.client.transport.outages import USUAL_OPERATOR_NAMESPACE, check_interval, operator_problem
from witnessbox.kube.api import TRANSIENT_ERRORS, Manifest
from witnessbox.kube.watch import Listed, watch

_WATCH_ATTEMPTS = 15  # About a minute, which outlasts a restart of the API server.


class Follower:
    """One wait on one resource.

    `path` is that of its collection. `due_in` gives the seconds for which its status may stay as it is under a healthy
    operator. `gateway` is a `status.gateway`, for a kind that has none of its own: it names the operator's namespace.
    """

    def __init__(
        self,
        connection: Connection,
        path: str,
        manifest: Manifest,
        due_in: Callable[[], float],
        gateway: str | None = None,
    ) -> None:
        self._connection = connection
        self._path = path
        self._selector = {"fieldSelector": f"metadata.name={manifest['metadata']['name']}"}
        self._latest = manifest
        self._due_in = due_in
        self._gateway = gateway
        self._interval = check_interval(connection.outage_timeout)
        self._events: asyncio.Queue[Manifest | Exception | None] = asyncio.Queue(1)  # None: it is gone.
        self._progress_at = time.monotonic()
        self._unreachable_since: float | None = None

    async def versions(self, after: str | None = None) -> AsyncGenerator[Manifest]:
        """Yields the resource as it is now, or only its versions `after` a resourceVersion, and then each change."""
        watching = asyncio.create_task(self._watch(after))
        check_at = time.monotonic() + self._interval
        try:
            while True:
                try:
                    async with asyncio.timeout(max(check_at - time.monotonic(), 0.001)):
                        event = await self._events.get()
                except TimeoutError:
                    if await self._check() and self._events.empty():
                        watching.cancel()  # Its connection has gone silent. A new watch begins with a listing.
                        watching = asyncio.create_task(self._watch(None))
                    check_at = time.monotonic() + self._interval
                    continue
                if isinstance(event, Exception):
                    raise event
                if event is None:
                    return
                if event.get("status") != self._latest.get("status"):
                    self._progress_at = time.monotonic()
                    check_at = self._progress_at + self._interval
                self._latest, self._unreachable_since = event, None
                yield event
        finally:
            watching.cancel()

    async def _watch(self, after: str | None) -> None:
        api, metadata = self._connection.api, self._latest["metadata"]
        events = watch(api, self._path, self._selector, attempts=_WATCH_ATTEMPTS, after=after)
        try:
            with translated(api.server):
                async with aclosing(events):
                    async for event in events:
                        if not isinstance(event, Listed) and event.manifest["metadata"]["uid"] == metadata["uid"]:
                            await self._events.put(event.manifest)
                        if metadata["uid"] not in event.uids if isinstance(event, Listed) else event.deleted:
                            return await self._events.put(None)
        except Exception as error:
            await self._events.put(error)

    async def _check(self) -> bool:
        """Raises if the wait is hopeless. Returns whether the watch has missed a change."""
        connection, started_at = self._connection, time.monotonic()
        gateway = self._gateway or self._latest.get("status", {}).get("gateway") or USUAL_OPERATOR_NAMESPACE
        try:
            async with asyncio.timeout(self._interval):
                listed = (await connection.api.get(self._path, self._selector))["items"]
                lease_age = await connection.lease.age(gateway.partition("/")[0])
        except TRANSIENT_ERRORS:
            self._unreachable_since = self._unreachable_since or started_at
            if time.monotonic() - self._unreachable_since < connection.outage_timeout:
                return False
            with translated(connection.api.server):
                raise
        self._unreachable_since = None
        found = next((each for each in listed if each["metadata"]["uid"] == self._latest["metadata"]["uid"]), None)
        if found is None or found.get("status") != self._latest.get("status"):
            return True
        late_by = time.monotonic() - self._progress_at - self._due_in()
        if problem := operator_problem(lease_age, late_by, connection.outage_timeout):
            raise OperatorUnavailable(f"{problem} Ask an administrator to check the operator's pods.")
        return False
