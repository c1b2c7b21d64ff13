"""The operator's own audit events for a live Sandbox, found by comparing its status with its record."""

from collections.abc import Iterable, Iterator

from witnessbox.api.audit_record import AuditRecordSpec
from witnessbox.api.change import ApprovalPhase
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.status import OpenHost
from witnessbox.policy.digests import sha256
from witnessbox.policy.network import egress
from witnessbox.policy.planning import allowed_commands
from witnessbox.wire.messages.core import Action

OperatorEvent = tuple[Action, str, str]  # An event's action, reason and subject.

_MAX_SUBJECT_LENGTH = 1000


def edits(record: AuditRecordSpec, sandbox: Sandbox) -> Iterator[OperatorEvent]:
    """Yields an event for each edit to the spec, each freeze and each reset, and notes the new value in the record."""
    status, plan = sandbox.status, sandbox.status.plan
    if plan is None:
        return
    was_reset = status.last_reset and status.last_reset.reason is None
    at_start_and_now = {
        "Egress": (_hosts(plan.egress), _hosts(status.egress)),
        "Credentials": (", ".join(plan.credentials or ["none"]), ", ".join(status.credentials or ["none"])),
        "AllowedCommands": (
            allowed_commands.describe(plan.allowed_commands),
            allowed_commands.describe(status.allowed_commands),
        ),
        "Withheld": ("none", ", ".join(status.withheld or ["none"])),
        "FrozenChange": ("none", status.change.digest if status.change else "none"),
        "Reset": ("", status.last_reset.request if status.last_reset and was_reset else ""),
    }
    for what, (at_start, now) in at_start_and_now.items():
        if _bounded(now) != record.changed.get(what, _bounded(at_start)):
            record.changed[what] = _bounded(now)
            if what == "Withheld" and status.withheld:
                yield Action.DENIED, "LimitExceeded", _bounded(now)
            elif what != "Withheld" and now:
                yield Action.CHANGED, what, _bounded(now)


def approvals(record: AuditRecordSpec, sandbox: Sandbox) -> Iterator[OperatorEvent]:
    """Yields an event for each approval that is new or has ended, and copies the approvals into the record."""
    entries = sandbox.status.approvals or []
    known = {entry.uid: entry.phase for entry in record.approvals}
    for entry in entries:
        if entry.uid not in known:
            yield Action.APPROVED, "Change", f"{entry.digest} by {entry.approver}"
        if entry.phase == known.get(entry.uid):
            continue
        if entry.phase is ApprovalPhase.APPLIED:
            yield Action.APPLIED, "Change", entry.digest
        elif entry.phase in (ApprovalPhase.REFUSED, ApprovalPhase.FAILED):
            yield Action.DENIED, entry.reason, entry.digest
    record.approvals = [entry.model_copy() for entry in entries]


def _hosts(hosts: Iterable[OpenHost] | None) -> str:
    return egress.describe(egress.rules_in(hosts))


def _bounded(text: str) -> str:
    """Shortens a long subject, and ends it with the digest of the whole so that two subjects still differ."""
    return text if len(text) <= _MAX_SUBJECT_LENGTH else f"{text[: _MAX_SUBJECT_LENGTH - 80]}... sha256:{sha256(text)}"
