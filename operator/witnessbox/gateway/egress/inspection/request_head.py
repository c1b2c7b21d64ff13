"""Writes the head of a request that the proxy has read, as the server is to see it."""

from dataclasses import dataclass

from witnessbox.gateway.egress import http_head
from witnessbox.gateway.egress.authorise import ProxyRequest
from witnessbox.gateway.egress.http_head import HTTP_PORT, Fields
from witnessbox.gateway.egress.sni import TLS_PORT
from witnessbox.policy.network import hosts

WEBSOCKET = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
CLOSE = [(b"Connection", b"close")]

_TAKE_A_BODY = {b"POST", b"PUT", b"PATCH"}
_NAME_A_HOST = {b"host", b"forwarded", b"x-forwarded-host", b"x_forwarded_host", b"x-host"}
# With these, a value could come back in parts, compressed, or in another character set.
_HIDE_A_VALUE = {
    b"range",
    b"if-range",
    b"request-range",
    b"accept-encoding",
    b"accept-charset",
    b"sec-websocket-extensions",
}


@dataclass(frozen=True)
class Outgoing:
    fields: Fields
    is_websocket: bool
    is_last: bool  # No request may follow it on this connection.


def outgoing(request: ProxyRequest, *, is_tls: bool, is_scrubbed: bool, is_only: bool) -> Outgoing:
    """`is_only` is for a request that came outside a tunnel, and so has its connection to itself."""
    line, options = request.line, http_head.items(request.fields, b"connection")
    asks_upgrade = b"upgrade" in options and http_head.items(request.fields, b"upgrade") == [b"websocket"]
    is_websocket = asks_upgrade and line.method == b"GET" and request.body_length == 0
    # Some servers ignore a body where they expect none, and would read it as a next request that nobody has judged.
    has_odd_body = request.body_length != 0 and line.method not in _TAKE_A_BODY
    is_last = is_only or has_odd_body or b"close" in options or line.version == b"HTTP/1.0"
    authority = hosts.authority(request.host, line.port).removesuffix(f":{TLS_PORT if is_tls else HTTP_PORT}")
    kept = http_head.without(http_head.end_to_end(request.fields), _NAME_A_HOST)
    if is_scrubbed:
        kept = [*http_head.without(kept, _HIDE_A_VALUE), (b"Accept-Encoding", b"identity")]
    connection = WEBSOCKET if is_websocket else CLOSE if is_last else []
    return Outgoing([(b"Host", authority.encode()), *kept, *connection], is_websocket, is_last)
