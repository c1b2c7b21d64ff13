"""A command that runs in a sandbox."""

import asyncio
import codecs
import secrets
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from typing import Any, AnyStr, Generic, Literal

from witnessbox.client.clean_up import to_the_end
from witnessbox.client.errors import (
    ClusterError,
    CommandFailed,
    CommandTimeout,
    NotFound,
    OutcomeUnknown,
    WitnessboxError,
    error_of,
)
from witnessbox.client.models import CommandResult, Output
from witnessbox.client.transport.tunnel import TunnelPool
from witnessbox.wire.messages import commands
from witnessbox.wire.messages.core import Cause, Done, Failure

Callback = Callable[[Any], object]

MAX_KEPT = 64 * 2**20
_LONGEST_LINE = 2**16
_SIGKILL = 9
_ABANDON_SECONDS = 5
_LIMITS: dict[Cause, Literal["memory", "disk"]] = {Cause.OUT_OF_MEMORY: "memory", Cause.SCRATCH_FULL: "disk"}


class _OutputStream(Generic[AnyStr]):
    """Keeps the last MAX_KEPT of stdout or stderr, and splits it into lines for a callback."""

    def __init__(self, empty: AnyStr, callback: Callback | None, by_line: bool) -> None:
        self.callback = callback
        self.was_truncated = False
        self._empty: AnyStr = empty
        self._by_line = by_line
        self._kept: deque[AnyStr] = deque()
        self._size = 0
        self._partial_line = ""

    def keep(self, data: AnyStr) -> None:
        self._kept.append(data)
        self._size += len(data)
        while self._size > MAX_KEPT:
            self._size, self.was_truncated = self._size - len(self._kept.popleft()), True

    def whole(self) -> AnyStr:
        return self._empty.join(self._kept)

    def split_for_callback(self, data: AnyStr, *, is_last: bool = False) -> list[Any]:
        if not (self._by_line and isinstance(data, str)):
            return [data] if data else []
        *lines, self._partial_line = (self._partial_line + data).split("\n")
        if self._partial_line and (is_last or len(self._partial_line) > _LONGEST_LINE):
            lines, self._partial_line = [*lines, self._partial_line], ""
        return [line.removesuffix("\r") for line in lines]


