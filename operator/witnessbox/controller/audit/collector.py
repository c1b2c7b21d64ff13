"""Collects one pod instance's events from those who hold them: its supervisor, and every gateway."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from witnessbox.api.audit_record import AuditRecordSpec
from witnessbox.controller.audit.record_writer import RecordWriter
from witnessbox.controller.cluster.gateway_endpoints import Gateways
from witnessbox.controller.pod.instance import PodInstance
from witnessbox.controller.runtime.connections import Opener, ask
from witnessbox.policy.audit import record
from witnessbox.policy.lifecycle.instance_id import unqualified
from witnessbox.wire.messages.core import Done, Failed, Message
from witnessbox.wire.messages.gateway import AwaitEvents, Batch, Collect, Release
from witnessbox.wire.shared.event_buffer import SUPERVISOR_SOURCE

log = logging.getLogger(__name__)
M = TypeVar("M", bound=Message)

_ANSWER_SECONDS = 5
_MOST_BATCHES = 100  # In one round. It is more than an honest source can hold.
_BATCH_SECONDS = 0.5  # Longer would be cheaper, but a source that is killed loses all that it holds.


@dataclass
class Collection:
    """What one round found. Each source is under the name that it gives itself."""

    open: dict[str, Opener] = field(default_factory=dict)
    sealed: dict[str, Opener] = field(default_factory=dict)
    silent: dict[str, Opener] = field(default_factory=dict)  # Gateways in the record that may still be serving.
    has_all_answers: bool = True


class EventCollector:
    def __init__(self, instance: PodInstance, gateways: Gateways, wake: Callable[[], None]) -> None:
        self.instance = instance
        self.canary_bytes: dict[str, int] = {}
        self._gateways = gateways
        self._wake = wake
        self._released: set[str] = set()
        self._listening: dict[str, asyncio.Task[None]] = {}

    async def collect(self, writer: RecordWriter, *, seal: bool, is_audit_full: bool = False) -> Collection:
        """Adds the new events to the record, which the caller must store. A seal also ends user code and egress."""
        found, peers = Collection(), self._peers(writer.spec)
        for _ in range(_MOST_BATCHES):
            stored, received = self._own(writer.stored_sequences()), self._own(writer.upload.chain.received)
            answers = await _ask_all(peers, Collect(self.instance.id.sandbox_id, stored, seal, received, is_audit_full))
            for peer, answer in answers.items():
                if isinstance(answer, Batch):
                    if self._absorb(writer, answer) and not answer.has_more:
                        (found.sealed if answer.sealed else found.open)[answer.source] = peers[peer]
                    continue
                found.has_all_answers = False
                # Where nothing listens any more, nothing is let through either.
                if peer != SUPERVISOR_SOURCE and not isinstance(answer, ConnectionRefusedError):
                    found.silent |= dict.fromkeys(self._unsealed(writer.spec, peer), peers[peer])
            peers = {peer: peers[peer] for peer, each in answers.items() if isinstance(each, Batch) and each.has_more}
            if not peers:
                return found
        for peer in peers.keys() - {SUPERVISOR_SOURCE}:
            found.silent |= dict.fromkeys(self._unsealed(writer.spec, peer), peers[peer])
        found.has_all_answers = False
        return found

    async def follow_up(self, found: Collection) -> None:
        """Acts on a collection once it is stored: sealed sources may forget, and open gateways may get rules."""
        gateways = {source: opener for source, opener in found.open.items() if source != SUPERVISOR_SOURCE}
        self.instance.registration.set_gateways(gateways | found.silent)
        for source, opener in found.open.items():
            if source not in self._listening:
                self._listening[source] = asyncio.create_task(self._listen(source, opener))
        await self.release(found)

    async def release(self, found: Collection) -> None:
        openers = [opener for source, opener in found.sealed.items() if source not in self._released]
        self._released |= found.sealed.keys()
        await asyncio.gather(*(_try(opener, Release(self.instance.id.sandbox_id), Done) for opener in openers))

    async def dismiss_gateways(self) -> None:
        """Tells every gateway to forget the instance. An earlier Release may have been lost, or never sent."""
        openers = [partial(self._gateways.open, replica.address) for replica in self._gateways.replicas()]
        await asyncio.gather(*(_try(opener, Release(self.instance.id.sandbox_id), Done) for opener in openers))

    def stop_listening(self) -> None:
        for listening in self._listening.values():
            listening.cancel()
        self._listening.clear()

    def _absorb(self, writer: RecordWriter, batch: Batch) -> bool:
        """Returns False for a source that never had anything to do with this instance, and is left out."""
        name = self.instance.id.qualify(batch.source)
        if batch.sealed and not (batch.events or record.source(writer.spec, name)):
            return False
        fresh = writer.absorb(replace(batch, source=name))
        if batch.source == SUPERVISOR_SOURCE:  # A gateway prints its own events, and a pod's log belongs to its user.
            writer.log(fresh)
        self.canary_bytes[batch.source] = max(batch.canary_bytes, self.canary_bytes.get(batch.source, 0))
        return True

    def _own(self, sequences: dict[str, int]) -> dict[str, int]:
        return {unqualified(name): last for name, last in sequences.items() if self.instance.id.owns(name)}

    def _peers(self, spec: AuditRecordSpec) -> dict[str, Opener]:
        """Returns whom to ask. A gateway is under the prefix that the sources of all its restarts share."""
        peers: dict[str, Opener] = {}
        if self.instance.client and SUPERVISOR_SOURCE not in self._released:
            peers[SUPERVISOR_SOURCE] = self.instance.client.open
        for replica in self._gateways.replicas():
            prefix = f"gateway/{replica.pod_name}/"
            if replica.is_ready or self._unsealed(spec, prefix):
                peers[prefix] = partial(self._gateways.open, replica.address)
        return peers

    def _unsealed(self, spec: AuditRecordSpec, prefix: str) -> list[str]:
        ours = (each for each in spec.sources if self.instance.id.owns(each.name))
        return [unqualified(each.name) for each in ours if each.name.startswith(prefix) and not each.sealed]

    async def _listen(self, source: str, opener: Opener) -> None:
        with suppress(OSError, Failed):  # A source that went away calls for a collection too.
            await ask(opener, AwaitEvents(self.instance.id.sandbox_id), Done, seconds=None)
        await asyncio.sleep(_BATCH_SECONDS)
        del self._listening[source]
        self._wake()


async def _ask_all(peers: dict[str, Opener], request: Collect) -> dict[str, Batch | Exception]:
    answers: dict[str, Batch | Exception] = {}
    # The supervisor is sealed first: that stops user code, which could otherwise still call a sealed gateway.
    if request.seal and SUPERVISOR_SOURCE in peers:
        answers[SUPERVISOR_SOURCE] = await _try(peers[SUPERVISOR_SOURCE], request, Batch)
    rest = {name: _try(opener, request, Batch) for name, opener in peers.items() if name not in answers}
    return answers | dict(zip(rest, await asyncio.gather(*rest.values()), strict=True))


async def _try(opener: Opener, request: Message, answer: type[M]) -> M | Exception:
    try:
        return await ask(opener, request, answer, _ANSWER_SECONDS)
    except (OSError, Failed) as error:
        log.debug("A source did not answer %s: %r", type(request).__name__, error)
        return error
