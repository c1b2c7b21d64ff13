"""The actions by which a Sandbox goes from one life to the next: it is suspended and resumed, or it restarts."""

from datetime import UTC, datetime, timedelta

from witnessbox.api.base import seconds
from witnessbox.api.instance import MAX_INSTANCES, EarlierInstance
from witnessbox.api.reasons import Reason
from witnessbox.api.stored import StoredStream
from witnessbox.controller import metrics
from witnessbox.controller.pod.instance import Refusal
from witnessbox.controller.pod.task import Report
from witnessbox.controller.workload.context import Context
from witnessbox.kube.kinds import NAMESPACES
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle import pod_status, suspension, transitions
from witnessbox.policy.lifecycle.observed import Work
from witnessbox.policy.snapshots import wishes
from witnessbox.policy.snapshots.manifest import Saved
from witnessbox.policy.snapshots.origin import origin_of
from witnessbox.policy.store.protocol import StoreError
from witnessbox.wire.messages.core import Failed
from witnessbox.wire.messages.snapshot import Pause
from witnessbox.wire.shared.event_buffer import timestamp

_NOT_IDLE = TerminalError(Reason.RUNNING, "A client came before it was suspended.")
# Each attempt stops user code for a while, unless the store is known to be down.
_RETRY, _RETRY_FOR_THE_STORE = timedelta(minutes=5), timedelta(seconds=5)


async def watch_idleness(context: Context) -> None:
    sandbox = context.sandbox
    context.instance.watch_idleness(seconds(sandbox.spec.idle_timeout or ""), wishes.request_id(sandbox))


async def save_files(context: Context) -> None:
    sandbox, plan, instance, vault = context.sandbox, context.plan, context.instance, context.services.vault
    client, space, origin = instance.client, context.state.trail.space, origin_of(sandbox, plan)
    assert client
    idle_timeout = None if sandbox.spec.suspended else seconds(sandbox.spec.idle_timeout or "")

    async def work(_: Report) -> Saved | TerminalError:
        if not vault.store.is_durable:
            return suspension.NOT_DURABLE
        if not suspension.has_lives_left(sandbox):
            return suspension.TOO_MANY_LIVES
        pause = Pause(is_for_suspension=True, if_idle_for=idle_timeout)
        try:
            saved = await vault.save(await space.get(), sandbox.metadata.uid, client, plan, origin, pause)
        except Failed as error:
            return TerminalError.of(error.failure)
        except (StoreError, TerminalError) as error:
            return TerminalError(error.reason, error.message)
        return saved or _NOT_IDLE

    instance.may_be_paused, instance.saving = True, instance.begin(work, instead_of=instance.saving)
    await instance.saving.settle()


async def suspend(context: Context) -> None:
    sandbox, instance, now = context.sandbox, context.instance, datetime.now(UTC)
    outcome = instance.saving and instance.saving.result
    if isinstance(outcome, Saved):
        suspension.suspend(sandbox, outcome.digest, outcome.size, pod_status.image_digest(context.live_pod), now)
        transitions.set_deadline(context.plan)
        await context.writer.save()
        context.services.vault.unpin(context.ref.uid)
        metrics.SUSPENSIONS.inc(context.ref.namespace, "suspended")
        return
    instance.saving = instance.idle_since_request = None
    if outcome and outcome is not _NOT_IDLE:
        pause = _RETRY_FOR_THE_STORE if outcome.reason is Reason.STORE_UNAVAILABLE else _RETRY
        instance.refusal = Refusal(outcome, wishes.request_id(sandbox), now + pause)
        metrics.SUSPENSIONS.inc(context.ref.namespace, "refused")


async def unpause(context: Context) -> None:
    await context.instance.unpause()
    context.services.vault.unpin(context.ref.uid)


