"""The way out, which is the same for finishing, expiry and deletion.

User code is stopped, the end goes into the record and then into status, the store gets the rest of the output, the pod
is removed, the record is closed, and the finalizer is released.
"""

from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus

from witnessbox.api.audit_record import AuditRecordSpec
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import SandboxStatus
from witnessbox.api.stored import StoredOutput
from witnessbox.builders.end_snapshot import end_snapshot
from witnessbox.controller import metrics
from witnessbox.controller.pod.client import PodClient
from witnessbox.controller.workload.context import Context
from witnessbox.controller.workload.observe import report_pod
from witnessbox.kube.api import ApiError
from witnessbox.policy.audit.record import has_stopped_user_code
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle import transitions
from witnessbox.policy.lifecycle.observed import Work
from witnessbox.policy.planning import artifacts

_REFUSED = (HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)


async def finish(context: Context) -> None:
    instance, now = context.instance, datetime.now(UTC)
    assert instance.client
    transitions.finish(context.owner, instance.progress, now)
    context.workload.hold_artifacts(context.plan, instance.progress, instance.client.address, now)


async def fail(context: Context, error: TerminalError) -> None:
    await context.state.trail.seal(context.owner)
    await context.instance.drain()
    now = datetime.now(UTC)
    # Without a plan, the instance is that of a warm pod whose adoption never reached status.
    if context.owner.status.plan and not context.owner.status.suspension:
        report_pod(context, now)
    transitions.fail(context.owner, error, now)
    instance = context.instance
    recovered = instance.recovering and instance.recovering.result
    progress = replace(instance.progress, recovered=recovered.artifacts if recovered else [])
    transitions.salvage(context.owner, progress, now)
    if progress.recovered and instance.client:
        context.workload.hold_artifacts(context.plan, progress, instance.client.address, now)


async def recover_artifacts(context: Context) -> None:
    plan = context.plan
    planned = artifacts.planned(plan.owner, plan.working_dir, plan.lasting_folders)
    context.instance.recover([each.path for each in planned])


def time_out(context: Context, waiting_for: Requeue | None) -> None:
    owner, now = context.owner, datetime.now(UTC)
    if waiting_for is None and owner.status.started_at is None:
        waiting_for = transitions.present_wait(owner)
    transitions.time_out(owner, waiting_for, now)
    transitions.salvage(owner, context.instance.progress, now)


async def record_end(context: Context) -> None:
    trail, escaping = context.state.trail, context.instance.escaping
    await trail.conclude(context.owner, escaping.result if escaping else None)
    await store_end(context)
    await trail.release_sources()


async def store_end(context: Context) -> None:
    await context.writer.save()  # This also makes the gateways turn the resource's clients away.
    context.state.close()


async def store_output(context: Context) -> None:
    trail, upload = context.state.trail, context.state.upload
    spec = await trail.ended_record()
    if spec and (spec.stored_output or spec.closed_at):  # An earlier operator has done it.
        await trail.set_output(spec.stored_output or StoredOutput(), is_closing_soon=True)
        return
    if client := _client_of_ended_pod(context):
        upload.begin(client, is_resumed=True)
    await upload.finish(context.workload.artifacts, may_wait=_may_keep(client, spec))
    if upload.result:
        # Artifacts are found only by the record, so it must name them before their pod goes.
        await trail.set_output(upload.result, is_closing_soon=not context.workload.artifacts)


async def ask_for_snapshot(context: Context) -> None:
    """Creates the SandboxSnapshot, also if it is bound to fail, as it then says why."""
    services, sandbox = context.services, context.sandbox
    snapshots, name = services.cache.snapshots, sandbox.status.end_snapshot
    try:
        made = await services.api.create(snapshots.kind.path(context.ref.namespace), end_snapshot(sandbox))
    except ApiError as error:
        if error.status not in (HTTPStatus.CONFLICT, *_REFUSED):
            raise
        if not (found := await services.api.find(snapshots.kind.path(context.ref.namespace, name))):
            services.events.post(sandbox.kind, sandbox.metadata, Reason.SNAPSHOT_FAILED, f"It was refused: {error}")
            context.state.awaited_snapshot = ""
            return
        made = found
    snapshots.put(made)
    spec = await context.state.trail.ended_record()
    is_awaited = sandbox.status.suspension or _may_keep(_client_of_ended_pod(context), spec)
    context.state.awaited_snapshot = made["metadata"]["uid"] if is_awaited else ""


def _client_of_ended_pod(context: Context) -> PodClient | None:
    status = context.owner.status
    return PodClient.after_start(status, context.pod, context.services.keyring.for_plan(status.plan))


def _may_keep(client: PodClient | None, record: AuditRecordSpec | None) -> bool:
    """A pod in which user code may still run is not kept for its log or its files."""
    return bool(client and (client.introduce_to or (record and has_stopped_user_code(record))))


async def remove_pod(context: Context) -> None:
    state, pod_name = context.state, context.owner.status.pod_name if context.stored else None
    state.close()
    state.ended_at = state.ended_at or datetime.now(UTC)  # Before any request that the cluster could refuse.
    if context.stored:
        context.workload.end_hold()
        await context.writer.save()
    is_gone = await context.services.pods.remove(context.ref, pod_name, state.deleted_pods)
    context.removal = Work.DONE if is_gone else Work.UNDER_WAY


async def release(context: Context) -> None:
    state = context.state
    state.upload.cancel()
    context.services.vault.unpin(context.ref.uid)
    await state.trail.close(context.owner if context.stored else None)
    if context.stored:
        transitions.end_wait_for_removal(context.owner, datetime.now(UTC))
        transitions.acknowledge(context.owner)
        await context.writer.save()
        await context.writer.release()
        status = context.owner.status
        if isinstance(status, SandboxStatus) and (status.instance or status.suspension):
            context.services.vault.on_litter(context.ref.namespace)
    if state.ended_at and state.deleted_pods:
        metrics.TEARDOWN_SECONDS.observe(context.ref.namespace, (datetime.now(UTC) - state.ended_at).total_seconds())
