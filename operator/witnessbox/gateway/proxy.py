"""The only port that a sandbox can reach. No sandbox has egress, so it refuses everything."""

import asyncio
from contextlib import suppress

_HEADER_SECONDS = 10
_EXPLANATION = b"Witnessbox: this sandbox has no network. Put what it needs in its image or its workspace.\n"
_REFUSAL = (
    b"HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s"
    % (
        len(_EXPLANATION),
        _EXPLANATION,
    )
)


async def refuse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _HEADER_SECONDS)
            writer.write(_REFUSAL)
    finally:
        writer.close()
