"""Keeps each sandbox's egress rules, open connections and audit events, from its first Grant until its Release."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

from witnessbox.gateway import metrics
from witnessbox.gateway.resolver import LOOKUPS_PER_SANDBOX
from witnessbox.policy.network.addresses import networks
from witnessbox.policy.network.range_set import Network
from witnessbox.serving.audit_log import print_event
from witnessbox.wire.messages.core import Cause, Failed, ProxyScope, Rule
from witnessbox.wire.messages.gateway import Batch, Collect, Grant, Injection
from witnessbox.wire.shared.event_buffer import EventBuffer, event_json

# How long an entry that is never released outlives its deadline, so that an operator that was down can get its events.
KEEP_SECONDS = 24 * 3600.0


class Revocable(Protocol):
    """An open connection. Closing is synchronous: afterwards its event is recorded, and no more bytes pass."""

    def close_if_forbidden(self) -> None:
        """Closes the connection if the sandbox's current grant does not allow it."""

    def close(self) -> None: ...


class SandboxEntry:
    def __init__(self, grant: Grant, on_abandoned: Callable[[], None]) -> None:
        """`on_abandoned` is called KEEP_SECONDS after the deadline, unless the timers are cancelled first."""
        self.events = EventBuffer(
            grant.source,
            lambda event: print_event(event_json(event, grant.sandbox_id, grant.source), grant.namespace, grant.name),
        )
        self.namespace = grant.namespace
        self.address = grant.address
        self.pod_name = grant.pod_name
        self.private_ranges: tuple[Network, ...] = ()
        self.connections: set[Revocable] = set()
        self.lookup_slots = asyncio.Semaphore(LOOKUPS_PER_SANDBOX)
        self.canary_bytes = 0
        self.proxy_ca = ""
        self._rules: dict[str, list[Rule]] = {}
        self._injections: list[Injection] = []
        self._deadline = math.inf  # By the event loop's clock.
        self._has_expired = False
        self._on_abandoned = on_abandoned
        self._expiry: asyncio.TimerHandle | None = None
        self._eviction: asyncio.TimerHandle | None = None

    def rules(self, scope: str) -> list[Rule]:
        """The rules of the scope, with those of its credentials."""
        return [*self._rules.get(scope, ()), *(rule for each in self.injections(scope) for rule in each.rules)]

    def injections(self, scope: str) -> list[Injection]:
        return self._injections if scope == ProxyScope.SANDBOX else []

    def apply(self, grant: Grant) -> None:
        """Replaces the rules, and closes the connections that they forbid. After the deadline, no rule is accepted."""
        self.private_ranges, self.address = networks(grant.private_ranges), grant.address
        self._shorten_deadline(max(grant.seconds_left, 0))
        self.proxy_ca = grant.proxy_ca
        self._rules, self._injections = ({}, []) if self._has_expired else (grant.rules, grant.injections)
        self.close_forbidden_connections()

    def close_forbidden_connections(self) -> None:
        for connection in list(self.connections):
            connection.close_if_forbidden()

    def seal(self) -> None:
        """Ends all egress for good, so that the events recorded so far are the last."""
        self._rules, self._injections = {}, []
        for connection in list(self.connections):
            connection.close()
        self.events.seal()

    def cancel_timers(self) -> None:
        for timer in (self._expiry, self._eviction):
            if timer:
                timer.cancel()

    def _shorten_deadline(self, seconds_left: float) -> None:
        """Keeps the earliest deadline of all grants. It is the backstop, should operator and supervisor both fail."""
        loop = asyncio.get_running_loop()
        if seconds_left == 0:
            self._has_expired = True
        if (deadline := loop.time() + seconds_left) < self._deadline:
            self._deadline = deadline
            self.cancel_timers()
            self._expiry = loop.call_later(seconds_left, self._expire)
            self._eviction = loop.call_later(seconds_left + KEEP_SECONDS, self._on_abandoned)

    def _expire(self) -> None:
        self._has_expired, self._rules, self._injections = True, {}, []
        self.close_forbidden_connections()


