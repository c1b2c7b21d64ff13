"""The real proxy between a client and a server that the test plays, byte by byte."""

import base64
import gzip
import http.client
import socket
import ssl
import threading
import zlib
from contextlib import suppress

import pytest

from unit.support.gateway_rig import HOST, certificate, credential, read_all, read_head, status, until
from witnessbox.gateway.egress.inspection import scrubber, websocket
from witnessbox.gateway.egress.inspection.permit import must_inspect
from witnessbox.wire.messages.core import Rule
from witnessbox.wire.messages.gateway import Injection

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"
UPGRADE = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"
SWITCH = b"HTTP/1.1 101 Switching Protocols\r\n" + UPGRADE


def answer_of(client, method="GET"):
    (answer := http.client.HTTPResponse(client, method=method)).begin()
    return answer


def sized(body, fields=b""):
    return b"%s%sContent-Length: %d\r\n\r\n%s" % (OK, fields, len(body), body)


def in_chunks(*pieces):
    return b"".join(b"%x\r\n%s\r\n" % (len(each), each) for each in pieces)


def exactly(connection, size):
    data = b""
    while len(data) < size:
        data += (piece := connection.recv(size - len(data)))
        assert piece
    return data


def facts(opened):
    return [(each.reason, each.credential, each.method) for each in opened.rig.events()]


def test_only_its_own_header_gets_the_value_on_each_request_of_a_kept_connection(opened):
    mark = opened.placeholder
    hiding = b"Range: bytes=0-3\r\nAccept-Encoding: br\r\nX-Forwarded-Host: other.example.org\r\n"
    client, server, head = opened.request(b"POST /v1/" + mark, b"%sOther: %s\r\n%s" % (hiding, mark, CHUNKED[:-2]))
    client.sendall(in_chunks(mark) + b"0\r\nAuthorization: %s\r\n\r\n" % mark + opened.head())

    assert head.decode().split("\r\n") == [
        f"POST /v1/{mark.decode()} HTTP/1.1",
        f"Host: {HOST}:{opened.rig.port}",
        f"Authorization: Bearer {opened.value.decode()}",
        f"Other: {mark.decode()}",
        *("Transfer-Encoding: chunked", "Accept-Encoding: identity", "", ""),
    ]
    assert read_head(server) == in_chunks(mark) + b"0\r\n\r\n"
    opened.store(b"\xef\xbb\xbfsk-the-next-value\r\n")
    server.sendall(sized(b"first"))
    assert b"Bearer sk-the-next-value\r\n" in read_head(server)
    server.sendall(sized(opened.value + b" sk-the-next-value", b"Connection: close\r\n"))
    assert read_all(client).endswith(b"\r\n\r\n%s %s" % (mark, mark))
    assert facts(opened) == [("CredentialUsed", "api", "POST"), ("CredentialUsed", "api", "GET")]


def test_basic_authentication_is_filled_in_and_its_echo_is_what_the_client_sent(opened):
    sent, real = (base64.b64encode(b"me:" + each) for each in (opened.placeholder, opened.value))
    client, server, head = opened.request(token=b"basic " + sent)
    server.sendall(OK + CHUNKED + in_chunks(real[:-2], real[-2:]) + b"0\r\n\r\n")
    assert (b"Basic " + real in head, answer_of(client).read()) == (True, sent)

    client.sendall(opened.head(token=b"none"))  # The server has kept it for a later request.
    read_head(server)
    server.sendall(sized(real))
    assert opened.placeholder in answer_of(client).read()


ECHOES = {
    "a header": lambda value: sized(b"", b"Echo: %s\r\n" % value),
    "the status line": lambda value: b"HTTP/1.1 401 %s\r\nContent-Length: 0\r\n\r\n" % value,
    "an interim answer": lambda value: b"HTTP/1.1 103 Early Hints\r\nLink: %s\r\n\r\n%s" % (value, sized(b"")),
    "a body": sized,
    "a large body": lambda value: sized(bytes(2**19 - 3) + value),
    "a byte in each chunk": lambda value: OK + CHUNKED + in_chunks(*map(bytes, zip(value))) + b"0\r\n\r\n",
    "a body until the end": lambda value: b"HTTP/1.0 200 OK\r\n\r\n" + value,
    "gzip": lambda value: sized(gzip.compress(value), b"Content-Encoding: GZIP\r\n"),
    "two members": lambda value: sized(
        gzip.compress(value[:9]) + gzip.compress(value[9:]), b"Content-Encoding: gzip\r\n"
    ),
    "deflate": lambda value: sized(zlib.compress(bytes(2**20) + value), b"Content-Encoding: deflate\r\n"),
    "JSON": lambda value: sized(value.replace(b"/", b"\\/")),
    "JSON from .NET": lambda value: sized(value.replace(b"+", b"\\u002B")),
    "a URL in lower case": lambda value: sized(value.replace(b"/", b"%2f").replace(b"+", b"%2b")),
    "a URL": lambda value: sized(b"", b"Location: /?key=%s\r\n" % value.replace(b"/", b"%2F").replace(b"+", b"%2B")),
}


