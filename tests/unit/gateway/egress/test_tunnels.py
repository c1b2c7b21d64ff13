import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from prometheus_client import REGISTRY

from unit.support.gateway_rig import (
    BAD,
    GOOD,
    HOST,
    TIMEOUT,
    credential,
    read_all,
    read_head,
    running,
    status,
    until,
)
from witnessbox.wire.messages.gateway import Collect


def metric(name, **labels):
    return REGISTRY.get_sample_value(f"witnessbox_egress_{name}", labels)


@pytest.mark.parametrize("order", [1, -1], ids=["client first", "server first"])
def test_either_side_may_speak_first_and_finish_first(rig, order):
    def totals():
        decisions = metric("decisions_total", action="ALLOWED", reason="RuleMatched")
        return [decisions, metric("bytes_total", direction="sent"), metric("bytes_total", direction="received")]

    before = totals()
    first, second = rig.tunnel()[::order]
    assert metric("connections") == 1
    for speaker, listener, words in ((first, second, b"question"), (second, first, b"answer")):
        speaker.sendall(words)
        speaker.shutdown(socket.SHUT_WR)
        assert read_all(listener) == words
    until(lambda: metric("connections") == 0)
    assert rig.reasons() == ["ALLOWED RuleMatched"]
    assert [now - then for now, then in zip(totals(), before, strict=True)] == [1, *[8, 6][::order]]


@pytest.mark.parametrize("order", [1, -1], ids=["upload", "download"])
@pytest.mark.parametrize("is_tunnel", [True, False], ids=["tunnel", "http"])
def test_a_slow_reader_holds_the_writer_back_and_loses_nothing(rig, order, is_tunnel):
    data = memoryview((b"a" + random.Random(0).randbytes(2**20 - 1)) * 64)
    if is_tunnel:
        client, server = rig.tunnel()
    else:
        client = rig.send(f"PUT http://{HOST}:{rig.port}/", f"Content-Length: {len(data)}\r\n" * (order == 1))
        read_head(server := rig.accept())
        server.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        read_head(client)
    writer, reader = (client, server)[::order]
    sent = 0
    writer.settimeout(0.2)
    with suppress(TimeoutError):
        while sent < len(data):
            sent += writer.send(data[sent:])
    assert sent < len(data)
    writer.settimeout(TIMEOUT)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(read_all, reader)
        writer.sendall(data[sent:])
        writer.shutdown(socket.SHUT_WR)
        is_whole = received.result() == data
    assert is_whole


def test_narrowing_closes_only_the_tunnels_that_it_forbids(rig):
    rig.grant("*.example.org")
    kept, lost = rig.tunnel(body=b"a"), rig.tunnel("other.example.org", body=b"a")
    assert kept[1].recv(1) == lost[1].recv(1) == b"a"
    rig.grant(HOST)
    assert [(event.reason, event.host) for event in rig.events()][2:] == [("Revoked", "other.example.org")]
    assert read_all(lost[0]) == read_all(lost[1]) == b""
    kept[0].sendall(b"b")
    assert kept[1].recv(1) == b"b"


@pytest.mark.parametrize("is_receiving", [False, True])
def test_a_tunnel_that_its_client_has_ended_counts_as_revoked_only_if_it_still_receives(rig, is_receiving):
    client, server = rig.tunnel(body=b"a")
    client.shutdown(socket.SHUT_WR)
    assert read_all(server) == b"a"
    if is_receiving:
        server.sendall(b"b")
        assert client.recv(1) == b"b"
    rig.grant()
    assert read_all(client) == b""
    assert rig.reasons() == ["ALLOWED RuleMatched", *["BLOCKED Revoked"] * is_receiving]


@pytest.mark.parametrize("is_upload", [False, True])
def test_a_tunnel_that_its_client_has_ended_counts_as_revoked_if_bytes_on_their_way_are_lost(rig, is_upload):
    client, server = rig.tunnel(body=b"a")
    assert server.recv(1) == b"a"
    writer, reader = (client, server) if is_upload else (server, client)
    (connection,) = rig.registry.find("a").connections
    sink, sent = connection._server if is_upload else connection._client, 0
    reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**12)
    while rig.in_loop(sink._unsent_bytes) < 2**17:  # The reader takes nothing, so the proxy comes to hold the rest.
        counted = []
        sink.count_written = counted.append
        sent += writer.send(bytes(2**12))
        until(counted.copy)
    client.shutdown(socket.SHUT_WR)
    until(connection._client.ended.is_set)
    rig.grant()
    assert len(read_all(reader)) < sent
    assert rig.reasons() == ["ALLOWED RuleMatched", "BLOCKED Revoked"]


@pytest.mark.parametrize("ending", [lambda rig: rig.grant(), lambda rig: rig.call(Collect("a", {}, seal=True))])
def test_a_pending_dial_is_revoked(rig, ending):
    stuck = threading.Event()
    rig.answer = lambda _: stuck.wait(TIMEOUT) and [GOOD]
    client = rig.send(f"CONNECT {HOST}:{rig.port}")
    until(lambda: rig.lookups)
    ending(rig)
    stuck.set()
    assert status(read_all(client)) == 403
    assert rig.reasons() == ["BLOCKED Revoked"]


def test_rules_end_with_their_grant(rig):
    client, _ = rig.tunnel()
    rig.grant(HOST, seconds_left=0.05)
    rig.grant(HOST, seconds_left=600)  # It does not extend the deadline.
    assert read_all(client) == b""
    assert status(rig.ask(f"CONNECT {HOST}:{rig.port}")) == 403
    assert rig.reasons() == ["ALLOWED RuleMatched", "BLOCKED Revoked", "BLOCKED HostNotAllowed"]


def test_an_idle_tunnel_is_closed():
    with running(idle_timeout="200ms") as rig:
        rig.grant(HOST)
        client, server = rig.tunnel()
        assert read_all(client) == read_all(server) == b""
        assert rig.reasons() == ["ALLOWED RuleMatched"]


def test_a_sandbox_at_its_limit_leaves_room_for_its_neighbour():
    with running(max_connections_per_sandbox=2) as rig:
        rig.grant(HOST)
        rig.grant(HOST, sandbox_id="b")
        first, _ = rig.tunnel(), rig.tunnel()
        assert status(rig.ask(f"CONNECT {HOST}:{rig.port}")) == 429
        assert rig.reasons() == ["BLOCKED TooManyConnections"]
        rig.tunnel(login=credential("b.sandbox"))
        for end in first:
            end.close()
        until(lambda: metric("connections") == 2)
        rig.tunnel()


def test_connections_with_no_request_are_limited_by_address(rig):
    rig.grant(HOST, sandbox_id="b", address=BAD)
    *_, last = [rig.connect(source=BAD) for _ in range(257)]
    assert status(read_all(last)) == 429
    assert rig.reasons("b") == ["BLOCKED TooManyConnections"]
    rig.tunnel()


def test_a_flood_is_counted_exactly_in_few_events_and_leaves_nothing_behind(rig):
    tasks = rig.tasks()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda number: status(rig.ask(f"CONNECT h{number}.example.org:1")), range(2000))) == {403}
    events = rig.events()
    assert sum(event.count for event in events) == 2000
    assert len(events) < 1000
    until(lambda: rig.tasks() <= tasks)
