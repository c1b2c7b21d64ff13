import asyncio
import socket
import ssl
from contextlib import contextmanager

import pytest

from unit.support.gateway_rig import BAD, GOOD, HOST, TIMEOUT, certificate, read_all, read_head, running, status, until

LOGIN = b"Proxy-Authorization: Basic bWU6cHc=\r\n"


@contextmanager
def behind_upstream(scheme="http", **settings):
    with socket.create_server((GOOD, 0)) as listener:
        listener.settimeout(TIMEOUT)
        url = f"{scheme}://{GOOD}:{listener.getsockname()[1]}"
        with running(upstream_proxy=url, upstream_username="me", upstream_password="pw", **settings) as rig:
            rig.grant("*.example.org")
            yield rig, lambda: listener.accept()[0]


@pytest.mark.parametrize(("first_bytes", "passed"), [(b"hello", b"hello"), (b"\x16\3\1\0\0", b"")])
def test_a_tunnel_goes_through_the_upstream_and_is_still_inspected(first_bytes, passed):
    with behind_upstream() as (rig, accept):
        client = rig.send(f"CONNECT {HOST}:{rig.port}")
        with accept() as upstream:
            head = read_head(upstream)
            assert head.startswith(f"CONNECT {HOST}:{rig.port} ".encode())
            assert LOGIN in head
            upstream.sendall(b"HTTP/1.0 200 OK\r\n\r\nbanner")
            assert status(read_head(client)) == 200
            assert client.recv(6) == b"banner"
            client.sendall(first_bytes)
            client.close()
            assert read_all(upstream) == passed
        assert rig.reasons() == ["ALLOWED RuleMatched" if passed else "BLOCKED InvalidTLS"]


@pytest.mark.parametrize(
    ("form", "reason"), [("CONNECT {}", "BLOCKED UpstreamRefused"), ("GET http://{}/a", "ALLOWED RuleMatched")]
)
def test_the_upstream_gets_only_its_own_credential_and_cannot_ask_the_sandbox_for_one(form, reason):
    with behind_upstream() as (rig, accept):
        client = rig.send(line := form.format(f"{HOST}:{rig.port}"))
        with accept() as upstream:
            head = read_head(upstream)
            assert head.startswith(line.encode())
            assert head.count(b"Proxy-Authorization") == head.count(LOGIN) == 1
            upstream.sendall(b"HTTP/1.1 407 Who\r\n\r\n")
            assert status(read_all(client)) == 502
        assert rig.reasons() == [reason]


def test_what_the_gateway_cannot_check_is_not_handed_on():
    with behind_upstream() as (rig, _):
        rig.answer = {"private.example.org": [BAD], "unknown.example.org": []}.get
        for host in ("example.org", "private.example.org", "unknown.example.org"):
            assert status(rig.ask(f"CONNECT {host}:{rig.port}")) == 403
        assert rig.reasons() == ["BLOCKED HostNotAllowed", "BLOCKED AddressNotAllowed", "BLOCKED AddressUnknown"]


def test_an_exception_is_dialled_directly():
    with behind_upstream(no_proxy=["*.Example.org"]) as (rig, _):
        rig.tunnel()


@pytest.mark.parametrize("is_trusted", [True, False])
def test_an_https_upstream_is_trusted_through_the_bundle(tmp_path, is_trusted):
    files = certificate(tmp_path, f"IP:{GOOD}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*files)
    with behind_upstream("https", ca_file=files[0] if is_trusted else None) as (rig, accept):
        client = rig.send(f"CONNECT {HOST}:{rig.port}", body=b"hello")
        if not is_trusted:
            with pytest.raises(OSError):
                context.wrap_socket(accept(), server_side=True)
            assert status(read_all(client)) == 502
            return
        with context.wrap_socket(accept(), server_side=True) as upstream:
            assert LOGIN in read_head(upstream)
            upstream.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            assert upstream.recv(5) == b"hello"
            upstream.sendall(b"bye")
            upstream.unwrap()
        assert read_all(client).endswith(b"\r\n\r\nbye")


def test_a_change_of_the_rules_can_come_at_any_moment_while_an_https_upstream_closes(tmp_path):
    files = certificate(tmp_path, f"IP:{GOOD}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*files)
    with behind_upstream("https", ca_file=files[0]) as (rig, accept):
        client = rig.send(f"CONNECT {HOST}:{rig.port}", body=b"hello")
        with context.wrap_socket(accept(), server_side=True) as upstream:
            read_head(upstream)
            upstream.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            assert upstream.recv(5) == b"hello"
            (connection,), answers = rig.registry.find("a").connections, []

            def ask_in_each_turn_of_the_loop():
                answers.append(connection._server.has_unsent_data)
                if not connection._server.closed.is_set():
                    asyncio.get_running_loop().call_soon(ask_in_each_turn_of_the_loop)

            rig.in_loop(ask_in_each_turn_of_the_loop)
            client.shutdown(socket.SHUT_WR)
            upstream.unwrap()
        until(connection._server.closed.is_set)
        assert (rig.errors, any(answers)) == ([], False)
