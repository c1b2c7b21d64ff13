"""Starts, reaps and kills the processes of user code.

It does not use `subprocess`, which blocks until the child has called exec. User code could stop the child with a signal
before that, and so hang the supervisor.
"""

import asyncio
import errno
import fcntl
import gc
import os
import resource
import signal
import socket
import termios
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from witnessbox.sandbox.linux.fork import close_other_descriptors, fork, reset_signals
from witnessbox.sandbox.linux.seccomp import prctl
from witnessbox.sandbox.process.child import ChildProcess, OutputSink
from witnessbox.sandbox.process.connection_log import ConnectionLog, send_listener
from witnessbox.sandbox.process.process_table import descendants_except
from witnessbox.wire.messages.commands import Window
from witnessbox.wire.messages.proof import Confine

_EXEC_SECONDS = 10
_PASSES = 2
_PR_SET_CHILD_SUBREAPER = 36


@dataclass
class ProcessSpec:
    """Exactly what to execute. `restrict` is called in the child, just before the exec."""

    path: str
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str
    restrict: Callable[[], None] | None = None
    terminal: Window | None = None
    merges_stderr: bool = False
    is_lasting: bool = False


def apply_limits(limits: Confine) -> None:
    """Reset the signals and set the resource limits. Call this in a child, between fork and exec."""
    reset_signals()
    # RLIMIT_NPROC counts a uid's processes on the whole node. That is why each pod has its own uid.
    resource.setrlimit(resource.RLIMIT_NPROC, (limits.pids, limits.pids))
    resource.setrlimit(resource.RLIMIT_FSIZE, (limits.file_bytes, limits.file_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


class Spawner:
    """The parent of all user code. As PID 1, it also inherits and reaps every orphan in the container."""

    def __init__(self) -> None:
        self.connection_log: ConnectionLog | None = None
        self.started = 0  # The number of processes that were ever started.
        self._running: dict[int, ChildProcess] = {}
        self._lasting: set[int] = set()
        self.are_writes_blocked = False

    async def spawn(self, spec: ProcessSpec, limits: Confine, sink: OutputSink) -> ChildProcess:
        """Start a process, and return once it has called exec. Raise OSError if it did not get that far."""
        child = ChildProcess(sink, spec.terminal)
        parent_socket, child_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        try:
            try:
                child.pid = fork() or self._exec_in_child(spec, limits, child.child_fds, child_socket)
            finally:
                for descriptor in (*child.child_fds, child_socket.detach()):
                    os.close(descriptor)
            self._running[child.pid] = child
            self._lasting |= {child.pid} if spec.is_lasting else set()
            self.started += 1
            async with asyncio.timeout(_EXEC_SECONDS):
                await self._wait_for_exec(parent_socket)
        except OSError:
            if child.pid in self._running:
                os.kill(child.pid, signal.SIGKILL)
            child.close()
            raise
        finally:
            parent_socket.close()
        child.start_reading()
        return child

    def reap(self) -> bool:
        """Collect every process that has exited, including orphans. Return whether any child is still running."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            self._lasting.discard(pid)
            if child := self._running.pop(pid, None):
                code = os.waitstatus_to_exitcode(status)
                # Like a shell, report a signal as 128 plus its number.
                child.exited.set_result(code if code >= 0 else 128 - code)

    def block_writes(self, is_blocked: bool) -> None:
        """Make all writes to files fail in user code, or let them work again. Removing files always works."""
        self.are_writes_blocked, done = is_blocked, set[int]()
        for _ in range(_PASSES):  # A process may fork before its turn comes.
            for pid in (pending := descendants_except(()) - done):
                with suppress(OSError):
                    hard = resource.prlimit(pid, resource.RLIMIT_FSIZE)[1]
                    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0 if is_blocked else hard, hard))
            done |= pending

    async def kill_leftovers(self, halted: asyncio.Future[Any]) -> None:
        """As `kill_all`, but spare the lasting processes and their descendants, unless the work is halted."""
        # A process that forks and exits cannot hide from the scan: until it is reaped here, it is found as a zombie.
        while self.reap() and self._lasting and not halted.done():
            if not (leftovers := descendants_except(self._lasting)):
                return
            for pid in leftovers:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            await asyncio.sleep(0.001)
        await self.kill_all()

    async def kill_all(self) -> None:
        """Kill every other process in the container, and wait until they are gone."""
        while self.reap():
            self.send_kill()
            await asyncio.sleep(0.001)

    def send_kill(self) -> None:
        """Send SIGKILL to every other process in the container."""
        if os.getpid() != 1:
            raise RuntimeError("only PID 1 of a container may kill every process")
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)

    def _exec_in_child(
        self, spec: ProcessSpec, limits: Confine, stdio_fds: list[int], report: socket.socket
    ) -> NoReturn:
        """In the forked child: set up the process and call exec. On failure, write the errno to `report`."""
        try:
            gc.disable()  # A finalizer could close a descriptor whose number is about to be reused.
            os.setsid()
            for number, descriptor in enumerate(stdio_fds):
                os.dup2(descriptor, number)
            if spec.merges_stderr:
                os.dup2(1, 2)
            if spec.is_lasting:  # Its orphans then stay its descendants, and can be told from those of other steps.
                prctl(_PR_SET_CHILD_SUBREAPER, 1)
            if spec.terminal:
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            close_other_descriptors(report.fileno())
            apply_limits(limits)
            if self.are_writes_blocked:
                resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits.file_bytes))
            os.chdir(spec.cwd)
            if spec.restrict:
                spec.restrict()
            if self.connection_log:
                send_listener(report)
            os.execve(spec.path, list(spec.argv), spec.env)
        except BaseException as error:
            os.write(report.fileno(), b"%d" % (getattr(error, "errno", None) or errno.EINVAL))
        finally:
            os._exit(127)

    async def _wait_for_exec(self, report: socket.socket) -> None:
        """Wait until the child has called exec, which closes its end of the socket.

        Before that, the child may send its seccomp listener. If it fails, it sends an errno, which is raised here.
        """
        loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
        report.setblocking(False)
        loop.add_reader(report, is_readable.set)
        try:
            while True:
                try:
                    message, listeners, _, _ = socket.recv_fds(report, 16, 1)
                except BlockingIOError:
                    is_readable.clear()
                    await is_readable.wait()
                    continue
                if listeners and self.connection_log:
                    self.connection_log.watch(listeners[0])
                elif message:
                    raise OSError(int(message), os.strerror(int(message)))
                else:
                    return
        finally:
            loop.remove_reader(report)
