"""The loop that keeps every gateway's egress rules for a pod instance up to date.

The reconciler says what the rules must be, and the audit loop says which gateways the record lists. A gateway gets
rules only once it is listed, so a record that has heard the seal of each of its sources has every event.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from witnessbox.controller.runtime.connections import Opener, ask
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.controller.runtime.workqueue import WorkQueue
from witnessbox.policy.errors import Requeue
from witnessbox.policy.lifecycle.next_action import SILENT_GATEWAY
from witnessbox.policy.lifecycle.observed import Work
from witnessbox.serving import wet_runs
from witnessbox.wire.messages.core import Cause, Done, Failed, Rule
from witnessbox.wire.messages.gateway import Grant, Injection

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 5
_RETRY_SECONDS = 1


@dataclass(frozen=True)
class EgressTerms:
    address: str
    rules: dict[str, list[Rule]]  # By scope.
    private_ranges: list[str]
    backstop: datetime  # When a gateway closes the egress by itself, should no operator be there to do it.
    pod_name: str = ""
    injections: list[Injection] = field(default_factory=list)
    proxy_ca: str = ""


def grant_queue() -> "WorkQueue[GatewayRegistration]":
    return WorkQueue("grants", GatewayRegistration.sync, lambda each: each.ref.namespace)


class GatewayRegistration:
    """What the gateways must know of one pod instance, and what each of them has confirmed."""

    def __init__(
        self, ref: ObjectRef, sandbox_id: str, queue: "WorkQueue[GatewayRegistration]", wake: Callable[[], None]
    ) -> None:
        self.ref = ref
        self._sandbox_id = sandbox_id
        self._queue = queue
        self._wake = wake
        self._log_subject = wet_runs.SUBJECT.get()
        self._gateways: dict[str, Opener] = {}  # By the name of their source of events.
        self._wanted: EgressTerms | None = None
        self._granted: dict[str, EgressTerms] = {}
        self._confirmed: EgressTerms | None = None  # What every gateway had at the end of the last round.
        self._round_ended = asyncio.Event()
        self._lock = asyncio.Lock()

    def __str__(self) -> str:
        return f"the egress of {self.ref}"

    def state(self, terms: EgressTerms) -> Work:
        if terms != self._wanted or not self._round_ended.is_set():
            return Work.DUE
        return Work.DONE if terms == self._confirmed else Work.UNDER_WAY

    async def require(self, terms: EgressTerms) -> None:
        """Sets the rules, and returns when the loop has offered them to every gateway once.

        Raises Requeue if that takes long, as when a silent gateway keeps the loop's workers busy.
        """
        if terms != self._wanted:
            self._wanted, self._confirmed, self._round_ended = terms, None, asyncio.Event()
            self._queue.add(self)
        try:
            async with asyncio.timeout(_ANSWER_SECONDS + _RETRY_SECONDS):
                await self._round_ended.wait()
        except TimeoutError:
            raise Requeue(SILENT_GATEWAY.reason, SILENT_GATEWAY.message, _RETRY_SECONDS) from None

    def set_gateways(self, gateways: dict[str, Opener]) -> None:
        """Takes the gateways that the stored record lists, and that may still let something through."""
        has_changed, self._gateways = gateways.keys() != self._gateways.keys(), gateways
        if has_changed and self._wanted:
            self._queue.add(self)

    async def stop(self) -> None:
        """Returns once no grant is in flight, which could otherwise arrive after the seal."""
        self._wanted = None
        async with self._lock:
            self._granted.clear()

    async def sync(self) -> float | None:
        wet_runs.SUBJECT.set(self._log_subject)
        async with self._lock:
            terms, round_ended, gateways = self._wanted, self._round_ended, self._gateways
            if terms is None:
                return None
            self._granted = {source: each for source, each in self._granted.items() if source in gateways}
            behind = [source for source in gateways if self._granted.get(source) != terms]
            is_in_force = all(await asyncio.gather(*(self._grant(gateways[each], each, terms) for each in behind)))
        if (confirmed := terms if is_in_force else None) != self._confirmed:
            self._confirmed = confirmed
            self._wake()
        round_ended.set()
        return None if is_in_force else _RETRY_SECONDS

    async def _grant(self, opener: Opener, source: str, terms: EgressTerms) -> bool:
        ref, seconds_left = self.ref, (terms.backstop - datetime.now(UTC)).total_seconds()
        grant = Grant(
            self._sandbox_id,
            source,
            ref.namespace,
            ref.name,
            terms.address,
            terms.rules,
            terms.private_ranges,
            seconds_left,
            terms.pod_name,
            terms.injections,
            terms.proxy_ca,
        )
        self._granted.pop(source, None)  # If the answer is lost, the gateway may hold the old rules or the new.
        try:
            await _send(opener, grant)
        except (OSError, Failed) as error:
            log.debug("%s did not take the egress of %s: %r", source, ref, error)
            return False
        self._granted[source] = terms
        return True


async def _send(opener: Opener, grant: Grant) -> None:
    """A gateway that is too old to read requests gets the other rules, and so refuses the hosts of these."""
    try:
        await ask(opener, grant, Done, _ANSWER_SECONDS)
    except Failed as error:
        if error.failure.cause is not Cause.UNSUPPORTED:
            raise
        rules = {scope: [each for each in listed if not each.limits_requests] for scope, listed in grant.rules.items()}
        await ask(opener, replace(grant, rules=rules, injections=[]), Done, _ANSWER_SECONDS)
