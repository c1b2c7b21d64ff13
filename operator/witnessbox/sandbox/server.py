"""The listening side of the pod protocol, which the supervisor and the sidecar share."""

import asyncio
import ipaddress
import os
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from witnessbox.wire.messages.commands import CONNECTION_SECONDS, HEARTBEAT_SECONDS, Heartbeat
from witnessbox.wire.messages.core import Cause, Failed, Failure, Message, Unknown
from witnessbox.wire.messages.greeting import Hello, Role, Welcome
from witnessbox.wire.shared.pod_layout import POD_UID_VARIABLE, Listener
from witnessbox.wire.transport.capabilities import own_capabilities, unsupported
from witnessbox.wire.transport.channel import Channel
from witnessbox.wire.transport.handshake import HANDSHAKE_SECONDS, Authenticator, keep_alive

# The exit code on SIGTERM. After a 0, the kubelet calls an evicted pod Succeeded and drops the reason.
TERMINATED = 143

Handler = Callable[[Any, Channel], Awaitable[Message]]
Handlers = Mapping[type[Message], Handler]
Routes = Mapping[Role, Handlers]


async def serve(listener: Listener, key_hash: str, routes: Routes) -> None:
    """Listen on the listener's port for ever, and pass each request to the handler for its caller's role."""
    authenticator = Authenticator(os.environ[POD_UID_VARIABLE], key_hash)

    async def on_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError):  # The caller went away, or failed the handshake.
                if not _is_from_this_pod(writer):
                    keep_alive(writer)
                    channel = Channel(reader, writer)
                    async with asyncio.timeout(HANDSHAKE_SECONDS):
                        role = await authenticator.admit(channel)
                    await serve_requests(channel, role, routes)
        finally:
            writer.close()

    is_dual_stack = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual_stack else socket.AF_INET
    listening = socket.create_server(("", listener.port), family=family, dualstack_ipv6=is_dual_stack)
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = await asyncio.start_server(on_connection, sock=listening)
    await server.serve_forever()


async def serve_requests(channel: Channel, role: Role, routes: Routes) -> None:
    """Answer an authenticated caller's requests one by one. None may begin later than CONNECTION_SECONDS from now."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + CONNECTION_SECONDS
    heartbeats: asyncio.Task[None] | None = None
    try:
        while loop.time() < deadline:
            async with asyncio.timeout_at(deadline):
                request = await channel.receive(Message)
            if isinstance(request, Hello):
                await channel.send(Welcome("", sorted(own_capabilities())))
                heartbeats = heartbeats or asyncio.create_task(_send_heartbeats(channel))
            else:
                await channel.send(await _answer(request, channel, role, routes))
    finally:
        if heartbeats:
            heartbeats.cancel()


def unexpected(error: Exception) -> Failure:
    """The Failure to report for an exception. Any other than Failed is a bug in Witnessbox."""
    if isinstance(error, Failed):
        return error.failure
    return Failure(Cause.INTERNAL_ERROR, f"Witnessbox failed inside the pod: {error!r:.300}. Please report this.")


async def _answer(request: Message, channel: Channel, role: Role, routes: Routes) -> Message:
    if isinstance(request, Unknown):
        return unsupported(request.capability).failure
    if (handler := routes[role].get(type(request))) is None:
        return Failure(Cause.ACCESS_DENIED, f"A {role} may not send {type(request).__name__}.")
    try:
        return await handler(request, channel)
    except ConnectionError:
        raise
    except Exception as error:
        return unexpected(error)


async def _send_heartbeats(channel: Channel) -> None:
    with suppress(OSError):
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            await channel.send(Heartbeat())


def _is_from_this_pod(writer: asyncio.StreamWriter) -> bool:
    """User code shares the pod's network. It has no key, but could otherwise tie up the supervisor's connections."""
    peer = writer.get_extra_info("peername")
    if peer is None or peer[0] == writer.get_extra_info("sockname")[0]:
        return True
    address = ipaddress.ip_address(peer[0].removeprefix("::ffff:"))
    return address.is_loopback
