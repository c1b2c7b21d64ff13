"""The changes of status that both kinds share. Each edits the resource that it is given, and can be repeated."""

from dataclasses import replace
from datetime import datetime

from witnessbox.api.owner import Owner
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.scope import Scope
from witnessbox.api.setup_cache import CachedStep
from witnessbox.api.status import (
    AuditSummary,
    ConditionType,
    FrozenPlan,
    Guards,
    LimitRangeBound,
    Phase,
    PodStart,
    WorkspaceCopy,
)
from witnessbox.api.witness_run import DryRunResult, ResolvedCheck, WitnessRun
from witnessbox.policy.errors import Requeue, TerminalError, known_reason
from witnessbox.policy.lifecycle import suspension
from witnessbox.policy.lifecycle.conditions import ISOLATION_FAULTS, set_condition
from witnessbox.policy.lifecycle.progress import Progress
from witnessbox.policy.lifecycle.proof import Proof, describe_breaches
from witnessbox.policy.lifecycle.workload import workload_of
from witnessbox.policy.planning import credentials
from witnessbox.policy.planning.live_limits import live_limits_of
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.wire.messages.core import Guard
from witnessbox.wire.messages.fill import Filled
from witnessbox.wire.messages.gateway import Offer
from witnessbox.wire.messages.proof import Observation


def set_requester(owner: Owner, requester: str | None) -> None:
    owner.status.requester = requester


def set_scope(owner: Owner, scope: Scope) -> None:
    owner.status.scope = scope


def set_check(run: WitnessRun, check: ResolvedCheck) -> None:
    run.status.check = check
    if run.status.scope:  # An earlier attempt to plan the run may have found the check with another class.
        run.status.scope.sandbox_class_name = SpecView.of(run).class_name


def set_deadline(plan: Plan) -> None:
    plan.owner.status.expires_at = plan.expires_at


def set_plan(owner: Owner, frozen: FrozenPlan) -> None:
    owner.status.plan = frozen


def refit(plan: Plan, bounds: list[LimitRangeBound]) -> None:
    """Gives a plan that has no pod yet the present LimitRanges. Raises TerminalError if it no longer fits them."""
    plan.frozen.limit_ranges = bounds or None
    plan.check_sizes()


def follow_spec(plan: Plan, gateway: str, offer: Offer | None = None) -> None:
    """Brings the deadline, egress, credentials and allowed commands up to the spec, as far as the plan permits."""
    status, limits = plan.owner.status, live_limits_of(plan)
    status.expires_at, status.gateway = plan.expires_at, gateway
    status.egress = limits.egress if limits.egress or plan.frozen.egress or status.egress is not None else None
    status.credentials = limits.credentials if plan.frozen.credentials else None
    status.proxy_ca = credentials.proxy_ca(plan, offer)
    status.allowed_commands = limits.allowed_commands
    workload_of(plan.owner).set_withheld(limits.withheld)


def start_cold(owner: Owner, start: PodStart) -> None:
    owner.status.start = start


def start_warm(plan: Plan, start: PodStart, pod_name: str, uid: int) -> None:
    plan.frozen.warm_pod, plan.frozen.uid, plan.owner.status.start = pod_name, uid, start


def set_pod_name(owner: Owner, name: str) -> None:
    owner.status.pod_name = name


def set_audit(owner: Owner, summary: AuditSummary) -> None:
    owner.status.audit = summary


def mark_audit_incomplete(owner: Owner) -> None:
    if owner.status.audit:
        owner.status.audit = owner.status.audit.model_copy(update={"complete": False})


def wait(owner: Owner, cause: Requeue, now: datetime) -> None:
    if owner.status.ended:  # Only the pod's removal is left to wait for, and Ready must go on saying how it ended.
        set_condition(owner, ConditionType.POD_REMOVED, False, cause.reason, cause.message, now)
        return
    phase = Phase.RUNNING if owner.status.pod_uid or owner.status.instance else Phase.PENDING
    if cause.reason is Reason.STARTING and (instance := owner.status.instance):
        cause = suspension.RESTARTING if instance.pod_uid else suspension.RESUMING
    workload_of(owner).enter(phase, cause.reason, cause.message, now, ready=False)


def end_wait_for_removal(owner: Owner, now: datetime) -> None:
    if owner.status.condition(ConditionType.POD_REMOVED):
        set_condition(owner, ConditionType.POD_REMOVED, True, Reason.NODE_NOT_READY, "The pod was removed late.", now)


def present_wait(owner: Owner) -> Requeue | None:
    """Returns what status says that the resource waits for."""
    ready = owner.status.condition(ConditionType.READY)
    return Requeue(known_reason(ready.reason) or Reason.STARTING, ready.message) if ready else None


def observe_guards(owner: Owner, observations: list[Observation], now: datetime, *, proven: bool) -> None:
    held = [str(seen.guard) for seen in observations if not seen.breaches]
    absent = [seen for seen in observations if seen.breaches]
    breaches = next((seen.breaches for seen in absent if seen.guard is Guard.SUPERVISOR), None)
    owner.status.guards = Guards(held=held, absent=[str(seen.guard) for seen in absent], supervisor_breaches=breaches)
    if proven:
        message = f"Observed from inside the pod: {', '.join(held) or 'nothing'}."
        if absent:
            message += f" Absent, and not required by the class: {describe_breaches(absent)}."
        set_condition(owner, ConditionType.ISOLATED, True, Reason.PROVEN, message, now)


