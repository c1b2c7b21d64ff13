"""The actions of the stages Planning and Provisioning: from a new resource to a running pod."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime

from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.status import FrozenPlan
from witnessbox.api.witness_run import DryRunResult, WitnessRun
from witnessbox.builders.placement import avoiding
from witnessbox.controller.pod import manager
from witnessbox.controller.workload.context import Context
from witnessbox.policy.audit.recorded_plan import recorded_plan
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle import suspension, transitions
from witnessbox.policy.lifecycle.next_action import STARTING_UP
from witnessbox.policy.lifecycle.proof import needs_network_guard
from witnessbox.policy.planning import credentials
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.wire.messages.commands import AUDIT_BUDGET_USED


async def plan(context: Context) -> None:
    services, owner = context.services, context.owner
    await context.state.forget_pod()
    if owner.status.scope is None:  # Only at first sight, so that a later change of the policy takes nothing away.
        transitions.set_requester(owner, services.admission.verified_requester(owner))
    # Planning only reads, so it need not wait for the finalizer. It is awaited in any case, as it may have raised.
    planning = asyncio.create_task(_draft(context))
    try:
        await context.writer.add_finalizer()
    finally:
        await asyncio.gather(planning, return_exceptions=True)
    if owner.status.scope is None:
        transitions.set_scope(owner, await services.cluster_info.scope(SpecView.of(owner).class_name))
    frozen, annotations = planning.result()
    if await services.store.is_audit_full(context.ref.namespace):
        raise TerminalError(Reason.AUDIT_UNAVAILABLE, AUDIT_BUDGET_USED)
    will_suspend = isinstance(owner, Sandbox) and (owner.spec.suspended or owner.spec.idle_timeout)
    if will_suspend and not services.store.is_durable:
        raise suspension.NOT_DURABLE.with_traceback(None)
    transitions.set_deadline(Plan.of(owner, frozen))  # First, so that it also holds while no user id is free.
    if not context.workload.is_dry_run:
        credentials.require_offer(Plan.of(owner, frozen), services.gateways.offer)
    frozen.uid = services.user_ids.reserve(context.ref.uid, annotations)
    transitions.set_plan(owner, frozen)
    transitions.follow_spec(context.plan, services.gateways.service, services.gateways.offer)


async def _draft(context: Context) -> tuple[FrozenPlan, Mapping[str, str]]:
    planner, owner = context.services.planner, context.owner
    if isinstance(owner, WitnessRun) and (check := await planner.check_of(owner)):
        transitions.set_check(owner, check)
    return await planner.draft(owner, context.services.keyring.current.id, context.services.gateways.offer)


async def restore_finalizer(context: Context) -> None:
    await context.writer.add_finalizer()


async def load_record(context: Context) -> None:
    await context.state.trail.load(context.owner, is_new=context.writer.is_new)


async def choose_pod(context: Context) -> None:
    owner = context.owner
    start, adopted = await context.services.adoption.adopt(context.ref, context.plan, is_new=context.writer.is_new)
    transitions.wait(owner, STARTING_UP, datetime.now(UTC))
    if adopted:
        # Nothing is stored yet. If the operator crashes now, it finds the adopted pod again by its label.
        transitions.start_warm(context.plan, start, adopted.name, adopted.user_id)
        context.instance.pool_proof = adopted.proof
    else:
        transitions.start_cold(owner, start)
        await context.writer.save()  # The pod is built from the plan, which must therefore outlast a crash.


async def open_record(context: Context) -> None:
    await context.state.trail.open(context.owner, recorded_plan(context.plan, None))


async def find_pod(context: Context) -> None:
    name = context.pod_name
    context.looked_up[name] = await context.services.pods.find(context.ref.namespace, name)


async def read_policies(context: Context) -> None:
    await context.services.namespaces.read_policies(context.ref.namespace)
    context.are_policies_confirmed = True


async def create_pod(context: Context) -> None:
    bounds = context.services.planner.bounds_in(context.ref.namespace)
    if bounds != (context.plan.frozen.limit_ranges or []):  # They changed, as while the resource waited for quota.
        transitions.refit(context.plan, bounds)
        context.forget_plan()
        await context.writer.save()  # The pod is read back against the plan, also after a crash.
    context.quota_revision = context.services.cache.quotas.revision(context.ref.namespace)
    wanted = avoiding(context.wanted_pod, context.services.nodes.suspects())
    context.looked_up[context.pod_name] = await context.services.pods.create(wanted)


async def diagnose_pod(context: Context) -> None:
    raise await context.services.pods.pending_reason(context.live_pod, datetime.now(UTC))


async def dry_run(context: Context) -> None:
    """Has the API server admit the record, the policy, the quota and the pod, and store none of them."""
    services, run, plan = context.services, context.owner, context.plan
    assert isinstance(run, WitnessRun)
    await context.state.trail.open_as_dry_run(run, planned := recorded_plan(plan, None))
    pod = await services.pods.create_as_dry_run(context.wanted_pod)
    conflict = services.namespaces.conflict(context.ref.namespace, pod["metadata"]["labels"], is_prepared=False)
    if error := manager.alteration(plan, context.wanted_pod, pod) or (conflict if needs_network_guard(plan) else None):
        raise error
    pod["metadata"].pop("managedFields", None)
    transitions.finish_dry_run(run, DryRunResult(plan=planned, pod=pod), datetime.now(UTC))
