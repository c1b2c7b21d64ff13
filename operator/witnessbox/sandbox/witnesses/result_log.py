"""Stores a job's results and live output, so that user code never waits for a slow reader."""

import asyncio
from collections import deque
from collections.abc import Callable

from witnessbox.wire.messages.job import Follow
from witnessbox.wire.messages.results import Began, Ended, Outcome, Output, Planned, Skipped, Unfinished
from witnessbox.wire.transport.channel import Channel
from witnessbox.wire.transport.codec import encode

_LIVE_BYTES = 2**20
_UNFINISHED_BYTES_PER_SECOND = 64 * 1024  # The most that a loud step makes the operator read.


class ResultLog:
    """Two logs, which any number of readers can follow.

    The operator reads the results, which are all kept. Clients read the live log, which also has the output, and which
    drops its oldest events when it is full.
    """

    def __init__(self) -> None:
        self.ended: Ended | None = None
        self.muted = False  # If set, further results and the end are ignored.
        # The results have a bounded size, so they are kept until the operator has stored them and deletes the pod.
        self._results: list[Planned | Outcome] = []
        self._so_far: Callable[[], Outcome] | None = None
        self._updates = 0
        self._live: deque[bytes] = deque()
        self._live_bytes = 0
        self._live_dropped = 0
        self._changed = asyncio.Event()

    def record(self, result: Planned | Outcome) -> None:
        """Add a result to both logs."""
        if not self.muted:
            self._results.append(result)
            self._so_far = None
            self.show(result)

    def update_unfinished(self, so_far: Callable[[], Outcome]) -> None:
        """Note that a step has begun, or has written more. `so_far` is called only when its output is to be sent."""
        self._so_far = so_far
        self._updates += 1
        self._wake()

    def show(self, event: Planned | Began | Output | Outcome) -> None:
        """Add an event to the live log only."""
        self._live.append(frame := encode(event))
        self._live_bytes += len(frame)
        while self._live_bytes > _LIVE_BYTES:
            self._live_bytes -= len(self._live.popleft())
            self._live_dropped += 1
        self._wake()

    def end(self, ended: Ended) -> None:
        """Mark the job as ended. Only the first call counts."""
        if not self.muted:
            self.ended = self.ended or ended
            self._wake()

    async def send_results(self, request: Follow, channel: Channel) -> Ended:
        """Send every result from the first, as it becomes available. Return when the job has ended."""
        sent, updates_sent, is_paused = 0, 0, False

        def resume() -> None:
            nonlocal is_paused
            is_paused = False
            self._wake()

        while True:
            if sent < len(self._results):
                await channel.send(self._results[sent])
                sent += 1
            elif self.ended:
                return self.ended
            elif request.with_unfinished and self._so_far and updates_sent < self._updates and not is_paused:
                updates_sent, frame = self._updates, encode(Unfinished(self._so_far()))
                await channel.send_frame(frame)
                is_paused = True
                asyncio.get_running_loop().call_later(len(frame) / _UNFINISHED_BYTES_PER_SECOND, resume)
            else:
                await self._changed.wait()

    async def send_live(self, channel: Channel) -> Ended:
        """Send the live log until the job has ended. Send Skipped in place of events that were dropped."""
        position = 0
        while True:
            if position < self._live_dropped:
                position = self._live_dropped
                await channel.send(Skipped())
            elif position < self._live_dropped + len(self._live):
                await channel.send_frame(self._live[position - self._live_dropped])
                position += 1
            elif self.ended:
                return self.ended
            else:
                await self._changed.wait()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
