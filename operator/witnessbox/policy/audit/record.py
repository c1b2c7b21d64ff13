"""Every change to an AuditRecord's spec. Each function can be repeated."""

from typing import Any

from witnessbox.api import names
from witnessbox.api.audit_event import AuditEvent
from witnessbox.api.audit_record import AuditRecordSpec, Child, EventSource, RecordedEnd, RecordOwner
from witnessbox.api.instance import EarlierInstance
from witnessbox.api.owner import Owner
from witnessbox.api.reasons import Reason, is_refusal
from witnessbox.api.status import AuditSummary, ConditionType, Phase
from witnessbox.api.witness_run import Verdict, WitnessRun
from witnessbox.policy.audit import dod, event_budget, size_limits, watched_periods
from witnessbox.policy.audit.recorded_metadata import recorded_metadata
from witnessbox.policy.lifecycle import result_scope
from witnessbox.policy.lifecycle.instance_id import InstanceId, unqualified
from witnessbox.policy.lifecycle.workload import workload_of
from witnessbox.policy.planning.spec_view import is_wet_run
from witnessbox.wire.messages.core import Action
from witnessbox.wire.messages.gateway import Batch, Event
from witnessbox.wire.shared.event_buffer import SUPERVISOR_SOURCE, event_json

OPERATOR_SOURCE = "operator"
MADE_ANEW = "The record was deleted and made anew."
_LATEST_IN_STATUS = 5
# The parts of status that never change, or that the record takes only when it is concluded.
_NOT_DESCRIBED = {"plan", "check", "audit", "conditions", "scope", "setup", "results"}


def opened(owner: Owner, now: str) -> AuditRecordSpec:
    metadata = owner.metadata
    record = AuditRecordSpec(
        sandbox_id=metadata.uid,
        owner=RecordOwner(kind=owner.kind, namespace=metadata.namespace, name=metadata.name),
        requester=owner.status.requester,
        metadata=recorded_metadata(metadata),
        opened_at=now,
        sources=[EventSource(name=OPERATOR_SOURCE)],
        gaps=[MADE_ANEW] if owner.status.audit else [],
    )
    dod.describe(record, owner)
    return record


def facts(owner: Owner) -> dict[str, Any]:
    """Returns what `describe` may read from a live resource. While this stays the same, the record needs no update."""
    return {**owner.status.model_dump(exclude=_NOT_DESCRIBED), "is_wet_run": is_wet_run(owner)}


def source(record: AuditRecordSpec, name: str) -> EventSource | None:
    return next((each for each in record.sources if each.name == name), None)


def audit_event(record: AuditRecordSpec, source_name: str, event: Event) -> AuditEvent:
    return AuditEvent.model_validate(event_json(event, record.sandbox_id, source_name))


def absorb(record: AuditRecordSpec, batch: Batch, budget: event_budget.EventBudget | None = None) -> list[AuditEvent]:
    """Adds a source's events to the record, and returns those that were new."""
    origin = source(record, batch.source)
    if origin is None:
        record.sources.append(origin := EventSource(name=batch.source))
    fresh = []
    for event in batch.events:
        if event.sequence <= origin.last_sequence:
            continue
        if event.sequence != origin.last_sequence + 1:
            _gap(record, f"Events {origin.last_sequence + 1} to {event.sequence - 1} of {origin.name} are missing.")
        origin.last_sequence = event.sequence
        fresh.append(audit_event(record, batch.source, event))
    origin.sealed = origin.sealed or batch.sealed
    if fresh:
        (budget or event_budget.EventBudget()).store(record, fresh)
    if batch.watch and (fresh or batch.sealed):  # The periods grow all the time, and that alone is not worth a write.
        watched_periods.absorb(record, batch.watch)
    return fresh


def describe(record: AuditRecordSpec, owner: Owner, now: str) -> list[AuditEvent]:
    """Brings the record up to the owner's status. Returns the operator's own events for what was new."""
    status, events = owner.status, []
    result_scope.complete(owner)
    # After a crash, a run that had not started is planned again, and its check may have changed by then.
    if record.end is None or owner.status.plan:
        dod.describe(record, owner)
    # The record is written first, so after a crash it can be ahead. A later instance begins without guards.
    if status.guards or status.instance or not record.guards:
        record.guards, record.scope = status.guards, status.scope
    record.expires_at = status.expires_at.isoformat().replace("+00:00", "Z") if status.expires_at else None
    if status.pod_name and status.pod_name not in [each.name for each in record.children[:1]]:
        shared = [Child(kind=kind, name=names.NAMESPACE_OBJECT) for kind in ("NetworkPolicy", "ResourceQuota")]
        # The record also names a pod that was adopted, and was lost before status named it. That one is replaced.
        earlier = [each for each in record.children if each.deleted_at]
        record.children = [Child(kind="Pod", name=status.pod_name), *shared, *earlier]
        events += _note(record, Action.CREATED, "Pod", status.pod_name, now)
    if record.children and (status.pod_uid or status.instance is None):
        record.children[0].uid = status.pod_uid
    record.wet_run = record.wet_run or is_wet_run(owner) or None
    for action, reason, subject in workload_of(owner).describe(record):
        events += _note(record, action, reason, subject, now)
    return events


