"""Parses HTTP heads (the first line and the header fields), and builds the heads that the proxy forwards."""

import base64
import re
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass

import httptools

from witnessbox.gateway.decisions import Decision, Refusal
from witnessbox.policy.network import hosts

MAX_HEAD_BYTES = 32 * 2**10
MAX_FIELDS = 200
# Bare line feeds match too, so that such a head is refused at once and not after a timeout.
END_OF_HEAD = re.compile(rb"\n\r?\n")
HTTP_PORT = 80

Fields = list[tuple[bytes, bytes]]

_REQUEST_LINE = re.compile(rb"([-A-Z_]{1,32}) ([!-~\x80-\xff]+) (HTTP/1\.[01])\r\n")
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] ([1-5][0-9][0-9])( [^\r\n]*)?\r\n")
_AUTHORITY = rb"(?P<host>\[[^\]/?#@]{1,253}\]|[^\[\]:/?#@]{1,1024})"
_TUNNEL_TARGET = re.compile(_AUTHORITY + rb":(?P<port>[0-9]{1,5})(?P<path>)")
_URL_TARGET = re.compile(rb"(?i:http)://" + _AUTHORITY + rb"(:(?P<port>[0-9]{1,5})?)?(?P<path>[/?].*|)")
_CREDENTIAL = re.compile(rb"\nproxy-authorization:[ \t]*basic +([a-z0-9+/=]{1,1024})[ \t]*\r?\n", re.IGNORECASE)
_HOP_BY_HOP = {
    *(b"connection", b"keep-alive", b"te", b"trailer", b"upgrade"),
    *(b"proxy-authenticate", b"proxy-authentication-info", b"proxy-authorization", b"proxy-connection"),
}
FRAMING = {b"content-length", b"transfer-encoding"}


@dataclass(frozen=True)
class RequestLine:
    method: bytes
    host: str  # As the client wrote it, not normalised.
    port: int
    path: bytes
    version: bytes

    @property
    def is_tunnel(self) -> bool:
        return self.method == b"CONNECT"


def credential(head: bytes) -> tuple[str, str] | None:
    """Returns the proxy user and password, even from a malformed head, so that its denial reaches the right record."""
    if found := _CREDENTIAL.search(head):
        with suppress(ValueError):
            user, _, password = base64.b64decode(found[1]).decode("ascii").partition(":")
            return user, password
    return None


def request_line(head: bytes) -> RequestLine | None:
    """Parses the first line, or returns None. httptools would refuse Unicode hosts and unknown methods."""
    line = _REQUEST_LINE.match(head)
    target = line and (_TUNNEL_TARGET if line[1] == b"CONNECT" else _URL_TARGET).fullmatch(line[2])
    if not (line and target and 0 < (port := int(target["port"] or HTTP_PORT)) < 2**16):
        return None
    path = target["path"] if target["path"].startswith(b"/") else b"/" + target["path"]
    return RequestLine(line[1], target["host"].decode(errors="replace"), port, path, line[3])


def origin_line(head: bytes, host: str, port: int) -> RequestLine | None:
    """Parses the first line of a request inside a tunnel, whose target must be a path."""
    line = _REQUEST_LINE.match(head)
    return RequestLine(line[1], host, port, line[2], line[3]) if line and line[2].startswith(b"/") else None


def values(headers: Fields, name: bytes) -> list[bytes]:
    return [value for each, value in headers if each.lower() == name]


def items(headers: Fields, name: bytes) -> list[bytes]:
    """Returns the items of the fields with this name that are lists, in lower case."""
    return [item.strip().lower() for value in values(headers, name) for item in value.split(b",") if item.strip()]


def without(headers: Fields, names: Container[bytes]) -> Fields:
    return [field for field in headers if field[0].lower() not in names]


def status(head: bytes) -> int:
    if line := _STATUS_LINE.match(head):
        return int(line[1])
    raise Refusal(Decision.UNREACHABLE, "the answer is not HTTP.")


def fields(head: bytes) -> Fields:
    if head.count(b"\n") > MAX_FIELDS + 2:
        raise Refusal(Decision.REQUEST_TOO_LARGE, f"a head may have at most {MAX_FIELDS} fields.")
    collector = _FieldCollector()
    with suppress(httptools.HttpParserUpgrade):
        try:
            parser = httptools.HttpRequestParser(collector)
            parser.feed_data(b"POST / HTTP/1.1\r\n" + head.partition(b"\n")[2])
        except httptools.HttpParserError:
            collector.is_complete = False
    if not collector.is_complete:
        raise Refusal(Decision.MALFORMED_REQUEST, "the header fields are malformed.")
    return collector.fields


def body_length(headers: Fields) -> int | None:
    """Returns the length of the body, or None if it is chunked. `fields` has already refused conflicting lengths."""
    codings = [value.lower() for value in values(headers, b"transfer-encoding")]
    if codings and codings != [b"chunked"]:
        raise Refusal(Decision.MALFORMED_REQUEST, "the only transfer coding that the proxy takes is chunked.")
    # Strip leading zeros, because int() refuses a very long string of digits.
    lengths = (int(value.lstrip(b"0") or b"0") for value in values(headers, b"content-length"))
    return None if codings else next(lengths, 0)


def forwarded_request(line: RequestLine, host: str, headers: Fields, upstream_fields: Fields | None) -> bytes:
    """Builds the head for the server, or for the upstream proxy if `upstream_fields` is not None."""
    authority = hosts.authority(host, line.port).removesuffix(f":{HTTP_PORT}").encode()
    target = line.path if upstream_fields is None else b"http://" + authority + line.path
    kept = without(end_to_end(headers), {b"host"})
    added = [*(upstream_fields or ()), (b"Connection", b"close")]
    return join(b" ".join([line.method, target, line.version]), [(b"Host", authority), *kept, *added])


def forwarded_response(head: bytes, *, is_final: bool) -> bytes:
    added = [(b"Connection", b"close")] if is_final else []
    return join(head.partition(b"\r\n")[0], [*end_to_end(fields(head)), *added])


def join(first_line: bytes, headers: Fields) -> bytes:
    return b"\r\n".join([first_line, *(b"%s: %s" % field for field in headers), b"", b""])


def end_to_end(headers: Fields) -> Fields:
    # Keep the framing fields even if Connection lists them, or the server would read the body as a second request.
    return without(headers, _HOP_BY_HOP.union(items(headers, b"connection")) - FRAMING)


class _FieldCollector:
    def __init__(self) -> None:
        self.fields: Fields = []
        self.is_complete = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self.fields.append((name, value.strip(b" \t")))

    def on_headers_complete(self) -> None:
        self.is_complete = True
