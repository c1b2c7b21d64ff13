"""A setup step that is a server, and lives until the last witness has ended."""

import asyncio
from contextlib import suppress

from witnessbox.sandbox.linux.cgroup import out_of_memory_kills
from witnessbox.sandbox.process.child import ChildProcess
from witnessbox.sandbox.process.launcher import Command, Launcher
from witnessbox.sandbox.process.limit_keeper import OUT_OF_MEMORY
from witnessbox.sandbox.witnesses.log_tail import LogTail
from witnessbox.sandbox.witnesses.step_monitor import StepMonitor
from witnessbox.sandbox.witnesses.step_output import StepOutput
from witnessbox.wire.messages.core import Cause, Failed, Failure
from witnessbox.wire.messages.job import Witness
from witnessbox.wire.messages.results import Outcome

_POLL_SECONDS = 0.02


class BackgroundStep:
    def __init__(self, index: int, step: Witness, output: StepOutput, launcher: Launcher) -> None:
        self.index = index
        self.output = output
        self._step = step
        self._launcher = launcher
        self._child: ChildProcess | None = None
        self._outcome = Outcome(index, is_serving=True)
        self._is_ready = False

    async def start(self, command: Command, monitor: StepMonitor) -> Outcome:
        """Return once the server is ready. If it cannot be, the outcome has the failure."""
        try:
            if self._step.ready_port and await self._is_listening():
                problem = f"Something else listens on its readyPort {self._step.ready_port}. Choose another port."
                raise Failed(Cause.CANNOT_START, problem)
            self._child = await self._launcher.start(command, self.output.write)
        except Failed as error:
            self._outcome = Outcome(self.index, failure=error.failure)
            return self._outcome
        self._child.close_input()
        self._child.exited.add_done_callback(self._on_exit)
        problem = f"It did not listen on port {self._step.ready_port} within {self._step.timeout or 0:g} s."
        listening = asyncio.create_task(self._until_listening())
        failure = await monitor.wait_for(listening, self._step.timeout, Failure(Cause.TIMEOUT, problem))
        if failure is None:
            self._is_ready, self.output.later = True, LogTail()
        elif self._outcome.is_serving:
            self._outcome = Outcome(self.index, failure=failure)
        self._child.drain()
        return self._outcome

    def finish(self) -> Outcome:
        """Return how it ended. Call this after all user code was killed."""
        if self._child:
            self._child.drain()
            self._child.close()
        self.output.finish()
        return self._outcome

    def _on_exit(self, exited: asyncio.Future[int]) -> None:
        control, code = self._launcher.control, exited.result()
        if control.halted.done():  # It was killed with everything else.
            return
        when = "before the last witness had ended" if self._is_ready else "before it was ready"
        problem = f"The background step {self._step.name} exited with code {code} {when}."
        advice = "Its output is in status.setup." if code else "Keep the server in the foreground."
        failure = OUT_OF_MEMORY if out_of_memory_kills() else Failure(Cause.SETUP_FAILED, f"{problem} {advice}")
        self._outcome = Outcome(self.index, exit_code=code, failure=failure)
        control.halt(failure)

    async def _until_listening(self) -> None:
        while self._step.ready_port and not await self._is_listening():  # noqa: ASYNC110 (No event tells of that.)
            await asyncio.sleep(_POLL_SECONDS)

    async def _is_listening(self) -> bool:
        for address in filter(None, ("127.0.0.1", "::1", self._launcher.limits.address)):
            with suppress(OSError):
                async with asyncio.timeout(1):
                    _, writer = await asyncio.open_connection(address, self._step.ready_port)
                # If the port is an ephemeral one, the kernel may connect the socket to itself.
                is_server = writer.get_extra_info("sockname") != writer.get_extra_info("peername")
                writer.close()
                if is_server:
                    return True
        return False
