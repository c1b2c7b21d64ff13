"""All that the operator knows of a resource at one moment, and the stage that follows from it."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, StrEnum, auto

from witnessbox.api.instance import SuspensionStage
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.node_status import NodeFault


class Stage(StrEnum):
    PLANNING = "Planning"  # The class is applied to the spec, and a warm pod is adopted if one fits.
    PROVISIONING = "Provisioning"  # The record and the pod are made, and the pod starts.
    PROVING = "Proving"  # The guards are observed from inside the pod.
    FILLING = "Filling"  # The workspace arrives. The stage ends when the pod's uid is stored in status.
    RUNNING = "Running"  # User code may run.
    SUSPENDING = "Suspending"  # The store has the files. The instance is ended, and its pod removed.
    SUSPENDED = "Suspended"  # No pod is left. A resume begins again at Planning.
    DRAINING = "Draining"  # The resource has ended or is deleted. Its end is stored, and its pod removed.
    GONE = "Gone"  # No pod is left. The record is closed, and the finalizer released.


class PodState(Enum):
    UNKNOWN = auto()  # It is not in the cache, and the API server has not been asked.
    ABSENT = auto()
    STARTING = auto()
    RUNNING = auto()


class Work(Enum):
    """The state of something that goes on in the background."""

    DUE = auto()
    UNDER_WAY = auto()
    DONE = auto()  # Also if there is nothing to do.


@dataclass(kw_only=True, slots=True)
class Observed:
    """Each default is the value for a new resource on a healthy installation."""

    # The operator.
    first_seen: datetime  # When this operator process first looked at the resource.
    is_uninstalling: bool = False
    admission_problem: str | None = None
    error: Requeue | TerminalError | None = None  # What the previous action of this reconcile raised.

    # The resource.
    exists: bool = True
    deleted_at: datetime | None = None
    has_finalizer: bool = False
    is_dry_run: bool = False
    is_planned: bool = False
    is_pod_chosen: bool = False  # Whether it starts warm or cold has been decided.
    is_key_retired: bool = False
    expires_at: datetime | None = None
    is_started: bool = False  # The pod's uid is stored in status, so user code may exist.
    has_ended: bool = False
    is_end_stored: bool = False
    output: Work = Work.DONE  # After the end: whether the store has the log and the artifacts, or cannot get them.
    artifacts_held_until: datetime | None = None
    end_snapshot: Work = Work.DONE

    # Its suspension.
    suspension: SuspensionStage | None = None
    wants_pod: bool = True  # False while it should be, or stay, suspended.
    is_held_back: bool = False  # The spec says `suspended`, so it has a pod only to be filled or to apply a change.
    must_watch_idleness: bool = False
    saving: Work | None = None  # The snapshot for a suspension, if one is wanted.
    may_be_paused: bool = False
    is_instance_retired: bool = False

    # Its AuditRecord.
    is_record_loaded: bool = False
    is_record_open: bool = False
    is_record_current: bool = False
    recorded_end: TerminalError | None = None  # An end that reached the record, and may not have reached status.

    # Its namespace.
    quota_wait: Requeue | None = None  # Set while pods of this size are known not to fit.
    policy_conflict: TerminalError | None = None
    are_policies_confirmed: bool = False  # They were read from the API server during this reconcile.

    # Its pod.
    had_pod: bool = False
    pod: PodState = PodState.UNKNOWN
    pod_fault: TerminalError | None = None  # The pod is missing, or is not the one that was asked for.
    termination: TerminalError | None = None  # Why the pod's containers have stopped.
    may_restart: bool = False  # The Sandbox can go on in the container that replaces the killed one.
    recovery: Work = Work.DONE  # Of the artifacts of a run whose container was killed.
    is_restarting: bool = False
    node_fault: NodeFault | None = None
    removal: Work = Work.DUE

    # The work in the pod.
    proof: Work = Work.DUE
    proven_at: datetime | None = None
    proof_failure: TerminalError | None = None
    full_proof: Work = Work.DONE
    is_full_proof_judged: bool = True
    fill: Work = Work.DONE
    fill_needs_egress: bool = False
    pod_problem: Requeue | TerminalError | None = None  # What the work under way waits for, or failed with.
    are_commands_restricted: bool = False
    is_step_cleared: bool = False  # The supervisor was told that it may go on to the present step.
    is_followed: bool = False  # Its results are being received, and it knows the present deadline.
    cache: Work | None = None  # What must be done about the setup cache before the next step.
    has_finished: bool = False
    is_applying_change: bool = False
    change: Work | None = None  # An apply, reset or freeze that status has no answer to yet.

    # Its egress.
    egress: Work = Work.DUE  # UNDER_WAY means that a gateway has not confirmed the present rules.
    must_confirm_egress: bool = False  # A gateway that has the earlier rules would allow what it must not.


def stage_of(observed: Observed) -> Stage:
    if observed.has_ended or not observed.exists:
        return Stage.GONE if observed.removal is Work.DONE else Stage.DRAINING
    if observed.suspension in (SuspensionStage.STOPPING, SuspensionStage.STOPPED):
        return Stage.SUSPENDING if observed.suspension is SuspensionStage.STOPPING else Stage.SUSPENDED
    if observed.is_started:
        return Stage.RUNNING
    if not (observed.is_planned and (observed.is_pod_chosen or observed.is_dry_run)):
        return Stage.PLANNING
    if observed.pod is not PodState.RUNNING:
        return Stage.PROVISIONING
    if observed.proof is not Work.DONE or observed.proof_failure or not observed.is_full_proof_judged:
        return Stage.PROVING
    return Stage.FILLING
