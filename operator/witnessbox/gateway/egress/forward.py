"""Passes bytes between a client and the server that was dialled for it: a CONNECT tunnel, or one HTTP request."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

from witnessbox.gateway import metrics
from witnessbox.gateway.decisions import Decision, Refusal, response
from witnessbox.gateway.egress import http_forward, sni
from witnessbox.gateway.egress.stream import Stream

_MIN_IDLE_CHECK_SECONDS = 0.01


class Forwarder:
    def __init__(
        self, client: Stream, server: Stream, tenant: str, idle_seconds: float, on_idle: Callable[[], None]
    ) -> None:
        """Counts the bytes from now on, and calls `on_idle` once neither side has sent any for `idle_seconds`."""
        self._client = client
        self._server = server
        self._idle_seconds = idle_seconds
        # Only the timer holds `on_idle`. As an attribute it would be a reference cycle, keeping the buffers alive.
        self._idle_timer = asyncio.get_running_loop().call_later(idle_seconds, self._check_idle, on_idle)
        server.count_written = lambda size: metrics.BYTES.inc(tenant, "sent", amount=size)
        client.count_written = lambda size: metrics.BYTES.inc(tenant, "received", amount=size)

    async def tunnel(self, host: str, port: int, hello_seconds: float, on_allowed: Callable[[], None]) -> None:
        """Joins the two streams. The client's bytes are held back until its TLS server name, if any, is checked."""
        self._server.pipe_to(self._client)  # In some protocols the server speaks first.
        await self.check_hello(host, port, hello_seconds)
        on_allowed()
        self._client.pipe_to(self._server)

    async def check_hello(self, host: str, port: int, seconds: float) -> bool:
        """Waits for the client's first bytes, and leaves them in its buffer. Returns whether they are TLS."""
        if not self._client.buffer:
            with suppress(EOFError):
                await self._client.fill()
        if is_tls := sni.must_be_checked(port, self._client.buffer):
            sni.check_name(sni.server_name(await self._read_hello(seconds)), host)
        return is_tls

    async def exchange(self, head: bytes, body_length: int | None, respond: Callable[[bytes], None]) -> None:
        """Sends one HTTP request. The response's head goes to `respond`, and its body straight to the client."""
        self._server.write(head)
        # Read the response concurrently, because a server may respond before the request's body has ended.
        responding = asyncio.create_task(self._forward_response(respond))
        try:
            await http_forward.forward_body(self._client, self._server, body_length)
            await responding
        finally:
            responding.cancel()

    async def wait_closed(self) -> None:
        """Waits until both sides have finished sending, and then closes both."""
        streams = (self._client, self._server)
        for stream in streams:
            await stream.ended.wait()
        for stream in streams:
            stream.close()
        for stream in streams:
            await stream.closed.wait()

    def cancel_idle_timer(self) -> None:
        self._idle_timer.cancel()

    async def _read_hello(self, seconds: float) -> bytes:
        reader = sni.HelloReader()
        try:
            async with asyncio.timeout(seconds):
                while (hello := reader.read(self._client.buffer)) is None:
                    await self._client.fill()
        except (EOFError, TimeoutError):
            raise Refusal(Decision.INVALID_TLS) from None
        return hello

    async def _forward_response(self, respond: Callable[[bytes], None]) -> None:
        try:
            respond(await http_forward.final_response_head(self._server, self._client))
            self._server.pipe_to(self._client)
        except Refusal as refusal:  # The server is at fault, so the request stays on record as allowed.
            respond(response(HTTPStatus.BAD_GATEWAY, str(refusal)))
            self._client.write_eof()
            self._server.reset()

    def _check_idle(self, on_idle: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()
        left = max(self._client.active_at, self._server.active_at) + self._idle_seconds - loop.time()
        if left > 0:
            self._idle_timer = loop.call_later(max(left, _MIN_IDLE_CHECK_SECONDS), self._check_idle, on_idle)
        else:
            on_idle()
