"""Passes a request for one of a pod's own addresses back into that pod.

NO_PROXY cannot keep every such request at home. Few clients read a range such as 127.0.0.0/8, and the entry that
Python's urllib needs for [::1] makes httpx crash. The gateway never connects to such an address itself.
"""

import asyncio

from witnessbox.gateway.egress.authorise import Caller
from witnessbox.gateway.egress.stream import Stream
from witnessbox.gateway.sandbox_registry import SandboxEntry
from witnessbox.wire.messages.commands import ConnectBack
from witnessbox.wire.messages.core import Done, Failed, ProxyScope
from witnessbox.wire.messages.greeting import Role
from witnessbox.wire.shared.host_patterns import is_own_address
from witnessbox.wire.shared.pod_layout import Listener
from witnessbox.wire.transport.handshake import dial

_SECONDS = 5


def is_for_own_server(host: str, peer: str, scope: str, pod_address: str) -> bool:
    """The request must come from the pod, or a leaked proxy credential would open the sandbox's servers to others."""
    return scope == ProxyScope.SANDBOX and peer == pod_address and is_own_address(host, pod_address)


async def connect(entry: SandboxEntry, caller: Caller, host: str, port: int) -> Stream | None:
    """Returns a connection to that server, which the supervisor carries, or None if nothing listens there."""
    key = caller.keys.of(entry.namespace, entry.pod_name, Listener.SUPERVISOR)
    try:
        # Not in a client's role: whoever may follow a run must not be able to reach the servers that it tests.
        async with asyncio.timeout(_SECONDS), dial(entry.address, Listener.SUPERVISOR.port, key, Role.OPERATOR) as pod:
            await pod.send(ConnectBack(host, port))
            await pod.receive(Done)
            connection = pod.socket.dup()
    except (OSError, Failed):
        return None
    _, server = await asyncio.get_running_loop().create_connection(Stream, sock=connection)
    server.write(b".")  # The channel no longer reads from the socket, so the server's bytes may come.
    return server
