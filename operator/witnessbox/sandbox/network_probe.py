"""The pod's half of the network proof: one port of a gateway must answer, and another must not."""

import asyncio
import errno
import socket
import time

from witnessbox.wire.messages import NetworkReport, ProbeNetwork

_CANARY_ATTEMPTS = 3  # So that one lost packet does not look like a wall.
_CONTROLS = 3
_CONTROL_SECONDS = 1.0
_MIN_SILENCE_SECONDS = 0.1
_SILENCE_IN_ROUND_TRIPS = 10
_BLOCKED = {errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EPERM, errno.EACCES, errno.ETIMEDOUT}


async def probe(request: ProbeNetwork) -> NetworkReport:
    # First on its own: a plugin that starts a pod with everything closed must not pass for a policy.
    if not await _control(request):
        return NetworkReport(proxy_reached=False, canary_reached=False)
    canaries = [asyncio.create_task(_connects(request.address, request.canary_port)) for _ in range(_CANARY_ATTEMPTS)]
    try:
        began = time.monotonic()
        proxy_reached = all([await _control(request) for _ in range(_CONTROLS)])
        round_trip = (time.monotonic() - began) / _CONTROLS
        # A dropped packet gets no answer. Silence counts once the same path has answered many times over.
        silence = min(max(_MIN_SILENCE_SECONDS, _SILENCE_IN_ROUND_TRIPS * round_trip), 3 * _CONTROL_SECONDS)
        await asyncio.wait(canaries, timeout=silence)
        proxy_reached = proxy_reached and await _control(request)
        return NetworkReport(proxy_reached, any(attempt.done() and attempt.result() for attempt in canaries))
    finally:
        for attempt in canaries:
            attempt.cancel()


async def _control(request: ProbeNetwork) -> bool:
    try:
        return await asyncio.wait_for(_connects(request.address, request.proxy_port), _CONTROL_SECONDS)
    except TimeoutError:
        return False


async def _connects(address: str, port: int) -> bool:
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as connection:
        connection.setblocking(False)
        try:
            await asyncio.get_running_loop().sock_connect(connection, (address, port))
        except OSError as error:
            if error.errno in _BLOCKED:
                return False
            raise  # A local failure says nothing about the network.
        return True
