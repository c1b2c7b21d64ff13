"""Authentication in both directions between a listener in the pod and the server that calls it.

The pod's spec holds only the hash of a listener's key. The operator hands the key over at first contact, before any
user code exists. From then on each side proves that it has the key by signing both sides' nonces.
"""

import asyncio
import hashlib
import hmac
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from functools import partial

from witnessbox.wire.messages.core import Failed
from witnessbox.wire.messages.greeting import PROTOCOL_VERSION, Credentials, Hello, Role, Welcome
from witnessbox.wire.shared.pod_layout import Listener
from witnessbox.wire.transport.capabilities import own_capabilities, require
from witnessbox.wire.transport.channel import Channel, M
from witnessbox.wire.transport.codec import ProtocolError

HANDSHAKE_SECONDS = 10
_CONNECT_SECONDS = 1.5  # The kernel accepts even while the pod is busy. This allows for one lost packet.
_HANDSHAKE_BYTES = 1024
_WELCOME_BYTES = 2**16


def derive_key(master_key: bytes, namespace: str, pod_name: str, listener: Listener) -> str:
    """The key of one listener of one pod. It reveals nothing about the master key or any other pod's."""
    return hmac.new(master_key, f"{listener}/{namespace}/{pod_name}".encode(), hashlib.sha256).hexdigest()


def fingerprint(secret: str) -> str:
    return hashlib.sha256(_bytes(secret)).hexdigest()


def same(left: str, right: str) -> bool:
    """Compare two secrets in constant time."""
    return hmac.compare_digest(_bytes(left), _bytes(right))


@dataclass
class Authenticator:
    """The handshake of a listener in a pod, which knows only its key's hash until the operator first calls."""

    pod_uid: str
    key_hash: str
    _key: str | None = None

    async def admit(self, channel: Channel) -> Role:
        nonce = _nonce()
        await channel.send(Hello(PROTOCOL_VERSION, self.pod_uid, nonce, has_key=self._key is not None))
        caller = await _receive(channel, Credentials)
        if self._key is None and caller.key and same(fingerprint(caller.key), self.key_hash):
            self._key = caller.key
        return await _welcome(channel, caller, nonce, [self._key] if self._key else [])


async def admit_by_any(channel: Channel, keys: list[str]) -> Role:
    """The handshake of a gateway, which has its keys from the start and accepts any of them."""
    await channel.send(Hello(PROTOCOL_VERSION, "", nonce := _nonce(), has_key=True))
    return await _welcome(channel, await _receive(channel, Credentials), nonce, keys)


async def _welcome(channel: Channel, caller: Credentials, nonce: str, keys: list[str]) -> Role:
    for key in keys:
        if same(caller.proof, _sign(key, caller.role, nonce, caller.nonce)):
            capabilities = sorted(own_capabilities()) if caller.reads_capabilities else []
            await channel.send(Welcome(_sign(key, "listener", nonce, caller.nonce), capabilities))
            return caller.role
    raise ProtocolError("the caller does not have the key")


@asynccontextmanager
async def dial(
    address: str, port: int, key: str, role: Role, *, introduce_to: str | None = None
) -> AsyncIterator[Channel]:
    """As `connect`, for the length of a `with` block."""
    with closing(await connect(address, port, key, role, introduce_to=introduce_to)) as channel:
        yield channel


async def connect(address: str, port: int, key: str, role: Role, *, introduce_to: str | None = None) -> Channel:
    """Call a listener. The key itself is sent only to the pod whose uid is `introduce_to`, if it has none yet."""
    async with asyncio.timeout(_CONNECT_SECONDS):
        reader, writer = await asyncio.open_connection(address, port)
    channel = Channel(reader, writer)
    try:
        keep_alive(writer)
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            await _greet(channel, key, role, introduce_to)
    except BaseException:
        channel.close()
        raise
    return channel


def keep_alive(writer: asyncio.StreamWriter) -> None:
    """Turn TCP keepalive on. A pod that vanishes sends no FIN, and a healthy stream can be silent for hours."""
    connection = writer.get_extra_info("socket")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in ((socket.TCP_KEEPIDLE, 10), (socket.TCP_KEEPINTVL, 5), (socket.TCP_KEEPCNT, 4)):
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


async def _greet(channel: Channel, key: str, role: Role, introduce_to: str | None) -> None:
    hello = await _receive(channel, Hello)
    if hello.version != PROTOCOL_VERSION:
        raise ProtocolError(f"the pod speaks protocol {hello.version}, and this server {PROTOCOL_VERSION}")
    if not hello.has_key and hello.pod_uid != introduce_to:
        raise ProtocolError("another pod has this address")
    nonce = _nonce()
    proof = _sign(key, role, hello.nonce, nonce)
    await channel.send(Credentials(role, nonce, proof, None if hello.has_key else key, reads_capabilities=True))
    welcome = await _receive(channel, Welcome, _WELCOME_BYTES)
    if not same(welcome.proof, _sign(key, "listener", hello.nonce, nonce)):
        raise ProtocolError("the listener does not have the key")
    offered = frozenset(welcome.capabilities)
    channel.is_peer_current = offered >= own_capabilities()
    if not channel.is_peer_current:
        channel.check_supported = partial(require, offered=offered, is_gateway=not hello.pod_uid)


async def _receive(channel: Channel, kind: type[M], limit: int = _HANDSHAKE_BYTES) -> M:
    try:
        return await channel.receive(kind, limit)
    except Failed:  # The peer has proven nothing yet, so its words must not reach status as a pod's failure.
        raise ProtocolError(f"expected {kind.__name__}, got a failure or an unknown message") from None


def _sign(key: str, speaker: str, listener_nonce: str, caller_nonce: str) -> str:
    return hmac.new(_bytes(key), _bytes(f"{speaker}\n{listener_nonce}\n{caller_nonce}"), hashlib.sha256).hexdigest()


def _nonce() -> str:
    return os.urandom(16).hex()


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
