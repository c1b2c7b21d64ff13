"""Takes one connection to the proxy through authorise, route and forward, and records what was decided."""

import asyncio
import logging
import ssl
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

from witnessbox.gateway.credentials.keychain import Keychain
from witnessbox.gateway.decisions import Decision, Refusal, response
from witnessbox.gateway.egress import authorise, http_head, own_server
from witnessbox.gateway.egress.authorise import ProxyRequest
from witnessbox.gateway.egress.decision_log import DecisionLog
from witnessbox.gateway.egress.forward import Forwarder
from witnessbox.gateway.egress.inspection import permit
from witnessbox.gateway.egress.inspection.session import Session
from witnessbox.gateway.egress.limits import ConnectionLimits
from witnessbox.gateway.egress.route import Route, Router
from witnessbox.gateway.egress.stream import LimitExceeded, Stream
from witnessbox.gateway.egress.upstream import UpstreamProxy
from witnessbox.gateway.sandbox_registry import SandboxEntry, SandboxRegistry
from witnessbox.policy.network import hosts
from witnessbox.serving.keys import Keyring
from witnessbox.wire.shared.event_buffer import RequestFacts
from witnessbox.wire.shared.pod_layout import ADDRESSES_REQUEST

log = logging.getLogger(__name__)

_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_LINGER_SECONDS = 2
_MAX_LOGGED_HOST = 255


@dataclass
class ProxyContext:
    """What all connections to the proxy share."""

    keyring: Keyring
    keychain: Keychain
    usual_trust: ssl.SSLContext  # For the servers of connections that the proxy decrypts.
    registry: SandboxRegistry
    router: Router
    limits: ConnectionLimits
    decisions: DecisionLog
    pod_addresses: str
    idle_seconds: float
    buffer_bytes: int  # Of each socket, for what a sandbox downloads. Uploads are rarer, and get half.
    head_seconds: float = 10  # For a client to send its HTTP head, and again for its TLS ClientHello.
    grant_seconds: float = 10  # For the operator to send the grant of a sandbox that this replica does not know yet.


