"""The actions of the stages Proving, Filling and Running: from a running pod to the end of its work."""

from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus

from witnessbox.api.base import seconds
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.witness_run import WitnessRun
from witnessbox.builders.patch_store import patch_store
from witnessbox.controller import metrics
from witnessbox.controller.pod.client import PodClient
from witnessbox.controller.pod.prover import Prover
from witnessbox.controller.workload.context import Context
from witnessbox.controller.workload.observe import egress_terms
from witnessbox.kube.api import Api, ApiError
from witnessbox.kube.kinds import CONFIG_MAPS
from witnessbox.policy.audit.recorded_plan import recorded_plan
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle import changes, pod_requests, pod_status, required_checks, transitions
from witnessbox.policy.lifecycle.next_action import SILENT_GATEWAY
from witnessbox.policy.lifecycle.proof import needs_full_proof, needs_network_guard
from witnessbox.wire.messages.core import Chunk, Failed, Proxy, ProxyScope
from witnessbox.wire.messages.workspace import Frozen, ReadChange
from witnessbox.wire.shared.pod_layout import Listener

_OPTIONAL_PROOF_SECONDS = 1  # How long a late network plugin is waited for, if the class does without its guard.
_READ_CHANGE_SECONDS = 10
_REFUSED = (HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.BAD_REQUEST)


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
    order = pod_requests.fill(context.plan, _proxy(context, ProxyScope.WORKSPACE))
    assert order
    if isinstance(run := context.owner, WitnessRun) and run.spec.check and run.spec.check.change_of:
        order.data = await _approved_patch(context, run, run.spec.check.change_of)
    await context.instance.fill(order)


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
    assert context.state.trail.summary
    transitions.set_audit(owner, context.state.trail.summary)
    await context.writer.save()
    waited = datetime.now(UTC) - context.state.first_seen
    metrics.STARTUP_SECONDS.observe(context.ref.namespace, waited.total_seconds())


async def update_record(context: Context) -> None:
    image = pod_status.image_digest(context.live_pod)
    if context.owner.status.pod_uid:
        context.workload.set_plan_digest(context.plan, image)
    await context.state.trail.update(context.owner, recorded_plan(context.plan, image))


async def grant_egress(context: Context) -> None:
    await context.instance.registration.require(egress_terms(context.plan, context.live_pod))


async def restrict_commands(context: Context) -> None:
    await context.instance.restrict_commands(pod_requests.allow(context.owner))


async def clear_step(context: Context) -> None:
    # A new operator derives the egress from status, and must not open an earlier step's egress to this step.
    await context.writer.save()
    _follow(context, cleared_steps=context.workload.setup_steps_passed + 1)


async def follow(context: Context) -> None:
    _follow(context, context.instance.cleared_steps)


async def request_change(context: Context) -> None:
    request = context.workload.change_request(context.plan)
    assert request
    await context.instance.request_change(request)


async def store_change(context: Context) -> None:
    api, instance, request = context.services.api, context.instance, context.workload.change_request(context.plan)
    answer = instance.changing and instance.changing.result
    assert request
    assert answer
    if isinstance(answer, Frozen) and answer.counts:
        answer = await _store_patch(api, request.sandbox, answer) or answer
    replaced = changes.settle(request, answer, datetime.now(UTC))
    await context.writer.save()  # It fails if an approval has taken the replaced change meanwhile, and needs its patch.
    instance.changing = instance.change_request = None  # A patch can be large.
    if replaced:
        await api.delete(CONFIG_MAPS.path(context.ref.namespace, replaced))


async def _approved_patch(context: Context, run: WitnessRun, sandbox_name: str) -> bytes:
    """Gets the patch from the sidecar that will push it. Its copy in a ConfigMap is one that tenants can delete."""
    sandbox = await context.services.planner.sandbox(context.ref.namespace, sandbox_name)
    digest = required_checks.change_for(run, sandbox)
    assert sandbox
    status, keys = sandbox.status, context.services.keyring.for_plan(sandbox.status.plan)
    if not (keys and status.pod_name and status.pod_ip):
        raise TerminalError(Reason.SANDBOX_NOT_READY, f"{sandbox_name}, which holds the change, is not running.")
    node = status.scope.node if status.scope else None
    client = PodClient(context.ref.namespace, status.pod_name, node, status.pod_ip, keys)
    try:
        return (await client.ask(ReadChange(digest), Chunk, Listener.WORKSPACE, _READ_CHANGE_SECONDS)).data
    except OSError as error:
        raise client.unreachable(retry_after=1) from error
    except Failed as error:
        raise TerminalError.of(error.failure) from error


async def _store_patch(api: Api, sandbox: Sandbox, frozen: Frozen) -> TerminalError | None:
    try:
        await api.create(CONFIG_MAPS.path(sandbox.metadata.namespace), patch_store(sandbox, frozen.digest, frozen.data))
    except ApiError as error:
        if error.status in _REFUSED:
            message = f"The cluster refused the ConfigMap for the patch. Show this to an administrator: {error}"
            return TerminalError(Reason.CHANGE_NOT_STORED, message)
        if error.status != HTTPStatus.CONFLICT:  # One that exists will do, as its reader checks it against the digest.
            raise
    return None


def _follow(context: Context, cleared_steps: int) -> None:
    job = pod_requests.start(context.plan, _proxy(context, ProxyScope.SANDBOX), cleared_steps)
    context.instance.follow(job, context.plan.expires_at)
    if context.instance.client and (job.is_run or job.witnesses):
        # Only an operator that made the proof itself knows that no earlier one has copied a part of the log.
        context.state.upload.begin(context.instance.client, is_resumed=context.instance.proof is None)


def _proxy(context: Context, scope: ProxyScope) -> Proxy:
    return context.services.gateways.proxy(context.instance.id.sandbox_id, scope, context.keys)


def _prover(context: Context) -> Prover:
    services, client = context.services, context.instance.client
    assert client
    node_address = context.live_pod["status"]["hostIP"]
    return Prover(client, node_address, context.plan.required_guards, services.gateways, services.controls)
