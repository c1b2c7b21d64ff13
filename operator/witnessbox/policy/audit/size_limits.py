"""Shrinks a status or a record that has grown too large for etcd. If it could not be stored, its run could not end."""

from witnessbox.api.audit_record import AuditRecordSpec
from witnessbox.api.owner import Owner
from witnessbox.api.witness_run import WitnessRun
from witnessbox.policy.digests import canonical, sha256
from witnessbox.wire.shared.text_size import cut, stored_size

MAX_OBJECT_BYTES = 1_300_000  # Leaves room in etcd's 1.5 MiB for managedFields and the last events.
_SHORT_BYTES = 64


def fit_status(owner: Owner) -> None:
    """Cuts the output and messages of a run's results if need be. Verdicts, digests and deferrals always stay."""
    if isinstance(owner, WitnessRun) and owner.status.results and stored_size(owner.to_json()) > MAX_OBJECT_BYTES:
        for result in owner.status.steps:
            for name in ("stdout", "stderr", "message"):
                if text := getattr(result, name):
                    setattr(result, name, cut(text, _SHORT_BYTES))


def fit_record(record: AuditRecordSpec) -> None:
    """Until the record fits, drops the details of its plan, then those of its deferrals, and then its latest events."""

    def is_too_large() -> bool:
        return stored_size(record.to_json()) > MAX_OBJECT_BYTES

    if is_too_large():
        record.replay_spec = None
        for key in ("setup", "witnesses"):
            if record.plan and key in record.plan:
                record.plan[f"{key}Digest"] = sha256(canonical({key: record.plan.pop(key)}))
    if is_too_large():
        for deferral in record.deferrals:
            deferral.summary, deferral.owner = None, deferral.owner and cut(deferral.owner, _SHORT_BYTES)
    while record.events and is_too_large():
        half = len(record.events) // 2
        record.omitted += sum(event.count for event in record.events[half:])
        record.events = record.events[:half]
