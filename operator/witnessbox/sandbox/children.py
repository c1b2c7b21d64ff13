"""Starts, reaps and kills the processes of user code."""

import asyncio
import os
import resource
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

from witnessbox.sandbox.connection_log import ConnectionLog
from witnessbox.wire.messages import Confine

OutputSink = Callable[[bool, bytes], None]  # Takes is_stderr and the bytes.
_READ_BYTES = 2**16


def apply_limits(limits: Confine) -> None:
    """Runs in a child, between fork and exec."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # RLIMIT_NPROC counts by uid across the node, which is why each pod has a uid of its own.
    resource.setrlimit(resource.RLIMIT_NPROC, (limits.pids, limits.pids))
    resource.setrlimit(resource.RLIMIT_FSIZE, (limits.file_bytes, limits.file_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@dataclass
class Child:
    process: subprocess.Popen[bytes]
    exited: asyncio.Future[int]
    sink: OutputSink
    stdout_closed: asyncio.Event = field(default_factory=asyncio.Event)

    def listen(self) -> None:
        for is_stderr, descriptor in self._pipes():
            os.set_blocking(descriptor, False)
            asyncio.get_running_loop().add_reader(descriptor, self._read, is_stderr, descriptor)

    def drain(self) -> None:
        """Take what is left once all writers are dead. The pipe's end may never come: a socket can hold it open."""
        for is_stderr, descriptor in self._pipes():
            while self._read(is_stderr, descriptor):
                pass
            asyncio.get_running_loop().remove_reader(descriptor)
        for pipe in (self.process.stdout, self.process.stderr):
            if pipe:
                pipe.close()

    def _pipes(self) -> list[tuple[bool, int]]:
        pipes = ((False, self.process.stdout), (True, self.process.stderr))
        return [(is_stderr, pipe.fileno()) for is_stderr, pipe in pipes if pipe]

    def _read(self, is_stderr: bool, descriptor: int) -> bool:
        try:
            data = os.read(descriptor, _READ_BYTES)
        except BlockingIOError:
            return False
        if data:
            self.sink(is_stderr, data)
        else:
            asyncio.get_running_loop().remove_reader(descriptor)
            if not is_stderr:
                self.stdout_closed.set()
        return bool(data)


class Children:
    def __init__(self) -> None:
        self.connection_log: ConnectionLog | None = None
        self._running: dict[int, Child] = {}

    def spawn(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: str, stdin: bytes, limits: Confine, sink: OutputSink
    ) -> Child:
        def confine() -> None:
            apply_limits(limits)
            if install_log:
                install_log()

        logging = self.connection_log.following() if self.connection_log else nullcontext()
        # A file in memory, not a pipe, so that a child that never reads blocks nobody.
        with open(os.memfd_create("stdin"), "w+b") as source, logging as install_log:
            source.write(stdin)
            source.seek(0)
            process = subprocess.Popen(
                argv,
                env=env,
                cwd=cwd,
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                preexec_fn=confine,
            )
        child = self._running[process.pid] = Child(process, asyncio.get_running_loop().create_future(), sink)
        child.listen()
        return child

    def reap(self) -> bool:
        """Collect all that has exited, orphans included. Returns whether any child lives."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if child := self._running.pop(pid, None):
                child.process.returncode = code = os.waitstatus_to_exitcode(status)
                child.exited.set_result(code if code >= 0 else 128 - code)  # As a shell reports a signal.

    async def kill_all(self) -> None:
        if os.getpid() != 1:
            raise RuntimeError("only PID 1 of a container may kill every process")
        while self.reap():
            with suppress(ProcessLookupError):
                os.kill(-1, signal.SIGKILL)
            await asyncio.sleep(0.001)
