"""Connects clients to pods: checks a client's token, then copies frames between its WebSocket and the pod."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aiohttp import WSMsgType, web

from witnessbox.api import names
from witnessbox.api.owner import OWNER_KINDS, Owner
from witnessbox.api.reasons import Reason
from witnessbox.gateway import metrics, sockets
from witnessbox.kube.api import Api
from witnessbox.kube.kinds import ours
from witnessbox.policy.network.connection_shares import ConnectionShares
from witnessbox.serving.keys import Keyring
from witnessbox.wire.messages.greeting import Role
from witnessbox.wire.shared.pod_layout import Listener
from witnessbox.wire.transport.channel import Channel
from witnessbox.wire.transport.codec import MAX_FRAME_BYTES
from witnessbox.wire.transport.handshake import dial, fingerprint, same

log = logging.getLogger(__name__)

_KINDS = {kind.plural: kind for kind in OWNER_KINDS}
_NAME = "[a-z0-9][-a-z0-9.]*"
_ROUTE = (
    f"/v1/namespaces/{{namespace:{_NAME}}}/{{plural:{'|'.join(_KINDS)}}}/{{name:{_NAME}}}"
    f"/{{listener:{'|'.join(Listener)}}}"
)


class Relay:
    def __init__(self, api: Api, keyring: Keyring, max_connections: int, buffer_bytes: int) -> None:
        self._api = api
        self._keyring = keyring
        self._shares = ConnectionShares(max_connections)
        self._buffer_bytes = buffer_bytes

    def application(self) -> web.Application:
        application = web.Application()
        application.add_routes([web.get(_ROUTE, self._connect)])
        return application

    async def _connect(self, request: web.Request) -> web.StreamResponse:
        owner = await self._authorize(request)
        with self._counted(owner.metadata.namespace):
            return await self._relay(request, owner)

    @contextmanager
    def _counted(self, namespace: str) -> Iterator[None]:
        if not self._shares.take(namespace):
            metrics.RELAY_REFUSALS.inc()
            raise web.HTTPTooManyRequests(text="The namespace's clients hold their share of gateway.maxConnections.")
        try:
            with metrics.RELAY_CONNECTIONS.track_inprogress():
                yield
        finally:
            self._shares.give_back(namespace)

    async def _relay(self, request: web.Request, owner: Owner) -> web.StreamResponse:
        status, listener = owner.status, Listener(request.match_info["listener"])
        # A run that has ended keeps its pod's address while the pod holds artifacts to fetch.
        if owner.metadata.deletion_timestamp or (status.ended and not status.pod_ip):
            raise web.HTTPGone(text="The sandbox has ended.")
        if not (status.pod_ip and status.pod_name):
            raise web.HTTPConflict(text="The sandbox has not been proven yet.")
        if not (keys := self._keyring.for_plan(status.plan)):
            raise web.HTTPGone(text="The sandbox's key was retired.")
        key = keys.of(owner.metadata.namespace, status.pod_name, listener)
        client = web.WebSocketResponse(max_msg_size=MAX_FRAME_BYTES, compress=False)
        try:
            async with dial(status.pod_ip, listener.port, key, Role.CLIENT) as pod:
                await client.prepare(request)
                ends = [each for each in (pod.socket, request.get_extra_info("socket")) if each]
                for end in ends:
                    sockets.limit_buffers(end, send=self._buffer_bytes, receive=self._buffer_bytes)
                await _pass_frames(client, pod)
                for end in ends:
                    await sockets.wait_until_sent(end)
        except OSError as error:
            if not client.prepared:
                log.warning("Cannot reach the pod %s/%s: %r", owner.metadata.namespace, status.pod_name, error)
                headers = {names.REASON_HEADER: str(Reason.POD_UNREACHABLE)}
                raise web.HTTPBadGateway(text="The gateway cannot reach the pod.", headers=headers) from error
        await client.close()
        return client

    async def _authorize(self, request: web.Request) -> Owner:
        """Returns the resource if it lists the token. Only its writers can list one, so RBAC decides who gets in."""
        route, token = request.match_info, request.headers.get(names.TOKEN_HEADER)
        path = ours(route["plural"]).path(route["namespace"], route["name"])
        found = await self._api.find(path) if token else None
        if not (token and found and _is_listed(token, found["metadata"].get("annotations", {}))):
            # The same answer in both cases, so that callers cannot learn which resources exist.
            raise web.HTTPForbidden(text="There is no such resource, or the token is not its own.")
        return _KINDS[route["plural"]].model_validate(found)


def _is_listed(token: str, annotations: dict[str, str]) -> bool:
    listed = (value for key, value in annotations.items() if key.startswith(names.GUEST_TOKEN_PREFIX))
    hashes = [annotations.get(names.TOKEN_ANNOTATION, ""), *(value.partition(" ")[0] for value in listed)]
    digest = fingerprint(token)
    return any(same(digest, each) for each in hashes)


async def _pass_frames(client: web.WebSocketResponse, pod: Channel) -> None:
    async def to_pod() -> None:
        async for message in client:
            if message.type is WSMsgType.BINARY:
                with suppress(OSError):  # Keep going: the pod's error message may still be on its way to the client.
                    await pod.send_frame(message.data)

    async def to_client() -> None:
        with suppress(OSError):
            while True:
                await client.send_bytes(await pod.receive_frame())

    directions = [asyncio.create_task(to_pod()), asyncio.create_task(to_client())]
    try:
        await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for direction in directions:
            direction.cancel()
        await asyncio.gather(*directions, return_exceptions=True)