class ProxyConnection:
    """Serves one request. Its fields fill in as it advances, so that an event holds all that is known by then."""

    def __init__(self, context: ProxyContext, client: Stream) -> None:
        self.peer = client.peer
        self._context = context
        self._client = client
        self._host = ""
        self._port = 0
        self._entry: SandboxEntry | None = None
        self._scope = ""
        self._caller: authorise.Caller | None = None
        self._is_own_server = False
        self._route: Route | None = None
        self._server: Stream | None = None
        self._forwarder: Forwarder | None = None  # Set once the destination is connected.
        self._session: Session | None = None  # Set too, if the proxy reads the requests.
        self._is_decided = False
        self._has_responded = False
        self.task = asyncio.create_task(self._run())

    def close_if_forbidden(self) -> None:
        assert self._entry
        if self._is_own_server:
            return
        addresses = self._route.addresses if self._route else ()
        is_listed = hosts.allows(self._entry.rules(self._scope), self._host, self._port)
        if self._session:
            is_listed = is_listed and self._session.follow_change()
        elif self._forwarder:
            is_listed = is_listed and not self._must_inspect()
        if not (is_listed and self._context.router.permits(addresses, self._entry.private_ranges)):
            is_in_use = self._is_in_use()
            self.close()
            if self._forwarder and is_in_use:  # Without a forwarder, `close` has recorded the request's refusal.
                self._record(Decision.REVOKED)

    def close(self) -> None:
        """Resets the connection. A client that is still waiting for the lookup or the dial gets a refusal instead."""
        if self._entry and self in self._entry.connections and not (self._forwarder or self._is_decided):
            self._refuse(Refusal(Decision.REVOKED, "this sandbox's access to the host has ended."))
            self._client.close()
        else:
            self._client.reset()
        self._release()
        self.task.cancel()

    def evict(self) -> None:
        self._decide(Decision.GATEWAY_BUSY)
        self.close()

    def _is_in_use(self) -> bool:
        """Whether a reset would cut something short. A server can be slow to close its side after the client has."""
        return not self._client.has_left or any(each.has_unsent_data for each in (self._client, self._server) if each)

    async def _run(self) -> None:
        try:
            try:
                await self._serve()
            except Refusal as refusal:
                self._refuse(refusal)
            except EOFError:  # The client disconnected in the middle of its request.
                self._client.close()
            except Exception:
                log.exception("A request to the proxy failed")
                self._refuse(Refusal(Decision.INTERNAL_ERROR, "the proxy failed. Please report this."))
            await self._linger()
        finally:
            self._release()
            self._session = None  # It refers back to this connection, and would keep the buffers alive.

    async def _serve(self) -> None:
        head, defect = await self._read_head()
        if not head:
            return  # The network proof connects and sends nothing. That is not a request, so it gets no event.
        if head == ADDRESSES_REQUEST:  # A supervisor looks for a canary to try. That leaves no event either.
            self._respond(f"{self._context.pod_addresses}\n".encode())
            return
        entry, request = await self._identify(head, defect)

        if own_server.is_for_own_server(self._host, self.peer, self._scope, entry.address):
            await self._serve_own_server(entry, request)
            if self._is_own_server:
                return

        # No await may come between the check and `admit`, or the connection could miss a change of the grant.
        if authorise.check_destination(entry.rules(self._scope), self._host, self._port) is Decision.ECHO:
            self._decide(Decision.ECHO)
            self._respond(_ESTABLISHED if request.line.is_tunnel else response(HTTPStatus.OK, "the proxy is working."))
            return
        self._context.limits.admit(self, entry)

        addresses = await self._context.router.resolve(self._host, entry.lookup_slots)
        route = self._route = self._context.router.choose(self._host, addresses, entry.private_ranges, entry.address)
        server = self._server = await route.dial(self._port)
        self._limit_buffers(server)
        if route.upstream and request.line.is_tunnel:
            await route.upstream.open_tunnel(server, self._host, self._port)

        await self._forward(request, route.upstream, server)

    async def _serve_own_server(self, entry: SandboxEntry, request: ProxyRequest) -> None:
        """If the pod has no such server, this leaves the request to the sandbox's rules."""
        assert self._caller
        self._is_own_server = True
        self._context.limits.admit(self, entry)
        if server := await own_server.connect(entry, self._caller, self._host, self._port):
            self._server = server
            self._limit_buffers(server)
            await self._forward(request, None, server)
        else:
            self._is_own_server = False
            self._context.limits.release(self, entry)

    def _limit_buffers(self, server: Stream) -> None:
        size = self._context.buffer_bytes
        server.limit_buffers(send=size // 2, receive=size)
        self._client.limit_buffers(send=size, receive=size // 2)

    async def _read_head(self) -> tuple[bytes, Refusal | None]:
        """Returns the head. If that is incomplete, it returns the bytes that did arrive, and the refusal for them."""
        seconds = self._context.head_seconds
        try:
            async with asyncio.timeout(seconds):
                return await self._client.read_through(http_head.END_OF_HEAD, http_head.MAX_HEAD_BYTES), None
        except LimitExceeded:
            defect = Refusal(Decision.REQUEST_TOO_LARGE, f"a head may have at most {http_head.MAX_HEAD_BYTES} bytes.")
        except TimeoutError:
            defect = Refusal(Decision.REQUEST_TIMEOUT, f"a head must be whole in {seconds} s.")
        except EOFError:
            defect = Refusal(Decision.MALFORMED_REQUEST, "the request was cut short.")
        return bytes(self._client.buffer[: http_head.MAX_HEAD_BYTES]), defect

    async def _identify(self, head: bytes, defect: Refusal | None) -> tuple[SandboxEntry, ProxyRequest]:
        """Finds the request's destination and sandbox before it refuses a defect, so that the event names both."""
        if line := http_head.request_line(head):
            self._host, self._port = line.host[:_MAX_LOGGED_HOST], line.port
            try:
                self._host = authorise.normalise_host(line.host)
            except Refusal as refusal:
                defect = defect or refusal
        caller = authorise.authenticate(head, self._context.keyring.all)
        if caller and not self._context.registry.is_anothers_address(self.peer, caller.sandbox_id):
            self._entry, self._scope, self._caller = await self._live_entry(caller.sandbox_id), caller.scope, caller
        if defect or not line:
            raise defect or Refusal(Decision.MALFORMED_REQUEST, "send CONNECT HOST:PORT, or a whole http:// URL.")
        if not self._entry:
            raise Refusal(Decision.NO_CREDENTIAL, "send the credential that is in this sandbox's HTTP_PROXY.")
        return self._entry, authorise.parse_request(head, line, self._host)

    async def _live_entry(self, sandbox_id: str) -> SandboxEntry:
        registry = self._context.registry
        entry = registry.find(sandbox_id) or await registry.wait_for(sandbox_id, self._context.grant_seconds)
        if entry is None:
            message = "this gateway does not know the sandbox: it has ended, or the operator is away."
            raise Refusal(Decision.UNKNOWN_SANDBOX, message)
        if entry.events.sealed:
            raise Refusal(Decision.SANDBOX_ENDED, "the sandbox has ended.")
        return entry

    async def _forward(self, request: ProxyRequest, upstream: UpstreamProxy | None, server: Stream) -> None:
        if request.line.is_tunnel:
            self._respond(_ESTABLISHED)  # Before the forwarder starts to count bytes: these are the proxy's own.
        assert self._entry
        tenant, idle_seconds = self._entry.namespace, self._context.idle_seconds
        forwarder = self._forwarder = Forwarder(self._client, server, tenant, idle_seconds, on_idle=self.close)
        if not self._is_own_server and self._must_inspect():
            await self._inspect(request, upstream, forwarder)
            return
        if request.line.is_tunnel:
            await forwarder.tunnel(self._host, self._port, self._context.head_seconds, on_allowed=self._allow)
        else:
            self._allow()
            upstream_fields = upstream.fields if upstream else None
            head = http_head.forwarded_request(request.line, request.host, request.fields, upstream_fields)
            await forwarder.exchange(head, request.body_length, self._respond)
        await forwarder.wait_closed()

    def _must_inspect(self) -> bool:
        assert self._entry
        rules, injections = self._entry.rules(self._scope), self._entry.injections(self._scope)
        return permit.must_inspect(rules, injections, self._host, self._port)

    async def _inspect(self, request: ProxyRequest, upstream: UpstreamProxy | None, forwarder: Forwarder) -> None:
        assert self._entry
        assert self._server
        context, self._has_responded = self._context, True  # From here on, the session answers.
        session = self._session = Session(
            self._client,
            self._server,
            self._host,
            self._port,
            self._entry,
            self._scope,
            context.keychain,
            context.usual_trust,
            self._record_request,
        )
        if request.line.is_tunnel:
            await session.serve_tunnel(is_tls=await forwarder.check_hello(self._host, self._port, context.head_seconds))
        else:
            await session.serve_plain(request, upstream.fields if upstream else None)

    async def _linger(self) -> None:
        """Gives the client a moment to read the response and disconnect."""
        self._release()
        if self._client.closed.is_set():
            return
        self._client.discard()
        self._client.write_eof()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                await self._client.ended.wait()
                self._client.close()
                await self._client.closed.wait()
        self._client.reset()

    def _release(self) -> None:
        """Drops the connection to the server, and frees the sandbox's slot. Safe to call more than once."""
        if self._forwarder:
            self._allow()  # A tunnel whose client never sent a byte has no event yet.
            self._forwarder.cancel_idle_timer()
        if self._server:
            self._server.reset()
        if self._entry:
            self._context.limits.release(self, self._entry)

    def _respond(self, data: bytes) -> None:
        """Sends a response, unless the client has already had one."""
        if not self._has_responded:
            self._has_responded = True
            self._client.write(data)

    def _refuse(self, refusal: Refusal) -> None:
        self._is_decided = True
        self._record(refusal.decision, refusal.subject, refusal.request)
        self._respond(refusal.response())
        self._release()

    def _allow(self) -> None:
        self._decide(Decision.OWN_SERVER if self._is_own_server else Decision.RULE_MATCHED)

    def _decide(self, decision: Decision) -> None:
        """Records the decision, unless the request already has one."""
        if not self._is_decided:
            self._is_decided = True
            self._record(decision)

    def _record_request(self, decision: Decision, request: RequestFacts) -> None:
        self._is_decided = True  # The events of its requests stand for the connection's own.
        self._record(decision, None, request)

    def _record(self, decision: Decision, subject: str | None = None, request: RequestFacts | None = None) -> None:
        host, port = self._host or None, self._port or None
        self._context.decisions.record(decision, self.peer, self._entry, host, port, subject, request)
