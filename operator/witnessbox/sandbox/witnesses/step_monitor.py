"""Waits for one step at a time, and halts the sandbox if its memory or its disk demands that meanwhile."""

import asyncio
import time
from typing import TypeVar

from witnessbox.sandbox.process.child import ChildProcess
from witnessbox.sandbox.process.launcher import Launcher
from witnessbox.sandbox.process.limit_keeper import LimitKeeper
from witnessbox.sandbox.process.spawner import ProcessSpec
from witnessbox.sandbox.witnesses.output_capture import OutputCapture
from witnessbox.wire.messages.core import Cause, Failed, Failure, Message
from witnessbox.wire.shared.pod_layout import LAUNCHER
from witnessbox.wire.transport.channel import expect
from witnessbox.wire.transport.codec import decode

M = TypeVar("M", bound=Message)

PARSER_SECONDS = 60
_LAST_OUTPUT_SECONDS = 1


class StepMonitor:
    def __init__(self, launcher: Launcher, keeper: LimitKeeper) -> None:
        self._launcher = launcher
        self._keeper = keeper
        self._spawner = launcher.spawner
        self._control = launcher.control
        self._halted = launcher.control.halted

    async def run_parser(self, program: str, argument: str, kind: type[M], on_timeout: Failure) -> M:
        """Run one of our own parser programs in a child, and return the message that it prints.

        This keeps the parsing library, and the untrusted files, out of the supervisor's process.
        """
        stdout, stderr = bytearray(), OutputCapture()

        def collect(is_stderr: bool, data: bytes) -> None:
            (stderr.feed if is_stderr else stdout.extend)(data)

        argv = [*LAUNCHER, program, argument]
        child = await self._spawner.spawn(ProcessSpec(argv[0], argv, {}, "/"), self._launcher.limits, collect)
        if failure := await self.wait_for_exit(child, PARSER_SECONDS, on_timeout):
            raise Failed.of(failure)
        if child.exited.result() != 0:
            raise Failed(Cause.INTERNAL_ERROR, f"{program} crashed: {stderr.text(1000)}")
        return expect(kind, decode(bytes(stdout)))

    async def wait_for_exit(
        self, child: ChildProcess, seconds: float | None, on_timeout: Failure, stdin: str = ""
    ) -> Failure | None:
        """Wait for the child to exit, and then kill every process that is left, except those of background steps.

        Return the reason if the step was cut short, and otherwise None.
        """
        started_at = time.monotonic()
        feeding = asyncio.create_task(child.feed(stdin.encode(errors="replace"), is_last=True))
        monitor = asyncio.create_task(self.monitor_usage())
        ends: list[asyncio.Future[object]] = [child.exited, self._halted, monitor]  # type: ignore[list-item]
        await asyncio.wait(ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        # A child that was killed because the work was halted has no exit of its own.
        if exited := child.exited.done() and not self._halted.done():
            # The last lines may be the ones that report a failure.
            await child.wait_for_stdout_end(_LAST_OUTPUT_SECONDS)
        if not monitor.cancel():
            monitor.result()
        await self._spawner.kill_leftovers(self._halted)
        child.drain()
        child.close()
        await feeding
        # Check even after a clean exit. The kernel may have killed a subprocess for lack of memory, without its parent
        # noticing.
        if failure := await self._check_usage():
            return failure
        if exited:  # Only a Sandbox gets here after it has hit a limit.
            return await self._keeper.blame(child.exited.result(), started_at)
        return self._halted.result() if self._halted.done() else on_timeout

    async def wait_for(self, task: asyncio.Task[None], seconds: float | None, on_timeout: Failure) -> Failure | None:
        """Wait for the task, and cancel it if the time passes or the work is halted. Return that reason, or None."""
        monitor = asyncio.create_task(self.monitor_usage())
        await asyncio.wait([task, monitor], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if not monitor.cancel():
            monitor.result()
        was_cut_short = task.cancel()
        return self._halted.result() if self._halted.done() else on_timeout if was_cut_short else None

    async def monitor_usage(self) -> None:
        """Check memory and disk at intervals, and return when the work is halted."""
        seen = 0
        while not (await asyncio.wait([self._halted], timeout=self._keeper.interval))[0]:
            # Skip the check while no process has run since the last one, so that an idle sandbox uses almost no CPU.
            if seen != self._spawner.started:
                seen = 0 if self._spawner.reap() else self._spawner.started
                await self._check_usage()

    async def _check_usage(self) -> Failure | None:
        failure = await self._keeper.check()
        if failure:
            self._control.halt(failure)
        return failure
