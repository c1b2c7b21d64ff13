"""Tells user code its limits and its usage, as JSON over HTTP on loopback."""

import asyncio
import json
import socket
from contextlib import suppress

from witnessbox.sandbox.process.limit_keeper import LimitKeeper
from witnessbox.wire.shared.pod_layout import USAGE_PORT

_REQUEST_SECONDS = 2


def start_usage_server(keeper: LimitKeeper) -> asyncio.Task[None]:
    listener = socket.create_server(("127.0.0.1", USAGE_PORT))
    listener.setblocking(False)
    return asyncio.create_task(_serve(listener, keeper))


async def _serve(listener: socket.socket, keeper: LimitKeeper) -> None:
    """Answer one connection at a time, whatever it asks, so that user code cannot tie up the supervisor."""
    loop = asyncio.get_running_loop()
    while True:
        with suppress(OSError), (await loop.sock_accept(listener))[0] as connection:
            async with asyncio.timeout(_REQUEST_SECONDS):
                await loop.sock_recv(connection, 2**16)
            body = json.dumps(vars(await keeper.usage())).encode() + b"\n"
            connection.send(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n" + body)
        await asyncio.sleep(0.01)
