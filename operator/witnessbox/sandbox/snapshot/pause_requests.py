"""Answers the operator's requests to stop user code for a snapshot, and to let it go on."""

from witnessbox.sandbox.process import process_table
from witnessbox.sandbox.process.pause import Activity, Pauser
from witnessbox.sandbox.server import Handlers
from witnessbox.wire.messages.core import Action, Done, Message
from witnessbox.wire.messages.snapshot import Idle, Pause, Paused, ReadIdle, Unpause
from witnessbox.wire.shared.event_buffer import EventBuffer
from witnessbox.wire.transport.channel import Channel

_SUSPENSION = "suspension"


class PauseHandler:
    def __init__(self, events: EventBuffer) -> None:
        self.activity = Activity()
        self.pauser = Pauser()
        self.is_suspending = False
        self._events = events

    def handlers(self) -> Handlers:
        return {Pause: self._pause, Unpause: self._unpause, ReadIdle: self._read_idle}

    async def _pause(self, request: Pause, channel: Channel) -> Message:
        if request.if_idle_for is not None and self.activity.idle_seconds < request.if_idle_for:
            return Idle(self.activity.idle_seconds)
        if request.is_for_suspension:
            # If the operator crashes, the suspension may be in status already. Any later write would then be lost.
            await self.pauser.hold(_SUSPENSION)
            self.is_suspending = True
            return Paused(process_table.shared_mappings())
        await self.pauser.hold(channel)
        try:
            await channel.send(Paused(process_table.shared_mappings()))
            if (taken := (await channel.receive(Unpause)).snapshot) and not self._events.sealed:
                self._events.add(Action.CREATED, "Snapshot", subject=taken)
        finally:
            self.pauser.release(channel)
        return Done()

    async def _unpause(self, _request: Unpause, _: Channel) -> Done:
        self.is_suspending = False
        self.pauser.release(_SUSPENSION)
        return Done()

    async def _read_idle(self, _request: ReadIdle, _: Channel) -> Idle:
        return Idle(self.activity.idle_seconds)
