"""Decides who sent a request, and whether its sandbox's rules allow the destination. No function here does I/O."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from witnessbox.gateway.decisions import Decision, Refusal
from witnessbox.gateway.egress import http_head
from witnessbox.gateway.egress.http_head import HTTP_PORT
from witnessbox.gateway.egress.sni import TLS_PORT
from witnessbox.policy.network import hosts
from witnessbox.serving.keys import Keys
from witnessbox.wire.messages.core import Rule
from witnessbox.wire.shared.pod_layout import ECHO_HOST
from witnessbox.wire.transport.handshake import same


@dataclass(frozen=True)
class Caller:
    sandbox_id: str  # Opaque: the proxy only compares it with the ids of grants.
    scope: str  # Selects one of the grant's lists of rules.
    keys: Keys  # Those of its pod.


@dataclass(frozen=True)
class ProxyRequest:
    """A well-formed request."""

    line: http_head.RequestLine
    host: str  # Normalised. This spelling is the one that is checked, resolved and forwarded.
    fields: http_head.Fields
    body_length: int | None  # None for a chunked body.


def authenticate(head: bytes, keys: Iterable[Keys]) -> Caller | None:
    """Returns the caller if the head has the right password, by any of `keys`, for a user SANDBOX-ID.SCOPE."""
    user, password = http_head.credential(head) or ("", "")
    sandbox_id, _, scope = user.rpartition(".")
    right = next((each for each in keys if same(password, each.proxy_password(user))), None)
    return Caller(sandbox_id, scope, right) if sandbox_id and right else None


def normalise_host(text: str) -> str:
    try:
        return hosts.normalise(text)
    except ValueError as error:
        raise Refusal(Decision.INVALID_HOST, f"the host {error}.") from None


def parse_request(head: bytes, line: http_head.RequestLine, host: str) -> ProxyRequest:
    """Parses the header fields, and refuses a request that cannot be forwarded safely."""
    fields = http_head.fields(head)
    body_length = http_head.body_length(fields)
    if line.method == b"TRACE":  # An upstream proxy would echo the gateway's credential.
        raise Refusal(Decision.MALFORMED_REQUEST, "the proxy does not pass on TRACE.")
    return ProxyRequest(line, host, fields, body_length)


def check_destination(rules: Sequence[Rule], host: str, port: int) -> Decision:
    """Returns ECHO or RULE_MATCHED, or raises a refusal that tells the caller how to allow the destination."""
    if host == ECHO_HOST:  # The proxy answers this name itself. No rule may send it to a resolver.
        if port == HTTP_PORT:
            return Decision.ECHO
        raise Refusal(Decision.PORT_NOT_ALLOWED, f"{ECHO_HOST} answers on port {HTTP_PORT} alone.")
    if hosts.allows(rules, host, port):
        return Decision.RULE_MATCHED
    authority = hosts.authority(host, port)
    is_listed = any(hosts.covers(rule.host, host) for rule in rules)
    option = host if port in (HTTP_PORT, TLS_PORT) and ":" not in host else authority
    raise Refusal(
        Decision.PORT_NOT_ALLOWED if is_listed else Decision.HOST_NOT_ALLOWED,
        f'this sandbox may not reach {authority}. To allow it, add {{host: "{host}", ports: [{port}]}} to spec.egress '
        f"(spec.sandbox.egress in a WitnessRun), or pass --allow {option}.",
    )