def conclude(record: AuditRecordSpec, owner: Owner | None, now: str) -> None:
    """Writes the end into the record. Every source that could be sealed must have been."""
    supervisors = _supervisors(record)
    for origin in record.sources[1:]:  # The first is the operator.
        if not origin.sealed and origin not in supervisors:
            _gap(record, f"{origin.name} went away before it was heard to the end.")
    has_run = [each.ordinal for each in record.earlier_instances or () if each.node]
    has_run += [owner.status.instance.ordinal] if owner and owner.status.instance and owner.status.pod_uid else []
    is_unheard = any(source(record, InstanceId("", each).qualify(SUPERVISOR_SOURCE)) is None for each in has_run)
    if (_was_proven(record) and not supervisors) or is_unheard or not all(each.sealed for each in supervisors):
        _gap(record, "The pod went away before its supervisor was heard to the end.")
    record.sources[0].sealed, record.complete = True, not record.gaps
    ended_at = record.end.at if record.end else now
    record.end = _end(record, owner)
    record.end.at = ended_at
    run = owner if isinstance(owner, WitnessRun) else None  # Only a run decides criteria.
    if run and run.status.dod_results:
        record.dod_results = run.status.dod_results
    elif not record.dod_results or record.dod_results != dod.decide(record, run, record.dod_results[0].verified_at):
        # Deciding the same again after a crash must not put an old result ahead of those since.
        record.dod_results = dod.decide(record, run, now)
    if record.check:
        record.check.result = dod.check_result(run)
    size_limits.fit_record(record)


def close(record: AuditRecordSpec, now: str) -> list[AuditEvent]:
    """Closes the record once the pod is gone, and returns the event that says so."""
    record.closed_at = now
    return note_pod_gone(record, now)


def has_retired(record: AuditRecordSpec, ordinal: int) -> bool:
    return any(each.ordinal == ordinal for each in record.earlier_instances or ())


def retire(record: AuditRecordSpec, instance: EarlierInstance) -> list[AuditEvent]:
    """Notes the end of one life of a Sandbox that lives on. Every source of it that could be sealed must have been."""
    record.earlier_instances = [*(record.earlier_instances or ()), instance]
    return _note(record, Action.CHANGED, instance.reason, instance.snapshot or instance.pod or "", instance.ended_at)


def note_pod_gone(record: AuditRecordSpec, now: str) -> list[AuditEvent]:
    if not record.children or record.children[0].deleted_at:
        return []
    record.children[0].deleted_at = now
    return _note(record, Action.DELETED, "Pod", record.children[0].name, now)


def has_stopped_user_code(record: AuditRecordSpec) -> bool:
    """Whether the last supervisor has sealed its events, which it does only once it has killed all user code."""
    ordinal = record.earlier_instances[-1].ordinal + 1 if record.earlier_instances else 0
    last = source(record, InstanceId(record.sandbox_id, ordinal).qualify(SUPERVISOR_SOURCE))
    return bool(last and last.sealed)


def was_refused(record: AuditRecordSpec) -> bool:
    """Whether it ended before any user code ran: refused for its input, or deleted before its pod was proven."""
    if record.end is None or record.counts.get(Action.EXECUTED):
        return False
    return is_refusal(record.end.reason) or (record.end.reason == Reason.DELETED and not _was_proven(record))


def closing_line(record: AuditRecordSpec, name: str, digest: str) -> dict[str, Any]:
    """What the log stream says of a closed record. It is not among the record's events, which the digest covers."""
    line = {
        "timestamp": record.closed_at,
        "sandboxId": record.sandbox_id,
        "source": OPERATOR_SOURCE,
        "action": "CLOSED",
        **(record.end.model_dump(include={"reason", "phase", "verdict"}) if record.end else {}),
        "requester": record.requester,
        "record": name,
        "digest": digest,
    }
    return {key: value for key, value in line.items() if value is not None}


def summary(record: AuditRecordSpec, name: str) -> AuditSummary:
    connections = [event for event in record.events if event.action in (Action.BLOCKED, Action.ALLOWED)]
    # The blocked ones first, as they are what a reader is looking for.
    latest = sorted(connections, key=lambda event: (event.action == Action.BLOCKED, event.timestamp))
    return AuditSummary(
        record=name,
        blocked=record.counts.get(Action.BLOCKED, 0),
        allowed=record.counts.get(Action.ALLOWED, 0),
        latest=[event.model_copy() for event in latest[-_LATEST_IN_STATUS:]] or None,
        complete=record.complete,
    )


def _supervisors(record: AuditRecordSpec) -> list[EventSource]:
    return [each for each in record.sources if unqualified(each.name) == SUPERVISOR_SOURCE]


def _was_proven(record: AuditRecordSpec) -> bool:
    return any(each.uid for each in record.children)


def _end(record: AuditRecordSpec, owner: Owner | None) -> RecordedEnd:
    ready = owner.status.condition(ConditionType.READY) if owner else None
    if owner is None or ready is None:
        verdict = Verdict.ERROR if record.owner.kind == WitnessRun.kind else None
        return RecordedEnd(phase=Phase.FAILED, verdict=verdict, reason=Reason.DELETED)
    end = RecordedEnd(phase=str(owner.status.phase), reason=ready.reason)
    workload_of(owner).conclude(record, end)
    return end


def _note(record: AuditRecordSpec, action: Action, reason: str, subject: str, now: str) -> list[AuditEvent]:
    event = Event(record.sources[0].last_sequence + 1, now, action, reason, subject=subject)
    return absorb(record, Batch(OPERATOR_SOURCE, [event], sealed=False))


def _gap(record: AuditRecordSpec, why: str) -> None:
    if why not in record.gaps and len(record.gaps) < 20:
        record.gaps.append(why)
