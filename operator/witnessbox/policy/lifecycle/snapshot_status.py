"""Decides how a SandboxSnapshot can be taken, and changes its status."""

from datetime import datetime, timedelta

from witnessbox.api import names
from witnessbox.api.base import seconds
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_snapshot import SandboxSnapshot
from witnessbox.api.status import ConditionType
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle.conditions import kstatus
from witnessbox.policy.snapshots.manifest import Saved

SAVING = Requeue(Reason.SAVING, "User code is stopped, and the files are being copied to the store.")
_RETRY_SECONDS = 1


def source_of(snapshot: SandboxSnapshot, sandbox: Sandbox | None) -> Sandbox:
    """Returns the Sandbox if its files are in its pod or in the store. Raises Requeue if they will be."""
    name = snapshot.spec.sandbox_name
    if sandbox is None:
        message = f"There is no Sandbox {name} in {snapshot.metadata.namespace}. Create it first, and a new snapshot."
        raise TerminalError(Reason.SANDBOX_NOT_FOUND, message)
    status = sandbox.status
    is_released = names.FINALIZER not in sandbox.metadata.finalizers
    if status.ended and (is_released or status.end_snapshot != snapshot.metadata.name):
        message = f"{name} has ended, and its files are gone. Set snapshotOnEnd to keep those of the next one."
        if status.end_snapshot not in (None, snapshot.metadata.name):
            message = f"{name} has ended. Its files are in the snapshot {status.end_snapshot}."
        raise TerminalError(Reason.SANDBOX_NOT_READY, message)
    if not (status.ended or status.suspension or status.pod_uid):
        raise Requeue(Reason.STARTING, f"It waits for {name} to start.", _RETRY_SECONDS)
    return sandbox


def expiry_of(snapshot: SandboxSnapshot) -> datetime | None:
    ttl = snapshot.spec.ttl
    return snapshot.metadata.creation_timestamp + timedelta(seconds=seconds(ttl)) if ttl else None


def succeed(snapshot: SandboxSnapshot, saved: Saved, is_durable: bool, now: datetime) -> None:
    snapshot.status.digest, snapshot.status.size, snapshot.status.origin = saved.digest, saved.size, saved.origin
    note = "" if is_durable else " The store is not durable, and loses it with its own pod."
    _report(snapshot, ConditionType.READY, Reason.SAVED, f"The store has all of it.{note}", now)


def hold_up(snapshot: SandboxSnapshot, cause: Requeue | TerminalError, now: datetime) -> None:
    state = ConditionType.RECONCILING if isinstance(cause, Requeue) else ConditionType.STALLED
    _report(snapshot, state, cause.reason, cause.message, now)


def follow_spec(snapshot: SandboxSnapshot) -> None:
    status = snapshot.status
    status.observed_generation, status.expires_at = snapshot.metadata.generation, expiry_of(snapshot)
    for condition in status.conditions or ():
        condition.observed_generation = snapshot.metadata.generation


def _report(snapshot: SandboxSnapshot, state: ConditionType, reason: Reason, message: str, now: datetime) -> None:
    status = snapshot.status
    status.conditions = kstatus(status.conditions, state, reason, message, snapshot.metadata.generation, now)
