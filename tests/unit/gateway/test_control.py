import asyncio
import socket

import pytest

from unit.support.gateway_rig import HOST, SOURCE, TIMEOUT, read_all, status, until
from witnessbox.gateway import control
from witnessbox.wire.messages.core import Cause, Done
from witnessbox.wire.messages.gateway import AwaitEvents, Batch, Collect, Release
from witnessbox.wire.messages.greeting import Role
from witnessbox.wire.shared.pod_layout import CANARY_ANSWER, CANARY_GREETING


def assert_grant_is_denied(rig, **fields):
    assert rig.grant(HOST, **fields).cause == Cause.ACCESS_DENIED


def test_only_the_operator_is_served(rig):
    with pytest.raises(ConnectionError):
        rig.call(Collect("a", {}), key="wrong")
    assert rig.call(Collect("a", {}), role=Role.CLIENT).cause == Cause.ACCESS_DENIED


def test_an_unknown_sandbox_has_nothing_to_tell(rig):
    assert rig.call(Collect("b", {}, seal=True)) == Batch(SOURCE, [], sealed=True)
    assert rig.call(Collect("b", {})) == Batch(SOURCE, [], sealed=False)
    assert rig.call(AwaitEvents("b")) == rig.call(Release("b")) == Done()


def test_a_grant_is_for_one_life_of_one_gateway(rig):
    assert_grant_is_denied(rig, source="gateway/test/0")


def test_events_are_kept_until_they_are_stored(rig):
    for port in (1, 2):
        rig.ask(f"CONNECT {HOST}:{port}")
    assert [event.port for event in rig.call(Collect("a", {"another": 2})).events] == [1, 2]
    assert [event.port for event in rig.call(Collect("a", {SOURCE: 1})).events] == [2]


def test_nothing_happens_after_the_seal(rig):
    client, _ = rig.tunnel()
    last = rig.call(Collect("a", {}, seal=True))
    assert last.sealed
    assert [event.action for event in last.events] == ["ALLOWED"]
    assert read_all(client) == b""
    assert status(rig.ask(f"CONNECT {HOST}:{rig.port}")) == 403
    assert_grant_is_denied(rig)
    assert rig.call(Collect("a", {})) == last


@pytest.mark.parametrize("cause", [lambda rig: rig.ask("GET /"), lambda rig: rig.call(Release("a")), None])
def test_a_waiter_ends_with_an_event_a_release_or_its_caller(rig, cause):
    async def wait():
        async with asyncio.timeout(TIMEOUT), rig.dial() as channel:
            await channel.send(AwaitEvents("a"))
            await asyncio.to_thread(until, lambda: rig.tasks() == 4)  # The gateway, the call and its two endings.
            if cause:
                await asyncio.to_thread(cause, rig)
                await channel.receive(Done)

    asyncio.run(wait())
    until(lambda: rig.tasks() == 1)


def test_a_connection_serves_one_request_after_another(rig):
    async def call():
        async with asyncio.timeout(TIMEOUT), rig.dial() as channel:
            for _ in range(2):
                await channel.send(AwaitEvents("a"))
                await asyncio.to_thread(rig.ask, "GET /")
                await channel.receive(Done)
                await channel.send(Collect("a", {}))
                batch = await channel.receive(Batch)
        return len(batch.events)

    assert asyncio.run(call()) == 2


def test_a_connection_that_is_too_old_takes_no_request(rig, monkeypatch):
    monkeypatch.setattr(control, "_CONNECTION_SECONDS", 0)

    async def call():
        async with asyncio.timeout(TIMEOUT), rig.dial() as channel:
            return await channel.streams[0].read()

    assert asyncio.run(call()) == b""


def test_a_stopping_gateway_waits_until_its_events_are_stored(rig):
    client, _ = rig.tunnel()
    rig.stop()
    assert rig.call(AwaitEvents("a")) == Done()
    assert read_all(client) == b""
    with pytest.raises(ConnectionRefusedError):
        rig.connect()
    assert rig.call(Collect("a", {})).sealed
    assert rig.call(Collect("b", {})).sealed
    assert rig.reasons() == ["ALLOWED RuleMatched"]
    assert_grant_is_denied(rig, sandbox_id="b")
    assert rig.call(Release("a")) == Done()
    until(lambda: not rig.thread.is_alive())


def test_the_canary_answers_greetings_and_counts_those_of_a_sandbox(rig):
    for sandbox_id in (b"a", b"control"):
        greeting = CANARY_GREETING + sandbox_id + b"\n"
        stream = rig.connect("canary")
        for byte in greeting:
            stream.sendall(bytes([byte]))
        assert read_all(stream) == CANARY_ANSWER
        with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
            datagrams.settimeout(TIMEOUT)
            datagrams.sendto(greeting, rig.addresses["datagram_canary"])
            assert datagrams.recv(16) == CANARY_ANSWER
    stranger = rig.connect("canary")
    stranger.sendall(b"a" * 1000)
    assert read_all(stranger) == b""
    assert rig.call(Collect("a", {})).canary_bytes == 2 * len(CANARY_GREETING + b"a\n")
