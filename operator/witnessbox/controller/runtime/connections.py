"""The operator's connections to pods and gateways. One that has had its answer serves the next request, for a while."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TypeVar

from witnessbox.wire.messages.core import Message
from witnessbox.wire.messages.greeting import Role
from witnessbox.wire.transport.channel import Channel
from witnessbox.wire.transport.handshake import connect

M = TypeVar("M", bound=Message)
Opener = Callable[[], AbstractAsyncContextManager[Channel]]

# From its handshake. That is well before a listener closes it, and soon enough to notice a change of the network.
REUSE_SECONDS = 5
_UNACKNOWLEDGED_SECONDS = 30  # As long as keepalive takes to give up on a silent connection.

_Peer = tuple[str, int, str]
_idle: dict[_Peer, dict[Channel, asyncio.TimerHandle]] = {}


async def ask(opener: Opener, request: Message, answer: type[M], seconds: float | None) -> M:
    """Sends a request that has a single answer."""
    async with asyncio.timeout(seconds), opener() as channel:
        await channel.send(request)
        reply = await channel.receive(answer)
        channel.is_between_requests = True
        return reply


@asynccontextmanager
async def open_channel(
    address: str, port: int, key: str, introduce_to: str | None = None, *, is_new: bool = False
) -> AsyncIterator[Channel]:
    """Yields a connection of the caller's own. It is closed afterwards, unless it is marked as between requests."""
    peer = address, port, key
    channel = (None if is_new else _take(peer)) or await connect(
        address, port, key, Role.OPERATOR, introduce_to=introduce_to
    )
    channel.is_between_requests = False
    try:
        yield channel
    finally:
        # An older gateway closes its end after one answer, and the next request could be on its way by then.
        if channel.is_between_requests and channel.is_peer_current and (seconds := _seconds_left(channel)) > 0:
            timer = asyncio.get_running_loop().call_later(seconds, lambda: _remove(peer, channel).close())
            _idle.setdefault(peer, {})[channel] = timer
        else:
            channel.close()


def _take(peer: _Peer) -> Channel | None:
    while peer in _idle:
        channel = _remove(peer, next(reversed(_idle[peer])))
        if channel.is_open and _seconds_left(channel) > 0:
            # Its peer may have been cut off meanwhile. Keepalive does not notice that while data is unacknowledged.
            channel.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * _UNACKNOWLEDGED_SECONDS)
            return channel
        channel.close()
    return None


def _remove(peer: _Peer, channel: Channel) -> Channel:
    _idle[peer].pop(channel).cancel()
    if not _idle[peer]:
        del _idle[peer]
    return channel


def _seconds_left(channel: Channel) -> float:
    return channel.opened_at + REUSE_SECONDS - time.monotonic()
