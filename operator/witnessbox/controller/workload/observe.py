"""Gathers the facts for `next_action` from the cache, the pod instance and the audit trail. It makes no request."""

from datetime import UTC, datetime

from witnessbox.api.instance import SuspensionStage
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_class import Limits
from witnessbox.api.sandbox_snapshot import SandboxSnapshot
from witnessbox.api.witness_run import WitnessRun
from witnessbox.builders.pod import pod_labels
from witnessbox.controller.pod import manager
from witnessbox.controller.pod.client import PodClient
from witnessbox.controller.pod.grants import EgressTerms
from witnessbox.controller.pod.task import state_of
from witnessbox.controller.workload.context import Context
from witnessbox.kube.api import Manifest
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle import pod_requests, pod_status, suspension, transitions
from witnessbox.policy.lifecycle.observed import Observed, PodState, Work
from witnessbox.policy.lifecycle.proof import needs_full_proof, needs_network_guard
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.policy.snapshots import setup_cache, wishes
from witnessbox.serving.keys import Keys
from witnessbox.wire.messages.core import Guard, ProxyScope
from witnessbox.wire.messages.proof import Observation


def observe(context: Context, now: datetime) -> Observed:
    """Also copies into the status in memory what the pod has reported, as the facts depend on it."""
    services, state = context.services, context.state
    if context.error is None:  # An error may be older than the change, so another reconcile must follow it.
        state.has_changed = False
    observed = Observed(
        first_seen=state.first_seen,
        is_uninstalling=services.settings.uninstalling,
        admission_problem=services.admission.problem,
        error=context.error,
        exists=context.stored is not None,
        removal=context.removal,
    )
    if observed.exists:
        _add_resource(observed, context)
        _add_what_its_stage_needs(observed, context, now)
    return observed


def _add_what_its_stage_needs(observed: Observed, context: Context, now: datetime) -> None:
    trail = context.state.trail
    if observed.has_ended:
        _add_pod_state(observed, context)
        _reach_stopping_pod(context)
        if PodClient.after_start(context.owner.status, context.pod, _keys(context)):
            observed.termination = None  # The container that replaces a killed one serves the artifacts.
        observed.output, observed.end_snapshot = _output(context), _end_snapshot(context)
    elif observed.suspension is SuspensionStage.STOPPED:
        observed.is_record_current = trail.has_noted(context.owner)
    elif observed.suspension is SuspensionStage.STOPPING:
        _add_pod_state(observed, context)
        _reach_stopping_pod(context)
        observed.is_instance_retired = trail.has_retired(context.instance.id.ordinal)
    elif observed.is_planned and not (observed.is_key_retired or isinstance(context.error, TerminalError)):
        _add_pod_state(observed, context)
        _add_pod(observed, context)
        if observed.pod is PodState.RUNNING and not observed.pod_fault:
            report_pod(context, now)
            (_add_running_work if observed.is_started else _add_preparation)(observed, context)


def report_pod(context: Context, now: datetime) -> None:
    """Copies the guards, the workspace and the results from the pod instance into the status in memory."""
    owner, instance = context.owner, context.instance
    if (proof := instance.proof) and instance.client:
        is_proven = not proof.failure(context.plan.required_guards) and _full_proof(context) is Work.DONE
        observations = proof.observations
        if instance.opened_by:  # The probe of one port cannot see that.
            opened = Observation(Guard.NETWORK, [instance.opened_by])
            observations = [opened if each.guard is Guard.NETWORK else each for each in observations]
        transitions.observe_guards(owner, observations, now, proven=is_proven)
        transitions.observe_pod(owner, proof)
        if is_proven and owner.status.instance is None:  # An upload comes before the start. A later instance has none.
            transitions.open_to_clients(owner, instance.client.address)
    if instance.filling and instance.filling.result:
        transitions.set_workspace(context.plan, instance.filling.result)
    transitions.record(owner, instance.progress)


def egress_terms(plan: Plan, pod: Manifest) -> EgressTerms:
    ranges = (plan.sandbox_class.limits or Limits()).private_ranges or []
    address = pod["status"].get("podIP", "")  # A pod that has stopped may have lost it.
    rules, injections = pod_requests.egress_now(plan), pod_requests.injections_now(plan)
    name, proxy_ca = pod["metadata"]["name"], plan.owner.status.proxy_ca or ""
    return EgressTerms(address, rules, ranges, plan.latest_end, name, injections, proxy_ca)


