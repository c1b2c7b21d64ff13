"""Turns the egress lists of specs into normalised rules, and compares and intersects them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox_spec import DEFAULT_PORTS, GIT_URL, GIT_URL_ADVICE, EgressRule, GitSource
from witnessbox.api.status import OpenHost
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.network import hosts, request_paths
from witnessbox.policy.quoting import quoted
from witnessbox.wire.messages.core import Rule

# These keep the comparison of two lists quick.
_MAX_PATHS = 64
_MAX_RULES_IN_FORCE = 256
_ANY: Sequence[str | None] = [None]


def rules_of(listed: Iterable[EgressRule] | None, field: str) -> list[Rule]:
    """Normalises an egress list. Raises TerminalError, naming `field`, for a host or a path that is not valid."""
    rules = [rule_of(each, f"{field}[{index}]") for index, each in enumerate(listed or ())]
    if sum(len(each.paths or ()) for each in rules) > _MAX_PATHS:
        message = f"{field}: its rules have more than {_MAX_PATHS} paths in all. Join some of them with a *."
        raise TerminalError(Reason.INVALID_SPEC, message)
    return rules


def rule_of(listed: EgressRule, field: str, default_ports: Sequence[int] = DEFAULT_PORTS) -> Rule:
    rule = _rule(listed.host, listed.ports or default_ports, field)
    rule.methods = listed.methods and sorted({each.upper() for each in listed.methods})
    rule.paths = listed.paths and sorted({_path(each, f"{field}.paths") for each in listed.paths})
    return rule


def git_rule(git: GitSource, field: str) -> Rule:
    """The host and port that a clone needs. Raises TerminalError if the URL cannot be used."""
    if space := re.search(r"\s", git.url):
        raise TerminalError(
            Reason.INVALID_SPEC,
            f"{field}: character {space.start() + 1} is a space (U+{ord(space[0]):04X}), which may be invisible. "
            "Remove it.",
        )
    if not re.fullmatch(GIT_URL, git.url):
        raise TerminalError(Reason.INVALID_SPEC, f"{field}: {GIT_URL_ADVICE}.")
    try:
        url = urlsplit(git.url)
        host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    except ValueError as error:
        raise TerminalError(Reason.INVALID_SPEC, f"{field}: {quoted(git.url)} is not a URL ({error}).") from error
    return _rule(host, [port], field)


def beyond(rule: Rule, ceiling: Sequence[Rule]) -> int | None:
    """The first of the rule's ports on which it allows more than the ceiling, or None if it lies within that."""
    rules_by_path = {
        path: [each for each in ceiling if hosts.covers(each.host, rule.host) and _has_path(each, path)]
        for path in rule.paths or _ANY
    }
    refused = {
        port
        for fitting in rules_by_path.values()
        for method in rule.methods or _ANY
        for port in set(rule.ports).difference(*(each.ports for each in fitting if _has_method(each, method)))
    }
    return next((port for port in rule.ports if port in refused), None)


def narrowed(wanted: Iterable[EgressRule] | None, before: Sequence[Rule]) -> list[Rule]:
    """The intersection of both lists. With it, no edit can widen a live sandbox's egress, not even an edit that removes
    the list and so falls back to the class's default."""
    ports: dict[tuple[str, tuple[str, ...], tuple[str, ...]], set[int]] = {}
    for rule in readable(wanted):
        parts = filter(None, (_intersection(rule, old) for old in before)) if beyond(rule, before) else [rule]
        for part in parts:
            ports.setdefault((part.host, tuple(part.methods or ()), tuple(part.paths or ())), set()).update(part.ports)
    return [
        Rule(host, sorted(open_ports), list(methods) or None, list(paths) or None)
        for (host, methods, paths), open_ports in sorted(ports.items())[:_MAX_RULES_IN_FORCE]
    ]


def open_hosts(rules: Iterable[Rule]) -> list[OpenHost]:
    return [OpenHost(**vars(rule)) for rule in rules]


def rules_in(status_list: Iterable[OpenHost] | None) -> list[Rule]:
    return [Rule(each.host, each.ports, each.methods, each.paths) for each in status_list or ()]


def destinations(rules: Iterable[Rule]) -> list[Rule]:
    """The hosts and ports alone, which is all that a pod needs to know."""
    return [Rule(rule.host, rule.ports) for rule in rules]


def describe(rules: Iterable[Rule]) -> str:
    return " ".join(f"{rule.host}:{','.join(map(str, rule.ports))}{_requests_of(rule)}" for rule in rules) or "none"


def readable(listed: Iterable[EgressRule] | None) -> Iterator[Rule]:
    """Like `rules_of`, but leaves out the entries that are not valid."""
    paths = 0
    for each in listed or ():
        # A mistake in an edit to a live sandbox allows nothing, and should not end the sandbox.
        with suppress(TerminalError):
            rule = rule_of(each, "")
            if rule.paths is None or (paths := paths + len(rule.paths)) <= _MAX_PATHS:
                yield rule


def unreadable(listed: Sequence[EgressRule] | None) -> list[str]:
    """Says how many rules with paths `readable` leaves out, if any."""
    missing = sum(bool(each.paths) for each in listed or ()) - sum(bool(each.paths) for each in readable(listed))
    return [f"{missing} of the rules with paths, for a wrong host or path or too many paths"] if missing else []


def _intersection(one: Rule, other: Rule) -> Rule | None:
    """Of two paths, it keeps the narrower. Two that merely overlap give nothing."""
    host = one.host if hosts.covers(other.host, one.host) else other.host
    if not (hosts.covers(one.host, host) and (ports := set(one.ports) & set(other.ports))):
        return None
    sides = (one, other), (other, one)
    methods = {each for own, rest in sides for each in own.methods or () if _has_method(rest, each)}
    paths = {each for own, rest in sides for each in own.paths or () if _has_path(rest, each)}
    if (not methods and (one.methods or other.methods)) or (not paths and (one.paths or other.paths)):
        return None
    return Rule(host, sorted(ports), sorted(methods) or None, sorted(paths) or None)


def _has_method(rule: Rule, method: str | None) -> bool:
    """None stands for every method."""
    return rule.methods is None or method in rule.methods


def _has_path(rule: Rule, pattern: str | None) -> bool:
    """None stands for every path."""
    return rule.paths is None or bool(pattern and any(request_paths.covers(each, pattern) for each in rule.paths))


def _requests_of(rule: Rule) -> str:
    return f"[{' '.join([','.join(rule.methods or '*'), *(rule.paths or ())])}]" if rule.limits_requests else ""


def _path(pattern: str, field: str) -> str:
    try:
        return request_paths.check_pattern(pattern)
    except ValueError as error:
        message = f"{field}: {quoted(pattern)} {error}. Write a path such as /v1/* or /repos/*/pulls."
        raise TerminalError(Reason.INVALID_SPEC, message) from error


def _rule(host: str, ports: Iterable[int], field: str) -> Rule:
    try:
        return Rule(hosts.normalise_pattern(host), list(ports))
    except ValueError as error:
        raise TerminalError(
            Reason.INVALID_SPEC, f"{field}: {quoted(host)} {error}. Write a host such as example.org or *.example.org."
        ) from error
