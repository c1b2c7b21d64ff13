import pytest

from unit.support.gateway_rig import HOST, KEYS, credential
from witnessbox.gateway.decisions import Refusal
from witnessbox.gateway.egress import authorise, http_head, sni
from witnessbox.gateway.egress.authorise import Caller
from witnessbox.serving.keys import Keys
from witnessbox.wire.messages.core import Rule
from witnessbox.wire.shared.pod_layout import ECHO_HOST

OTHER_KEYS = Keys(b"o" * 32)
RULES = [Rule(HOST, [443]), Rule("*.files.example.org", [80, 8080])]


def head(fields="", method="POST"):
    return f"{method} http://{HOST}/ HTTP/1.1\r\n{fields}\r\n".encode()


@pytest.mark.parametrize(
    ("login", "keys", "caller"),
    [
        (credential("uid.sandbox"), [KEYS], Caller("uid", "sandbox", KEYS)),
        (credential("uid-2.workspace"), [KEYS], Caller("uid-2", "workspace", KEYS)),
        (credential("with.dots.sandbox"), [KEYS], Caller("with.dots", "sandbox", KEYS)),
        (credential("uid.sandbox"), [OTHER_KEYS, KEYS], Caller("uid", "sandbox", KEYS)),
        (credential("uid.sandbox"), [OTHER_KEYS], None),
        (credential("uid.workspace", KEYS.proxy_password("uid.sandbox")), [KEYS], None),
        (credential("uid-1.sandbox", KEYS.proxy_password("uid.sandbox")), [KEYS], None),
        (credential("no-scope"), [KEYS], None),
        (credential(".sandbox"), [KEYS], None),
        ("", [KEYS], None),
    ],
    ids=range(10),
)
def test_a_password_is_good_for_one_id_and_scope_while_its_key_is_kept(login, keys, caller):
    assert authorise.authenticate(head(login), keys) == caller


@pytest.mark.parametrize(
    ("rules", "host", "port", "decision"),
    [
        (RULES, HOST, 443, "RuleMatched"),
        (RULES, "a.files.example.org", 8080, "RuleMatched"),
        (RULES, HOST, 80, "PortNotAllowed"),
        (RULES, "a.files.example.org", 443, "PortNotAllowed"),
        (RULES, "files.example.org", 80, "HostNotAllowed"),
        (RULES, f"a.{HOST}", 443, "HostNotAllowed"),
        ([], HOST, 443, "HostNotAllowed"),
        ([], ECHO_HOST, 80, "Echo"),
        ([Rule("*", [80, 443])], ECHO_HOST, 80, "Echo"),
        ([Rule("*", [80, 443])], ECHO_HOST, 443, "PortNotAllowed"),
    ],
)
def test_a_destination_needs_one_rule_with_both_its_host_and_its_port(rules, host, port, decision):
    try:
        decided = authorise.check_destination(rules, host, port)
    except Refusal as refusal:
        decided = refusal.decision
        assert decided.action == "BLOCKED"
    else:
        assert decided.action == "ALLOWED"
    assert decided == decision


@pytest.mark.parametrize(
    ("host", "port", "option"),
    [(HOST, 443, HOST), (HOST, 80, HOST), (HOST, 22, f"{HOST}:22"), ("2001:db8::1", 443, "[2001:db8::1]:443")],
)
def test_a_refusal_gives_the_option_that_would_allow_the_destination(host, port, option):
    with pytest.raises(Refusal) as raised:
        authorise.check_destination([], host, port)
    assert str(raised.value).endswith(f"--allow {option}.")


@pytest.mark.parametrize(
    ("method", "fields", "length_or_refusal"),
    [
        ("GET", "", 0),
        ("POST", "Content-Length: 007\r\n", 7),
        ("POST", "Transfer-Encoding: chunked\r\n", None),
        ("POST", "Transfer-Encoding: gzip, chunked\r\n", "MalformedRequest"),
        ("TRACE", "", "MalformedRequest"),
    ],
)
def test_a_request_is_forwarded_only_if_the_end_of_its_body_is_certain(method, fields, length_or_refusal):
    request = head(fields, method)
    try:
        found = authorise.parse_request(request, http_head.request_line(request), HOST).body_length
    except Refusal as refusal:
        found = refusal.decision
    assert found == length_or_refusal


@pytest.mark.parametrize(
    ("port", "first_bytes", "is_checked"),
    [(443, b"GET", True), (443, b"", False), (8443, b"\x16", True), (8443, b"\x15", True), (22, b"SSH-2.0", False)],
)
def test_a_server_name_is_required_on_the_tls_port_and_wherever_tls_begins(port, first_bytes, is_checked):
    assert sni.must_be_checked(port, first_bytes) is is_checked