def echoed(opened, form):
    client, server, _ = opened.request(b"GET /", b"Connection: close\r\n")

    def send():
        server.sendall(ECHOES[form](opened.value))
        with suppress(OSError):
            server.unwrap()

    sending = threading.Thread(target=send)
    sending.start()
    head, _, body = read_all(client).partition(b"\r\n\r\n")
    sending.join()
    return head + (b"".join(body.split(b"\r\n")[1::2]) if b"chunked" in head else body)


@pytest.mark.parametrize("form", ECHOES)
def test_an_echo_shows_the_placeholder(opened, form):
    received = echoed(opened, form)
    assert (opened.placeholder in received, b"0123456789" in received) == (True, False)


@pytest.mark.parametrize("form", ECHOES)
def test_without_the_scrubber_each_of_those_shows_the_value(opened, form, monkeypatch):
    monkeypatch.setattr(scrubber._Stage, "replace", lambda _, data: data)
    assert b"0123456789" in echoed(opened, form)


@pytest.mark.parametrize(
    "answer",
    [
        sized(b"x", b"Content-Encoding: br\r\n"),
        sized(b"x", b"Content-Encoding: gzip\r\nContent-Encoding: gzip\r\n"),
        sized(b"x").replace(b"200", b"206"),
        sized(b"x", b"Transfer-Encoding: chunked\r\n"),
        sized(b"x", b"Content-Length: 2\r\n"),
        OK + b"Transfer-Encoding: gzip, chunked\r\n\r\n",
        SWITCH + b"\r\n",
    ],
)
def test_an_answer_that_cannot_be_checked_is_refused(opened, answer):
    client, server, _ = opened.request()
    server.sendall(answer)
    assert status(read_all(client)) == 502
    assert facts(opened)[-1][0] == "AnswerUnreadable"


@pytest.mark.parametrize("start", [CHUNKED + b"ff\r\n", b"Content-Length: 999999\r\n\r\n", b"\r\n"])
def test_an_answer_that_is_cut_short_gives_no_part_of_the_value_and_does_not_look_whole(opened, start):
    client, server, _ = opened.request()
    server.sendall(OK + start + b"begun\n" + opened.value[:-1])
    answer = answer_of(client)
    assert answer.read(6) == b"begun\n"
    server.close()
    with pytest.raises((http.client.IncompleteRead, OSError)) as caught:
        answer.read()
    assert not getattr(caught.value, "partial", b"")


def test_an_event_is_passed_on_before_the_next_is_sent_and_a_withdrawn_credential_ends_the_stream(opened):
    client, server, _ = opened.request()
    server.sendall(OK + CHUNKED + in_chunks(b"data: %s\n\n" % opened.value))
    answer = answer_of(client)
    assert answer.readline() == b"data: %s\n" % opened.placeholder
    opened.rig.grant(HOST)
    assert (read_all(server), facts(opened)[-1][0]) == (b"", "Revoked")


def test_a_stream_that_is_open_is_scrubbed_of_a_rotated_value_too(opened):
    client, server, _ = opened.request()
    server.sendall(OK + CHUNKED)
    answer = answer_of(client)
    opened.store(b"sk-the-next-value")
    server.sendall(in_chunks(b"sk-the-next-value\n"))
    assert answer.readline() == opened.placeholder + b"\n"


def test_a_stream_that_is_not_scrubbed_ends_when_its_host_gets_a_credential(opened):
    opened.rig.grant(rules={"sandbox": [Rule(HOST, [opened.rig.port], ["GET"])]})
    _, server, _ = opened.request(token=b"none")
    opened.grant()
    assert (read_all(server), facts(opened)[-1][0]) == (b"", "Revoked")


