"""The changes of status by which a Sandbox goes from one life to the next: suspended and resumed, or restarted."""

import math
from collections.abc import Sequence
from datetime import datetime

from witnessbox.api.change import Answer
from witnessbox.api.instance import MAX_INSTANCES, Instance, Suspension, SuspensionStage
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.status import ConditionType, LimitRangeBound, Phase
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle import approvals, changes
from witnessbox.policy.lifecycle.conditions import enter_phase, set_condition
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.snapshots import wishes

SUSPENDING = Requeue(Reason.SUSPENDING, "Its files are saved in the store, and then its pod is removed.")
RESUMING = Requeue(Reason.RESUMING, "It gets a new pod, which is proven and then gets its files.")
RESTARTING = Requeue(Reason.RESTARTING, "All of its processes were killed. It starts again, with its files.")
NOT_DURABLE = TerminalError(
    Reason.STORE_NOT_DURABLE,
    "It cannot be suspended, as the store would lose its files with its own pod. Ask an administrator to set the "
    "chart's store.persistence.enabled or store.url.",
)
TOO_MANY_LIVES = TerminalError(
    Reason.LIMIT_EXCEEDED, f"A Sandbox can have {MAX_INSTANCES} pods or restarts. Go on in a fork of it."
)

_MOST_LOST_PODS = 2
_WHILE_SUSPENDED = TerminalError(
    Reason.SUSPENDED, "The sandbox is suspended. Resume it first, or read its frozen change by the digest."
)


def ordinal_of(sandbox: Sandbox) -> int:
    return sandbox.status.instance.ordinal if sandbox.status.instance else 0


def has_lives_left(sandbox: Sandbox) -> bool:
    return ordinal_of(sandbox) + 1 < MAX_INSTANCES


def suspend(sandbox: Sandbox, snapshot: str, size: int, image_digest: str | None, now: datetime) -> None:
    """Once this is stored, the snapshot is the sandbox, and its pod is of no more use."""
    earlier, sandbox.status.pod_ip = sandbox.status.suspension, None
    sandbox.status.suspension = Suspension(
        stage=SuspensionStage.STOPPING,
        reason=Reason.SUSPENDED if sandbox.spec.suspended else Reason.IDLE,
        since=earlier.since if earlier else now.replace(microsecond=0),
        snapshot=snapshot,
        size=size,
        image_digest=image_digest,
        wake=wishes.wake_value(sandbox),
    )
    _announce(sandbox, SUSPENDING, now)


def refuse(sandbox: Sandbox, error: TerminalError | None, now: datetime) -> None:
    """For a sandbox that runs: says why it was not suspended, or takes that back."""
    if error:
        set_condition(sandbox, ConditionType.SUSPENDED, False, error.reason, error.message, now)
    elif sandbox.status.condition(ConditionType.SUSPENDED):
        set_condition(sandbox, ConditionType.SUSPENDED, False, Reason.RUNNING, "The sandbox is running.", now)


def stop(sandbox: Sandbox, now: datetime) -> None:
    """The pod is gone. Its name stays, as clients of version 0.1.0 find a frozen change by it."""
    status = sandbox.status
    assert status.suspension
    assert status.plan
    status.suspension.stage, status.pod_uid, status.start, status.plan.uid = SuspensionStage.STOPPED, None, None, 0
    since = now.replace(microsecond=0)
    status.instance = Instance(ordinal=ordinal_of(sandbox) + 1, reason=status.suspension.reason, since=since)


def rest(sandbox: Sandbox, plan: Plan, now: datetime) -> None:
    """Says that it is suspended, and refuses the requests that would need a pod."""
    suspension, failure = sandbox.status.suspension, wishes.standing_failure(sandbox)
    assert suspension
    suspension.reason = Reason.SUSPENDED if sandbox.spec.suspended else suspension.reason
    error = _WHILE_SUSPENDED
    if failure:
        message = f"It could not be resumed, and its files are kept. {failure.message}"
        error = TerminalError(Reason(failure.reason or ""), message)
        if entry := approvals.unfinished(sandbox):
            approvals.fail(entry, TerminalError(Reason.SANDBOX_NOT_READY, message))
    while request := changes.next_request(sandbox, plan):
        changes.settle(request, error, now)
    way_out = "The next call resumes it." if suspension.reason == Reason.IDLE else "`suspended: false` resumes it."
    reason, message = Reason(suspension.reason), f"It has no pod, and its files are in the store. {way_out}"
    set_condition(sandbox, ConditionType.SUSPENDED, True, reason, message, now)
    if failure and not sandbox.spec.suspended:
        enter_phase(sandbox, Phase.RUNNING, error.reason, error.message, now, ready=False, is_stalled=True)
    else:  # Ready, because kstatus would otherwise wait for ever for what the spec does not ask for.
        enter_phase(sandbox, Phase.RUNNING, reason, message, now, ready=True)


