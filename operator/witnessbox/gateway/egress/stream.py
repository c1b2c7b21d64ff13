"""One TCP connection of the proxy, to a client or to a server.

A stream starts out buffered, so that the proxy can read and check a request. After `pipe_to`, the event loop's
callbacks write its bytes straight to the other stream, with no task in between. After `start_tls`, all that is read and
written is the plain text.
"""

import asyncio
import re
from collections.abc import Callable
from typing import cast

from witnessbox.gateway import sockets
from witnessbox.gateway.egress.tls import TlsLayer

_READ_AHEAD_BYTES = 64 * 2**10
_WRITE_AHEAD_BYTES = 16 * 2**10


class LimitExceeded(Exception):
    """`read_through` did not find its delimiter within the limit."""


class Stream(asyncio.Protocol):
    def __init__(self, on_connected: Callable[["Stream"], None] = lambda _: None) -> None:
        self.buffer = bytearray()
        self.count_written: Callable[[int], None] = lambda _: None
        self.ended = asyncio.Event()  # Nothing more will arrive.
        self.on_ended: Callable[[], None] | None = None
        self.has_left = False  # It has ended, and has been sent nothing since.
        self.was_cut = False  # It ended in an error, so what has arrived may not be all that was sent.
        self.closed = asyncio.Event()
        self._on_connected = on_connected
        self._clock = asyncio.get_running_loop().time
        self.active_at = self._clock()
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()
        self._sink: Stream | None = None
        self._source: Stream | None = None
        self._tls: TlsLayer | None = None
        self._discarding = False
        self._wrote_eof = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(_WRITE_AHEAD_BYTES)
        self.peer: str = (transport.get_extra_info("peername") or ("",))[0].removeprefix("::ffff:")
        self._on_connected(self)

    def data_received(self, data: bytes) -> None:
        if self._discarding or (self._tls and self._tls.has_ended):
            return
        self.active_at = self._clock()
        if tls := self._tls:
            data = tls.decrypt(data)
            self._send(tls.encrypt(b""))
        if self._sink:
            self._sink.write(data)
        else:
            self.buffer += data
            self._readable.set()
            if len(self.buffer) >= _READ_AHEAD_BYTES:
                self._pause()
        if tls and tls.has_ended:
            self.eof_received()

    def eof_received(self) -> bool:
        if tls := self._tls:  # Only the peer's alert shows that nobody in between has ended the connection.
            self.was_cut = not tls.has_ended or tls.error is not None
        self.ended.set()
        self.has_left = True
        self._readable.set()
        if self._sink:
            self._sink.write_eof()
        self._tell_of_end()
        return self._transport.can_write_eof()

    def connection_lost(self, exc: Exception | None) -> None:
        self.was_cut |= not self.ended.is_set()
        self.has_left = True
        for event in (self.ended, self.closed, self._readable, self._writable):
            event.set()
        if self._sink:
            self._sink.close()
        self._sink = self._source = None
        self._tell_of_end()

    def pause_writing(self) -> None:
        self._writable.clear()
        if self._source:
            self._source._pause()

    def resume_writing(self) -> None:
        self._writable.set()
        if self._source:
            self._source._resume()

    @property
    def has_unsent_data(self) -> bool:
        """Whether a reset would drop data. The kernel's count includes an end of file, so a little does not count."""
        return not self.closed.is_set() and self._unsent_bytes() > sockets.MAX_UNSENT_AT_CLOSE

    def limit_buffers(self, *, send: int, receive: int) -> None:
        if not self._transport.is_closing():
            sockets.limit_buffers(self._transport.get_extra_info("socket"), send=send, receive=receive)

    async def start_tls(self, tls: TlsLayer) -> None:
        """Makes the handshake, which may begin in the buffer. Raises ssl.SSLError, or EOFError if the peer leaves."""
        self._tls, received = tls, bytes(self.buffer)
        self.buffer.clear()
        self.data_received(received)
        while not tls.is_established:
            if self.ended.is_set():
                raise tls.error or EOFError
            await self._wait_for_data()

    async def fill(self) -> None:
        """Waits until the buffer has grown. Raises EOFError if it never will."""
        size = len(self.buffer)
        while len(self.buffer) == size:
            if self.ended.is_set():
                raise EOFError
            await self._wait_for_data()

    async def read(self, limit: int) -> bytes:
        if not self.buffer:
            await self.fill()
        data = bytes(self.buffer[:limit])
        del self.buffer[:limit]
        return data

    async def read_exactly(self, size: int) -> bytes:
        while len(self.buffer) < size:
            await self.fill()
        return await self.read(size) if size else b""

    async def read_through(self, delimiter: re.Pattern[bytes], limit: int) -> bytes:
        """Reads up to and including `delimiter`, which may match at most four bytes.

        After an error, the buffer still holds everything that was received.
        """
        searched = 0
        while not (found := delimiter.search(self.buffer, max(searched - 3, 0), limit)):
            if (searched := len(self.buffer)) >= limit:
                raise LimitExceeded
            await self.fill()
        return await self.read(found.end())

    def write(self, data: bytes) -> None:
        self._send(self._tls.encrypt(data) if self._tls else data)

    async def drain(self) -> None:
        await asyncio.sleep(0)  # Yield, or a buffer full of tiny chunks would starve the other connections.
        await self._writable.wait()

    def write_eof(self) -> None:
        if self._wrote_eof or self._transport.is_closing():
            return
        self._end_tls()
        self._wrote_eof = True
        if self._transport.can_write_eof():
            self._transport.write_eof()
        else:
            self.close()  # TLS, to an upstream proxy, has no half-close.

    def pipe_to(self, sink: "Stream") -> None:
        """Forwards the buffer, all later bytes and the end of file to `sink`. Reading pauses while `sink` is full."""
        if self.buffer and not self._discarding:
            sink.write(bytes(self.buffer))
        self.buffer.clear()
        self._sink = sink
        if not self._discarding:
            sink._source = self
        if self.closed.is_set():
            sink.close()
        elif self.ended.is_set():
            sink.write_eof()
        elif self._discarding or sink._writable.is_set():
            self._resume()
        else:
            self._pause()

    def discard(self) -> None:
        """Reads and drops all further input. Closing with unread bytes sends a reset, which can overtake a response."""
        self._discarding = True
        self.buffer.clear()
        self._resume()

    def close(self) -> None:
        """Closes the connection once everything written has been sent, and nearly all of it has arrived."""
        if self._transport.is_closing():
            return
        self._end_tls()
        if self._transport.can_write_eof() and self.has_unsent_data:
            self.write_eof()
            self.discard()
            asyncio.get_running_loop().call_later(sockets.POLL_SECONDS, self.close)
        else:
            self._transport.close()

    def reset(self) -> None:
        """Closes the connection at once with a TCP reset, dropping what the kernel has not sent yet."""
        if not self.closed.is_set():
            if connection := self._transport.get_extra_info("socket"):
                sockets.reset_on_close(connection)
            self._transport.abort()

    def _send(self, data: bytes) -> None:
        if data and not (self._wrote_eof or self._transport.is_closing()):
            self.has_left = False
            self.count_written(len(data))
            self._transport.write(data)

    def _end_tls(self) -> None:
        if self._tls:
            self._send(self._tls.end())

    def _tell_of_end(self) -> None:
        on_ended, self.on_ended = self.on_ended, None
        if on_ended:
            on_ended()

    async def _wait_for_data(self) -> None:
        self._readable.clear()
        self._resume()
        await self._readable.wait()

    def _unsent_bytes(self) -> int:
        if not (connection := self._transport.get_extra_info("socket")):
            return 0  # A TLS transport loses its socket a moment before it reports that it has closed.
        return self._transport.get_write_buffer_size() + sockets.queued_to_send(connection)

    def _pause(self) -> None:
        if not self._transport.is_closing():
            self._transport.pause_reading()

    def _resume(self) -> None:
        if not (self.ended.is_set() or self._transport.is_closing()):
            self._transport.resume_reading()
