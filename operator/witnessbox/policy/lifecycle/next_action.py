"""Decides the operator's next action for a resource, from what was observed and the time."""

from dataclasses import replace
from datetime import datetime, timedelta

from witnessbox.api.instance import SuspensionStage
from witnessbox.api.reasons import Reason
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle.actions import Action, Fail, GiveUpResuming, Idle, Serve, Sleep, Step, TimeOut, Wait
from witnessbox.policy.lifecycle.observed import Observed, PodState, Stage, Work, stage_of
from witnessbox.policy.lifecycle.pod_status import STARTING
from witnessbox.policy.lifecycle.suspension import SUSPENDING

PROOF_LASTS = timedelta(seconds=5)  # An upload can take half an hour, and user code must follow a recent proof.
LAST_APPLY = timedelta(seconds=30)  # How long a deletion waits for a change that is being applied.
REPORT_GRACE = timedelta(seconds=10)  # How long a supervisor gets, past its deadline, to report the end itself.
DRY_RUN_WAITS = timedelta(seconds=3)  # For what passes by itself, such as a new namespace's lack of a service account.
_DRY_RUN_RETRY_SECONDS = 0.5
_REMOVAL_CHECK_SECONDS = 5
_WAITS_FOR_THE_POD = (Reason.STARTING, Reason.POD_NOT_STARTING, Reason.POD_UNREACHABLE)

STARTING_UP = Requeue(Reason.STARTING, STARTING)
SILENT_GATEWAY = Requeue(
    Reason.GATEWAY_UNAVAILABLE,
    "A gateway that has served this sandbox does not answer the operator. Check the gateways' pods.",
)


def next_action(observed: Observed, now: datetime) -> Action:
    stage = stage_of(observed)
    if stage is Stage.GONE:
        return Step.RELEASE
    if stage is Stage.DRAINING:
        return _drain(observed, now)
    action = _interruption(observed, now) or _ADVANCE[stage](observed, now)
    if isinstance(action, Fail) and _keeps_its_snapshot(observed, action.error):
        return GiveUpResuming(action.error)
    if isinstance(action, Wait | Serve):
        action = _blame_node(observed, action)
    return _limit_wait(observed, action, now) if isinstance(action, Wait | Serve | Sleep) else action


def _keeps_its_snapshot(observed: Observed, error: TerminalError) -> bool:
    """Whatever goes wrong with the new pod of a resume, the files are still whole in the store."""
    is_final = error.reason in (Reason.DELETED, Reason.UNINSTALLED) or error is observed.recorded_end
    return observed.suspension in (SuspensionStage.RESUMING, SuspensionStage.APPLYING) and not is_final


def _interruption(observed: Observed, now: datetime) -> Action | None:
    """Returns what keeps a live resource from its next step, in any stage. The first cause that applies is told."""
    if observed.deleted_at and not (observed.is_applying_change and now < observed.deleted_at + LAST_APPLY):
        return Fail(TerminalError(Reason.DELETED, "The resource was deleted before it ended."))
    if observed.is_uninstalling:
        return Fail(TerminalError(Reason.UNINSTALLED, "Witnessbox was uninstalled before it ended."))
    if observed.error:
        return Wait(observed.error) if isinstance(observed.error, Requeue) else Fail(observed.error)
    if not observed.is_planned:
        return None
    if not (observed.has_finalizer or observed.deleted_at):  # `kubectl replace` drops it.
        return Step.RESTORE_FINALIZER
    if not observed.is_started:
        if observed.expires_at and now >= observed.expires_at:
            return TimeOut()
        if not (observed.is_record_loaded or observed.is_dry_run):
            return Step.LOAD_RECORD
        if observed.recorded_end:  # The record's sources are sealed, so it would miss what the code does.
            return Fail(observed.recorded_end)
    if observed.suspension in (SuspensionStage.STOPPING, SuspensionStage.STOPPED):
        return None
    if observed.suspension is SuspensionStage.RESUMING and not observed.wants_pod:
        return GiveUpResuming()
    if observed.is_key_retired:
        message = "An administrator retired the key that its pod has. Start a new one."
        return Fail(TerminalError(Reason.KEY_RETIRED, message))
    return _pod_interruption(observed)


def _pod_interruption(observed: Observed) -> Action | None:
    if observed.had_pod and observed.pod is PodState.UNKNOWN:
        return Step.FIND_POD
    if observed.pod_fault:
        return Fail(observed.pod_fault)
    if observed.policy_conflict:  # Nothing is ended on the word of the cache alone.
        return Fail(observed.policy_conflict) if observed.are_policies_confirmed else Step.READ_POLICIES
    if observed.has_finished:  # Before the termination, as the results are whole even if the pod has stopped since.
        return Step.FINISH
    if observed.termination:
        return _after_termination(observed, observed.termination)
    if isinstance(observed.pod_problem, TerminalError):
        return Fail(observed.pod_problem)
    if observed.admission_problem and not observed.is_started and (observed.is_pod_chosen or observed.is_dry_run):
        message = (
            f"Nothing starts without the admission policy, and {observed.admission_problem}. Restore it from the chart."
        )
        return Wait(Requeue(Reason.ADMISSION_POLICY_MISSING, message))
    return None


