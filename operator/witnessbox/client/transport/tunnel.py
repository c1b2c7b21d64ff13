"""Connections to a listener in a pod, through the gateway.

A `Tunnel` is one WebSocket. A `TunnelPool` reuses tunnels, and sends a request again when one breaks, so a restart of
the gateway is only a pause. A request with side effects is sent again only to a pod that will not run it twice.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from http import HTTPStatus
from socket import SHUT_RDWR
from typing import Any, TypeVar

import aiohttp

from witnessbox.api import names
from witnessbox.api.reasons import Reason
from witnessbox.client.errors import ClusterError, InputRefused, OutcomeUnknown, SandboxEnded, failures_raised
from witnessbox.client.transport import pod_health
from witnessbox.client.transport.resource_handle import ResourceHandle
from witnessbox.client.transport.waking import until_reachable
from witnessbox.wire.messages import commands
from witnessbox.wire.messages.commands import CONNECTION_SECONDS, HEARTBEAT_SECONDS, READ_SECONDS, KeyedRequest
from witnessbox.wire.messages.core import Cause, Done, Failure, Message
from witnessbox.wire.messages.greeting import PROTOCOL_VERSION, Hello, Welcome
from witnessbox.wire.shared.pod_layout import Listener
from witnessbox.wire.transport.capabilities import needed_for, require
from witnessbox.wire.transport.channel import expect
from witnessbox.wire.transport.codec import MAX_FRAME_BYTES, decode, encode

T = TypeVar("T")
M = TypeVar("M", bound=Message)

_RETRY_SECONDS = 90
_SILENCE_SECONDS = 15
_RETRY_AFTER_SILENCE_SECONDS = 10
_DIAL_SECONDS = 20
_CLOSE_SECONDS = 2
_STATUS_SECONDS = 5
_REUSE_SECONDS = CONNECTION_SECONDS - 10
_MAX_IDLE = 4
_REFUSED_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_UNBOUNDED_REQUESTS = (commands.Feed, commands.Remove, commands.Connect)  # A healthy pod may take any time over these.
_NOT_REPEATED = "The request may have run, and was not run again. Check its effect before you repeat it."
_GATEWAY_ADVICE = (
    "Check the gateway's pods. If they are ready, a firewall may keep the API server from their port, as on private "
    "GKE and on EKS made by Terraform. Have an administrator open it, or set the chart's gateway.port to 10250."
)


class _SilenceError(ConnectionError):
    """The peer neither answers nor closes the connection."""


class _PodSilenceError(_SilenceError):
    """The gateway answers, and says that it cannot reach the pod."""

    def __init__(self, explanation: ClusterError) -> None:
        super().__init__(str(explanation))
        self.explanation = explanation


class Tunnel:
    """One connection to a pod. Its methods raise ConnectionError once it has broken or gone silent."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse[Any]) -> None:
        self.is_reusable = False  # The caller sets this when it has read an answer to its end.
        self.expects_answer = False  # Whether silence is a fault also from a pod that is too old to send heartbeats.
        self._socket = socket
        self._opened_at = time.monotonic()
        self._capabilities: frozenset[str] = frozenset()
        self._greeted = asyncio.Event()
        self._inbox: asyncio.Queue[Message | None] = asyncio.Queue(1)
        self._error: ConnectionError | None = None
        self._quiet_seconds: float = 0
        self._reader = asyncio.create_task(self._read())
        self._watchdog = asyncio.get_running_loop().call_later(HEARTBEAT_SECONDS, self._check_silence)

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self._opened_at < _REUSE_SECONDS and self._error is None

    async def greet(self) -> None:
        """Ask the pod for its capabilities and heartbeats. The answer is not awaited, so this costs no round trip."""
        await self.send(Hello(PROTOCOL_VERSION, "", "", has_key=False))

    async def supports(self, message: Message) -> bool:
        """Whether the pod understands all of the message."""
        if needed := set(needed_for(message)):
            await self._greeted.wait()
        if self._error:
            raise self._error
        return needed <= self._capabilities

    async def send(self, message: Message) -> None:
        """Raises ClusterError with the reason Unsupported, and sends nothing, if the pod is too old for the message."""
        if len(frame := encode(message)) >= MAX_FRAME_BYTES:
            raise InputRefused(f"A request can have {MAX_FRAME_BYTES:,} bytes. Send the bulk as a file or on stdin.")
        if not await self.supports(message):
            with failures_raised():
                require(message, self._capabilities)
        try:
            await self._socket.send_bytes(frame)
        except (aiohttp.ClientError, OSError) as error:
            raise self._error or ConnectionResetError(str(error)) from error
        if not self._sends_heartbeats:
            self._quiet_seconds = 0  # During an upload, this is such a pod's only sign of life.

    async def receive(self) -> Message:
        if not (self._reader.done() and self._inbox.empty()) and (message := await self._inbox.get()):
            return message
        raise self._error or ConnectionResetError("the connection is closed")

    async def aclose(self) -> None:
        self._watchdog.cancel()
        try:
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._socket.close()
        except TimeoutError:
            self._shut_down()
        finally:
            self._reader.cancel()

    @property
    def _sends_heartbeats(self) -> bool:
        return commands.Heartbeat.__name__ in self._capabilities

    async def _read(self) -> None:
        """Reads all the time, so that heartbeats are seen, and a tunnel that closes while it is idle is not reused."""
        try:
            # A pod that lists no capabilities answers the greeting with a Failure.
            if isinstance(greeting := await self._next_message(), Welcome):
                self._capabilities = frozenset(greeting.capabilities)
            self._greeted.set()
            while True:
                if not isinstance(message := await self._next_message(), commands.Heartbeat):
                    await self._inbox.put(message)
        except ConnectionError as error:
            self._error = self._error or error
        finally:
            self._error = self._error or ConnectionResetError("the connection is closed")
            self._watchdog.cancel()
            self._greeted.set()
            if self._inbox.empty():
                self._inbox.put_nowait(None)  # Wakes a caller that is waiting.

    async def _next_message(self) -> Message:
        frame = await self._socket.receive()
        if frame.type is not aiohttp.WSMsgType.BINARY:
            raise ConnectionResetError("the gateway closed the connection")
        self._quiet_seconds = 0
        return decode(frame.data)

    def _check_silence(self) -> None:
        """Counts its own calls and not the clock, so that a program that blocks its event loop loses no connection."""
        is_prompt = self._sends_heartbeats or not self._greeted.is_set()
        # While the inbox is full, it is the caller who holds things up.
        is_waiting = (is_prompt or self.expects_answer) and not self._inbox.full()
        self._quiet_seconds = self._quiet_seconds + HEARTBEAT_SECONDS if is_waiting else 0
        limit = _SILENCE_SECONDS + (0 if is_prompt else READ_SECONDS)
        if self._quiet_seconds >= limit:
            self._error = _SilenceError(f"nothing arrived for {limit:g} s")
            self._shut_down()
        else:
            self._watchdog = asyncio.get_running_loop().call_later(HEARTBEAT_SECONDS, self._check_silence)

    def _shut_down(self) -> None:
        """Ends the TCP connection without the peer's help, which also wakes a send that is blocked."""
        if connection := self._socket.get_extra_info("socket"):
            with suppress(OSError):
                connection.shutdown(SHUT_RDWR)


