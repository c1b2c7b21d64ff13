"""One life of one supervisor, and the work that the operator has under way in it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TypeVar

from witnessbox.api.reasons import Reason
from witnessbox.api.setup_cache import CachedStep
from witnessbox.controller.pod.client import PodClient
from witnessbox.controller.pod.grants import GatewayRegistration
from witnessbox.controller.pod.task import PodTask, Report
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.isolation.full_proof import FullProof
from witnessbox.policy.lifecycle.changes import ChangeRequest
from witnessbox.policy.lifecycle.instance_id import InstanceId
from witnessbox.policy.lifecycle.progress import Progress
from witnessbox.policy.lifecycle.proof import Proof
from witnessbox.policy.snapshots.manifest import Saved
from witnessbox.policy.store.protocol import StoreError
from witnessbox.wire.messages import core
from witnessbox.wire.messages.core import Done, Failed, Message, Proxy
from witnessbox.wire.messages.fill import Fill, Filled, Source
from witnessbox.wire.messages.job import Allow, Follow, Recover, SetDeadline, Start
from witnessbox.wire.messages.results import Ended, Outcome, Planned, Unfinished
from witnessbox.wire.messages.snapshot import Idle, ReadIdle, Unpause
from witnessbox.wire.messages.workspace import Applied, Apply, Freeze, Frozen
from witnessbox.wire.shared.pod_layout import Listener
from witnessbox.wire.transport.channel import expect

T = TypeVar("T")

_BATCH_SECONDS = 0.5  # Results are passed on this often, so that 500 witnesses do not make 500 writes.
_DRAIN_SECONDS = 1
_RESTRICT_SECONDS = 5
_REPEATED_PROOF_SECONDS = 5
_RESTART_SECONDS, _RESTART_POLL_SECONDS, _RECOVER_SECONDS = 45, 0.2, 120
_SHORTEST_IDLE_POLL_SECONDS = 1
_WAITING_FOR_UPLOAD = Requeue(
    Reason.WAITING_FOR_UPLOAD, "The pod is proven, and waits for the client that created it to upload its workspace."
)


@dataclass(frozen=True)
class Refusal:
    """Why a suspension failed. It is tried again at `until`, or when the user asks anew."""

    error: TerminalError
    request: str
    until: datetime


@dataclass(eq=False)
class PodInstance:
    id: InstanceId
    registration: GatewayRegistration
    wake: Callable[[], None]

    restarts: int = 0  # Of the sandbox's container, before this instance.
    pod_uid: str | None = None  # Of the first pod that was seen. No other may inherit its proof or its workspace.
    client: PodClient | None = None  # Set once the pod has passed its read-back.
    pool_proof: Proof | None = None  # What was shown of the pod while it waited in a pool.
    opened_by: str | None = None  # A policy that opens the pod, where the class does without the network guard.

    proving: PodTask[Proof] | None = None
    escaping: PodTask[FullProof] | None = None
    filling: PodTask[Filled] | None = None
    following: PodTask[Ended] | None = None
    changing: PodTask[Message | TerminalError] | None = None
    recovering: PodTask[Ended] | None = None
    caching: PodTask[list[CachedStep]] | None = None
    idling: PodTask[Idle] | None = None  # It ends once the sandbox has been idle for long enough.
    saving: PodTask[Saved | TerminalError] | None = None  # The snapshot for a suspension.

    # What the supervisor and the sidecar have been told.
    restriction: Allow | None = None
    cleared_steps: int = 0
    deadline: datetime | None = None
    change_request: ChangeRequest | None = None
    shown_step: int | None = None
    may_be_paused: bool = False

    idle_since_request: str | None = None  # The request after which `idling` began.
    refusal: Refusal | None = None

    progress: Progress = field(default_factory=Progress)

    @property
    def proof(self) -> Proof | None:
        return self.proving.result if self.proving else None

    @property
    def problem(self) -> Requeue | TerminalError | None:
        if self.changing and isinstance(self.changing.problem, TerminalError):  # A silent sidecar is only waited for.
            return self.changing.problem
        tasks = (self.proving, self.escaping, self.filling, self.following, self.caching, self.idling, self.saving)
        return next((task.problem for task in tasks if task and task.problem), None)

    async def prove(self, work: Callable[[Report], Awaitable[Proof]]) -> None:
        is_repeated, self.proving = self.proving is not None, self.begin(work, instead_of=self.proving)
        if is_repeated:  # The last proof went stale. So might this one, if the start had to queue again.
            await self.proving.settle(_REPEATED_PROOF_SECONDS)
        else:
            await self.proving.settle()

    def try_escapes(self, work: Callable[[], Awaitable[FullProof]]) -> None:
        self.escaping = self.begin(lambda _: work(), instead_of=self.escaping)

    async def fill(self, order: Fill | None, first: Callable[[Report], Awaitable[None]] | None) -> None:
        """`first` sends the pod what the order builds on: a snapshot, or a large patch."""
        client = self._client

        async def work(report: Report) -> Filled:
            if first:
                await first(report)
            if order is None:
                return Filled(digest="")
            async with client.open(Listener.WORKSPACE) as channel:
                await channel.send(order)
                report(_WAITING_FOR_UPLOAD if order.source is Source.UPLOAD and not order.is_restored else None)
                return await channel.receive(Filled)

        self.filling = self.begin(work, instead_of=self.filling)
        await self.filling.settle()

    async def restrict_commands(self, restriction: Allow) -> None:
        """Returns once the supervisor holds new commands to this list."""
        self.restriction = None  # If the answer is lost, it may hold the old list or the new.
        try:
            await self._client.ask(restriction, Done, seconds=_RESTRICT_SECONDS)
        except OSError as error:
            raise self._client.unreachable(retry_after=1) from error
        except Failed as error:
            raise TerminalError.of(error.failure) from error
        self.restriction = restriction

    def follow(self, start: Start, deadline: datetime) -> None:
        """Sends the deadline and the job, and receives the results. A supervisor starts its job only once."""
        client = self._client

        async def work(report: Report) -> Ended:
            await client.ask(SetDeadline((deadline - datetime.now(UTC)).total_seconds()), Done)
            report(None)
            await client.ask(start, Done)
            return await self._receive_results(client, is_waiting=not start.cleared_stages)

        self.cleared_steps, self.deadline = start.cleared_stages, deadline
        self.following = self.begin(work, instead_of=self.following)

    async def request_change(
        self, request: ChangeRequest, proxy: Proxy, store_patch: Callable[[Frozen], Awaitable[None]]
    ) -> None:
        """Has the sidecar apply, reset or freeze. A refusal is the task's result, as it does not end the sandbox."""
        client, message = self._client, request.message
        message = replace(message, proxy=proxy) if isinstance(message, Apply) else message
        answer: type[Message] = (
            Applied if isinstance(message, Apply) else Frozen if isinstance(message, Freeze) else Done
        )

        async def work(_: Report) -> Message | TerminalError:
            try:
                reply = request.refusal or await client.ask(message, answer, Listener.WORKSPACE)
                if isinstance(reply, Frozen) and reply.counts and not reply.data:
                    await store_patch(reply)
            except Failed as error:
                return TerminalError.of(error.failure)
            except (StoreError, TerminalError) as error:
                return TerminalError(error.reason, error.message)
            return reply

        self.change_request, self.changing = request, self.begin(work, instead_of=self.changing)
        await self.changing.settle()

    def watch_idleness(self, seconds: float, request: str) -> None:
        client = self._client

        async def work(_: Report) -> Idle:
            idle = Idle(0)
            while idle.seconds < seconds:
                await asyncio.sleep(max(seconds - idle.seconds, _SHORTEST_IDLE_POLL_SECONDS))
                try:
                    idle = await client.ask(ReadIdle(), Idle)
                except OSError:  # The other tasks say so.
                    idle = Idle(0)
                except Failed:  # An older supervisor cannot tell. The attempt to suspend it is refused with that cause.
                    return Idle(seconds)
            return idle

        self.idle_since_request, self.idling = request, self.begin(work, instead_of=self.idling)

    async def unpause(self) -> None:
        if self.saving:
            self.saving.cancel()
        self.saving = None
        try:
            with suppress(Failed):  # An older supervisor cannot have been paused.
                await self._client.ask(Unpause(), Done, seconds=_RESTRICT_SECONDS)
        except OSError as error:
            raise self._client.unreachable(retry_after=1) from error
        self.may_be_paused = False

    def recover(self, artifacts: list[str]) -> None:
        """The container was killed, and all user code with it. So the next supervisor may be given the key."""
        client = replace(self._client, introduce_to=self.pod_uid)

        async def work(_: Report) -> Ended:
            give_up_at = time.monotonic() + _RESTART_SECONDS
            while time.monotonic() < give_up_at:
                try:
                    return await client.ask(Recover(artifacts), Ended, seconds=_RECOVER_SECONDS)
                except OSError:
                    await asyncio.sleep(_RESTART_POLL_SECONDS)
                except Failed:
                    break
            return Ended()

        self.recovering = self.begin(work, instead_of=self.recovering)

    async def drain(self) -> None:
        """Waits a moment for the last results, after user code has been stopped."""
        if self.following:
            await self.following.finish(_DRAIN_SECONDS)

    def cancel_tasks(self) -> None:
        preparing = self.proving, self.escaping, self.filling, self.caching
        for task in (*preparing, self.following, self.changing, self.recovering, self.idling, self.saving):
            if task:
                task.cancel()

    @property
    def _client(self) -> PodClient:
        assert self.client
        return self.client

    def begin(self, work: Callable[[Report], Awaitable[T]], instead_of: PodTask[T] | None) -> PodTask[T]:
        if instead_of:
            instead_of.cancel()
        return PodTask(self._client, work, self.wake)

    async def _receive_results(self, client: PodClient, is_waiting: bool) -> Ended:
        """`is_waiting` says that not even the first step may begin yet."""
        planned: Planned | None = None
        outcomes: list[Outcome] = []
        timer: asyncio.TimerHandle | None = None

        def publish(ended: Ended | None = None) -> None:
            nonlocal timer
            if timer:
                timer.cancel()
            self.progress, timer = replace(self.progress, planned=planned, outcomes=list(outcomes), ended=ended), None
            self.wake()

        try:
            async with client.open() as channel:
                await channel.send(Follow(with_unfinished=True))
                while not isinstance(event := await channel.receive(Message), Ended):
                    if isinstance(event, Unfinished):  # It is needed only if the pod dies, so it wakes nothing.
                        self.progress = replace(self.progress, unfinished=event.so_far)
                        continue
                    if isinstance(event, Planned):
                        planned = event
                    elif not isinstance(event, core.Unknown):  # A newer supervisor may report more.
                        outcomes.append(expect(Outcome, event))
                    if planned and planned.setup and len(outcomes) <= len(planned.setup) and (outcomes or is_waiting):
                        publish()  # The supervisor waits until the operator has seen this setup step.
                    else:
                        timer = timer or asyncio.get_running_loop().call_later(_BATCH_SECONDS, publish)
                channel.is_between_requests = True
                publish(event)
                return event
        finally:
            if timer:
                publish()  # The pod may be gone for good, and then these are all the results that there will be.