def _after_termination(observed: Observed, cause: TerminalError) -> Action:
    if observed.may_restart:
        return Step.RESTART
    if observed.recovery is Work.DUE:
        return Step.RECOVER_ARTIFACTS
    return Idle(_REMOVAL_CHECK_SECONDS) if observed.recovery is Work.UNDER_WAY else Fail(cause)


def _plan(observed: Observed, _now: datetime) -> Action:
    return Step.CHOOSE_POD if observed.is_planned else Step.PLAN


def _provision(observed: Observed, _now: datetime) -> Action:
    if observed.is_dry_run:
        return Step.DRY_RUN if observed.are_policies_confirmed else Step.READ_POLICIES
    if not observed.is_record_open:  # No pod is made that would go unrecorded.
        return Step.OPEN_RECORD
    if observed.pod is PodState.STARTING:
        return Wait(STARTING_UP) if observed.is_restarting else Step.DIAGNOSE_POD
    if observed.quota_wait:
        return Wait(observed.quota_wait)
    if observed.pod is PodState.UNKNOWN:  # Look first, because even a create that conflicts is charged to the quota.
        return Step.FIND_POD
    return Step.CREATE_POD if observed.are_policies_confirmed else Step.READ_POLICIES


def _prove(observed: Observed, _now: datetime) -> Action:
    if observed.proof is Work.DUE:
        return Step.PROVE if observed.are_policies_confirmed else Step.READ_POLICIES
    if observed.proof is Work.UNDER_WAY:
        return _wait_for_pod(observed)
    # The attempts are made after a failed network proof too, because they show how far the leak goes.
    if observed.full_proof is Work.DUE:
        # A gateway counts the bytes that reach its canary only for a sandbox that it was told of.
        return _register(observed) or (Step.TRY_ESCAPES if observed.egress is Work.DONE else Wait(SILENT_GATEWAY))
    if observed.full_proof is Work.UNDER_WAY:
        return _wait_for_pod(observed)
    return Fail(observed.proof_failure) if observed.proof_failure else Step.JUDGE_ESCAPES


def _fill(observed: Observed, now: datetime) -> Action:
    if observed.fill is not Work.DONE:
        if observed.fill_needs_egress and (step := _register(observed)):
            return step
        return Step.FILL if observed.fill is Work.DUE else _wait_for_pod(observed)
    if not observed.are_policies_confirmed:
        return Step.READ_POLICIES
    return Step.START if observed.proven_at and now - observed.proven_at <= PROOF_LASTS else Step.PROVE


def _run(observed: Observed, _now: datetime) -> Action:
    if not observed.are_commands_restricted:
        return Step.RESTRICT_COMMANDS
    # The results and the deadline must not wait for a record that is refused, or for a silent gateway. Only at the
    # start, when the record has just been written, is following left to the step that clears the work.
    is_step_waiting = observed.is_held_back or observed.cache is not None
    if not observed.is_followed and (observed.is_step_cleared or is_step_waiting or not observed.is_record_current):
        return Step.FOLLOW
    if step := _register(observed):
        return step
    is_egress_in_doubt = observed.must_confirm_egress and observed.egress is not Work.DONE
    if observed.cache in (Work.DUE, Work.DONE):
        return Step.USE_CACHE if observed.cache is Work.DUE else Step.NOTE_CACHE
    if observed.may_be_paused and observed.saving is None:
        return Step.UNPAUSE
    if not (observed.is_step_cleared or is_egress_in_doubt or is_step_waiting):
        return Step.CLEAR_STEP
    if not observed.is_followed:
        return Step.FOLLOW
    if observed.pod_problem:
        return _wait_for_pod(observed)
    if is_egress_in_doubt:
        return Wait(SILENT_GATEWAY)
    if observed.change is Work.DONE:
        return Step.STORE_CHANGE
    if observed.change is Work.DUE and (observed.egress is Work.DONE or not observed.is_applying_change):
        return Step.REQUEST_CHANGE  # An approved change may be pushed, which needs its egress.
    if observed.saving is not None:
        return {Work.DUE: Step.SAVE_FILES, Work.DONE: Step.SUSPEND}.get(observed.saving) or Wait(SUSPENDING)
    return Step.WATCH_IDLENESS if observed.must_watch_idleness else Serve()


