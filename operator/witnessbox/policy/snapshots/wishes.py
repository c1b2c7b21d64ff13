"""Whether a Sandbox should have a pod now. The operator and the clients both go by this."""

from witnessbox.api import names
from witnessbox.api.change import Answer
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.policy.digests import sha256
from witnessbox.policy.lifecycle import approvals, changes


def wants_pod(sandbox: Sandbox) -> bool:
    """For a suspended Sandbox. An approval gets a pod for a while, whatever the spec says."""
    suspension, spec = sandbox.status.suspension, sandbox.spec
    assert suspension
    if standing_failure(sandbox):
        return False
    if approvals.unfinished(sandbox):
        return True
    is_called = wake_value(sandbox) != suspension.wake or changes.has_unanswered(sandbox)
    return not spec.suspended and (suspension.reason != Reason.IDLE or is_called or not spec.idle_timeout)


def wants_suspension(sandbox: Sandbox, *, is_idle: bool) -> bool:
    """For a Sandbox that runs. Work on its changes comes first, so that the snapshot has the outcome."""
    is_busy = approvals.unfinished(sandbox) or changes.has_unanswered(sandbox)
    return bool(sandbox.spec.suspended or is_idle) and not is_busy


def standing_failure(sandbox: Sandbox) -> Answer | None:
    """Why it could not be resumed, unless someone has asked again since."""
    failure = sandbox.status.suspension and sandbox.status.suspension.failure
    return failure if failure and failure.request == request_id(sandbox) else None


def request_id(sandbox: Sandbox) -> str:
    """Returns a text that changes with each edit, approval, and request by an annotation."""
    asked = (names.WAKE_ANNOTATION, names.FREEZE_ANNOTATION, names.RESET_ANNOTATION)
    values = [sandbox.metadata.annotations.get(each) for each in asked]
    return sha256(repr([sandbox.metadata.generation, len(sandbox.status.approvals or ()), values]))[:16]


def wake_value(sandbox: Sandbox) -> str | None:
    return sandbox.metadata.annotations.get(names.WAKE_ANNOTATION, "")[: names.MAX_REQUEST_LENGTH] or None