class TunnelPool:
    """Makes requests of one listener in a resource's pod."""

    def __init__(self, tracked: ResourceHandle[Any], listener: Listener = Listener.SUPERVISOR) -> None:
        self.tracked = tracked
        self._listener = listener
        self._idle: list[Tunnel] = []
        self._idle_closer: asyncio.Task[None] | None = None

    async def ask(self, request: Message, answer: type[M]) -> M:
        """Send a request that has a single answer, and return that."""
        async with self.exchange(request, answer) as (tunnel, reply):
            tunnel.is_reusable = True
            return reply

    @asynccontextmanager
    async def exchange(self, request: Message, answer: type[M]) -> AsyncIterator[tuple[Tunnel, M]]:
        """Send a request until its first answer arrives. A break after that raises ClusterError."""
        tunnel, reply = await self._first_answer(request)
        try:
            with failures_raised():
                yield tunnel, expect(answer, reply)
        except ConnectionError as error:
            await self._raise_if_ended()
            if outage := pod_health.reported_outage(self.tracked.resource):
                raise outage from error
            message = f"The connection to the sandbox broke off ({error}). Try again."
            raise ClusterError(message, Reason.GATEWAY_UNAVAILABLE) from error
        finally:
            if tunnel.is_reusable and len(self._idle) < _MAX_IDLE:
                tunnel.is_reusable = tunnel.expects_answer = False
                self._idle.append(tunnel)
                if self._idle_closer is None or self._idle_closer.done():
                    self._idle_closer = self.tracked.connection.spawn(self._close_idle_later())
            else:
                await tunnel.aclose()

    async def close(self) -> None:
        if self._idle_closer:
            self._idle_closer.cancel()
        await self._close_idle()

    async def open(self) -> Tunnel:
        """A new tunnel that the caller closes, for an exchange that cannot be repeated at all."""
        return await _retry(self._dial)

    async def _first_answer(self, request: Message) -> tuple[Tunnel, Message]:
        first_sent_at: float | None = None

        async def attempt() -> tuple[Tunnel, Message]:
            nonlocal first_sent_at
            # Whatever broke one tunnel has probably broken the idle ones too.
            tunnel = await (self._idle_or_new() if first_sent_at is None else self._dial())
            tunnel.expects_answer = not isinstance(request, _UNBOUNDED_REQUESTS)
            try:
                if first_sent_at is not None and isinstance(request, KeyedRequest) and request.once:
                    return tunnel, await _resend(tunnel, request, time.monotonic() - first_sent_at)
                first_sent_at = time.monotonic()
                await tunnel.send(request)
                if isinstance(reply := await tunnel.receive(), Failure) and reply.cause is Cause.SUSPENDED:
                    first_sent_at = None  # The pod has not run it, so the next one may.
                    await self._raise_if_ended()
                    raise ConnectionResetError(reply.message)
                return tunnel, reply
            except BaseException as error:
                await tunnel.aclose()
                if isinstance(error, _SilenceError):
                    await self._close_idle()
                raise

        try:
            return await _retry(attempt)
        except ClusterError as error:
            may_have_run = first_sent_at is not None and isinstance(request, KeyedRequest) and request.once
            is_explained = isinstance(error, SandboxEnded | OutcomeUnknown) or error.reason == Reason.UNSUPPORTED
            if may_have_run and not is_explained:
                raise OutcomeUnknown(f"{error} {_NOT_REPEATED}") from error
            raise

    async def _idle_or_new(self) -> Tunnel:
        while self._idle:
            if (tunnel := self._idle.pop()).is_fresh:
                return tunnel
            await tunnel.aclose()
        return await self._dial()

    async def _close_idle_later(self) -> None:
        """A program may drop a sandbox without closing it, and its connections must not stay open."""
        try:
            await asyncio.sleep(_REUSE_SECONDS)
        finally:
            await self._close_idle()

    async def _close_idle(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    async def _dial(self) -> Tunnel:
        """One attempt to connect. Raises ConnectionError for a fault that may pass."""
        tracked, token = self.tracked, await self.tracked.join()
        if not tracked.resource.status.pod_ip:
            await until_reachable(tracked)
        service = tracked.resource.status.gateway or ""
        route = f"/v1/namespaces/{tracked.connection.namespace}/{tracked.resource.plural}/{tracked.name}"
        try:
            async with asyncio.timeout(_DIAL_SECONDS):
                tunnel = Tunnel(await tracked.connection.websocket(service, f"{route}/{self._listener}", token))
        except aiohttp.WSServerHandshakeError as error:
            await self._raise_if_ended()
            if error.headers and error.headers.get(names.REASON_HEADER) == Reason.POD_UNREACHABLE:
                tracked.raise_if_node_is_down()
                raise _PodSilenceError(pod_health.silent_pod(tracked.manifest)) from error
            await self._handle_refusal(error.status, token, tracked.connection.gateway_url or service)
            raise ConnectionRefusedError(f"HTTP {error.status}") from error
        except aiohttp.ClientSSLError as error:
            raise ClusterError(f"The gateway's certificate is not trusted: {error}. Set SSL_CERT_FILE.") from error
        except TimeoutError as error:
            raise _SilenceError(f"nothing arrived for {_DIAL_SECONDS:g} s") from error
        except (aiohttp.ClientError, OSError) as error:
            raise ConnectionRefusedError(str(error) or type(error).__name__) from error
        try:
            await tunnel.greet()
        except BaseException:
            await tunnel.aclose()
            raise
        return tunnel

    async def _handle_refusal(self, status: int, token: str, gateway: str) -> None:
        """Returns if another attempt may succeed."""
        tracked = self.tracked
        if status in _REFUSED_STATUSES and tracked.may_replace_token and not tracked.lists(token):
            await tracked.join(instead_of=token)  # The token was withdrawn, or made room for those of newer clients.
        elif status in _REFUSED_STATUSES:
            raise ClusterError(
                f"The gateway {gateway} turned the request down. It needs the resource's own token, and through the "
                "API server the right to `get` that Service's `services/proxy`. An administrator gives that right "
                "with the chart's rbac.clientSubjects.",
                Reason.ACCESS_DENIED,
            )
        elif status == HTTPStatus.TOO_MANY_REQUESTS:
            raise ConnectionRefusedError("HTTP 429: the namespace may have used its share of gateway.maxConnections")
        elif status < HTTPStatus.CONFLICT and tracked.connection.gateway_url:
            raise ClusterError(f"{gateway} answers HTTP {status}, and not as a gateway. It must pass WebSockets on.")

    async def _raise_if_ended(self) -> None:
        try:
            with suppress(TimeoutError):  # The API server may be as unreachable as the pod.
                async with asyncio.timeout(_STATUS_SECONDS):
                    await self.tracked.refresh()
        except ClusterError as error:
            if error.reason == Reason.DELETED:
                raise
        resource = self.tracked.resource
        if resource.metadata.deletion_timestamp or (resource.status.ended and not resource.status.pod_ip):
            raise self.tracked.ending()


async def _resend(tunnel: Tunnel, request: KeyedRequest, seconds_since_first: float) -> Message:
    """Get the answer to a request that the pod may already have run, without running it again."""
    if await tunnel.supports(again := replace(request, resent_after=seconds_since_first)):
        await tunnel.send(again)
        return await tunnel.receive()
    # An older pod would run a request that it has forgotten. But it can say whether it still has a command.
    if isinstance(request, commands.Launch):
        await tunnel.send(commands.Read(request.id, 0, may_wait=False))
        if isinstance(printed := await tunnel.receive(), commands.Printed):
            return printed if request.is_first_read else Done()
    raise OutcomeUnknown(f"The connection to the sandbox broke off. {_NOT_REPEATED}")


async def _retry(attempt: Callable[[], Awaitable[T]]) -> T:
    pause, give_up_at = 0.0, float("inf")
    while True:
        try:
            return await attempt()
        except (ConnectionError, TimeoutError) as error:
            # A gateway that restarts refuses connections. Silence means a lost network, and has taken long to notice.
            seconds = _RETRY_AFTER_SILENCE_SECONDS if isinstance(error, _SilenceError) else _RETRY_SECONDS
            give_up_at = min(give_up_at, time.monotonic() + seconds)
            if time.monotonic() > give_up_at:
                if isinstance(error, _PodSilenceError):
                    raise error.explanation from error
                message = f"The sandbox cannot be reached through its gateway ({error}). {_GATEWAY_ADVICE}"
                raise ClusterError(message, Reason.GATEWAY_UNAVAILABLE) from error
        await asyncio.sleep(pause)
        pause = min(2 * pause + 0.02, 1)
