"""The loop that observes a resource, asks `next_action` what to do, does it, and writes status."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import UTC, datetime

from witnessbox.api import names
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.controller import metrics
from witnessbox.controller.cluster.waitlist import USER_ID
from witnessbox.controller.pod.manager import size_of
from witnessbox.controller.runtime.cache import is_partial
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.controller.workload import caching, execution, finalize, provision, staged_changes, suspending
from witnessbox.controller.workload.context import Context
from witnessbox.controller.workload.event_router import EventRouter
from witnessbox.controller.workload.observe import observe
from witnessbox.controller.workload.services import Services
from witnessbox.controller.workload.state import ReconcileState
from witnessbox.controller.workload.status_writer import StatusWriter
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle import suspension, transitions
from witnessbox.policy.lifecycle.actions import Fail, GiveUpResuming, Idle, Serve, Sleep, Step, TimeOut, Wait
from witnessbox.policy.lifecycle.next_action import next_action
from witnessbox.policy.lifecycle.observed import stage_of
from witnessbox.policy.lifecycle.quota import QuotaWait
from witnessbox.policy.planning.spec_view import is_wet_run
from witnessbox.serving import wet_runs

log = logging.getLogger(__name__)

_RESYNC_SECONDS = 60
# A start takes about fifteen, and a cached setup step ten. More means a bug, which must not keep a worker for ever.
_MOST_ACTIONS = 300

_STEPS: dict[Step, Callable[[Context], Awaitable[None]]] = {
    Step.PLAN: provision.plan,
    Step.RESTORE_FINALIZER: provision.restore_finalizer,
    Step.LOAD_RECORD: provision.load_record,
    Step.CHOOSE_POD: provision.choose_pod,
    Step.OPEN_RECORD: provision.open_record,
    Step.FIND_POD: provision.find_pod,
    Step.READ_POLICIES: provision.read_policies,
    Step.DRY_RUN: provision.dry_run,
    Step.CREATE_POD: provision.create_pod,
    Step.DIAGNOSE_POD: provision.diagnose_pod,
    Step.PROVE: execution.prove,
    Step.TRY_ESCAPES: execution.try_escapes,
    Step.JUDGE_ESCAPES: execution.judge_escapes,
    Step.FILL: execution.fill,
    Step.START: execution.start,
    Step.UPDATE_RECORD: execution.update_record,
    Step.GRANT_EGRESS: execution.grant_egress,
    Step.RESTRICT_COMMANDS: execution.restrict_commands,
    Step.CLEAR_STEP: execution.clear_step,
    Step.FOLLOW: execution.follow,
    Step.REQUEST_CHANGE: staged_changes.request_change,
    Step.STORE_CHANGE: staged_changes.store_change,
    Step.USE_CACHE: caching.use_cache,
    Step.NOTE_CACHE: caching.note_cache,
    Step.WATCH_IDLENESS: suspending.watch_idleness,
    Step.SAVE_FILES: suspending.save_files,
    Step.SUSPEND: suspending.suspend,
    Step.UNPAUSE: suspending.unpause,
    Step.RETIRE_INSTANCE: suspending.retire_instance,
    Step.DISCARD_POD: suspending.discard_pod,
    Step.NOTE_IN_RECORD: suspending.note_in_record,
    Step.RESUME: suspending.resume,
    Step.RESTART: suspending.restart,
    Step.RECOVER_ARTIFACTS: finalize.recover_artifacts,
    Step.FINISH: finalize.finish,
    Step.RECORD_END: finalize.record_end,
    Step.STORE_END: finalize.store_end,
    Step.STORE_OUTPUT: finalize.store_output,
    Step.ASK_FOR_SNAPSHOT: finalize.ask_for_snapshot,
    Step.REMOVE_POD: finalize.remove_pod,
}


class Reconciler:
    def __init__(self, services: Services, router: EventRouter) -> None:
        self._services = services
        self._router = router

    async def reconcile(self, ref: ObjectRef) -> float | None:
        """Returns the seconds after which to look again, if nothing changes before that."""
        await self._services.cache.synced.wait()
        if (state := self._router.states.get(ref)) is None:
            state = self._router.states[ref] = ReconcileState(ref, self._services, self._router.enqueue)
        wet_runs.SUBJECT.set(state.log_subject)
        with metrics.RECONCILE_SECONDS.time():
            async with state.lock:
                writer, state.version = await self._read(state), None
                try:
                    delay = await self._advance(Context(self._services, state, writer))
                finally:
                    self._services.user_ids.release(ref.uid)
                state.version = writer.cached_version if writer else ""
        self._router.catch_up(state)
        return delay

    async def publish_audit(self, ref: ObjectRef) -> None:
        """Copies the summary of a live resource's record into its status, without a reconcile."""
        if (state := self._router.states.get(ref)) is None:
            return
        try:
            async with state.lock:
                cached, summary = self._services.cache.owner(ref), state.trail.summary
                if not (cached and summary) or cached["status"].get("audit") in (None, summary.to_json()):
                    return
                writer = await self._read(state)
                # If the resource has changed, the reconcile that is due will store the summary.
                if writer and writer.cached_version == state.version and not writer.is_end_stored:
                    transitions.set_audit(writer.owner, summary)
                    await writer.save()
                    state.version = writer.cached_version
        finally:
            if state.version is not None or state.has_changed:  # A reconcile that failed is retried by its queue.
                self._router.catch_up(state)

    async def _read(self, state: ReconcileState) -> StatusWriter | None:
        """Reads the resource from the cache, unless a failed write or an earlier operator may be ahead of that."""
        services, ref = self._services, state.ref
        found = services.cache.owner(ref)
        may_be_behind = state.version is None and found and names.FINALIZER in found["metadata"].get("finalizers", ())
        if found is None or is_partial(found) or may_be_behind:
            found = await services.api.find(ref.path)
            if found is None or found["metadata"]["uid"] != ref.uid:
                return None
            services.cache.owners[ref.kind].put(found)
        return StatusWriter(ref.kind, found, services.api, services.cache, services.events)

    async def _advance(self, context: Context) -> float | None:
        await self._begin(context)
        for _ in range(_MOST_ACTIONS):
            now = datetime.now(UTC)
            observed = observe(context, now)
            action, context.error = next_action(observed, now), None
            name = action.name if isinstance(action, Step) else type(action).__name__
            log.debug("%s is %s, and the next action is %s", context.ref, stage_of(observed), name)
            if observed.has_ended or observed.had_pod or not observed.exists:
                self._services.waitlist.leave(context.ref)
            try:
                match action:
                    case Step.RELEASE:
                        await finalize.release(context)
                        del self._router.states[context.ref]
                        return None
                    case Step():
                        await _STEPS[action](context)
                    case Fail(error):
                        await finalize.fail(context, error)
                    case TimeOut(waiting_for):
                        finalize.time_out(context, waiting_for)
                    case GiveUpResuming(error):
                        await suspending.give_up(context, error)
                    case Wait() | Serve() | Sleep():
                        return await self._rest(context, action, now)
                    case Idle(seconds):
                        return seconds
            except (Requeue, TerminalError) as error:
                context.error = error.with_traceback(None)
        raise RuntimeError(f"{_MOST_ACTIONS} actions led to no rest, and the last was {name}")

    async def _begin(self, context: Context) -> None:
        # A deleted resource may have been a wet run, so its debug logs stay off.
        context.state.log_subject.is_wet_run |= context.stored is None or is_wet_run(context.owner)
        if context.stored:
            await context.state.follow_instance(context.owner.status.instance)
        if context.stored and not context.owner.status.ended:
            context.error = context.writer.unreadable
            if context.owner.status.plan and not context.error:
                gateways = self._services.gateways
                transitions.follow_spec(context.plan, gateways.service, gateways.offer)

    async def _rest(self, context: Context, action: Wait | Serve | Sleep, now: datetime) -> float | None:
        owner, waitlist = context.owner, self._services.waitlist
        cause = action.cause if isinstance(action, Wait) else None
        if isinstance(action, Wait):
            transitions.wait(owner, action.cause, now)
        elif isinstance(action, Sleep):
            suspension.rest(context.sandbox, context.plan, now)
        else:
            if isinstance(owner, Sandbox) and (retry_after := suspending.report_refusal(context, now)):
                action = replace(action, seconds=min(retry_after, action.seconds or retry_after))
            transitions.run(owner, context.plan, context.live_pod["metadata"]["uid"], now, action.warning)
        is_in_line = isinstance(cause, QuotaWait) or (cause and cause.reason is Reason.QUOTA_EXCEEDED)
        if cause and is_in_line and owner.status.start is not None:
            waitlist.join(context.ref, size_of(context.wanted_pod), cause, context.quota_revision)
        elif cause and is_in_line and owner.status.plan is None:
            waitlist.join(context.ref, USER_ID, cause, context.quota_revision)
        else:
            waitlist.leave(context.ref)
        await context.writer.save()
        if waitlist.will_wake(context.ref):
            return action.seconds
        return min(_RESYNC_SECONDS, _RESYNC_SECONDS if action.seconds is None else action.seconds)