class SandboxRegistry:
    """The entries by `Grant.sandbox_id`, which is opaque here. Each pod of one resource has its own id and entry."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._stopping = False
        self._by_id: dict[str, SandboxEntry] = {}
        self._by_address: dict[str, SandboxEntry] = {}
        self._has_evicted = False
        self._changed = asyncio.Event()
        metrics.SANDBOXES.set_function(lambda: len(self._by_id))

    def find(self, sandbox_id: str) -> SandboxEntry | None:
        return self._by_id.get(sandbox_id)

    def find_by_address(self, address: str) -> SandboxEntry | None:
        """Finds a sandbox by its pod's address. It can never let one in: addresses are reused, and NAT changes them."""
        return self._by_address.get(address)

    def is_anothers_address(self, address: str, sandbox_id: str) -> bool:
        """Whether another sandbox calls with this one's credential, as a fork could with one from its snapshot."""
        own = self.find(sandbox_id)
        return own is not None and own.address != address and address in self._by_address

    async def wait_for(self, sandbox_id: str, seconds: float) -> SandboxEntry | None:
        """Waits for a sandbox's first grant. A new replica gets requests before it has received every grant."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while sandbox_id not in self._by_id and not self._stopping:
                    await self._changed.wait()
        return self.find(sandbox_id)

    def grant(self, grant: Grant) -> None:
        entry = self.find(grant.sandbox_id) or SandboxEntry(grant, partial(self._evict, grant.sandbox_id))
        if grant.source != self.source:
            raise Failed(Cause.ACCESS_DENIED, f"The grant is for {grant.source}, and this is {self.source}.")
        if self._stopping:
            raise Failed(Cause.ACCESS_DENIED, "This gateway is stopping.")
        if entry.events.sealed:
            raise Failed(Cause.ACCESS_DENIED, "The sandbox's events are sealed.")
        # Two entries share an address when a pod's container restarts. The newer one takes it, and keeps it.
        if grant.sandbox_id not in self._by_id or grant.address != entry.address:
            self._forget_address(entry)
            self._by_address.pop(grant.address, None)
        entry.apply(grant)
        self._by_id[grant.sandbox_id] = entry
        self._by_address.setdefault(grant.address, entry)
        self._notify_waiters()

    def collect(self, request: Collect) -> Batch:
        entry = self.find(request.sandbox_id)
        if entry is None:
            # The sandbox may have been evicted with its events. "Sealed" would then falsely say that none is missing.
            may_be_lost = self._has_evicted and self.source in request.stored
            return Batch(self.source, [], sealed=(request.seal or self._stopping) and not may_be_lost)
        if request.seal:
            entry.seal()
        batch = entry.events.collect(request)
        batch.canary_bytes = entry.canary_bytes
        return batch

    def release(self, sandbox_id: str) -> None:
        if entry := self._by_id.pop(sandbox_id, None):
            entry.seal()  # This also ends pending AwaitEvents requests.
            self._forget_address(entry)
            entry.cancel_timers()
            self._notify_waiters()

    def close_forbidden_connections(self) -> None:
        """Checks every open connection again. Call it when an address may have become the cluster's own."""
        for entry in self._by_id.values():
            entry.close_forbidden_connections()

    def stop(self) -> None:
        self._stopping = True
        for entry in self._by_id.values():
            entry.seal()
        self._notify_waiters()

    async def wait_until_released(self, seconds: float) -> int:
        """Waits until the operator has released every sandbox. Returns how many remain after `seconds`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._by_id:
                    await self._changed.wait()
        return len(self._by_id)

    def _evict(self, sandbox_id: str) -> None:
        self._has_evicted = True
        self.release(sandbox_id)

    def _forget_address(self, entry: SandboxEntry) -> None:
        if self.find_by_address(entry.address) is entry:
            del self._by_address[entry.address]

    def _notify_waiters(self) -> None:
        self._changed.set()
        self._changed.clear()
