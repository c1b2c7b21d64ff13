"""The audit trail of one resource, from the opening of its record to its digest."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http import HTTPStatus

from witnessbox.api.audit_record import AuditRecordSpec, RecordedEnd
from witnessbox.api.dod import IsolationProof
from witnessbox.api.instance import EarlierInstance
from witnessbox.api.owner import Owner
from witnessbox.api.reasons import Reason
from witnessbox.api.status import AuditSummary, Phase
from witnessbox.api.stored import StoredOutput, StoredStream
from witnessbox.api.witness_run import Verdict
from witnessbox.controller.audit.collector import Collection, EventCollector
from witnessbox.controller.audit.record_writer import RecordWriter
from witnessbox.controller.cluster.gateway_endpoints import Gateways
from witnessbox.controller.cluster.store_client import OwnerSpace, StoreClient
from witnessbox.controller.pod.instance import PodInstance
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.controller.runtime.workqueue import WorkQueue
from witnessbox.kube.api import TRANSIENT_ERRORS, Api, ApiError, Manifest
from witnessbox.policy.audit import record
from witnessbox.policy.audit.write_budget import WriteBudget
from witnessbox.policy.errors import Requeue, TerminalError, known_reason
from witnessbox.policy.isolation import full_proof
from witnessbox.policy.lifecycle import transitions
from witnessbox.policy.lifecycle.workload import workload_of
from witnessbox.policy.store.layout import Space
from witnessbox.policy.store.protocol import StoreError
from witnessbox.serving import wet_runs
from witnessbox.wire.shared.event_buffer import timestamp

log = logging.getLogger(__name__)

_REFUSED = (HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
_RETRY_SECONDS = 1

Collections = list[tuple[EventCollector, Collection]]


def audit_queue(publish: Callable[[ObjectRef], Awaitable[None]]) -> "WorkQueue[AuditTrail]":
    """Returns the audit loop. After each round, `publish` may copy the trail's summary into status."""

    async def store_events(trail: AuditTrail) -> float | None:
        retry_after = await trail.store_events()
        await publish(trail.ref)
        return retry_after

    return WorkQueue("audit", store_events, lambda trail: trail.ref.namespace)


