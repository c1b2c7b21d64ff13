"""A line to a listener in a pod: through the API server's service proxy, and then through the gateway."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any

import aiohttp

from witnessbox.api import names
from witnessbox.api.owner import Owner
from witnessbox.client.errors import ClusterError
from witnessbox.kube.api import Api
from witnessbox.wire.codec import decode, encode
from witnessbox.wire.layout import Listener
from witnessbox.wire.messages import Message

_RETRY_PAUSES = (0.05, 0.2, 0.5, 1, 2, 4, 8)


class SandboxEnded(ClusterError):
    """The resource's status says why."""


class Tunnel:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse[Any]) -> None:
        self._socket = socket

    async def send(self, message: Message) -> None:
        await self._socket.send_bytes(encode(message))

    async def receive(self) -> Message | None:
        """None once the line is closed."""
        message = await self._socket.receive()
        return decode(message.data) if message.type is aiohttp.WSMsgType.BINARY else None


@asynccontextmanager
async def open_tunnel(api: Api, owner: Owner, token: str, listener: Listener) -> AsyncIterator[Tunnel]:
    gateway_namespace, _, service = (owner.status.gateway or "").partition("/")
    path = (
        f"/api/v1/namespaces/{gateway_namespace}/services/{service}/proxy"
        f"/v1/namespaces/{owner.metadata.namespace}/{owner.plural}/{owner.metadata.name}/{listener}"
    )
    async with await _connect(api, path, token, f"{gateway_namespace}/{service}") as socket:
        yield Tunnel(socket)


async def _connect(api: Api, path: str, token: str, gateway: str) -> aiohttp.ClientWebSocketResponse[Any]:
    for pause in _RETRY_PAUSES:
        try:
            return await api.websocket(path, {names.TOKEN_HEADER: token})
        except aiohttp.WSServerHandshakeError as error:
            problem = f"HTTP {error.status}"
            if error.status == HTTPStatus.GONE:
                raise SandboxEnded("The sandbox has ended.") from error
            if error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise ClusterError(
                    f"The gateway {gateway} turned the request down. It needs the resource's own token, and the "
                    "right to `get` that Service's `services/proxy`."
                ) from error
        except (aiohttp.ClientError, OSError) as error:
            problem = str(error)
        await asyncio.sleep(pause)
    raise ClusterError(f"The gateway {gateway} cannot be reached through the API server ({problem}). Check its pods.")
