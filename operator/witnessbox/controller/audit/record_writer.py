"""Keeps one AuditRecord in the API server."""

import json

from witnessbox import __version__
from witnessbox.api import names, record_labels
from witnessbox.api.audit_event import AuditEvent
from witnessbox.api.audit_record import AuditRecord, AuditRecordSpec
from witnessbox.api.owner import Owner
from witnessbox.controller import metrics
from witnessbox.controller.audit.event_upload import EventUpload
from witnessbox.controller.cluster.store_client import OwnerSpace
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.kube.api import Api, Manifest
from witnessbox.kube.records import RECORDS
from witnessbox.policy.audit import dod, event_budget, record
from witnessbox.policy.audit.deferral_ledger import LedgerSummary
from witnessbox.policy.checks.results import CheckResult
from witnessbox.policy.digests import canonical, sha256
from witnessbox.serving.audit_log import print_event
from witnessbox.wire.messages.gateway import Batch
from witnessbox.wire.shared.event_buffer import timestamp

_HEADER = {"apiVersion": names.API_VERSION, "kind": AuditRecord.kind}


class RecordWriter:
    """Holds a record as it was read. Edit `spec`, and then call `save`.

    After a failed save it is stale, and must be read anew. No event is lost by that, as the sources still hold them.
    """

    def __init__(
        self, api: Api, ref: ObjectRef, space: OwnerSpace, spec: AuditRecordSpec, stored: Manifest | None = None
    ) -> None:
        self.ref = ref
        self.spec = spec
        self.upload = EventUpload(spec, ref.child_name, space)
        self.is_stale = False
        self.was_deleted = False  # It has been in the cluster, and is not there now.
        self._api = api
        self._budget = event_budget.EventBudget()
        self._stored = stored or {}
        self._is_stored_verbatim = False  # No admission webhook changed the last write.

    @classmethod
    def begin(cls, api: Api, ref: ObjectRef, space: OwnerSpace, owner: Owner) -> "RecordWriter":
        """Returns a new record, which the first `save` creates."""
        return cls(api, ref, space, record.opened(owner, timestamp()))

    @classmethod
    async def read(cls, api: Api, ref: ObjectRef, space: OwnerSpace) -> "RecordWriter | None":
        found = await api.find(RECORDS.path(ref.namespace, ref.child_name))
        return cls(api, ref, space, AuditRecordSpec.model_validate(found["spec"]), found) if found else None

    def outlive_deletion(self) -> bool:
        """Goes on from memory when the record is no longer in the cluster. Returns False if it never was there."""
        if self._stored and self.spec.end is None and record.MADE_ANEW not in self.spec.gaps:
            self.spec.gaps.append(record.MADE_ANEW)
        self.was_deleted, self._stored, self.is_stale = self.was_deleted or bool(self._stored), {}, False
        return self.was_deleted

    def closed_manifest(self) -> Manifest | None:
        """The record for the archive. One that went with its namespace is made up from memory."""
        if not (self.was_deleted and self.spec.closed_at):
            return self._stored if self.digest else None
        spec = self.spec.to_json()
        origin = {"namespace": self.ref.namespace, "creationTimestamp": self.spec.opened_at}
        metadata = {**self._metadata(has_digest=True), **origin}
        return {**_HEADER, "metadata": metadata, "spec": spec, "status": {"digest": sha256(canonical(spec))}}

    @property
    def digest(self) -> str | None:
        """The stored digest, if it matches the stored spec."""
        digest: str | None = self._stored.get("status", {}).get("digest")
        return digest if digest and digest == sha256(canonical(self._stored["spec"])) else None

    @property
    def is_new(self) -> bool:
        """Whether it has never been in the cluster."""
        return not (self._stored or self.was_deleted)

    @property
    def has_new_events(self) -> bool:
        return [each.to_json() for each in self.spec.sources] != self._stored_sources

    @property
    def must_save_at_once(self) -> bool:
        """A gateway waits to be listed before it serves, and to be stored as sealed before it stops."""
        stored = [(each["name"], each.get("sealed", False)) for each in self._stored_sources]
        is_lost = bool(self.spec.isolation_watch and self.spec.isolation_watch.lost_at)
        return is_lost or [(each.name, each.sealed) for each in self.spec.sources] != stored

    def stored_sequences(self) -> dict[str, int]:
        """The last event that each source need not keep, because both the record and the store are past it."""
        return {each["name"]: each.get("storedSequence", 0) for each in self._stored_sources}

    def absorb(self, batch: Batch) -> list[AuditEvent]:
        """Takes a source's events, and returns those that are new to the record."""
        fresh = record.absorb(self.spec, batch, self._budget)
        resent = batch.events[: len(batch.events) - len(fresh)]  # The record has them, and the store may not.
        self.upload.chain.add([*(record.audit_event(self.spec, batch.source, each) for each in resent), *fresh])
        return fresh

    def add_own(self, events: list[AuditEvent]) -> None:
        """Takes the operator's own events, which are in the record already."""
        self.upload.chain.add(events)
        self.log(events)

    def log(self, events: list[AuditEvent]) -> None:
        for event in events:
            print_event(event.to_json(), self.ref.namespace, self.ref.name)

    def log_closing(self, digest: str) -> None:
        print_event(record.closing_line(self.spec, self.ref.child_name, digest), self.ref.namespace, self.ref.name)

    async def save(self) -> None:
        spec, before = self.spec.to_json(), self._stored.get("spec", {})
        if spec != before and "closedAt" not in before:
            # If the API server stores the spec verbatim, the closing write can carry its own digest.
            is_last = self.spec.closed_at and self._is_stored_verbatim
            await self._write({"spec": spec, **({"status": {"digest": sha256(canonical(spec))}} if is_last else {})})
            self._is_stored_verbatim = self._stored["spec"] == spec
            for action, count in self.spec.counts.items():
                added = count - before.get("counts", {}).get(action, 0)
                metrics.AUDIT_EVENTS.inc(self.ref.namespace, event_budget.category(action), amount=added)
            metrics.AUDIT_DROPS.inc(self.ref.namespace, amount=self.spec.omitted - before.get("omitted", 0))
            metrics.INCOMPLETE_RECORDS.inc(
                self.ref.namespace, amount=bool(self.spec.closed_at and not self.spec.complete)
            )
            if self.spec.closed_at and self.spec.stored_events:
                metrics.EVENT_LOSSES.inc(self.ref.namespace, amount=self.spec.stored_events.missing)
        if self.spec.closed_at and not self._stored.get("status", {}).get("digest"):
            # The digest is of the spec as it was read back, which is what everyone else will see.
            await self._write({"status": {"digest": sha256(canonical(self._stored["spec"]))}})

    @property
    def _stored_sources(self) -> list[Manifest]:
        return list(self._stored.get("spec", {}).get("sources", ()))

    async def _write(self, change: Manifest) -> None:
        manifest = {**_HEADER, **self._stored, **change}
        manifest["metadata"] = self._metadata(has_digest="status" in change)
        self.is_stale = True
        if self._stored:
            self._stored = await self._api.replace(RECORDS.path(self.ref.namespace, self.ref.child_name), manifest)
        else:
            self._stored = await self._api.create(RECORDS.path(self.ref.namespace), manifest)
        self.is_stale = self.was_deleted = False

    def _metadata(self, has_digest: bool) -> Manifest:
        """Returns metadata that lets pruning and the gauges do without the spec. It has no owner, so it stays."""
        spec, stored = self.spec, self._stored.get("metadata", {})
        decided = [[f"{each.phase}/{each.criterion}", each.result, each.verified_at] for each in spec.dod_results]
        annotations = {
            names.OWNER_ANNOTATION: f"{spec.owner.kind}/{spec.owner.name}",
            names.OPERATOR_VERSION_ANNOTATION: __version__,
            **({names.DOD_ANNOTATION: json.dumps(decided)} if decided else {}),
            **({names.SUBJECT_ANNOTATION: sha256(dod.series_of(spec))} if decided else {}),
            **({names.REFUSED_ANNOTATION: "true"} if has_digest and record.was_refused(spec) else {}),
            **({names.CLOSED_AT_ANNOTATION: spec.closed_at} if has_digest else {}),
        }
        if check_result := CheckResult.of(spec):
            annotations[names.CHECK_ANNOTATION] = json.dumps(check_result.to_json())
        ledger = {}
        if summary := LedgerSummary.of(spec):
            ledger[names.LEDGER_LABEL] = "defers" if summary.defers else "replays"
            annotations[names.LEDGER_ANNOTATION] = summary.to_text()
        criteria = {names.DOD_LABEL_PREFIX + criterion.replace("/", "."): "true" for criterion in spec.criteria}
        return {
            **stored,
            "managedFields": [{}],  # Turns off the API server's bookkeeping, which has only one writer to track.
            "name": self.ref.child_name,
            "labels": {
                **stored.get("labels", {}),
                **record_labels.copied((spec.metadata and spec.metadata.labels) or {}),
                **names.MANAGED_BY,
                names.SANDBOX_LABEL: spec.sandbox_id,
                **criteria,
                **ledger,
                **({names.COMMIT_LABEL: spec.subject[:40]} if spec.check and spec.subject else {}),
            },
            "annotations": {**stored.get("annotations", {}), **annotations},
        }
