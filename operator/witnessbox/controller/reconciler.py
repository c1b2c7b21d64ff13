"""Moves a Sandbox or a WitnessRun one step on, from whatever state it is found in.

Create: finalizer, frozen plan, policy and quota, pod, read-back, proof, the pod's uid into status, start.
Delete: revoke access, stop user code, drain results, wait until the pod is gone, release the finalizer.
Every step can be repeated after a crash.
"""

import time
from datetime import UTC, datetime

from witnessbox.api.base import seconds
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.controller.events import Events
from witnessbox.controller.gateways import Gateways
from witnessbox.controller.link import Link
from witnessbox.controller.owners import Held
from witnessbox.controller.planner import Planner
from witnessbox.controller.pods import Pods
from witnessbox.controller.queue import WorkQueue
from witnessbox.controller.ref import Ref
from witnessbox.controller.session import Session
from witnessbox.controller.settings import Settings
from witnessbox.kube.api import Api, Manifest
from witnessbox.policy import pod_state, transitions
from witnessbox.policy.obstacles import Ending, Waiting
from witnessbox.policy.plan import Plan
from witnessbox.serving.keys import Keys

_RESYNC_SECONDS = 60
_TEARDOWN_RESYNC_SECONDS = 5
_REPORT_GRACE_SECONDS = 10  # How long a supervisor gets, past its deadline, to report the end itself.


class Reconciler:
    def __init__(self, api: Api, keys: Keys, gateways: Gateways, settings: Settings) -> None:
        self.queue = WorkQueue(self.reconcile)
        self._api = api
        self._keys = keys
        self._gateways = gateways
        self._proof_seconds = seconds(settings.proof_timeout)
        self._events = Events(api)
        self._planner = Planner(api, settings)
        self._pods = Pods(api, keys, settings)
        self._sessions: dict[Ref, Session] = {}

    def pod_changed(self, ref: Ref, pod: Manifest) -> None:
        self._pods.notice(ref, pod)
        if uid := pod["spec"].get("securityContext", {}).get("runAsUser"):
            self._planner.reserve(ref.uid, uid)
        self.queue.add(ref)

    async def close(self) -> None:
        await self.queue.close()
        for session in self._sessions.values():
            session.close()

    async def reconcile(self, ref: Ref) -> float | None:
        held = await Held.read(ref, self._api, self._events)
        if held is None or held.owner.status.ended:
            return await self._tear_down(ref, held)
        try:
            again_in = await self._advance(held)
        except Waiting as obstacle:
            again_in = self._wait(held, obstacle)
        except Ending as ending:
            await self._fail(held, ending)
        await held.save()  # For one that has ended, this is also what closes the gateway to its clients.
        if held.owner.status.ended:
            return await self._tear_down(ref, held)
        return min(again_in, _RESYNC_SECONDS)

    async def _advance(self, held: Held) -> float:
        owner, ref = held.owner, held.ref
        if owner.metadata.deletion_timestamp:
            raise Ending(Reason.DELETED, "The resource was deleted before it ended.")
        await held.add_finalizer()
        plan = await self._freeze_plan(held)
        if owner.status.pod_uid is None and _now() >= plan.expires_at:
            transitions.time_out(owner, transitions.present_obstacle(owner), _now())
            return 0

        pod = await self._pods.ensure(ref, plan)
        session = self._sessions.get(ref)
        if session and session.progress.ended:
            transitions.finish(owner, session.progress, _now())
            return 0
        if loss := pod_state.loss(pod):
            raise loss
        if not (session or pod_state.has_started(pod)):
            raise await self._pods.hindrance(ref, pod, _now())

        session = session or self._open_session(ref, plan, pod)
        session.follow_plan(plan)
        self._take_news(held, session)
        if session.proven:
            owner.status.pod_ip = pod["status"]["podIP"]
        if session.obstacle:
            raise session.obstacle.with_traceback(None)
        transitions.run(owner, plan, pod["metadata"]["uid"], _now())
        await held.save()  # The compare-and-swap that lets user code start, in this pod and in no other.
        session.clear_to_start()
        return self._mind_deadline(held, None)

    async def _freeze_plan(self, held: Held) -> Plan:
        status = held.owner.status
        was_frozen = status.plan is not None
        plan = await self._planner.plan(held.owner)
        status.expires_at, status.gateway = plan.expires_at, self._gateways.service
        if not was_frozen:
            transitions.wait(held.owner, Waiting(Reason.STARTING, pod_state.STARTING), _now())
            await held.save()
        return plan

    def _open_session(self, ref: Ref, plan: Plan, pod: Manifest) -> Session:
        link = Link(ref, pod["status"]["podIP"], pod["metadata"]["uid"], self._keys, may_introduce=True)
        self._sessions[ref] = Session(link, plan, self._gateways, self._proof_seconds, lambda: self.queue.add(ref))
        return self._sessions[ref]

    def _take_news(self, held: Held, session: Session) -> None:
        if session.observations:
            transitions.observe_guards(held.owner, session.observations, _now(), proven=session.proven)
        transitions.record(held.owner, session.progress)

    def _wait(self, held: Held, obstacle: Waiting) -> float:
        transitions.wait(held.owner, obstacle, _now())
        return min(obstacle.retry_after or _RESYNC_SECONDS, self._mind_deadline(held, obstacle))

    def _mind_deadline(self, held: Held, obstacle: Waiting | None) -> float:
        """Returns the seconds until time is up, and ends the owner if it is."""
        status, session = held.owner.status, self._sessions.get(held.ref)
        if status.expires_at is None:
            return _RESYNC_SECONDS
        left = (status.expires_at - _now()).total_seconds()
        if status.pod_uid:
            # After a restart, the results of a pod whose deadline passed long ago are still worth asking for.
            left = max(left, session.began - time.monotonic() if session else left) + _REPORT_GRACE_SECONDS
        if left <= 0:
            transitions.time_out(held.owner, obstacle, _now())
        return left

    async def _fail(self, held: Held, ending: Ending) -> None:
        owner = held.owner
        if session := self._sessions.get(held.ref):
            if ending.reason in (Reason.DELETED, Reason.POD_ALTERED):  # In all other cases, no code runs any more.
                await session.stop()
            self._take_news(held, session)
        has_expired = owner.status.expires_at is not None and _now() >= owner.status.expires_at
        if isinstance(owner, Sandbox) and has_expired and ending.reason is Reason.POD_LOST:
            transitions.time_out(owner, None, _now())  # Its supervisor exits at the ttl.
        else:
            transitions.fail(owner, ending, _now())

    async def _tear_down(self, ref: Ref, held: Held | None) -> float | None:
        if session := self._sessions.pop(ref, None):
            session.close()
        if not await self._pods.remove(ref):
            return _TEARDOWN_RESYNC_SECONDS
        self._planner.forget(ref.uid)
        if held:
            transitions.acknowledge(held.owner)
            await held.save()
            await held.release()
        return None


def _now() -> datetime:
    return datetime.now(UTC)
