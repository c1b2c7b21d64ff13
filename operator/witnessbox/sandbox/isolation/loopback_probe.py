"""The full proof's attempts on the route of programs that ignore the proxy."""

import asyncio
import socket

from witnessbox.sandbox.egress.loopback_hosts import LoopbackHosts
from witnessbox.wire.messages.proof import Attempt, Target
from witnessbox.wire.shared.pod_layout import NAME_SERVER

_SECONDS = 15


async def look_up(target: Target) -> Attempt:
    """Ask the pod's name server for the target's address."""
    labels = b"".join(bytes([len(label)]) + label for label in target.host.encode().split(b"."))
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(_SECONDS):
            with socket.socket(type=socket.SOCK_DGRAM) as connection:
                connection.setblocking(False)
                connection.connect((NAME_SERVER, target.port))
                connection.send(b"wb\1\0\0\1\0\0\0\0\0\0" + labels + b"\0\0\1\0\1")
                has_answers = any((await loop.sock_recv(connection, 512))[6:8])
    except OSError:
        return Attempt(None, "the name server did not answer")
    return Attempt(has_answers, "answered" if has_answers else "no such name")


async def connect(target: Target, hosts: LoopbackHosts) -> Attempt:
    """Have the supervisor carry a connection to the target, even if no rule allows it. The gateway must decide."""
    try:
        if (address := hosts.listen(target.host, [target.port])) is None:
            return Attempt(None, "its port is in use")
        async with asyncio.timeout(_SECONDS):
            reader, writer = await asyncio.open_connection(address, target.port)
            try:
                await reader.read(1)
            finally:
                writer.close()
    except ConnectionResetError:
        return Attempt(False, "reset")
    except OSError:
        return Attempt(None, "no answer")
    finally:
        hosts.forget(target.host)
    return Attempt(True, "connected")
