"""Copies the bytes of a connection inside the pod to and from the gateway."""

import asyncio
from contextlib import suppress

from witnessbox.wire.messages.commands import ConnectBack
from witnessbox.wire.messages.core import Cause, Done, Failed, Message
from witnessbox.wire.shared.host_patterns import is_own_address
from witnessbox.wire.shared.probe import open_tunnel
from witnessbox.wire.transport.channel import Channel
from witnessbox.wire.transport.port_forward import reset

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_READ_BYTES = 2**17


async def carry(client: Streams, proxy_url: str, host: str, port: int) -> None:
    """Carry a connection to the host. If the gateway refuses it, or closes it by force, the client gets a reset."""
    with suppress(OSError):
        status, gateway = await open_tunnel(proxy_url, host, port)
        if status == "200":
            await _copy_both_ways(client, gateway)
            return
        gateway[1].close()
    reset(client[1])


async def connect_back(request: ConnectBack, channel: Channel, pod_address: str) -> Message:
    """Join the gateway's connection to a server in this pod."""
    if not is_own_address(request.host, pod_address):
        raise Failed(Cause.ACCESS_DENIED, "That is not an address of this pod.")
    try:
        server = await asyncio.open_connection(request.host, request.port)
    except OSError:
        raise Failed(Cause.CONNECTION_REFUSED, "Nothing listens there.") from None
    try:
        await channel.send(Done())
        await channel.streams[0].read(1)
        await _copy_both_ways(channel.streams, server)
    finally:
        server[1].close()
    raise ConnectionResetError("the connection takes no further request")


async def _copy_both_ways(one: Streams, other: Streams) -> None:
    """Return when both directions have ended, or when either side breaks. The other side then gets a reset."""
    directions = [asyncio.create_task(_copy(one[0], other[1])), asyncio.create_task(_copy(other[0], one[1]))]
    try:
        await asyncio.gather(*directions)
    except OSError:
        reset(one[1])
        reset(other[1])
    finally:
        for direction in directions:
            direction.cancel()
        one[1].close()
        other[1].close()


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    while data := await source.read(_READ_BYTES):
        sink.write(data)
        await sink.drain()
    with suppress(OSError):  # The peer has closed already, and its last bytes may still be on their way to the other.
        sink.write_eof()