def _suspend(observed: Observed, _now: datetime) -> Action:
    if not observed.is_instance_retired:
        return Step.FIND_POD if observed.pod is PodState.UNKNOWN else Step.RETIRE_INSTANCE
    if observed.removal is Work.DUE:
        return Step.DISCARD_POD
    # A pod on a node that is cut off may still run, so the next one waits until Kubernetes has removed it.
    fault = observed.node_fault
    cause = fault.wait_for_removal if fault and fault.is_down else SUSPENDING
    return Wait(Requeue(cause.reason, cause.message, _REMOVAL_CHECK_SECONDS))


def _sleep(observed: Observed, _now: datetime) -> Action:
    if not observed.is_record_current:
        return Step.NOTE_IN_RECORD
    return Step.RESUME if observed.wants_pod else Sleep()


def _drain(observed: Observed, now: datetime) -> Action:
    if observed.exists and not observed.is_end_stored:
        return Step.STORE_END if observed.is_dry_run else Step.RECORD_END
    if observed.output is Work.DUE:
        return Step.FIND_POD if observed.pod is PodState.UNKNOWN else Step.STORE_OUTPUT
    if observed.output is Work.UNDER_WAY:  # The upload gives up by itself.
        return Idle(_REMOVAL_CHECK_SECONDS)
    if observed.end_snapshot is Work.DUE:
        return Step.FIND_POD if observed.pod is PodState.UNKNOWN else Step.ASK_FOR_SNAPSHOT
    if observed.end_snapshot is Work.UNDER_WAY:
        return Idle(_REMOVAL_CHECK_SECONDS)
    if observed.artifacts_held_until and now < observed.artifacts_held_until and not observed.is_uninstalling:
        if observed.pod is PodState.UNKNOWN:
            return Step.FIND_POD
        if observed.pod is not PodState.ABSENT and not observed.termination:
            return Idle((observed.artifacts_held_until - now).total_seconds())
    if observed.removal is Work.DUE:
        return Step.REMOVE_POD
    if observed.node_fault and observed.node_fault.is_down:
        return Wait(observed.node_fault.wait_for_removal, _REMOVAL_CHECK_SECONDS)
    return Idle(_REMOVAL_CHECK_SECONDS)


def _register(observed: Observed) -> Step | None:
    """Returns what is still needed for the gateways to have the present rules. The record always hears first."""
    if not observed.is_record_current:
        return Step.UPDATE_RECORD
    return Step.GRANT_EGRESS if observed.egress is Work.DUE else None


def _wait_for_pod(observed: Observed) -> Action:
    if not observed.is_record_open:  # A warm pod's record is otherwise first written with its start.
        return Step.OPEN_RECORD
    return Wait(observed.pod_problem if isinstance(observed.pod_problem, Requeue) else STARTING_UP)


def _blame_node(observed: Observed, action: Wait | Serve) -> Wait | Serve:
    """Names the pod's node if that is down. Nothing is ended for it, because the node may come back."""
    if not (observed.node_fault and observed.node_fault.is_down):
        return action
    if isinstance(action, Serve):  # The pod still answers, as when only the kubelet has stopped.
        return Serve(warning=f"Its {observed.node_fault}, so Kubernetes may evict the pod.")
    return Wait(observed.node_fault.wait) if action.cause.reason in _WAITS_FOR_THE_POD else action


def _limit_wait(observed: Observed, action: Wait | Serve | Sleep, now: datetime) -> Action:
    """Gives a wait its length, or ends the resource if its time is up."""
    cause = action.cause if isinstance(action, Wait) else None
    deadline = observed.expires_at
    if deadline and observed.is_started:
        # After a restart of the operator, a pod whose deadline passed long ago may still have results to tell.
        deadline = max(deadline, observed.first_seen) + REPORT_GRACE
    if deadline and now >= deadline:
        return TimeOut(cause)
    if cause and observed.is_dry_run:
        if now >= observed.first_seen + DRY_RUN_WAITS:
            return Fail(TerminalError(cause.reason, f"A real run would wait. {cause.message}"))
        return replace(action, seconds=_DRY_RUN_RETRY_SECONDS)
    moments = filter(None, (deadline, observed.deleted_at and observed.deleted_at + LAST_APPLY))
    limits = [(moment - now).total_seconds() for moment in moments]
    if cause and cause.retry_after is not None:
        limits.append(cause.retry_after)
    return replace(action, seconds=min(limits, default=None))


_ADVANCE = {
    Stage.PLANNING: _plan,
    Stage.PROVISIONING: _provision,
    Stage.PROVING: _prove,
    Stage.FILLING: _fill,
    Stage.RUNNING: _run,
    Stage.SUSPENDING: _suspend,
    Stage.SUSPENDED: _sleep,
}