def report_refusal(context: Context, now: datetime) -> float | None:
    """Says in status why a Sandbox that runs was not suspended. Returns the seconds until that is tried again."""
    refusal, sandbox = context.instance.refusal, context.sandbox
    if refusal is None or refusal.request != wishes.request_id(sandbox):
        suspension.refuse(sandbox, None, now)
        return None
    suspension.refuse(sandbox, refusal.error, now)
    return (refusal.until - now).total_seconds() if refusal.until > now else None


async def retire_instance(context: Context) -> None:
    held = context.sandbox.status.suspension
    assert held
    if context.owner.status.pod_uid:
        await _retire(context, held.reason, held.snapshot)
    else:  # A resume was given up before any user code ran.
        await _retire(context, (held.failure and held.failure.reason) or Reason.STOPPED)


async def discard_pod(context: Context) -> None:
    # Without a name in status, a pod that was adopted is found by its label.
    if not await context.services.pods.remove(context.ref, context.owner.status.pod_name, context.state.deleted_pods):
        context.removal = Work.UNDER_WAY
        return
    context.state.deleted_pods.clear()
    suspension.stop(context.sandbox, datetime.now(UTC))
    await context.writer.save()
    await context.follow_instance()


async def note_in_record(context: Context) -> None:
    held = context.sandbox.status.suspension
    assert held
    context.workload.set_plan_digest(context.plan, held.image_digest)
    await context.state.trail.note(context.owner)


async def resume(context: Context) -> None:
    services, ref = context.services, context.ref
    if suspension.ordinal_of(context.sandbox) >= MAX_INSTANCES:  # Attempts that failed have used them up.
        await give_up(context, suspension.TOO_MANY_LIVES)
        return
    namespace = await services.api.get(NAMESPACES.path(name=ref.namespace))
    try:
        uid = services.user_ids.reserve(ref.uid, namespace["metadata"].get("annotations", {}))
    except TerminalError as error:
        await give_up(context, error)
        return
    key_id, bounds = services.keyring.current.id, services.planner.bounds_in(ref.namespace)
    suspension.resume(context.sandbox, uid, key_id, services.settings.runner_image, bounds, datetime.now(UTC))
    await context.writer.save()  # A pod that is adopted next is found again only if status says that one is wanted.
    await context.follow_instance()
    context.plan.check_sizes()


async def give_up(context: Context, error: TerminalError | None) -> None:
    context.instance.cancel_tasks()
    suspension.give_up(context.sandbox, error, datetime.now(UTC))
    await context.writer.save()
    metrics.SUSPENSIONS.inc(context.ref.namespace, "resume_failed", amount=error is not None)


async def restart(context: Context) -> None:
    restarts = pod_status.restart_after_kill(context.live_pod, context.instance.restarts)
    cause = pod_status.termination(context.live_pod, context.instance.restarts)
    assert restarts
    assert cause
    await _retire(context, cause.reason)
    suspension.restart(context.sandbox, cause.reason, restarts, datetime.now(UTC))
    await context.writer.save()  # Only then may the new supervisor get the key, as it will not answer for the old one.
    await context.follow_instance()
    metrics.RESTARTS.inc(context.ref.namespace)


async def _retire(context: Context, reason: str, snapshot: str | None = None) -> None:
    status, instance, upload = context.owner.status, context.instance, context.state.upload
    has_run, has_command = status.pod_uid is not None, bool(context.plan.command)
    scope = status.scope if has_run else None

    async def finish_log() -> StoredStream | None:
        if not (has_run and has_command):
            return None
        if instance.client:
            upload.begin(instance.client, is_resumed=True)
        return (await upload.finish_now()).log

    instance.cancel_tasks()
    earlier = EarlierInstance(
        ordinal=instance.id.ordinal,
        pod=status.pod_name,
        node=scope.node if scope else None,
        image_digest=scope.image_digest if scope else None,
        guards_absent=scope.guards_absent or None if scope else None,
        ended_at=timestamp(),
        reason=reason,
        snapshot=snapshot,
    )
    await context.state.trail.retire(context.owner, earlier, finish_log)
