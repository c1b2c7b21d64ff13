"""Scrubs the messages that a WebSocket server sends (RFC 6455), and frames them anew for their new lengths."""

from witnessbox.gateway.decisions import Decision, Refusal
from witnessbox.gateway.egress.http_body import PIECE_BYTES
from witnessbox.gateway.egress.inspection.scrubber import Scrubber
from witnessbox.gateway.egress.stream import Stream

_FINAL, _EXTENSIONS, _OPCODE, _CONTROL = 0x80, 0x70, 0x0F, 0x08  # Bits of a frame's first byte.
_MASKED = 0x80
_CONTINUATION = 0
_MAX_SHORT_SIZE = 125  # A control frame can have no more.
_SIZE_BYTES = {126: 2, 127: 8}


async def scrub_frames(server: Stream, client: Stream, scrubber: Scrubber) -> None:
    """Raises EOFError when either side has left."""
    while not client.closed.is_set():
        first, size = await server.read_exactly(2)
        if first & _EXTENSIONS or size & _MASKED or (first & _CONTROL and size > _MAX_SHORT_SIZE):
            raise Refusal(Decision.ANSWER_UNREADABLE, "the server sent a WebSocket frame that cannot be checked.")
        if size in _SIZE_BYTES:
            size = int.from_bytes(await server.read_exactly(_SIZE_BYTES[size]))
        if first & _CONTROL:
            client.write(frame(first, scrubber.whole(await server.read_exactly(size))[:_MAX_SHORT_SIZE]))
            await client.drain()
        else:
            await _scrub_data(server, client, scrubber, first, size)
    raise EOFError


def frame(first: int, payload: bytes) -> bytes:
    size = len(payload)
    code = size if size <= _MAX_SHORT_SIZE else 126 if size < 2**16 else 127
    return bytes([first, code]) + (size.to_bytes(_SIZE_BYTES[code]) if code in _SIZE_BYTES else b"") + payload


async def _scrub_data(server: Stream, client: Stream, scrubber: Scrubber, first: int, size: int) -> None:
    """A large frame becomes several fragments, so that it is never held whole."""
    opcode = first & _OPCODE
    for start in range(0, max(size, 1), PIECE_BYTES):
        piece = await server.read_exactly(min(size - start, PIECE_BYTES))
        final = first & _FINAL if start + len(piece) == size else 0
        client.write(frame(final | opcode, scrubber.feed(piece, is_last=bool(final))))
        opcode = _CONTINUATION
        await client.drain()
