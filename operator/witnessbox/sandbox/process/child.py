"""The supervisor's handle on one child process: its input, its output and its exit code."""

import asyncio
import fcntl
import os
import struct
import termios
from collections.abc import Callable
from contextlib import suppress

from witnessbox.sandbox.process.process_table import groups_started_by
from witnessbox.wire.messages.commands import Window

OutputSink = Callable[[bool, bytes], None]  # Called with is_stderr and the data.
_READ_BYTES = 2**16
_MAX_PIPE_BYTES = 2**20
_END_OF_INPUT = b"\x04"  # Ctrl-D, which ends the input of a terminal.


class ChildProcess:
    """The pipes or the terminal of one process. Its output is passed to `sink` as it arrives.

    `Spawner` gives `child_fds` to the process as its standard streams, sets `pid`, and later completes `exited`.
    """

    def __init__(self, sink: OutputSink, terminal: Window | None) -> None:
        self.pid = 0
        self.sink = sink
        self.has_terminal = terminal is not None
        self._loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = self._loop.create_future()
        self._stdout_closed = asyncio.Event()
        self._input_ready = asyncio.Event()
        self._write_lock = asyncio.Lock()
        if terminal:
            master, slave = os.openpty()
            self.child_fds = [slave, os.dup(slave), os.dup(slave)]
            self._input: int | None = os.dup(master)
            self._outputs = {master: False}
            self.resize(terminal)
        else:
            (stdin, self._input), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
            self.child_fds = [stdin, stdout, stderr]
            self._outputs = {out: False, err: True}
        for descriptor in (self._input, *self._outputs):
            os.set_blocking(descriptor, False)

    def start_reading(self) -> None:
        for descriptor in self._outputs:
            self._loop.add_reader(descriptor, self._read, descriptor)

    def pause_reading(self) -> None:
        """Stop reading the output, so that the process blocks once its pipe is full."""
        for descriptor in self._outputs:
            self._loop.remove_reader(descriptor)

    def drain(self) -> None:
        """Read the output that has been written so far.

        It does not wait for the end of the output. That may never come, because a daemon can keep the pipe open, and so
        can a socket that the pipe was sent through.
        """
        for descriptor in list(self._outputs):
            left = _MAX_PIPE_BYTES
            while left > 0 and (size := self._read(descriptor)):
                left -= size

    async def wait_for_stdout_end(self, seconds: float) -> None:
        """Wait a limited time for stdout to close. After the process exits, a helper such as `tee` may still write."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stdout_closed.wait()

    def close(self) -> None:
        self.close_input()
        for descriptor in list(self._outputs):
            self._close_output(descriptor)

    async def feed(self, data: bytes, is_last: bool) -> None:
        """Write to the process's input. If it has closed its input, the data is dropped, as in a shell pipeline."""
        async with self._write_lock:
            left = memoryview(data + _END_OF_INPUT if is_last and self.has_terminal else data)
            while left and self._input is not None:
                try:
                    left = left[os.write(self._input, left) :]
                except BlockingIOError:
                    await self._wait_until_writable(self._input)
                except OSError:
                    self.close_input()
            if is_last and not self.has_terminal:
                self.close_input()

    def close_input(self) -> None:
        if self._input is not None:
            self._loop.remove_writer(self._input)
            os.close(self._input)
            self._input = None
            self._input_ready.set()

    def resize(self, window: Window) -> None:
        if self.has_terminal and self._input is not None:
            rows, columns = (min(max(each, 0), 0xFFFF) for each in (window.rows, window.columns))
            fcntl.ioctl(self._input, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def signal(self, number: int) -> None:
        """Send a signal to the process and its descendants."""
        for group in groups_started_by(self.pid):
            with suppress(OSError):
                os.killpg(group, number)

    async def _wait_until_writable(self, descriptor: int) -> None:
        self._input_ready.clear()
        self._loop.add_writer(descriptor, self._input_ready.set)
        await self._input_ready.wait()
        if self._input is not None:
            self._loop.remove_writer(descriptor)

    def _read(self, descriptor: int) -> int:
        try:
            data = os.read(descriptor, _READ_BYTES)
        except BlockingIOError:
            return 0
        except OSError:  # A terminal raises EIO when its other side is closed.
            data = b""
        if data:
            self.sink(self._outputs[descriptor], data)
        else:
            self._close_output(descriptor)
        return len(data)

    def _close_output(self, descriptor: int) -> None:
        self._loop.remove_reader(descriptor)
        os.close(descriptor)
        if not self._outputs.pop(descriptor):
            self._stdout_closed.set()
