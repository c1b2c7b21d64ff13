"""The actions of the stages Proving, Filling and Running: from a running pod to the end of its work."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial

from witnessbox.api.base import seconds
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.witness_run import WitnessRun
from witnessbox.controller import metrics
from witnessbox.controller.pod.client import PodClient
from witnessbox.controller.pod.prover import Prover
from witnessbox.controller.pod.task import Report
from witnessbox.controller.workload.context import Context
from witnessbox.controller.workload.observe import egress_terms
from witnessbox.controller.workload.staged_changes import fetch_approved_patch
from witnessbox.policy.audit.recorded_plan import recorded_plan
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle import pod_requests, pod_status, suspension, transitions
from witnessbox.policy.lifecycle.next_action import SILENT_GATEWAY
from witnessbox.policy.lifecycle.proof import needs_full_proof, needs_network_guard
from witnessbox.policy.snapshots.contents import snapshot_to_open
from witnessbox.policy.store.protocol import StoreError
from witnessbox.wire.messages.core import ProxyScope

_OPTIONAL_PROOF_SECONDS = 1  # How long a late network plugin is waited for, if the class does without its guard.
_STORE_RETRY_SECONDS = 1


async def prove(context: Context) -> None:
    services, plan, instance, pod = context.services, context.plan, context.instance, context.live_pod
    instance.client = PodClient.before_start(pod, context.keys)
    # A pool's proof is built on once, and never for the full proof, whose result is about this very moment.
    earlier, instance.pool_proof = None if needs_full_proof(plan) else instance.pool_proof, None
    limits = pod_requests.confine(plan, instance.client.address)
    policies = services.namespaces.policies_revision(context.ref.namespace)
    timeout = seconds(services.settings.proof_timeout) if needs_network_guard(plan) else _OPTIONAL_PROOF_SECONDS
    await instance.prove(partial(_prover(context).prove, limits, policies, earlier, timeout))
    if (scope := context.owner.status.scope) and scope.node is None:
        transitions.set_scope(context.owner, await services.cluster_info.with_node(scope, pod))


async def try_escapes(context: Context) -> None:
    instance = context.instance
    assert instance.proof
    instance.try_escapes(partial(_prover(context).try_escapes, context.plan, instance.id.sandbox_id, instance.proof))


async def judge_escapes(context: Context) -> None:
    attempts = context.instance.escaping and context.instance.escaping.result
    assert attempts
    result = await context.state.trail.judge(context.owner, attempts)
    if result is None:
        raise Requeue(SILENT_GATEWAY.reason, SILENT_GATEWAY.message, retry_after=1)
    if result.cause:
        raise TerminalError(Reason.ISOLATION_FAILED, result.cause)


async def fill(context: Context) -> None:
    order = pod_requests.fill(context.plan, context.proxy(ProxyScope.WORKSPACE))
    first: Callable[[Report], Awaitable[None]] | None = None
    if digest := snapshot_to_open(context.plan):
        first = partial(_open_snapshot, context, digest)
    elif order and isinstance(run := context.owner, WitnessRun) and run.spec.check and run.spec.check.change_of:
        first = await fetch_approved_patch(context, run, run.spec.check.change_of, order)
    await context.instance.fill(order, first)


async def start(context: Context) -> None:
    """Chooses the pod: first in the record, and then in status, by a compare-and-swap."""
    owner, plan, pod, now = context.owner, context.plan, context.live_pod, datetime.now(UTC)
    image = pod_status.image_digest(pod)
    context.workload.set_plan_digest(plan, image)
    # The record is told from a copy, so that status names no pod if the record is refused.
    started = owner.model_copy(update={"status": owner.status.model_copy(deep=True)})
    transitions.run(started, plan, pod["metadata"]["uid"], now)
    await context.state.trail.update(started, recorded_plan(plan, image))
    transitions.run(owner, plan, pod["metadata"]["uid"], now)
    assert context.instance.client
    transitions.open_to_clients(owner, context.instance.client.address)
    assert context.state.trail.summary
    transitions.set_audit(owner, context.state.trail.summary)
    await context.writer.save()
    if owner.status.instance is None:
        waited = datetime.now(UTC) - context.state.first_seen
        metrics.STARTUP_SECONDS.observe(context.ref.namespace, waited.total_seconds())
    elif owner.status.instance.pod_uid is None:
        metrics.SUSPENSIONS.inc(context.ref.namespace, "resumed")


async def update_record(context: Context) -> None:
    image = pod_status.image_digest(context.live_pod)
    if context.owner.status.pod_uid:
        context.workload.set_plan_digest(context.plan, image)
    await context.state.trail.update(context.owner, recorded_plan(context.plan, image))


async def grant_egress(context: Context) -> None:
    await context.instance.registration.require(egress_terms(context.plan, context.live_pod))


async def restrict_commands(context: Context) -> None:
    instance = context.instance
    if instance.proof is None and instance.restriction is None and isinstance(context.owner, Sandbox):
        instance.may_be_paused = True  # An earlier operator may have begun to suspend it.
    await instance.restrict_commands(pod_requests.allow(context.plan))


async def clear_step(context: Context) -> None:
    if context.owner.status.suspension:
        suspension.end_suspension(context.sandbox, datetime.now(UTC))
        transitions.set_deadline(context.plan)
    # A new operator derives the egress from status, and must not open an earlier step's egress to this step.
    await context.writer.save()
    _follow(context, cleared_steps=context.workload.setup_steps_passed + 1)


async def follow(context: Context) -> None:
    _follow(context, context.instance.cleared_steps)


async def _open_snapshot(context: Context, digest: str, report: Report) -> None:
    vault, client, plan = context.services.vault, context.instance.client, context.plan
    assert client
    while True:
        try:
            space = await context.state.trail.space.get()
            manifest = await vault.manifest(space, digest)
            report(None)
            return await vault.restore(space, manifest, client, plan)
        except StoreError as error:
            if error.reason is not Reason.STORE_UNAVAILABLE:
                raise
            report(Requeue(error.reason, error.message))
        await asyncio.sleep(_STORE_RETRY_SECONDS)


def _follow(context: Context, cleared_steps: int) -> None:
    job = pod_requests.start(context.plan, context.proxy(ProxyScope.SANDBOX), cleared_steps)
    context.instance.follow(job, context.plan.expires_at)
    if context.instance.client and (job.is_run or job.witnesses):
        # Only an operator that made the proof itself knows that no earlier one has copied a part of the log.
        context.state.upload.begin(context.instance.client, is_resumed=context.instance.proof is None)


def _prover(context: Context) -> Prover:
    services, client = context.services, context.instance.client
    assert client
    node_address = context.live_pod["status"]["hostIP"]
    return Prover(client, node_address, context.plan.required_guards, services.gateways, services.controls)
