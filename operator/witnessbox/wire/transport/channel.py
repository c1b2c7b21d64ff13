"""Sends and receives messages on a TCP connection."""

import asyncio
import socket
import time
from collections.abc import Callable
from typing import TypeVar, cast

from witnessbox.wire.messages.core import Cause, Failed, Failure, Message, Unknown
from witnessbox.wire.transport.codec import MAX_FRAME_BYTES, PREFIX, ProtocolError, decode, encode

M = TypeVar("M", bound=Message)


def expect(kind: type[M], message: Message) -> M:
    """Return the message if it is a `kind`. Raise Failed for a Failure, and ProtocolError for any other type."""
    if isinstance(message, kind):
        return message
    if isinstance(message, Failure):
        raise Failed.of(message)
    if isinstance(message, Unknown):
        raise Failed(
            Cause.UNSUPPORTED,
            f"The answer uses {message.capability}, which this version of Witnessbox lacks. Upgrade it.",
        )
    raise ProtocolError(f"expected {kind.__name__}, got {type(message).__name__}")


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.opened_at = time.monotonic()
        # Raises Failed for a message that the peer would not understand. `dial` sets it, from the listener's greeting.
        self.check_supported: Callable[[Message], None] = lambda _: None
        self.is_peer_current = False  # The listener has every capability that this version has.
        self.is_between_requests = False  # Whoever has read the last of an answer may set this, to allow reuse.
        self._reader = reader
        self._writer = writer

    @property
    def socket(self) -> socket.socket:
        return cast(socket.socket, self._writer.get_extra_info("socket"))

    @property
    def streams(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """The connection itself, for a request after which it carries plain bytes."""
        return self._reader, self._writer

    @property
    def is_open(self) -> bool:
        return not (self._reader.at_eof() or self._writer.is_closing())

    def close(self) -> None:
        self._writer.close()

    async def send_frame(self, frame: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError("the connection is closed")
        self._writer.write(frame)
        await self._writer.drain()

    async def receive_frame(self, limit: int = MAX_FRAME_BYTES) -> bytes:
        try:
            prefix = await self._reader.readexactly(PREFIX.size)
            size = sum(PREFIX.unpack(prefix))
            if size > limit:
                raise ProtocolError(f"a frame of {size} bytes is over the limit of {limit}")
            return prefix + await self._reader.readexactly(size)
        except asyncio.IncompleteReadError as error:
            raise ConnectionResetError("the peer closed the connection") from error

    async def send(self, message: Message) -> None:
        """Raises Failed(UNSUPPORTED), and sends nothing, if the listener is too old for the message."""
        self.check_supported(message)
        await self.send_frame(encode(message))

    async def receive(self, kind: type[M], limit: int = MAX_FRAME_BYTES) -> M:
        return expect(kind, decode(await self.receive_frame(limit)))
