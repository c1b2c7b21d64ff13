"""Decides whether a connection must be read, and whether a request on it may pass. No function here does I/O."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from witnessbox.api.sandbox_spec import DEFAULT_PORTS
from witnessbox.gateway.decisions import Decision, Refusal
from witnessbox.gateway.egress import http_head
from witnessbox.gateway.egress.authorise import ProxyRequest, parse_request
from witnessbox.gateway.egress.inspection import placeholders
from witnessbox.policy.network import egress, hosts, request_paths
from witnessbox.wire.messages.core import Rule
from witnessbox.wire.messages.gateway import Injection
from witnessbox.wire.shared.event_buffer import RequestFacts

_HOST_FIELD = re.compile(rb"(\[[^\]]*\]|[^:]*)(?::([0-9]{1,5}))?")
# With these, some servers act on another method or path than that of the request's line.
_OVERRIDES = {b"x-http-method-override", b"x-http-method", b"x-method-override", b"x-original-url", b"x-rewrite-url"}


@dataclass(frozen=True)
class Permit:
    """The credentials that a request gets, and the facts for its audit events."""

    injections: list[Injection]
    facts: list[RequestFacts]  # One for each credential, or one without.


def must_inspect(rules: Sequence[Rule], injections: Sequence[Injection], host: str, port: int) -> bool:
    """For a destination that the rules allow."""
    is_open = hosts.allows((each for each in rules if not each.limits_requests), host, port)
    # What a server has kept of a request on one port, it may show on another. Not every port speaks HTTP, though.
    is_web = port in DEFAULT_PORTS
    return not is_open or any(is_web or hosts.allows(each.rules, host, port) for each in for_host(injections, host))


def for_host(injections: Sequence[Injection], host: str) -> list[Injection]:
    return [each for each in injections if any(rule.host == host for rule in each.rules)]


def parse_in_tunnel(head: bytes, host: str, port: int) -> ProxyRequest:
    """Refuses a request that is not plainly for the tunnel's host, as one server can stand in for many."""
    if (line := http_head.origin_line(head, host, port)) is None or line.is_tunnel:
        raise Refusal(Decision.MALFORMED_REQUEST, f"only HTTP/1.1 requests for a path can go to {host}.")
    request = parse_request(head, line, host)
    named = http_head.values(request.fields, b"host")
    with suppress(ValueError):
        found = _HOST_FIELD.fullmatch(named[0]) if len(named) == 1 else None
        if found and hosts.normalise(found[1].decode()) == host and int(found[2] or port) == port:
            return request
    message = f"a request in a tunnel to {host} needs one Host header, which names that host."
    raise Refusal(Decision.HOST_HEADER_MISMATCH, message, request=RequestFacts(method=line.method.decode()))


def judge(request: ProxyRequest, rules: Sequence[Rule], injections: Sequence[Injection], *, is_tls: bool) -> Permit:
    """A request with a placeholder must fit that credential's rules. Any other must fit one of `rules`."""
    line = request.line
    if b"#" in line.path or (request.body_length is None and line.version == b"HTTP/1.0"):
        raise Refusal(Decision.MALFORMED_REQUEST, "a request cannot have a fragment or, in HTTP/1.0, chunks.")
    own = (each for each in injections if hosts.allows(each.rules, request.host, line.port))
    used = [each for each in own if placeholders.is_in(request.fields, each)]
    for each in used:
        if not (is_tls or hosts.allows(each.plain_rules, request.host, line.port)):
            message = f"the credential {each.name} does not travel unencrypted. Use https://."
            raise Refusal(Decision.REQUEST_NOT_ALLOWED, message, request=RequestFacts(each.name, line.method.decode()))
    facts = [_match(request, each.rules if is_tls else each.plain_rules, each.name) for each in used]
    return Permit(used, facts or [_match(request, rules, None)])


def _match(request: ProxyRequest, rules: Sequence[Rule], credential: str | None) -> RequestFacts:
    method, problem = request.line.method.decode(), "this request fits none of"
    listed = [each for each in rules if hosts.allows([each], request.host, request.line.port)]
    fitting = [each for each in listed if each.methods is None or method in each.methods]
    if any(name.lower().replace(b"_", b"-") in _OVERRIDES for name, _ in request.fields):
        fitting = [each for each in fitting if not each.limits_requests]
        problem = "a header that overrides the method or the path cannot be checked against"
    readings: list[request_paths.Segments] = []
    try:
        readings = request_paths.readings(request.line.path) if any(each.paths for each in fitting) else []
    except ValueError as error:
        fitting, problem = (
            [each for each in fitting if not each.paths],
            f"a path that {error} cannot be checked against",
        )
    for rule in fitting:
        if rule.paths is None or any(
            all(request_paths.matches(path, each) for each in readings) for path in rule.paths
        ):
            return RequestFacts(credential, method, egress.describe([rule]))
    whose = f"the rules of the credential {credential}" if credential else "this sandbox's rules for the host"
    facts = RequestFacts(credential, method, egress.describe(listed))
    raise Refusal(Decision.REQUEST_NOT_ALLOWED, f"{problem} {whose}: {facts.rule}", request=facts)
