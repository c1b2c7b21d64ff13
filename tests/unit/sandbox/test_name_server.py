"""The route for programs that ignore the proxy, on loopback, with a stand-in for the gateway."""

import asyncio
import socket
from contextlib import asynccontextmanager
from functools import wraps
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from witnessbox.sandbox.egress import loopback_hosts
from witnessbox.sandbox.egress.loopback_hosts import LoopbackHosts
from witnessbox.sandbox.egress.name_server import NameServer
from witnessbox.wire.messages.core import Rule
from witnessbox.wire.messages.gateway import Collect
from witnessbox.wire.shared.event_buffer import EventBuffer

A, AAAA, MX = 1, 28, 15


def in_a_loop(test):
    return wraps(test)(lambda **arguments: asyncio.run(test(**arguments)))


class Pod:
    def __init__(self, *hosts):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.events, self.replies = EventBuffer("test"), []
        self.hosts = LoopbackHosts(self.events)
        self.hosts.set_rules([Rule(host, [self.port]) for host in hosts])
        self.server = NameServer(self.events, self.hosts)
        self.server.connection_made(SimpleNamespace(sendto=lambda data, _: self.replies.append(data)))

    def ask(self, name, kind=A):
        """Returns the answer's code and its address."""
        labels = b"".join(bytes([len(each)]) + each for each in name.encode().split(b"."))
        self.server.datagram_received(b"id\1\0\0\1\0\0\0\0\0\0" + labels + bytes([0, 0, kind, 0, 1]), None)
        reply = self.replies.pop()
        return reply[3] & 15, socket.inet_ntoa(reply[-4:]) if reply[7] else None

    def recorded(self):
        return [(each.reason, each.host) for each in self.events.collect(Collect("", {})).events]


@asynccontextmanager
async def pod_with(*hosts):
    """Its gateway greets first, as an ssh server does, and echoes only once the client has finished."""

    async def serve(reader, writer):
        target = (await reader.readuntil(b"\r\n\r\n")).split()[1]
        if target.startswith(b"denied"):
            writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\nnot for the client")
        else:
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + target.partition(b":")[0] + b"\n")
            writer.write(await reader.read())
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as gateway:
        pod = Pod(*hosts)
        pod.hosts.proxy_url = f"http://a:b@127.0.0.1:{gateway.sockets[0].getsockname()[1]}"
        try:
            yield pod
        finally:
            for name in list(pod.hosts._addresses):
                pod.hosts.forget(name)


@pytest.mark.parametrize(
    ("name", "kind", "answer", "is_recorded"),
    [
        ("DB.example.org", A, (0, "127.64.0.1"), False),
        ("db.example.org", AAAA, (0, None), False),
        ("db.example.org", MX, (0, None), True),
        ("example.org", A, (3, None), True),
        ("example.org.evil.example", A, (3, None), True),
        ("a:1 HTTP/1\r\nX: .example.org", A, (3, None), True),
        ("app.localhost", A, (0, "127.0.0.1"), False),
    ],
)
@in_a_loop
async def test_only_an_allowed_name_has_an_address(name, kind, answer, is_recorded):
    async with pod_with("*.example.org") as pod:
        assert pod.ask(name, kind) == answer
        assert [reason for reason, _ in pod.recorded()] == ["NameLookup"] * is_recorded


@given(st.binary(max_size=80))
def test_any_packet_is_ignored_or_answered_with_no_address(packet):
    pod = Pod()
    pod.server.datagram_received(b"id\1\0\0\1\0\0\0\0\0\0" + packet, None)
    assert all(reply[7] == 0 for reply in pod.replies)


@in_a_loop
async def test_each_name_has_its_own_address_and_a_connection_passes_whole():
    async with pod_with("*") as pod:
        addresses = {name: pod.ask(name)[1] for name in ("one.example", "two.example", "denied.example")}
        reader, writer = await asyncio.open_connection(addresses["one.example"], pod.port)
        refused, other = await asyncio.open_connection(addresses["denied.example"], pod.port)

        assert await reader.readline() == b"one.example\n"
        writer.write(data := bytes(range(256)) * 2**14)
        writer.write_eof()
        assert await reader.read() == data
        with pytest.raises(ConnectionResetError):
            await refused.read()
        writer.close(), other.close()


@in_a_loop
async def test_the_oldest_names_make_room_and_their_addresses_go_to_no_other(monkeypatch):
    monkeypatch.setattr(loopback_hosts, "MAX_LISTENERS", 2)
    async with pod_with("*") as pod:
        first, second, again, third = (pod.ask(name)[1] for name in "abac")

        assert (again, len({first, second, third})) == (first, 3)
        with pytest.raises(ConnectionRefusedError):
            await asyncio.open_connection(second, pod.port)


@in_a_loop
async def test_connections_past_the_limit_are_reset(monkeypatch):
    monkeypatch.setattr(loopback_hosts, "MAX_TUNNELS", 0)
    async with pod_with("*") as pod:
        reader, writer = await asyncio.open_connection(pod.ask("a")[1], pod.port)
        with pytest.raises(ConnectionResetError):
            await reader.read()
        writer.close()
        assert pod.recorded() == [("TooManyConnections", "a")]


@in_a_loop
async def test_a_kept_address_follows_the_rules():
    async with pod_with("a") as pod:
        address = pod.ask("a")[1]
        verdicts = [pod.hosts.refuses(*each) for each in ((address, pod.port), (address, 1), ("127.0.0.2", 1))]
        pod.hosts.set_rules([])
        socket.create_server((address, pod.port)).close()  # Its port is free again.

        assert [*verdicts, pod.hosts.refuses(address, pod.port)] == [False, True, False, True]
        assert pod.recorded() == [("PortNotAllowed", "a"), ("HostNotAllowed", "a")]