class AsyncProcess(Generic[AnyStr]):
    def __init__(self, tunnels: TunnelPool, id: str, empty: AnyStr) -> None:
        self.id = id
        self.exit_code: int | None = None
        self._tunnels = tunnels
        self._empty: AnyStr = empty
        self._position = 0
        self._is_foreground = False
        self._first_output: commands.Printed | None = None
        self._decoders = [codecs.getincrementaldecoder("utf-8")("replace") for _ in range(2)]
        self._missed_output = False
        self._timed_out = False
        self._limit: Failure | None = None
        self._collector: asyncio.Task[CommandResult[AnyStr]] | None = None
        self._stdin_lock = asyncio.Lock()
        self._stdin_task: asyncio.Task[None] | None = None
        self._input_error: Exception | None = None

    async def output(self, *, follow: bool = True) -> AsyncGenerator[Output[AnyStr]]:
        """Yield its output until it ends, or without `follow` only what is there now. `wait` will not repeat it."""
        while self.exit_code is None:
            printed = self._first_output or await self._read(may_wait=follow)
            self._first_output = None
            if not (follow or printed.sizes or printed.exit):
                return
            self._missed_output |= printed.position > self._position
            self._position, start = printed.position, 0
            for size, is_stderr in zip(printed.sizes, printed.is_stderr, strict=True):
                data, start = self._decode(printed.data[start : start + size], is_stderr), start + size
                self._position += 1
                if data:
                    yield Output(data, is_stderr)
            if printed.exit:
                for is_stderr in (False, True):
                    if data := self._decode(b"", is_stderr, is_last=True):
                        yield Output(data, is_stderr)
                if printed.exit.halt:
                    raise error_of(printed.exit.halt)
                self.exit_code, self._timed_out = printed.exit.code, printed.exit.timed_out
                self._limit = printed.exit.limit

    async def wait(self, *, check: bool = False) -> CommandResult[AnyStr]:
        """Wait until it ends. Raises CommandTimeout if it was killed at its timeout."""
        await asyncio.wait([collector := self._collect()])
        if collector.cancelled():
            raise ClusterError("The client was closed while the command ran. Connect to the process again.")
        result = collector.result()
        if self._timed_out:
            error: CommandFailed = CommandTimeout("The command ran past its timeout, and was killed.", "Timeout")
        elif check and result.exit_code:
            cause = f" {self._limit.message}" if self._limit else ""
            error = CommandFailed(f"The command exited with code {result.exit_code}.{cause}", "ExitedNonZero")
        else:
            return result
        error.result = result
        raise error

    async def send_stdin(self, data: str | bytes) -> None:
        """Write to its stdin, and return when the pipe has taken the data. If stdin is closed, the data is dropped."""
        content = memoryview(data.encode() if isinstance(data, str) else data)
        async with self._stdin_lock:
            for start in range(0, len(content), commands.PIECE_BYTES):
                await self._feed(bytes(content[start : start + commands.PIECE_BYTES]), is_last=False)

    async def close_stdin(self) -> None:
        """End its input. A terminal gets Ctrl-D."""
        async with self._stdin_lock:
            await self._feed(b"", is_last=True)

    async def kill(self, signal: int = _SIGKILL) -> None:
        """Send a signal to it and to the processes that it started."""
        key = "" if signal == _SIGKILL else secrets.token_hex(8)  # A second SIGKILL does no harm.
        await self._tunnels.ask(commands.Signal(self.id, int(signal), key), Done)

    async def resize(self, rows: int, columns: int) -> None:
        """Change the size of its terminal."""
        await self._tunnels.ask(commands.Resize(self.id, commands.Window(rows, columns)), Done)

    async def _read(self, *, may_wait: bool) -> commands.Printed:
        try:
            return await self._tunnels.ask(commands.Read(self.id, self._position, may_wait), commands.Printed)
        except NotFound:
            if not self._is_foreground:
                raise
            raise OutcomeUnknown(commands.RESULT_LOST) from None

    def _collect(
        self, on_stdout: Callback | None = None, on_stderr: Callback | None = None, by_line: bool = False
    ) -> asyncio.Task[CommandResult[AnyStr]]:
        if self._collector is None:
            streams = [_OutputStream(self._empty, callback, by_line) for callback in (on_stdout, on_stderr)]
            self._collector = self._tunnels.tracked.connection.spawn(self._read_to_end(streams))
        return self._collector

    async def _read_to_end(self, streams: list[_OutputStream[AnyStr]]) -> CommandResult[AnyStr]:
        try:
            async with aclosing(self.output()) as pieces:
                async for piece in pieces:
                    streams[piece.is_stderr].keep(piece.data)
                    await self._call_back(streams[piece.is_stderr], piece.data)
            for stream in streams:
                await self._call_back(stream, self._empty, is_last=True)
        finally:
            if self._stdin_task:
                self._stdin_task.cancel()
        if self._input_error:
            raise self._input_error
        is_truncated = self._missed_output or any(stream.was_truncated for stream in streams)
        exceeded = _LIMITS.get(self._limit.cause) if self._limit else None
        return CommandResult(self.exit_code or 0, streams[0].whole(), streams[1].whole(), is_truncated, exceeded)

    async def _call_back(self, stream: _OutputStream[AnyStr], data: AnyStr, *, is_last: bool = False) -> None:
        if stream.callback and (parts := stream.split_for_callback(data, is_last=is_last)):
            try:
                await self._tunnels.tracked.connection.call_back(stream.callback, parts)
            except Exception:
                await abandon(self)  # Nobody will read its output, so it would block for ever.
                raise

    async def _feed(self, data: bytes, *, is_last: bool) -> None:
        await self._tunnels.ask(commands.Feed(self.id, secrets.token_hex(8), data, is_last), Done)

    def _decode(self, data: bytes, is_stderr: bool, *, is_last: bool = False) -> AnyStr:
        if isinstance(self._empty, bytes):
            return data
        return self._decoders[is_stderr].decode(data, is_last)


async def abandon(process: AsyncProcess[Any]) -> None:
    """Try to kill a process that its caller has given up on. It never raises, and does not wait long."""
    with suppress(WitnessboxError, TimeoutError):
        await to_the_end(_kill_in_time(process))


async def _kill_in_time(process: AsyncProcess[Any]) -> None:
    async with asyncio.timeout(_ABANDON_SECONDS):
        await process.kill()