class AuditTrail:
    """The reconciler and the audit loop both work on the record, and a lock makes them take turns."""

    def __init__(
        self,
        ref: ObjectRef,
        api: Api,
        gateways: Gateways,
        store: StoreClient,
        archive: Callable[[Space, Manifest], None],
        queue: "WorkQueue[AuditTrail]",
        wake: Callable[[], None],
    ) -> None:
        self.ref = ref
        self.summary: AuditSummary | None = None  # Of the record as it was last stored.
        self.judged: full_proof.FullProof | None = None
        self.space = OwnerSpace(store, ref.namespace)
        self.output: StoredOutput | None = None  # Set once the upload of the log and the artifacts has ended.
        self._api = api
        self._archive = archive
        self._budget = WriteBudget()
        self._gateways = gateways
        self._queue = queue
        self._wake = wake
        self._log_subject = wet_runs.SUBJECT.get()
        self._lock = asyncio.Lock()
        self._collectors: dict[int, EventCollector] = {}  # By the ordinal of their instance.
        self._noted: Manifest | None = None  # As `_facts`, for a resource that has no pod.
        self._writer: RecordWriter | None = None
        # The facts of the resource that the stored record reflects. The audit loop runs only while this is set.
        self._facts: Manifest | None = None
        self._sealed: Collections | None = None  # The last events, which are in `_writer` and may not be stored yet.

    def __str__(self) -> str:
        return f"the audit of {self.ref}"

    @property
    def is_loaded(self) -> bool:
        return self._writer is not None and not self._writer.is_stale

    @property
    def recorded_end(self) -> TerminalError | None:
        end = self._writer.spec.end if self._writer and self.is_loaded else None
        return _ended_earlier(end) if end else None

    def is_current(self, owner: Owner) -> bool:
        return self._facts == record.facts(owner)

    def has_noted(self, owner: Owner) -> bool:
        return self._noted == record.facts(owner)

    def has_retired(self, ordinal: int) -> bool:
        """False also if `retire` would raise, so that a crash after its write cannot hide that."""
        spec = self._writer.spec if self._writer and self.is_loaded else None
        return bool(spec and record.has_retired(spec, ordinal) and not _has_lost_isolation(spec))

    def drop_instance(self, ordinal: int) -> None:
        if dropped := self._collectors.pop(ordinal, None):
            dropped.stop_listening()

    def add_instance(self, instance: PodInstance) -> None:
        """Collects this instance's events from now on. It replaces one with the same ordinal."""
        self.drop_instance(instance.id.ordinal)
        self._collectors[instance.id.ordinal] = EventCollector(instance, self._gateways, self.collect_soon)
        self._facts = None

    def collect_soon(self) -> None:
        """Asks the audit loop for a round, unless the record has no sources yet or has been sealed."""
        if self._facts is not None or self._lock.locked():  # An update that is under way will set the facts.
            self._queue.add(self)

    def stop_listening(self) -> None:
        self._facts = None
        if self._writer:
            self._writer.upload.cancel()
        for collector in self._collectors.values():
            collector.stop_listening()

    async def load(self, owner: Owner, *, is_new: bool) -> None:
        """Reads the record, or begins one in memory. A new resource has none, so nothing is read for it."""
        async with self._lock:
            if is_new and self._writer is None:
                self._writer = RecordWriter.begin(self._api, self.ref, self.space, owner)
            with _waiting_if_refused():
                await self._load(owner)

    async def open(self, owner: Owner, plan: Manifest) -> None:
        """Stores the record, before there is anything to collect."""
        async with self._lock:
            with _waiting_if_refused():
                writer = await self._describe(owner)
                writer.spec.plan = plan
                await self._save(writer)

    async def open_as_dry_run(self, owner: Owner, plan: Manifest) -> None:
        """Asks the API server whether it would store the record."""
        writer = RecordWriter.begin(self._api.dry_run(), self.ref, self.space, owner)
        writer.spec.plan = plan
        with _waiting_if_refused():
            await writer.save()

    async def update(self, owner: Owner, plan: Manifest) -> None:
        """Brings the stored record up to the resource. The first time, it also lists the sources of events."""
        async with self._lock:
            with _waiting_if_refused():
                writer, is_first = await self._describe(owner), self._facts is None
                writer.spec.plan, self._facts = plan, None
                found = await self._collect(writer, seal=False) if is_first else []
                await self._save(writer)
            self._facts = record.facts(owner)
            await self._follow_up(found)
        if not all(each.has_all_answers for _, each in found):
            self.collect_soon()

    async def store_events(self) -> float | None:
        """Does one round of the audit loop. Returns when to do the next, if no source will announce that."""
        wet_runs.SUBJECT.set(self._log_subject)
        async with self._lock:
            if self._facts is None or self._writer is None:
                return None
            writer, put_off = self._writer, 0.0
            try:
                found = await self._collect(writer, seal=False)
                writer.upload.send_in_background(self.collect_soon)
                if writer.has_new_events and not writer.must_save_at_once:
                    put_off = self._budget.take(time.monotonic())
                if not put_off:
                    await self._save(writer)
            except TRANSIENT_ERRORS as error:
                # The reconciler reads the record anew, makes it again if it was deleted, or says why it cannot.
                log.debug("The events of %s were not stored: %r", self.ref, error)
                self._facts = None
                self._wake()
                return None
            await self._follow_up(found)
        return (put_off or None) if all(each.has_all_answers for _, each in found) else _RETRY_SECONDS

    async def judge(self, owner: Owner, attempts: full_proof.FullProof) -> IsolationProof | None:
        """Collects the events of the full proof, and stores its result. Returns None if a gateway is silent."""
        async with self._lock:
            with _waiting_if_refused():
                writer = await self._describe(owner)
                found = await self._collect(writer, seal=False)
                result = None if any(each.silent for _, each in found) else self._judge(writer, attempts)
                await self._save(writer)
            await self._follow_up(found)
        if result:
            self.judged = attempts
        return result

    async def seal(self, owner: Owner) -> None:
        """Stops user code, closes its egress, and takes the last events, which `conclude` then stores."""
        async with self._lock:
            with self._unless_refused(owner):
                await self._seal(owner)

    async def retire(
        self, owner: Owner, instance: EarlierInstance, finish_log: Callable[[], Awaitable[StoredStream | None]]
    ) -> None:
        """Stops user code, and stores the last events of an instance after which the Sandbox lives on.

        Raises TerminalError if those show that its isolation was lost.
        """
        async with self._lock:
            with _waiting_if_refused():
                await self._stop_loops()
                writer = await self._describe(owner)
                if not record.has_retired(writer.spec, instance.ordinal):
                    found = await self._collect(writer, seal=True)
                    instance.log = await finish_log()
                    writer.add_own(record.retire(writer.spec, instance))
                    await writer.upload.send_rest()  # The sources are about to forget these events.
                    await self._save(writer)
                    await asyncio.gather(*(collector.release(each) for collector, each in found))
                await asyncio.gather(*(collector.dismiss_gateways() for collector in self._collectors.values()))
        if _has_lost_isolation(writer.spec):
            raise TerminalError(Reason.ISOLATION_LOST, "The pod was seen to be no longer isolated. See its record.")

    async def note(self, owner: Owner) -> None:
        """Brings the stored record up to a Sandbox that has no pod. No source of events is asked."""
        async with self._lock:
            with _waiting_if_refused():
                writer = await self._describe(owner)
                writer.add_own(record.note_pod_gone(writer.spec, timestamp()))
                await self._save(writer)
            self._noted = record.facts(owner)

    async def conclude(self, owner: Owner, attempts: full_proof.FullProof | None) -> None:
        """Stores the end. This comes before status, so that whoever sees a verdict can gate on its DoD result."""
        async with self._lock:
            with self._unless_refused(owner):
                writer = await self._describe(owner)
                if writer.is_new and await self.space.store.is_audit_full(self.ref.namespace):
                    # Nothing has run. Such records could be neither archived nor pruned, and would fill etcd.
                    self._writer = None
                    return
                await self._seal(owner)
                if attempts:
                    self._judge(writer, attempts)
                if (watch := writer.spec.isolation_watch) and watch.lost_at:
                    transitions.lose_isolation(owner, watch.lost_at, datetime.now(UTC))
                    await self._describe(owner)
                earlier = writer.spec.end
                if earlier and earlier.verdict == Verdict.ERROR and owner.status.phase is Phase.SUCCEEDED:
                    transitions.fail(owner, _ended_earlier(earlier), datetime.now(UTC))
                record.conclude(writer.spec, owner, timestamp())
                transitions.set_audit(owner, await self._save(writer))
                workload_of(owner).take_from_record(writer.spec, digest=None)

    async def release_sources(self) -> None:
        """Lets the sources forget what `conclude` has stored. Events that the record lacks go to the store first."""
        async with self._lock:
            if self._writer and self.is_loaded:
                if self._writer.upload.chain.is_due:
                    await self._writer.upload.send_rest()
                    with self._unless_refused(None):
                        await self._save(self._writer)
                await self._release_sources()

    async def ended_record(self) -> AuditRecordSpec | None:
        """Returns the record after its end, when a new operator may not have read it yet."""
        async with self._lock:
            with self._unless_refused(None):
                await self._load(None)
            return self._writer.spec if self._writer else None

    async def set_output(self, output: StoredOutput, *, is_closing_soon: bool) -> None:
        """Notes what the store has of the log and the artifacts. Clients wait for that, so it is not put off long."""
        async with self._lock:
            with self._unless_refused(None):
                if not is_closing_soon and (writer := await self._load(None)) and not writer.was_deleted:
                    writer.spec.stored_output = output
                    await self._save(writer)
            self.output = output

    async def close(self, owner: Owner | None) -> None:
        """Closes the record once the pod is gone, and hands it to the archive.

        A record that is gone too, as with its namespace, is not made again. It is archived from memory.
        """
        async with self._lock:
            await self._stop_loops()
            with self._unless_refused(owner):
                if writer := await self._load(None):
                    await self._close(writer, owner)
                    await self._release_sources()
                    if owner:
                        workload_of(owner).take_from_record(writer.spec, writer.digest)
            await asyncio.gather(*(collector.dismiss_gateways() for collector in self._collectors.values()))

    async def _close(self, writer: RecordWriter, owner: Owner | None) -> None:
        # With neither the resource nor its record left, the namespace of this name may be a later one.
        if writer.was_deleted and not (owner or self.space.known):
            return
        if writer.spec.end is None:
            self._sealed = await self._collect(writer, seal=True)
            record.conclude(writer.spec, owner, timestamp())
        if writer.spec.closed_at is None:
            writer.spec.stored_output = writer.spec.stored_output or self.output
            writer.add_own(record.close(writer.spec, timestamp()))
            await writer.upload.close()
        if not writer.was_deleted:
            await self._save(writer)
        if manifest := writer.closed_manifest():
            writer.log_closing(manifest["status"]["digest"])
            with suppress(StoreError):  # The archiver also finds a record by itself, if that is in the cluster.
                self._archive(await self.space.get(), manifest)

    async def _release_sources(self) -> None:
        await asyncio.gather(*(collector.release(found) for collector, found in self._sealed or ()))

    async def _load(self, owner: Owner | None) -> RecordWriter | None:
        """Without an owner, no record is begun."""
        if not self.is_loaded:
            self._facts = self._sealed = None
            earlier, found = self._writer, await RecordWriter.read(self._api, self.ref, self.space)
            if earlier:
                earlier.upload.cancel()
            self._writer = found or (earlier if earlier and earlier.outlive_deletion() else None)
            if self._writer is None and owner:
                self._writer = RecordWriter.begin(self._api, self.ref, self.space, owner)
        return self._writer

    async def _describe(self, owner: Owner) -> RecordWriter:
        writer = await self._load(owner)
        assert writer
        writer.add_own(record.describe(writer.spec, owner, timestamp()))
        return writer

    async def _seal(self, owner: Owner) -> None:
        await self._stop_loops()
        if owner.status.pod_name or await self._load(None):  # A record can name a warm pod that status does not.
            writer = await self._describe(owner)
            if writer.spec.children and writer.spec.end is None and self._sealed is None:
                self._sealed = await self._collect(writer, seal=True)

    async def _stop_loops(self) -> None:
        self.stop_listening()
        for collector in self._collectors.values():
            await collector.instance.registration.stop()

    async def _collect(self, writer: RecordWriter, *, seal: bool) -> Collections:
        is_full = not seal and await self.space.store.is_audit_full(self.ref.namespace)
        collectors = list(self._collectors.values())
        return [(each, await each.collect(writer, seal=seal, is_audit_full=is_full)) for each in collectors]

    async def _follow_up(self, found: Collections) -> None:
        for collector, collection in found:
            await collector.follow_up(collection)

    async def _save(self, writer: RecordWriter) -> AuditSummary:
        await writer.save()
        self.summary = record.summary(writer.spec, self.ref.child_name)
        return self.summary

    def _judge(self, writer: RecordWriter, attempts: full_proof.FullProof) -> IsolationProof:
        stored = writer.spec.isolation_proof
        # A new operator makes the attempts again. That may overturn a pass, and never a failure.
        if stored and (stored.cause or attempts is self.judged):
            return stored
        canary_bytes = sum(sum(each.canary_bytes.values()) for each in self._collectors.values())
        writer.spec.isolation_proof = full_proof.judge(attempts, writer.spec.events, canary_bytes)
        return writer.spec.isolation_proof

    @contextmanager
    def _unless_refused(self, owner: Owner | None) -> Iterator[None]:
        """A namespace that is being deleted takes no record, and that must not hold up the removal of its pods."""
        try:
            yield
        except ApiError as error:
            if error.status not in _REFUSED or error.is_for_lack_of_rights:
                raise
            log.info("The AuditRecord of %s was refused: %s", self.ref, error)
            if owner:
                transitions.mark_audit_incomplete(owner)


def _has_lost_isolation(spec: AuditRecordSpec) -> bool:
    return bool(spec.isolation_watch and spec.isolation_watch.lost_at)


def _ended_earlier(end: RecordedEnd) -> TerminalError:
    """An end that reached the record and not status still counts, even if its cause has gone since."""
    return TerminalError(
        known_reason(end.reason) or Reason.INTERNAL_ERROR, "It had already been ended for this reason."
    )


@contextmanager
def _waiting_if_refused() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in _REFUSED:
            raise
        message = f"Nothing starts without an AuditRecord, and the cluster refuses it: {error}"
        raise Requeue(Reason.AUDIT_UNAVAILABLE, message, retry_after=2) from error
