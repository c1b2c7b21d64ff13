"""One command that a client started. It belongs to no connection, so it outlives clients and gateways."""

import asyncio
import signal
from contextlib import suppress

from witnessbox.sandbox.exec.output_buffer import OutputBuffer
from witnessbox.sandbox.process.child import ChildProcess
from witnessbox.sandbox.process.limit_keeper import LimitKeeper
from witnessbox.sandbox.process.run_control import RunControl
from witnessbox.wire.messages.commands import READ_SECONDS, Exit, Launch, Printed

_LAST_OUTPUT_SECONDS = 0.25
_READER_TIMEOUT_SECONDS = 5
_SHORT_COMMAND_SECONDS = 0.01


class Execution:
    """A command's process, its buffered output and its exit.

    When the buffer is full, the command blocks until a client reads. A background command that nobody is reading keeps
    running instead, and loses its oldest output.
    """

    child: ChildProcess
    started_at: float  # By time.monotonic.

    def __init__(self, launch: Launch) -> None:
        self.description = (launch.line or " ".join(launch.argv))[:200]
        self.output = OutputBuffer()
        self.exit: Exit | None = None
        self.was_delivered = False
        self._is_background = launch.is_background
        self._timeout = launch.timeout
        self._loop = asyncio.get_running_loop()
        self._read_at = self._loop.time() if launch.is_followed else float("-inf")
        self._recheck: asyncio.TimerHandle | None = None
        self._changed = asyncio.Event()

    @property
    def is_result_awaited(self) -> bool:
        """Whether it is a foreground command whose exit has not yet been sent to a client."""
        return not (self._is_background or self.was_delivered)

    def add_output(self, is_stderr: bool, data: bytes) -> None:
        self.output.add(is_stderr, data)
        self._apply_backpressure()
        self._wake()

    async def wait_for_exit(self, control: RunControl, keeper: LimitKeeper) -> None:
        """Wait for the process, kill it at its timeout, take its last output, and set `exit`."""
        child = self.child
        if timed_out := not (await asyncio.wait([child.exited], timeout=self._timeout))[0]:
            child.signal(signal.SIGKILL)
        code = await child.exited
        child.drain()
        await child.wait_for_stdout_end(_LAST_OUTPUT_SECONDS)
        child.drain()
        limit = await keeper.blame(code, self.started_at)
        was_halted = control.halted.done() and code == 128 + signal.SIGKILL
        self.exit = Exit(code, timed_out, control.halted.result() if was_halted else None, limit)
        # Later output is a daemon's, and is read only so that the daemon does not block. Replacing the sink also breaks
        # a reference cycle, which would keep this object and its output in memory until a full garbage collection.
        child.sink = _discard
        (child.close if child.has_terminal else child.close_input)()
        child.start_reading()
        self._wake()

    async def first_read(self) -> Printed:
        """Read from the start, after a short wait in which a quick command can finish."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_SHORT_COMMAND_SECONDS):
                while self.exit is None:
                    await self._changed.wait()
        return await self.read(0, may_wait=False)

    async def read(self, position: int, may_wait: bool) -> Printed:
        """Return the output from `position` on. The answer that holds the last piece also holds the exit."""
        self._read_at = self._loop.time()
        self.output.acknowledge(position)
        self._apply_backpressure()
        if may_wait and position >= self.output.end and self.exit is None:
            with suppress(TimeoutError):
                async with asyncio.timeout(READ_SECONDS):
                    await self._changed.wait()
        self._read_at = self._loop.time()
        printed = self.output.since(position)
        if self.exit and printed.position + len(printed.sizes) == self.output.end:
            printed.exit, self.was_delivered = self.exit, True
        return printed

    def _apply_backpressure(self) -> None:
        if self._recheck:
            self._recheck.cancel()
        has_reader = self.is_result_awaited or self._loop.time() - self._read_at < _READER_TIMEOUT_SECONDS
        if self.exit is None and not self.output.make_room(also_unread=not has_reader):
            self.child.pause_reading()
            self._recheck = self._loop.call_later(_READER_TIMEOUT_SECONDS, self._apply_backpressure)
        elif self._recheck:
            self._recheck = None
            self.child.start_reading()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


def _discard(_is_stderr: bool, _data: bytes) -> None:
    pass
