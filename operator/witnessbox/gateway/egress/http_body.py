"""Reads the body of an HTTP message piece by piece, and frames pieces as chunks."""

import re
from collections.abc import AsyncGenerator

from witnessbox.gateway.decisions import Decision, Refusal
from witnessbox.gateway.egress.http_head import MAX_FIELDS
from witnessbox.gateway.egress.stream import LimitExceeded, Stream

PIECE_BYTES = 256 * 2**10
LAST_CHUNK = b"0\r\n\r\n"

_MAX_LINE_BYTES = 4096
_END_OF_LINE = re.compile(rb"\n")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,15})[ \t]*(;[^\r\n]*)?\r\n")


async def copy(source: Stream, sink: Stream, length: int | None) -> None:
    """Copies a body. Chunks are made anew, without extensions and trailers, so that all agree on where it ends."""
    async for piece in pieces(source, length):
        await sink.drain()  # Before the write, so that the copy has ended by the time that the last piece arrives.
        sink.write(chunk(piece) if length is None else piece)
    if length is None:
        sink.write(LAST_CHUNK)


def pieces(source: Stream, length: int | None) -> AsyncGenerator[bytes]:
    """Yields `length` bytes, or a chunked body if that is None. Raises EOFError if the source ends too early."""
    return _chunks(source) if length is None else _bytes(source, length)


async def pieces_until_closed(source: Stream) -> AsyncGenerator[bytes]:
    try:
        while True:
            yield await source.read(PIECE_BYTES)
    except EOFError:
        if source.was_cut:
            raise


def chunk(piece: bytes) -> bytes:
    """An empty piece gives no chunk, as that would end the body."""
    return piece and b"%x\r\n%s\r\n" % (len(piece), piece)


async def _bytes(source: Stream, length: int) -> AsyncGenerator[bytes]:
    while length:
        piece = await source.read(min(length, PIECE_BYTES))
        length -= len(piece)
        yield piece


async def _chunks(source: Stream) -> AsyncGenerator[bytes]:
    while True:
        if not (line := _CHUNK_SIZE.fullmatch(await _line(source))):
            raise _bad_chunk()
        if not (size := int(line[1], 16)):
            break
        async for piece in _bytes(source, size):
            yield piece
        if await _line(source) != b"\r\n":
            raise _bad_chunk()
    for _trailer in range(MAX_FIELDS):
        if await _line(source) == b"\r\n":
            return
    raise _bad_chunk()


async def _line(source: Stream) -> bytes:
    try:
        return await source.read_through(_END_OF_LINE, _MAX_LINE_BYTES)
    except LimitExceeded:
        raise _bad_chunk() from None


def _bad_chunk() -> Refusal:
    return Refusal(Decision.MALFORMED_REQUEST, "the chunks of the body are malformed.")