def resume(
    sandbox: Sandbox, uid: int, key_id: str, runner_image: str, bounds: Sequence[LimitRangeBound], now: datetime
) -> None:
    """The class stays as it was at the start. The key, the supervisor and the built-in image are today's."""
    status, frozen = sandbox.status, sandbox.status.plan
    assert status.suspension
    assert status.instance
    assert frozen
    status.suspension.stage, status.suspension.failure = SuspensionStage.RESUMING, None
    status.instance.since, status.pod_name = now.replace(microsecond=0), None
    frozen.image = runner_image if frozen.image == frozen.runner_image else frozen.image
    frozen.runner_image, frozen.uid, frozen.key_id, frozen.warm_pod = runner_image, uid, key_id, None
    frozen.limit_ranges = list(bounds) or None
    if status.scope:
        status.scope.node = None
    _forget_proof(sandbox, RESUMING, now)
    _announce(sandbox, RESUMING, now)


def give_up(sandbox: Sandbox, error: TerminalError | None, now: datetime) -> None:
    """Goes back to being suspended, without an error if it is no longer wanted. A lost pod is replaced a few times."""
    suspension = sandbox.status.suspension
    assert suspension
    is_lost = error is not None and error.reason in (Reason.POD_LOST, Reason.EVICTED)
    is_retried = is_lost and (suspension.attempts or 0) < _MOST_LOST_PODS
    suspension.attempts = (suspension.attempts or 0) + 1 if is_retried else None
    if error and not is_retried:
        suspension.failure = Answer(request=wishes.request_id(sandbox), reason=error.reason, message=error.message)
    if suspension.stage is SuspensionStage.APPLYING:  # The source may have the change, so it is not applied again.
        approvals.interrupt(sandbox)
    if suspension.stage is not SuspensionStage.STOPPED:
        suspension.stage, sandbox.status.pod_ip = SuspensionStage.STOPPING, None
        _announce(sandbox, SUSPENDING, now)


def hold_or_end(sandbox: Sandbox, now: datetime) -> None:
    """The new pod has the files. While the spec lets no user code run in it, the snapshot stays the sandbox."""
    if (suspension := sandbox.status.suspension) and suspension.stage is SuspensionStage.RESUMING:
        suspension.stage = SuspensionStage.APPLYING
        if not sandbox.spec.suspended:
            end_suspension(sandbox, now)


def end_suspension(sandbox: Sandbox, now: datetime) -> None:
    """User code may run again, and so does the ttl."""
    if suspension := sandbox.status.suspension:
        lasted = math.ceil((now - suspension.since).total_seconds())
        sandbox.status.suspended_seconds = (sandbox.status.suspended_seconds or 0) + max(lasted, 0)
        sandbox.status.suspension = None
        refuse(sandbox, None, now)


def restart(sandbox: Sandbox, reason: Reason, restarts: int, now: datetime) -> None:
    status = sandbox.status
    status.instance = Instance(
        ordinal=ordinal_of(sandbox) + 1,
        reason=reason,
        since=now.replace(microsecond=0),
        pod_uid=status.pod_uid,
        restarts=restarts,
    )
    status.pod_uid = status.pod_ip = None
    _forget_proof(sandbox, RESTARTING, now)
    enter_phase(sandbox, Phase.RUNNING, RESTARTING.reason, RESTARTING.message, now, ready=False)


def _announce(sandbox: Sandbox, state: Requeue, now: datetime) -> None:
    set_condition(sandbox, ConditionType.SUSPENDED, False, state.reason, state.message, now)
    enter_phase(sandbox, Phase.RUNNING, state.reason, state.message, now, ready=False)


def _forget_proof(sandbox: Sandbox, state: Requeue, now: datetime) -> None:
    sandbox.status.guards = None
    set_condition(sandbox, ConditionType.ISOLATED, None, state.reason, state.message, now)