def _add_resource(observed: Observed, context: Context) -> None:
    owner, workload, trail = context.owner, context.workload, context.state.trail
    status, keys = owner.status, _keys(context)
    stage = status.suspension.stage if status.suspension else None
    if not status.ended:
        if trail.summary:
            transitions.set_audit(owner, trail.summary)
        if status.pod_name and status.pod_uid and status.pod_ip and keys:
            node = status.scope.node if status.scope else None
            context.instance.client = PodClient(context.ref.namespace, status.pod_name, node, status.pod_ip, keys)
    observed.deleted_at = owner.metadata.deletion_timestamp
    observed.has_finalizer = context.writer.has_finalizer
    observed.is_dry_run = workload.is_dry_run
    observed.is_planned = status.plan is not None
    observed.is_pod_chosen = status.start is not None
    observed.is_key_retired = status.plan is not None and keys is None
    observed.expires_at = status.expires_at
    observed.is_started = status.pod_uid is not None and stage is not SuspensionStage.STOPPING
    observed.suspension = stage
    observed.wants_pod = stage is None or wishes.wants_pod(context.sandbox)
    observed.is_restarting = bool(status.instance and status.instance.pod_uid)
    observed.has_ended = status.ended
    observed.is_end_stored = context.writer.is_end_stored
    observed.artifacts_held_until = workload.artifacts_held_until
    observed.is_applying_change = workload.applying is not None
    observed.is_record_loaded = trail.is_loaded
    observed.is_record_open = status.audit is not None
    observed.recorded_end = trail.recorded_end
    observed.are_policies_confirmed = context.are_policies_confirmed
    observed.had_pod = bool(status.pod_name or context.instance.pod_uid or (status.plan and status.plan.warm_pod))


def _keys(context: Context) -> Keys | None:
    return context.services.keyring.for_plan(context.owner.status.plan)


def _reach_stopping_pod(context: Context) -> None:
    """Status no longer has the address of a pod that is being suspended, and its last events must still be taken."""
    if context.owner.status.suspension and context.instance.client is None:
        context.instance.client = PodClient.after_start(context.owner.status, context.pod, _keys(context))


def _add_pod_state(observed: Observed, context: Context) -> None:
    name = context.pod_name
    context.pod = pod = context.services.cache.pods.get(context.ref.namespace, name) or context.looked_up.get(name)
    if pod is None:
        observed.pod = PodState.ABSENT if name in context.looked_up else PodState.UNKNOWN
        return
    # A pod that has run user code stays RUNNING here. If its containers have stopped, the termination says so.
    restarts = context.instance.restarts
    is_running = observed.is_started or pod_status.has_started(pod, restarts)
    observed.pod = PodState.RUNNING if is_running else PodState.STARTING
    observed.termination = pod_status.termination(pod, restarts)
    observed.node_fault = context.services.nodes.fault(pod["spec"].get("nodeName"))
    if observed.is_started and observed.termination and pod_status.restart_after_kill(pod, restarts):
        _add_killed_container(observed, context)


def _add_killed_container(observed: Observed, context: Context) -> None:
    owner = context.owner
    if isinstance(owner, Sandbox):  # Its own command was killed too, and that is its end.
        is_ending = context.plan.command or observed.suspension
        observed.may_restart = not is_ending and suspension.has_lives_left(owner)
    elif SpecView.of(owner).artifact_paths and context.instance.client:
        observed.recovery = state_of(context.instance.recovering)


def _add_pod(observed: Observed, context: Context) -> None:
    services, owner, pod, namespace = context.services, context.owner, context.pod, context.ref.namespace
    instance = owner.status.instance
    known_uid = owner.status.pod_uid or (instance and instance.pod_uid) or context.instance.pod_uid
    is_replaced = pod is not None and known_uid not in (None, pod["metadata"]["uid"])
    if is_replaced or (observed.had_pod and observed.pod is PodState.ABSENT):
        observed.pod_fault = context.state.terminations.get(context.pod_name) or pod_status.gone()
        return
    labels = pod["metadata"].get("labels", {}) if pod else pod_labels(context.plan)
    conflict = services.namespaces.conflict(namespace, labels, is_prepared=pod is not None)
    if conflict and needs_network_guard(context.plan):
        observed.policy_conflict = conflict
    elif conflict and pod:
        context.instance.opened_by = conflict.message
    if pod:
        context.instance.pod_uid = pod["metadata"]["uid"]
        transitions.set_pod_name(owner, context.pod_name)
        observed.pod_fault = _read_back(context, pod)
    elif observed.is_pod_chosen and services.waitlist.may_hold_back(namespace):
        observed.quota_wait = services.waitlist.cause_to_wait(context.ref, manager.size_of(context.wanted_pod))


def _read_back(context: Context, pod: Manifest) -> TerminalError | None:
    if context.read_back is None or context.read_back[0] is not pod:
        context.read_back = pod, manager.alteration(context.plan, context.wanted_pod, pod)
    return context.read_back[1]


