"""The one place that writes a Sandbox or a WitnessRun: its status, its finalizer and its labels."""

import math

from pydantic import ValidationError

from witnessbox.api import names
from witnessbox.api.base import Metadata
from witnessbox.api.owner import Owner
from witnessbox.api.reasons import Reason
from witnessbox.api.status import ConditionType
from witnessbox.controller import metrics
from witnessbox.controller.runtime.cache import Cache
from witnessbox.controller.runtime.events import Events
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.kube.api import Api, Manifest
from witnessbox.policy.audit import size_limits
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle import result_scope
from witnessbox.policy.lifecycle.conditions import ISOLATION_FAULTS
from witnessbox.policy.lifecycle.workload import workload_of

_ROUTINE = (Reason.STARTING, Reason.RUNNING)  # They post an Event only when they follow another reason.


class StatusWriter:
    """Holds a resource as it was read. Change its status through `policy.lifecycle`, and then call `save`.

    Every write is a compare-and-swap, which fails if the resource has changed since it was read.
    """

    def __init__(self, kind: type[Owner], manifest: Manifest, api: Api, cache: Cache, events: Events) -> None:
        self.ref = ObjectRef.to(kind, manifest["metadata"])
        self.owner, self.unreadable = parse_owner(kind, manifest)
        # The finalizer comes before all else, so a resource without one has no record and no pod.
        self.is_new = self.owner.status.plan is None and names.FINALIZER not in self.owner.metadata.finalizers
        self.is_end_stored = self.owner.status.ended
        self._api = api
        self._store = cache.owners[kind]
        self._events = events
        self._stored = self.owner.status.to_json()

    @property
    def cached_version(self) -> str:
        """The resourceVersion at which the cache holds this state of the resource. It holds none that is retired."""
        metadata = self.owner.metadata
        return "" if names.RETIRED_LABEL in metadata.labels else metadata.resource_version

    @property
    def has_finalizer(self) -> bool:
        """False also if the resource has the label of a retired one, which would hide it from the cache."""
        metadata = self.owner.metadata
        return names.FINALIZER in metadata.finalizers and names.RETIRED_LABEL not in metadata.labels

    async def save(self) -> None:
        owner = self.owner
        result_scope.complete(owner)
        if owner.status.to_json() == self._stored:
            return
        size_limits.fit_status(owner)
        if (status := owner.status.to_json()) == self._stored:
            return
        self._take(await self._api.replace_status(self.ref.path, owner.metadata.resource_version, status))
        before, self._stored, self.is_end_stored = self._stored, status, owner.status.ended
        self._announce(before)

    async def add_finalizer(self) -> None:
        """Also removes the labels of a retired resource, which a copy of its manifest carries."""
        if not self.has_finalizer:
            await self._mark(finalizers=[*self._other_finalizers(), names.FINALIZER], retired=None, delete_at=None)

    async def release(self) -> None:
        """Lets the resource be deleted, and labels it as retired, which takes it out of Kopf's watch."""
        metadata = self.owner.metadata
        is_retired = metadata.labels.get(names.RETIRED_LABEL) == self.ref.uid
        if names.FINALIZER not in metadata.finalizers and (is_retired or metadata.deletion_timestamp):
            return
        delete_at = workload_of(self.owner).delete_at
        epoch_seconds = str(math.ceil(delete_at.timestamp())) if delete_at else None
        await self._mark(finalizers=self._other_finalizers(), retired=self.ref.uid, delete_at=epoch_seconds)

    async def _mark(self, finalizers: list[str], retired: str | None, delete_at: str | None) -> None:
        metadata = {
            "resourceVersion": self.owner.metadata.resource_version,
            "finalizers": finalizers,
            "labels": {names.RETIRED_LABEL: retired, names.PHASE_LABEL: retired and self.owner.status.phase},
            "annotations": {names.DELETE_AT_ANNOTATION: delete_at},
        }
        self._take(await self._api.merge(self.ref.path, {"metadata": metadata}))

    def _take(self, stored: Manifest) -> None:
        self.owner.metadata = Metadata.model_validate(stored["metadata"])
        self._store.put(stored)

    def _other_finalizers(self) -> list[str]:
        return [finalizer for finalizer in self.owner.metadata.finalizers if finalizer != names.FINALIZER]

    def _announce(self, before: Manifest) -> None:
        """Posts an Event and counts the metrics for what the write has changed."""
        owner, status = self.owner, self.owner.status
        if status.start and "start" not in before:
            metrics.STARTS.inc(self.ref.namespace, status.start.reason)
        ready = status.condition(ConditionType.READY)
        if ready is None or (before.get("phase"), _ready_reason(before)) == (status.phase, ready.reason):
            return
        if not (ready.reason in _ROUTINE and _ready_reason(before) in (None, *_ROUTINE)):
            self._events.post(owner.kind, owner.metadata, ready.reason, ready.message)
        if ready.reason == Reason.QUOTA_EXCEEDED and not status.ended:
            metrics.QUOTA_WAITS.inc(self.ref.namespace)
        # A pod that lost its isolation, and was then evicted, ends as Evicted. The alert must still hear of the loss.
        isolated = status.condition(ConditionType.ISOLATED)
        fault = isolated.reason if isolated and isolated.reason == Reason.ISOLATION_LOST else ready.reason
        if fault in ISOLATION_FAULTS and status.ended and status.audit:  # Like the record, without dry runs.
            metrics.ISOLATION_FAILURES.inc(self.ref.namespace, fault)
        if verdict := (workload := workload_of(owner)).verdict:
            metrics.RUNS.inc(self.ref.namespace, verdict)
            for result in workload.results:
                metrics.WITNESSES.labels(result.verdict).inc()


def parse_owner(kind: type[Owner], manifest: Manifest) -> tuple[Owner, TerminalError | None]:
    """Parses a resource. One whose spec cannot be read comes without the fields at fault, and with the refusal.

    The CRDs admit no such spec, but an earlier or later version of them may have.
    """
    try:
        return kind.model_validate(manifest), None
    except ValidationError as error:
        faults = [each for each in error.errors() if each["loc"][:1] == ("spec",)]
        if not faults:
            raise
    unreadable = {each["loc"][1] for each in faults if len(each["loc"]) > 1}
    spec = {key: value for key, value in manifest["spec"].items() if unreadable and key not in unreadable}
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in faults[0]["loc"])[1:]
    message = f"{field}: this version of the operator cannot read that value. Correct it, in a new {kind.kind}."
    return kind.model_validate({**manifest, "spec": spec}), TerminalError(Reason.INVALID_SPEC, message)


def _ready_reason(status: Manifest) -> str | None:
    return next((each["reason"] for each in status.get("conditions", ()) if each["type"] == ConditionType.READY), None)