@pytest.mark.parametrize(("port", "is_inspected"), [(8443, True), (443, True), (80, True), (22, False)])
def test_the_web_ports_of_a_credentials_host_are_read_too(port, is_inspected):
    injection = Injection("api", "", "", "", [Rule(HOST, [8443])], [])
    assert must_inspect([Rule(HOST, [port])], [injection], HOST, port) is is_inspected


def test_what_follows_the_end_of_tls_is_not_kept(opened):
    client, server, _ = opened.request()
    (connection,) = opened.rig.registry.find("a").connections
    client.setblocking(False)
    with suppress(ssl.SSLWantReadError):
        client.unwrap()
    client.setblocking(True)
    assert server.recv(1) == b""
    for _ in range(64):
        socket.socket.sendall(client, bytes(2**18))
    assert opened.rig.in_loop(lambda: connection._client._tls._incoming.pending) == 0


def test_a_tunnel_that_was_not_opened_ends_when_its_host_gets_a_rule_on_requests(opened):
    rig = opened.rig
    rig.grant(HOST)
    client, server = rig.tunnel()
    client.sendall(b"x")
    assert server.recv(1) == b"x"
    rig.grant(rules={"sandbox": [Rule(HOST, [rig.port], ["GET"])]})
    assert (read_all(client), rig.reasons()[-1]) == (b"", "BLOCKED Revoked")


def test_without_a_credential_an_answer_passes_as_it_is(opened):
    opened.rig.grant(rules={"sandbox": [Rule(HOST, [opened.rig.port], ["GET"])]})
    client, server, head = opened.request(fields=b"Range: bytes=0-3\r\n")
    server.sendall(answer := sized(b"part", b"Content-Encoding: br\r\n").replace(b"200", b"206"))
    assert (b"Range" in head, opened.value in head, exactly(client, len(answer))) == (True, False, answer)
    assert facts(opened) == [("RuleMatched", None, "GET")]


def test_head_and_an_interim_answer_keep_the_connection_in_step(opened):
    client, server, _ = opened.request(b"HEAD /")
    server.sendall(head := OK + b"Content-Length: 5\r\n\r\n")
    assert read_head(client) == head
    client.sendall(opened.head(b"PUT /", b"Expect: 100-continue\r\nContent-Length: 2\r\n"))
    read_head(server)
    server.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    assert status(read_head(client)) == 100
    client.sendall(b"ab")
    assert exactly(server, 2) == b"ab"
    server.sendall(sized(b"stored"))
    assert answer_of(client).read() == b"stored"
    server.close()
    assert read_all(client) == b""
    until(lambda: not opened.rig.registry.find("a").connections)


def test_an_answer_before_the_end_of_the_body_arrives_and_ends_the_connection(opened):
    client, server, _ = opened.request(b"PUT /", b"Content-Length: 999999\r\n")
    server.sendall(sized(b"too large"))
    assert read_all(client).endswith(b"too large")


def test_a_client_that_leaves_is_passed_on(opened):
    client, server, _ = opened.request()
    client.close()
    assert read_all(server) == b""


def test_a_body_on_a_get_is_the_connections_last_request(opened):
    _, _, head = opened.request(b"GET /", b"Content-Length: 30\r\n")
    assert b"Connection: close\r\n" in head