def _add_preparation(observed: Observed, context: Context) -> None:
    plan, instance, trail = context.plan, context.instance, context.state.trail
    proof, attempts = instance.proof, instance.escaping and instance.escaping.result
    terms = egress_terms(plan, context.live_pod)
    full_proof = _full_proof(context)
    observed.proof = state_of(instance.proving)
    observed.proven_at = proof.made_at if proof else None
    observed.proof_failure = proof.failure(plan.required_guards) if proof else None
    observed.full_proof = full_proof
    observed.is_full_proof_judged = full_proof is Work.DONE and trail.judged is attempts
    observed.fill = state_of(instance.filling) if pod_requests.needs_files(plan) else Work.DONE
    observed.fill_needs_egress = ProxyScope.WORKSPACE in terms.rules
    observed.pod_problem = instance.problem
    observed.is_record_current = bool(terms.rules or needs_full_proof(plan)) and trail.is_current(context.owner)
    observed.egress = instance.registration.state(terms)


def _add_running_work(observed: Observed, context: Context) -> None:
    plan, instance, status = context.plan, context.instance, context.owner.status
    is_step_cleared = instance.cleared_steps > context.workload.setup_steps_passed
    # Ready tells the user that an edit is in force, so an edited egress must be confirmed like a closed one.
    was_edited = (status.egress or None, status.credentials) != (plan.frozen.egress, plan.frozen.credentials)
    request = context.workload.change_request(plan)
    (_add_suspension if isinstance(context.owner, Sandbox) else _add_cache)(observed, context)
    observed.pod_problem = instance.problem
    observed.is_record_current = context.state.trail.is_current(context.owner)
    observed.egress = instance.registration.state(egress_terms(plan, context.live_pod))
    observed.must_confirm_egress = was_edited or (not is_step_cleared and pod_requests.must_close_egress(plan))
    observed.are_commands_restricted = pod_requests.is_allowed_as_in_status(instance.restriction, plan)
    observed.is_step_cleared = is_step_cleared
    observed.is_followed = instance.deadline == plan.expires_at
    observed.has_finished = instance.progress.ended is not None
    observed.change = state_of(instance.changing if instance.change_request == request else None) if request else None


def _add_suspension(observed: Observed, context: Context) -> None:
    sandbox, instance = context.sandbox, context.instance
    request, refusal = wishes.request_id(sandbox), instance.refusal
    is_watched = instance.idle_since_request == request
    is_idle = is_watched and state_of(instance.idling) is Work.DONE
    is_refused = refusal is not None and refusal.request == request
    is_put_off = refusal is not None and is_refused and datetime.now(UTC) < refusal.until
    is_wanted = wishes.wants_suspension(sandbox, is_idle=is_idle) and not is_put_off
    observed.is_held_back = bool(sandbox.spec.suspended and (sandbox.status.suspension or not is_refused))
    observed.must_watch_idleness = bool(sandbox.spec.idle_timeout) and not (is_watched or context.plan.command)
    observed.saving = state_of(instance.saving) if is_wanted else None
    observed.may_be_paused = instance.may_be_paused


def _add_cache(observed: Observed, context: Context) -> None:
    run, instance = context.owner, context.instance
    assert isinstance(run, WitnessRun)
    if setup_cache.next_task(run, context.workload.setup_steps_passed, instance.shown_step) is not None:
        # The supervisor reads the capsules before it says what it will run, and needs the workspace for that.
        observed.cache = state_of(instance.caching) if run.status.setup else Work.UNDER_WAY


def _end_snapshot(context: Context) -> Work:
    owner, awaited = context.owner, context.state.awaited_snapshot
    if not (isinstance(owner, Sandbox) and owner.status.end_snapshot and context.writer.has_finalizer):
        return Work.DONE
    if awaited is None:
        return Work.DUE
    found = context.services.cache.snapshots.get(context.ref.namespace, owner.status.end_snapshot)
    if found is None or found["metadata"]["uid"] != awaited:
        return Work.DONE
    return Work.DONE if SandboxSnapshot.model_validate(found).status.ended else Work.UNDER_WAY


def _output(context: Context) -> Work:
    upload, is_owed = context.state.upload, context.writer.has_finalizer and not context.state.trail.output
    # The log of an instance that was suspended is in the record with that instance.
    if context.owner.status.suspension or not (is_owed and (upload.has_begun or context.workload.has_log)):
        return Work.DONE
    return Work.UNDER_WAY if upload.is_finishing and upload.result is None else Work.DUE


def _full_proof(context: Context) -> Work:
    proof = context.instance.proof
    if not needs_full_proof(context.plan) or (proof and proof.network is None):
        return Work.DONE
    return state_of(context.instance.escaping)
