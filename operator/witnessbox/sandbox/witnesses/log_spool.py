"""Keeps the job's whole output on disk until the operator has read it, so that user code never waits for a reader."""

import asyncio
import hashlib
import json
import os
from contextlib import suppress

from witnessbox.sandbox.witnesses.log_tail import LogTail
from witnessbox.wire.messages.core import Cause, Failed
from witnessbox.wire.messages.evidence import Case
from witnessbox.wire.messages.job import LogPiece, ReadLog
from witnessbox.wire.messages.results import WitnessId
from witnessbox.wire.shared.log_format import MAX_OUTPUT_BYTES, FrameKind, frame

_PIECE_BYTES = 512 * 1024
_FRAME_BYTES = 64 * 1024
_CACHED_BYTES = 4 * 2**20  # Written pages count towards the sandbox's memory until they have reached the disk.


class LogSpool:
    """The file has no name, so user code cannot open it and it does not count towards scratchSize."""

    def __init__(self, limit: int = MAX_OUTPUT_BYTES) -> None:
        self._file: int | None = None
        self._size = self._size_when_flushed = self._cut_bytes = 0
        self._room = limit
        self._most_size = 2 * limit + _FRAME_BYTES  # Output that changes stream at every byte is mostly headers.
        self._hash = hashlib.sha256()
        self._open_kind, self._open_frame = FrameKind.STDOUT, bytearray()
        self._tail = LogTail()
        self._problem: str | None = None
        self._has_ended = False
        self._has_data, self._is_worth_sending = asyncio.Event(), asyncio.Event()

    def open(self, folder: str) -> None:
        """Call this before any user code exists, as the file has a name for a moment."""
        try:
            path = f"{folder}/.log-{os.urandom(4).hex()}"
            self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            os.unlink(path)
        except OSError as error:
            self._problem = error.strerror

    def begin_step(self, index: int, step: WitnessId) -> None:
        self._end_step()
        self._append(FrameKind.STEP, json.dumps({"index": index, "name": step.name, "capsule": step.capsule}).encode())

    def resume_step(self, index: int, step: WitnessId, later_output: LogTail) -> None:
        """Add what a background step wrote while other steps had their turn."""
        if any(later_output.frames()):
            self.begin_step(index, step)
            self._tail = later_output

    def write(self, is_stderr: bool, data: bytes) -> None:
        kind, room = FrameKind.STDERR if is_stderr else FrameKind.STDOUT, self._room
        if kept := data[:room]:
            if kind is not self._open_kind or len(self._open_frame) >= _FRAME_BYTES:
                self._close_frame()
            self._open_kind, self._room = kind, room - len(kept) if self._size < self._most_size else 0
            self._open_frame += kept
            self._has_data.set()
        if rest := data[room:]:
            self._tail.add(is_stderr, rest)

    def add_cases(self, cases: list[Case]) -> None:
        """They count as output, and are left out if the log has no room for them."""
        data = json.dumps([vars(each) for each in cases], separators=(",", ":")).encode()
        if cases and len(data) <= self._room:
            self._room -= len(data)
            self._append(FrameKind.CASES, data)

    def end(self) -> None:
        if not self._has_ended:
            self._end_step()
            self._append(FrameKind.END)
            self._has_ended = True
            self._has_data.set()
            self._is_worth_sending.set()

    async def read(self, request: ReadLog) -> LogPiece:
        while not (self._has_ended or self._problem or self._open_frame or self._size > request.offset):
            self._has_data.clear()
            await self._has_data.wait()
        with suppress(TimeoutError):
            async with asyncio.timeout(request.linger):
                while not self._has_ended and self._size < request.offset + _PIECE_BYTES:
                    self._is_worth_sending.clear()
                    await self._is_worth_sending.wait()
        self._close_frame()
        if self._problem and request.offset >= self._size:
            raise Failed(Cause.FILE_ERROR, f"The log could not be kept on the pod's disk: {self._problem}.")
        size = min(_PIECE_BYTES, self._size - request.offset)
        data = os.pread(self._file, size, request.offset) if self._file is not None and size > 0 else b""
        is_last = self._has_ended and not self._problem and request.offset + len(data) >= self._size
        return LogPiece(data, self._hash.hexdigest() if is_last else None, self._cut_bytes)

    def _end_step(self) -> None:
        self._close_frame()
        for kind, data in self._tail.frames():
            self._append(kind, data)
        self._cut_bytes += self._tail.cut_bytes
        self._tail = LogTail()

    def _close_frame(self) -> None:
        if self._open_frame:
            self._append(self._open_kind, bytes(self._open_frame))
            self._open_frame.clear()

    def _append(self, kind: FrameKind, data: bytes = b"") -> None:
        if self._file is None or self._problem:
            return
        framed = frame(kind, data)
        try:
            if os.write(self._file, framed) < len(framed):
                self._problem = "it is full"
        except OSError as error:  # The job goes on without its log.
            self._problem = error.strerror
        if not self._problem:
            self._size += len(framed)
            self._hash.update(framed)
        if self._size - self._size_when_flushed >= _CACHED_BYTES:
            self._size_when_flushed = self._size
            with suppress(OSError):
                os.posix_fadvise(self._file, 0, 0, os.POSIX_FADV_DONTNEED)
        self._has_data.set()
        self._is_worth_sending.set()