@pytest.mark.parametrize(
    ("line", "fields", "code", "reason"),
    [
        (b"DELETE /v1/a", b"", 403, "RequestNotAllowed"),
        (b"GET /v1/../admin", b"", 403, "RequestNotAllowed"),
        (b"GET /v1/a", b"X-HTTP-Method-Override: DELETE\r\n", 403, "RequestNotAllowed"),
        (b"GET /v1/a", b"X_Original_URL: /admin\r\n", 403, "RequestNotAllowed"),
        (b"GET /v1/a", b"Host: other.example.org\r\n", 403, "HostHeaderMismatch"),
        (b"GET https://other.example.org/v1/a", b"", 400, "MalformedRequest"),
        (b"GET /v1/a#/../..", b"", 400, "MalformedRequest"),
        (b"TRACE /v1/a", b"", 400, "MalformedRequest"),
        (b"GET /v1/a", b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n", 400, "MalformedRequest"),
        (b"GET /v1/a", b"Content-Length: 1\r\nContent-Length: 2\r\n", 400, "MalformedRequest"),
        (b"GET /v1/a", b"A: b\r\n Host: other.example.org\r\n", 400, "MalformedRequest"),
        (b"GET /v1/a", b"A: b\nHost: other.example.org\r\n", 400, "MalformedRequest"),
        (b"GET /v1/a", b"A: " + b"a" * 40000 + b"\r\n", 431, "RequestTooLarge"),
    ],
    ids=lambda each: str(each)[:50],
)
def test_a_refused_request_sends_the_server_nothing(opened, line, fields, code, reason):
    opened.grant(HOST, methods=["GET"], paths=["/v1/*"])  # The sandbox's own rule allows all, but not with the value.
    client, server = opened.connect()
    client.sendall(opened.head(line, fields))
    assert (status(read_all(client)), read_all(server)) == (code, b"")
    assert [each[0] for each in facts(opened)] == [reason]


@pytest.mark.parametrize("fault", ["another name", "another authority"])
def test_a_server_whose_certificate_fails_gets_nothing(opened, tmp_path, fault):
    opened.files = certificate(tmp_path, "DNS:other.example.org" if fault == "another name" else f"DNS:{HOST}")
    if fault == "another name":
        opened.grant()
    client, server = opened.connect()
    client.sendall(opened.head())
    with pytest.raises(OSError):
        opened.secure(server)
    assert status(read_all(client)) == 502
    assert facts(opened) == [("CertificateNotTrusted", "api", "GET")]


def test_a_client_that_does_not_trust_the_proxy_leaves_an_event_that_says_so(opened):
    client, _ = opened.rig.tunnel()
    with pytest.raises(ssl.SSLCertVerificationError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(client, server_hostname=HOST)
    assert "the proxy's CA" in until(opened.rig.events)[0].subject


@pytest.mark.parametrize("is_tunnel", [False, True])
def test_the_value_travels_unencrypted_only_where_that_is_allowed(opened, is_tunnel):
    rig = opened.rig

    def send():
        if not is_tunnel:
            return rig.send(
                f"GET http://{HOST}:{rig.port}/", f"Authorization: {opened.placeholder.decode()}\r\n"
            ), rig.accept()
        client, server = rig.tunnel()
        client.sendall(opened.head())
        return client, server

    client, server = send()
    assert (status(read_all(client)), read_all(server)) == (403, b"")
    opened.grant(is_plain=True)
    client, server = send()
    assert opened.value in read_head(server)
    server.sendall(sized(opened.value))
    assert answer_of(client).read() == opened.placeholder


def test_the_sidecar_gets_no_credential(opened):
    assert status(opened.rig.ask(f"CONNECT {HOST}:{opened.rig.port}", login=credential("a.workspace"))) == 403


def test_websocket_messages_are_scrubbed_across_fragments_and_in_control_frames(opened):
    value, frame = opened.value, websocket.frame
    client, server, head = opened.request(fields=UPGRADE + b"Sec-WebSocket-Extensions: permessage-deflate\r\n")
    assert (UPGRADE in head, b"deflate" in head) == (True, False)
    server.sendall(SWITCH + b"\r\n" + frame(0x01, b"a\n" + value[:9]) + frame(0x89, value) + frame(0x80, value[9:]))
    assert status(read_head(client)) == 101
    expected = frame(0x01, b"a\n") + frame(0x89, opened.placeholder) + frame(0x80, opened.placeholder)
    assert exactly(client, len(expected)) == expected
    client.sendall(b"anything")
    assert exactly(server, 8) == b"anything"

    server.sendall(frame(0x82, bytes(2**18 - 5) + value))
    expected = frame(0x02, bytes(2**18 - 5)) + frame(0x80, opened.placeholder)
    assert exactly(client, len(expected)) == expected
    server.sendall(frame(0xC1, b"compressed"))
    assert read_all(client) == b""


@pytest.mark.parametrize("body", [bytes(2**26), gzip.compress(bytes(2**26))], ids=["plain", "compressed"])
def test_a_client_that_does_not_read_holds_up_the_server(opened, body):
    client, server, _ = opened.request()
    server.settimeout(0.5)
    with suppress(TimeoutError):
        server.sendall(sized(body, b"Content-Encoding: gzip\r\n" * body.startswith(b"\x1f")))
    (connection,) = opened.rig.registry.find("a").connections
    until(lambda: not connection._client._writable.is_set())

    held = opened.rig.in_loop(lambda: connection._client._unsent_bytes() + len(connection._server.buffer))

    assert 0 < held < 2 * 2**20
    client.close()
