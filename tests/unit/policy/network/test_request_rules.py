"""Paths as servers read them, and rules with methods and paths."""

import posixpath
import re
from urllib.parse import unquote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from witnessbox.api.sandbox_spec import EgressRule
from witnessbox.api.short_forms import egress_rule
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.network import egress, hosts, request_paths


def is_allowed(pattern, target):
    try:
        return all(request_paths.matches(pattern, each) for each in request_paths.readings(target.encode()))
    except ValueError:
        return False


@pytest.mark.parametrize(
    ("pattern", "allowed", "refused"),
    [
        (
            "/v1/*",
            "/v1/ /v1/a/b /v1//a /%761/a /v1/a?x=/../b /v1/@team%2fname /v1/.well-known",
            "/v1 /v10/a //v1/a /V1/a /v1%2fa",
        ),
        (
            "/v1/*",
            "/v1/a..b",
            r"/v1/../a /v1/%2e%2E/a /v1/%252e%252e/a /v1/..%2fa /v1/..\a /v1/..;x/a /v1/./a /v1/..%20/a",
        ),
        (
            "/v1/*",
            "/v1/caf%C3%A9",
            "/v1/%c0%ae%c0%ae/a /v1/%u002e%u002e/a /v1/%ef%bc%8e%ef%bc%8e/a /v1/a%00 /v1/%2525252e",
        ),
        ("/a/*/b", "/a/x/b /a/x/b?c", "/a//b /a/x/y/b /a/x%2fy/b /a/;x/b /a/x%3f/b /a/x/b/ /a/x/b;c"),
        ("/*", f"/{'.' * 4000}x /{'%CC%81' * 600}", f"/{'a' * 4096}"),
        ("/", "/ /?a", "// /a"),
        ("/@team*", "/@team%2fname /@team/name", "/@tea /other/@team"),
    ],
    ids=lambda each: each[:20],
)
def test_paths(pattern, allowed, refused):
    assert [each for each in (*allowed.split(), *refused.split()) if is_allowed(pattern, each)] == allowed.split()


STEPS = [
    unquote,
    lambda path: path.replace("\\", "/"),
    lambda path: re.sub(";[^/]*", "", path),
    lambda path: re.sub("/+", "/", path),
    lambda path: path.partition("?")[0],
    lambda path: posixpath.normpath(path) + "/" * path.endswith("/"),
]
PIECES = st.sampled_from(["/", "/", "a", "b", "x", ".", "..", "%2e", "%2f", "%25", "2e", "2f", ";", "%3b", "\\", "%3f"])


@settings(max_examples=500)
@given(
    st.lists(PIECES, max_size=5),
    st.lists(st.sampled_from(STEPS), max_size=4),
    st.sampled_from([("/a/*", ""), ("/a/*/b", "/b")]),
)
@example([".", "%2e"], [unquote, STEPS[-1]], ("/a/*", ""))
def test_however_a_server_reads_an_allowed_path_it_stays_within_the_rule(pieces, steps, rule):
    pattern, end = rule
    if is_allowed(pattern, path := f"/a/{''.join(pieces)}{end}"):
        for step in steps:
            path = step(path)
        assert re.fullmatch("/a/[^/]+/b" if end else "/a/.*", path)


@pytest.mark.parametrize("pattern", ["v1/*", "/a?b", "/a%2fb", "/a//b", "/a/../b", "/a*/b", "/*.whl", "/a/**"])
def test_a_pattern_that_could_mislead_is_refused(pattern):
    with pytest.raises(TerminalError, match=r"egress\[0\]\.paths: .* Write a path such as"):
        egress.rules_of([EgressRule(host="example.org", paths=[pattern])], "egress")


def test_too_many_paths_are_refused_and_in_an_edit_left_out():
    listed = [EgressRule(host=f"{index}.example.org", paths=[f"/{each}" for each in range(16)]) for index in range(5)]
    with pytest.raises(TerminalError, match="more than 64 paths"):
        egress.rules_of(listed, "egress")
    assert (len(list(egress.readable(listed))), egress.unreadable(listed)[0][:2]) == (4, "1 ")


def subsets(*items):
    return st.none() | st.lists(st.sampled_from(items), min_size=1, max_size=2)


RULES = st.lists(
    st.builds(
        EgressRule,
        host=st.sampled_from(["*", "a.example.org"]),
        ports=subsets(80, 443),
        methods=subsets("GET", "post"),
        paths=subsets("/*", "/a/*", "/a/b", "/*/b", "/a*"),
    ),
    max_size=3,
)
REQUESTS = [
    (host, port, method, path)
    for host in ("a.example.org", "b.example.org")
    for port in (80, 443)
    for method in ("GET", "POST", "PUT")
    for path in ("/", "/a", "/a/", "/a/b", "/c/b", "/a/b/c", "/ab")
]


def let_through(rules):
    return {
        (host, port, method, path)
        for host, port, method, path in REQUESTS
        for rule in rules
        if hosts.allows([rule], host, port)
        and method in (rule.methods or [method])
        and any(request_paths.matches(each, path.split("/")) for each in rule.paths or ["/*"])
    }


@given(RULES, RULES)
def test_narrowing_never_adds_a_request_and_keeps_all_that_lies_within(wanted, bound):
    asked, before = egress.rules_of(wanted, ""), egress.rules_of(bound, "")
    within = [rule for rule in asked if not egress.beyond(rule, before)]

    result = egress.narrowed(wanted, before)

    assert let_through(within) <= let_through(result) <= let_through(asked) & let_through(before)
    assert let_through(egress.narrowed(wanted, result)) == let_through(result)


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("get,HEAD example.org", {"host": "example.org", "methods": ["GET", "HEAD"]}),
        ("* *.example.org:8443/v1/*", {"host": "*.example.org", "ports": [8443], "paths": ["/v1/*"]}),
    ],
)
def test_the_short_form(text, rule):
    assert egress_rule(text) == rule


@pytest.mark.parametrize("text", ["GET https://example.org/a", "example.org/a"])
def test_a_url_is_no_short_form(text):
    with pytest.raises(ValueError, match="put their methods first"):
        egress_rule(text)
