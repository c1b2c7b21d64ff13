"""Sets a resource's phase and its kstatus conditions together, so that they never disagree."""

from datetime import datetime

from witnessbox.api.owner import Owner
from witnessbox.api.reasons import Reason
from witnessbox.api.status import Condition, ConditionType, Phase

ISOLATION_FAULTS = (
    Reason.NETWORK_NOT_ISOLATED,
    Reason.NETWORK_NOT_PROVEN,
    Reason.GUARD_ABSENT,
    Reason.ISOLATION_FAILED,
    Reason.ISOLATION_LOST,
    Reason.POLICY_CONFLICT,
    Reason.POD_ALTERED,
)


def enter_phase(
    owner: Owner, phase: Phase, reason: Reason, message: str, now: datetime, *, ready: bool, is_stalled: bool = False
) -> None:
    """`is_stalled` is for a resource that has not ended, and that waits for its user."""
    status, is_stalled = owner.status, is_stalled or phase.is_final
    status.phase, status.observed_generation = phase, owner.metadata.generation
    if phase.is_final:
        status.finished_at, status.pod_ip = now.replace(microsecond=0), None
    set_condition(owner, ConditionType.READY, ready, reason, message, now)
    set_condition(owner, ConditionType.RECONCILING, not ready and not is_stalled, reason, message, now)
    set_condition(owner, ConditionType.STALLED, not ready and is_stalled, reason, message, now)
    isolated = status.condition(ConditionType.ISOLATED)
    if reason in ISOLATION_FAULTS:
        set_condition(owner, ConditionType.ISOLATED, False, reason, message, now)
    elif isolated is None or isolated.status == "Unknown":
        set_condition(owner, ConditionType.ISOLATED, None, reason, "Nothing has been proven.", now)


def set_condition(
    owner: Owner, kind: ConditionType, holds: bool | None, reason: Reason, message: str, now: datetime
) -> None:
    previous = owner.status.condition(kind)
    condition = Condition(
        type=kind,
        status="Unknown" if holds is None else "True" if holds else "False",
        reason=reason,
        message=message,
        last_transition_time=now.replace(microsecond=0),
        observed_generation=owner.metadata.generation,
    )
    if previous and previous.status == condition.status:
        condition.last_transition_time = previous.last_transition_time
    others = [other for other in owner.status.conditions or () if other.type != kind]
    owner.status.conditions = sorted([*others, condition], key=lambda each: each.type)


def kstatus(
    earlier: list[Condition] | None, state: ConditionType, reason: str, message: str, generation: int, now: datetime
) -> list[Condition]:
    """Returns Ready, Reconciling and Stalled for a resource that has no pod. Only the one named `state` holds."""
    since = {(each.type, each.status): each.last_transition_time for each in earlier or ()}
    kinds = (ConditionType.READY, ConditionType.RECONCILING, ConditionType.STALLED)
    return [
        Condition(
            type=kind,
            status=str(kind is state),
            reason=reason,
            message=message,
            last_transition_time=since.get((kind, str(kind is state)), now.replace(microsecond=0)),
            observed_generation=generation,
        )
        for kind in kinds
    ]
