"""Serves the requests of one connection that the proxy reads. It has one connection to the server, and ends with it."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from witnessbox.gateway.credentials.keychain import Keychain, client_context
from witnessbox.gateway.decisions import Decision, Refusal
from witnessbox.gateway.egress import http_body, http_head
from witnessbox.gateway.egress.authorise import ProxyRequest
from witnessbox.gateway.egress.inspection import permit, placeholders, request_head, websocket
from witnessbox.gateway.egress.inspection.answer import Answer
from witnessbox.gateway.egress.inspection.permit import Permit
from witnessbox.gateway.egress.inspection.scrubber import Scrubber
from witnessbox.gateway.egress.stream import LimitExceeded, Stream
from witnessbox.gateway.egress.tls import TlsLayer
from witnessbox.gateway.sandbox_registry import SandboxEntry
from witnessbox.wire.messages.gateway import Injection
from witnessbox.wire.shared.event_buffer import RequestFacts

_HANDSHAKE_SECONDS = 20


@dataclass
class Session:
    """Its methods raise the Refusal that ends the connection, after they have told the client of it."""

    client: Stream
    server: Stream
    host: str
    port: int
    entry: SandboxEntry
    scope: str
    keychain: Keychain
    usual_trust: ssl.SSLContext
    record: Callable[[Decision, RequestFacts], None]

    _is_tls: bool = False
    _verified_by: str | None = None  # The caBundle that the server's certificate has passed. Empty for the usual trust.
    _current: tuple[ProxyRequest, Permit] | None = None
    _scrubber: Scrubber | None = None
    _answer: Answer | None = None
    _is_request_sent: bool = False

    def follow_change(self) -> bool:
        """Adapts the request that is under way to a new grant or a new value. Returns whether it may go on."""
        if self._current is None:
            return True
        if self._scrubber:
            self._scrubber.extend(self._replacements([]))
        elif self._scrubber is not None and self._replacements([]):  # Its answer may be in a form that hides a value.
            return False
        try:
            return self._judge(self._current[0]).injections == self._current[1].injections
        except Refusal:
            return False

    async def serve_tunnel(self, *, is_tls: bool) -> None:
        async with self._serving():
            if is_tls:
                await self._accept_tls()
            while not (self.server.ended.is_set() or self.server.buffer) and (head := await self._next_head()):
                if not await self._exchange(permit.parse_in_tunnel(head, self.host, self.port)):
                    break

    async def serve_plain(self, request: ProxyRequest, upstream_fields: http_head.Fields | None) -> None:
        """Serves a request that came to the proxy outside a tunnel."""
        async with self._serving():
            await self._exchange(request, upstream_fields, is_only=True)

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        self.client.on_ended = self.server.on_ended = self._pass_on_end
        try:
            yield
        except (Refusal, EOFError) as error:
            if self._answer and self._answer.has_begun:  # A reset keeps the client from taking a part for the whole.
                self.client.reset()
            elif isinstance(error, Refusal):
                self.client.write(error.response())
            raise
        finally:
            self.client.on_ended = self.server.on_ended = None
        # A client that is still sending would get a reset, which can overtake the answer.
        if self._current is None or self._is_request_sent:
            self.server.reset()
            self.client.close()
            await self.client.closed.wait()

    def _pass_on_end(self) -> None:
        if self._current is None and self.server.ended.is_set():
            self.client.close()
        elif self._is_request_sent and self.client.ended.is_set() and not self.client.buffer:
            self.server.write_eof()

    async def _accept_tls(self) -> None:
        if (context := self.keychain.server_context(self.host, self.entry.proxy_ca)) is None:
            raise Refusal(Decision.CREDENTIAL_UNAVAILABLE, "this gateway has no CA. Tell an administrator.")
        try:
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                await self.client.start_tls(TlsLayer(context, None))
        except (OSError, EOFError):
            raise Refusal(Decision.INVALID_TLS, subject="the program may not trust the proxy's CA") from None
        self._is_tls = True

    async def _next_head(self) -> bytes | None:
        try:
            return await self.client.read_through(http_head.END_OF_HEAD, http_head.MAX_HEAD_BYTES)
        except LimitExceeded:
            message = f"a head may have at most {http_head.MAX_HEAD_BYTES} bytes."
            raise Refusal(Decision.REQUEST_TOO_LARGE, message) from None
        except EOFError:
            return None

    async def _exchange(
        self, request: ProxyRequest, upstream_fields: http_head.Fields | None = None, *, is_only: bool = False
    ) -> bool:
        """Passes on one request and its answer. Returns whether another may follow."""
        self._current = request, (allowed := self._judge(request))
        if self._is_tls:
            await self._verify_server(allowed)
        sent = request_head.outgoing(request, is_tls=self._is_tls, is_scrubbed=bool(self._own()), is_only=is_only)
        fields, scrubber = self._fill_in(sent.fields, allowed)
        self._scrubber = scrubber
        for facts in allowed.facts:
            self.record(Decision.CREDENTIAL_USED if facts.credential else Decision.RULE_MATCHED, facts)
        line = request.line
        target = line.path if upstream_fields is None else b"http://" + fields[0][1] + line.path
        self.server.write(
            http_head.join(b" ".join([line.method, target, line.version]), fields + (upstream_fields or []))
        )
        answer = self._answer = Answer(self.server, self.client, line, sent, scrubber)
        await self._send_body_and_pass_on(request.body_length, answer)
        if answer.is_websocket:
            await self._join_websocket(scrubber)
        if answer.is_last or answer.is_websocket or not self._is_request_sent:
            return False
        self._current, self._scrubber, self._answer, self._is_request_sent = None, None, None, False
        return True

    def _judge(self, request: ProxyRequest) -> Permit:
        entry, scope = self.entry, self.scope
        return permit.judge(request, entry.rules(scope), entry.injections(scope), is_tls=self._is_tls)

    def _own(self) -> list[Injection]:
        return permit.for_host(self.entry.injections(self.scope), self.host)

    def _replacements(self, used: list[Injection]) -> list[placeholders.Replacement]:
        """They cover all of the host's credentials, as a server may show what an earlier request has sent."""
        return [
            replacement
            for each in [*used, *self._own()]
            for value in self.keychain.recent_values(each.source)
            for replacement in placeholders.replacements(value, each)
        ]

    async def _verify_server(self, allowed: Permit) -> None:
        """Makes the TLS connection at the first request. No byte of a request is sent before this has passed."""
        if self._verified_by is None:
            bundle = next((each.ca_bundle for each in [*allowed.injections, *self._own()]), "")
            tls = TlsLayer(client_context(bundle) if bundle else self.usual_trust, self.host)
            try:
                async with asyncio.timeout(_HANDSHAKE_SECONDS):
                    await self.server.start_tls(tls)
            except ssl.SSLCertVerificationError as error:
                raise self._not_trusted(error.verify_message, allowed) from None
            except (OSError, EOFError):
                raise Refusal(Decision.UNREACHABLE, f"{self.host} did not complete a TLS handshake.") from None
            self._verified_by = bundle
        if any(each.ca_bundle != self._verified_by for each in allowed.injections):
            raise self._not_trusted("it was checked against another credential's caBundle", allowed)

    def _not_trusted(self, problem: str, allowed: Permit) -> Refusal:
        message = (
            f"the certificate of {self.host} is not trusted ({problem}). An administrator can add its CA to the "
            "credential's caBundle, or to the chart's egress.caBundle."
        )
        return Refusal(Decision.CERTIFICATE_NOT_TRUSTED, message, request=allowed.facts[0])

    def _fill_in(self, fields: http_head.Fields, allowed: Permit) -> tuple[http_head.Fields, Scrubber]:
        encoded = []
        for injection, facts in zip(allowed.injections, allowed.facts, strict=False):
            if (value := self.keychain.value(injection.source)) is None:
                message = f"the credential {injection.name} has no value. Ask an administrator to restore its Secret."
                raise Refusal(Decision.CREDENTIAL_UNAVAILABLE, message, request=facts)
            fields, undo = placeholders.fill_in(fields, injection, value)
            encoded += undo
        return fields, Scrubber(encoded, self._replacements(allowed.injections))

    async def _send_body_and_pass_on(self, length: int | None, answer: Answer) -> None:
        """Both happen at once, because a server may answer before the request's body has ended."""
        if length == 0:
            self._is_request_sent = True
            self._pass_on_end()
            await answer.pass_on()
            return
        sending = asyncio.create_task(self._send_body(length))
        try:
            await answer.pass_on()
        except (Refusal, EOFError) as error:
            raise (sending.done() and sending.result()) or error from None
        finally:
            sending.cancel()

    async def _send_body(self, length: int | None) -> Exception | None:
        """Returns the client's fault, if there is one. It then drops the server, which ends the wait for an answer."""
        try:
            await http_body.copy(self.client, self.server, length)
        except (Refusal, EOFError) as error:
            self.server.reset()
            return error
        self._is_request_sent = True
        self._pass_on_end()
        return None

    async def _join_websocket(self, scrubber: Scrubber) -> None:
        self.client.pipe_to(self.server)
        if scrubber:
            with suppress(EOFError):
                await websocket.scrub_frames(self.server, self.client, scrubber)
        else:
            self.server.pipe_to(self.client)
            await self.server.ended.wait()
