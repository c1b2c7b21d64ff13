"""The SDK's tunnels, a relay that can lose frames, and a supervisor of either version, all on loopback."""

import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager, suppress
from types import SimpleNamespace

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer

from cluster import paths
from releases import RELEASES
from unit.support import local_supervisor
from witnessbox.client.sandboxes.commands import AsyncCommands
from witnessbox.client.transport.tunnel import TunnelPool
from witnessbox.wire.messages.greeting import Role
from witnessbox.wire.transport.codec import decode
from witnessbox.wire.transport.handshake import dial

HEARTBEAT_SECONDS = 0.1


def python_of(version):
    """The arguments for `subprocess` that make `witnessbox` the release's or the checkout's."""
    root = RELEASES[0].source() if version == "released" else paths.ROOT
    return {"env": {"PYTHONPATH": str(root / "operator"), "PYTHONDONTWRITEBYTECODE": "1"}, "text": True}


@contextmanager
def supervisor(version, folder):
    """Yields its port."""
    with supervisor_process(version, folder) as (_, port):
        yield port


@contextmanager
def supervisor_process(version, folder):
    command = [sys.executable, "-P", "-S", local_supervisor.__file__, version, str(HEARTBEAT_SECONDS)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, **python_of(version)) as process:
        try:
            yield process, int(process.stdout.readline())
        finally:
            process.kill()


def call(port, role=Role.CLIENT):
    return dial("127.0.0.1", port, local_supervisor.KEY, role)


class FaultyRelay:
    """Passes frames as the gateway does. `on_request` and `on_answer` see each message, and may hold it up or raise."""

    def __init__(self, port):
        self.port = port
        self.requests = []
        self.tasks = []
        self.on_request = self.on_answer = self._pass

    async def connect(self, request):
        client = web.WebSocketResponse()

        async def inward():
            async for frame in client:
                self.requests.append(message := decode(frame.data))
                await self.on_request(message)
                await pod.send_frame(frame.data)

        async def outward():
            while frame := await pod.receive_frame():
                await self.on_answer(decode(frame))
                await client.send_bytes(frame)

        async with call(self.port) as pod:
            await client.prepare(request)
            directions = [asyncio.create_task(inward()), asyncio.create_task(outward())]
            self.tasks += directions
            try:
                await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for direction in directions:
                    direction.cancel()
                await asyncio.gather(*directions, return_exceptions=True)
        with suppress(OSError):
            await client.close()
        return client

    async def _pass(self, _):
        pass


@asynccontextmanager
async def client_of(port):
    """Yields the relay, a TunnelPool through it, and that pool's commands."""
    relay, application, tasks = FaultyRelay(port), web.Application(), []
    application.router.add_get("/", relay.connect)

    async def nothing():
        pass

    def spawn(work):
        tasks.append(asyncio.create_task(work))
        return tasks[-1]

    async with TestServer(application, host="127.0.0.1") as server, aiohttp.ClientSession() as session:
        connection = SimpleNamespace(
            namespace="test", gateway_url="", spawn=spawn, websocket=lambda *_: session.ws_connect(server.make_url("/"))
        )
        resource = SimpleNamespace(
            plural="sandboxes",
            metadata=SimpleNamespace(deletion_timestamp=None),
            status=SimpleNamespace(pod_ip="127.0.0.1", gateway="", ended=False, condition=lambda _: None),
        )
        pool = TunnelPool(
            SimpleNamespace(name="test", resource=resource, connection=connection, join=nothing, refresh=nothing)
        )
        try:
            yield relay, pool, AsyncCommands(pool)
        finally:
            await pool.close()
            for task in relay.tasks:
                task.cancel()
