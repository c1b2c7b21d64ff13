"""The conversation with one pod: prove, fill the workspace, wait to be cleared, start, and follow.

A session writes nothing. It holds what it has heard, and wakes the reconciler. As every request can be repeated, a
new session after a restart simply begins again.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from witnessbox.api.reasons import Reason
from witnessbox.controller.gateways import Gateways
from witnessbox.controller.link import Link
from witnessbox.controller.proof import prove_network
from witnessbox.policy import orders
from witnessbox.policy.obstacles import Ending, Obstacle, Waiting
from witnessbox.policy.plan import Plan
from witnessbox.policy.pod_state import STARTING
from witnessbox.policy.progress import Progress
from witnessbox.policy.transitions import describe_breaches
from witnessbox.wire import messages
from witnessbox.wire.channel import expect
from witnessbox.wire.layout import Listener
from witnessbox.wire.messages import Done, Ended, Failed, Guard, Observation, Outcome, Planned

log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.5
_DRAIN_SECONDS = 3
_LONGEST_PAUSE_SECONDS = 1


class Session:
    def __init__(self, link: Link, plan: Plan, gateways: Gateways, proof_seconds: float, wake: Callable[[], None]):
        self.began = time.monotonic()
        self.observations: list[Observation] = []
        self.proven = False
        self.progress = Progress()
        self._link = link
        self._plan = plan
        self._gateways = gateways
        self._proof_seconds = proof_seconds
        self._wake = wake
        self._cleared = asyncio.Event()
        self._batch: asyncio.TimerHandle | None = None
        self._pause = 0.0
        self.obstacle: Obstacle | None = None
        if plan.owner.status.pod_uid:
            self.clear_to_start()
        else:
            self.obstacle = Waiting(Reason.STARTING, STARTING)
        self._task = asyncio.create_task(self._attend())

    def clear_to_start(self) -> None:
        """Only after the pod's uid has been stored in status."""
        self._link.may_introduce = False
        self._cleared.set()

    def follow_plan(self, plan: Plan) -> None:
        moved, self._plan = plan.expires_at != self._plan.expires_at, plan
        if moved and self._task.cancel():
            self._task = asyncio.create_task(self._attend())

    async def stop(self) -> None:
        """Kill user code, and take its last results. If the pod does not answer, deleting it will do."""
        if self._cleared.is_set() and not self._task.done():
            with suppress(OSError, Failed):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    await self._link.ask(messages.Stop(), Done)
                    await asyncio.wait([self._task])

    def close(self) -> None:
        self._task.cancel()
        if self._batch:
            self._batch.cancel()

    async def _attend(self) -> None:
        while True:
            try:
                return await self._converse()
            except OSError as error:
                await self._back_off(error)
            except Failed as error:
                return self._meet(Ending.of(error.failure))
            except Ending as ending:
                return self._meet(ending)
            except Exception as error:
                log.exception("The session with the pod of %s failed", self._link.ref)
                return self._meet(Ending(Reason.INTERNAL_ERROR, f"The operator failed: {error!r}. Please report this."))

    async def _converse(self) -> None:
        seconds_left = (self._plan.expires_at - datetime.now(UTC)).total_seconds()
        await self._link.ask(messages.SetDeadline(seconds_left), Done)
        self._pause = 0
        if not self._cleared.is_set():
            await self._prove()
            await self._fill_workspace()
        self._meet(None)
        await self._cleared.wait()
        await self._link.ask(orders.start(self._plan, self._gateways.proxy_url), Done)
        await self._follow()

    async def _prove(self) -> None:
        required = self._plan.required_guards
        self.observations = inner = (
            await self._link.ask(orders.confine(self._plan), messages.GuardReport)
        ).observations
        if missing := [seen for seen in inner if seen.breaches and seen.guard in required]:
            raise Ending(
                Reason.GUARD_ABSENT,
                f"No user code was started, as a required guard does not hold: {describe_breaches(missing)}. "
                "Check the image, and the class's runtime and profiles.",
            )
        patience = self._proof_seconds if Guard.NETWORK in required else 1
        fault = await prove_network(self._link, self._gateways, patience, self._meet)
        self.observations = [Observation(Guard.NETWORK, [fault.reason] if fault else []), *inner]
        if fault and Guard.NETWORK in required:
            raise Ending(fault.reason, fault.message)
        if unreported := set(required) - {seen.guard for seen in self.observations}:
            message = f"The runner image does not know the guards {', '.join(sorted(unreported))}. Upgrade it."
            raise Ending(Reason.GUARD_ABSENT, message)
        self.proven = True
        self._meet(Waiting(Reason.STARTING, STARTING))

    async def _fill_workspace(self) -> None:
        if order := orders.fill(self._plan):
            async with self._link.open(Listener.WORKSPACE) as channel:
                await channel.send(order)
                if order.source is messages.Source.UPLOAD:
                    message = "The pod is proven, and waits for its workspace. `witnessbox run` uploads it."
                    self._meet(Waiting(Reason.WAITING_FOR_UPLOAD, message))
                await channel.receive(Done)

    async def _follow(self) -> None:
        planned: Planned | None = None
        outcomes: list[Outcome] = []

        def publish(ended: Ended | None = None) -> None:
            if self._batch:
                self._batch.cancel()
            self.progress, self._batch = Progress(planned, list(outcomes), ended), None
            self._wake()

        async with self._link.open() as channel:
            await channel.send(messages.Follow())
            try:
                while not isinstance(event := await channel.receive(messages.Message), Ended):
                    if isinstance(event, Planned):
                        planned = event
                    else:
                        outcomes.append(expect(Outcome, event))
                    self._batch = self._batch or asyncio.get_running_loop().call_later(_BATCH_SECONDS, publish)
            except OSError:
                if self._batch:
                    publish()  # The pod may be gone for good, and these are all the results that there will be.
                raise
            publish(event)

    async def _back_off(self, error: OSError) -> None:
        self._pause = min(2 * self._pause + 0.01, _LONGEST_PAUSE_SECONDS)
        if self._cleared.is_set() or self._pause == _LONGEST_PAUSE_SECONDS:
            log.debug("No connection to the pod of %s: %r", self._link.ref, error)
            message = (
                f"The operator has no connection to the pod at {self._link.address}. If that lasts, check its node, "
                "and that no cluster-wide policy keeps the operator out."
            )
            self._meet(Waiting(Reason.POD_UNREACHABLE, message))
        await asyncio.sleep(self._pause)

    def _meet(self, obstacle: Obstacle | None) -> None:
        if (type(obstacle), str(obstacle)) != (type(self.obstacle), str(self.obstacle)):
            self.obstacle = obstacle
            self._wake()