def observe_pod(owner: Owner, proof: Proof) -> None:
    """Notes what the proof showed besides the guards."""
    owner.status.egress_without_proxy = proof.has_name_server
    if proof.kernel and owner.status.scope:
        owner.status.scope.kernel = proof.kernel


def open_to_clients(owner: Owner, address: str) -> None:
    """Lets the gateway find the pod, which must be proven."""
    owner.status.pod_ip = address


def set_workspace(plan: Plan, filled: Filled) -> None:
    owner, snapshot = plan.owner, plan.frozen.snapshot
    if owner.status.instance:
        return
    plan.frozen.source_bytes = filled.baseline_bytes or plan.frozen.source_bytes
    if snapshot:
        # This is what a fork's diff is against. A run must name no commit, as it ran on other files.
        if isinstance(owner, Sandbox) and (digest := snapshot.origin.workspace_digest):
            owner.status.workspace = WorkspaceCopy(digest=digest, commit=snapshot.origin.commit)
    elif plan.workspace:
        owner.status.workspace = _copy_of(filled)


def _copy_of(filled: Filled) -> WorkspaceCopy:
    return WorkspaceCopy(
        digest=filled.digest,
        commit=filled.commit,
        change=filled.change,
        trusted_commit=filled.trusted_commit,
        absent_trusted_paths=filled.absent_trusted_paths or None,
        differences=filled.differences or None,
    )


def run(owner: Owner, plan: Plan, pod_uid: str, now: datetime, warning: str = "") -> None:
    owner.status.pod_uid = pod_uid
    if isinstance(owner, Sandbox) and owner.status.suspension:
        suspension.hold_or_end(owner, now)
        owner.status.expires_at = replace(plan, owner=owner).expires_at
    owner.status.started_at = owner.status.started_at or now.replace(microsecond=0)
    is_cut_short = plan.wanted_life > plan.longest_life
    note = f" Its ttl is held to the class's limits.ttl of {plan.longest_life:g} s." if is_cut_short else ""
    if owner.status.egress and owner.status.egress_without_proxy is False:
        note += " Only programs that use the proxy have egress, as the pod cannot use low ports."
    if owner.status.workspace and owner.status.workspace.differences:
        note += " The workspace is not quite as git would have it: see status.workspace.differences."
    workload_of(owner).enter_running(f"{note} {warning}".rstrip(), now)


def set_setup_cache(run: WitnessRun, entries: list[CachedStep]) -> None:
    run.status.setup_cache = entries


def record(owner: Owner, progress: Progress) -> None:
    workload_of(owner).add_results(progress)


def finish(owner: Owner, progress: Progress, now: datetime) -> None:
    """Ends the resource as its supervisor has reported."""
    record(owner, progress)
    failure = progress.ended.failure if progress.ended else None
    error = TerminalError.of(failure) if failure else None
    if error is None and progress.planned is None:
        error = TerminalError(Reason.INTERNAL_ERROR, "The supervisor ended without saying what it ran.")
    workload_of(owner).finish(progress, error, now)


def time_out(owner: Owner, waiting_for: Requeue | None, now: datetime) -> None:
    workload_of(owner).time_out(waiting_for, now)


def fail(owner: Owner, error: TerminalError, now: datetime) -> None:
    workload_of(owner).fail(error, now)


def lose_isolation(owner: Owner, lost_at: str, now: datetime) -> None:
    """Corrects the guards and the end of a resource whose supervisor saw its isolation lost.

    It may have been deleted or have expired before the operator heard of that. A reason that tells what opened the
    pod, or what took it away, stands.
    """
    status, ready = owner.status, owner.status.condition(ConditionType.READY)
    if status.guards and Guard.NETWORK in status.guards.held:
        held = [each for each in status.guards.held if each != Guard.NETWORK]
        absent = [str(Guard.NETWORK), *status.guards.absent]
        status.guards = status.guards.model_copy(update={"held": held, "absent": absent})
    if ready and ready.reason in ISOLATION_FAULTS:
        return
    message = f"The pod was seen to be no longer isolated at {lost_at}, and user code was killed. See its record."
    set_condition(owner, ConditionType.ISOLATED, False, Reason.ISOLATION_LOST, message, now)
    if not (ready and ready.reason in (Reason.POD_LOST, Reason.EVICTED)):
        fail(owner, TerminalError(Reason.ISOLATION_LOST, message), now)


def salvage(owner: Owner, progress: Progress, now: datetime) -> None:
    """Called once, after `fail` or `time_out`. Keeps the output that had arrived, and says what was lost."""
    status, workload = owner.status, workload_of(owner)
    ready = status.condition(ConditionType.READY)
    was_running = status.pod_uid and not status.suspension
    if was_running and status.phase and ready and (loss := workload.salvage(progress, Reason(ready.reason))):
        workload.enter(status.phase, Reason(ready.reason), f"{ready.message} {loss}", now, ready=False)


def finish_dry_run(run: WitnessRun, result: DryRunResult, now: datetime) -> None:
    run.status.dry_run = result
    message = "Dry run: the class and the API server accept it. Nothing was started, so there is no verdict."
    workload_of(run).enter(Phase.SUCCEEDED, Reason.DRY_RUN, message, now, ready=True)


def acknowledge(owner: Owner) -> None:
    """Marks the spec as seen. An edit to a resource that has ended changes nothing, but kstatus waits for this."""
    owner.status.observed_generation = owner.metadata.generation
    for condition in owner.status.conditions or ():
        condition.observed_generation = owner.metadata.generation
