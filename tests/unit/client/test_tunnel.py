"""What a client does when its connection breaks or goes silent, with the supervisor of each version."""

import asyncio
import signal
import sys
import time
from contextlib import aclosing

import aiohttp
import pytest

from unit.support.tunnel_rig import HEARTBEAT_SECONDS, call, client_of, supervisor
from witnessbox import ClusterError, InputRefused, OutcomeUnknown
from witnessbox.client.transport import tunnel
from witnessbox.wire.messages.commands import Feed, Launch, ListCommands, Printed, Read, Signal
from witnessbox.wire.messages.core import Chunk, Done, Failure, Message
from witnessbox.wire.messages.greeting import Hello

VERSIONS = ["current", "released"]
COUNTED = ["sh", "-c", "echo ran >> count; echo said"]


@pytest.fixture
def scenario(tmp_path):
    def run(version, steps):
        async def connected(port):
            async with asyncio.timeout(120), client_of(port) as parts:
                await steps(*parts)

        with supervisor(version, tmp_path) as port:
            asyncio.run(connected(port))

    return run


@pytest.fixture
def short_waits(monkeypatch):
    monkeypatch.setattr(tunnel, "HEARTBEAT_SECONDS", HEARTBEAT_SECONDS)
    for name in ("_SILENCE_SECONDS", "READ_SECONDS", "_RETRY_AFTER_SILENCE_SECONDS"):
        monkeypatch.setattr(tunnel, name, 0.8 if name == "_SILENCE_SECONDS" else 0.2)


def lose_first(kind, meanwhile=None):
    """A hook for the relay, which breaks the connection in place of passing the first message of a kind."""
    lost = []

    async def hook(message):
        if isinstance(message, kind) and not lost:
            lost.append(message)
            if meanwhile:
                await meanwhile()
            raise ConnectionResetError

    hook.lost = lost
    return hook


async def go_silent(_):
    await asyncio.Event().wait()


async def another_client(port, commands, feeds=0):
    async with call(port) as channel:
        for number in range(commands):
            await channel.send(Launch(f"other-{number}", ["true"], is_first_read=True))
            await channel.receive(Printed)
        for number in range(feeds):
            await channel.send(Feed(f"other-{commands - 1}", f"feed-{number}", b""))
            await channel.receive(Done)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_command_whose_answer_is_lost_runs_once_and_gives_its_result(scenario, tmp_path, version):
    async def steps(relay, _, commands):
        relay.on_answer = lose_first(Printed)
        assert (await commands.run(COUNTED)).stdout == "said\n"
        assert relay.on_answer.lost

    scenario(version, steps)
    assert (tmp_path / "count").read_text() == "ran\n"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_command_that_the_pod_has_forgotten_is_not_run_again(scenario, tmp_path, version):
    async def steps(relay, _, commands):
        async def crowd_out():
            async with call(relay.port) as channel:  # Its result is delivered, so it is among the first to go.
                await channel.send(relay.requests[-1])
                while not (await channel.receive(Printed)).exit:
                    await channel.send(relay.requests[-1])
            await another_client(relay.port, commands=200, feeds=1100)

        relay.on_answer = lose_first(Printed, crowd_out)
        with pytest.raises(OutcomeUnknown, match="Check its effect"):
            await commands.run(COUNTED)

    scenario(version, steps)
    assert (tmp_path / "count").read_text() == "ran\n"


def test_a_command_that_never_arrived_is_sent_again(scenario, tmp_path):
    async def steps(relay, _, commands):
        await commands.run("sleep 0.2")  # A supervisor that has only just started cannot rule out a predecessor.
        relay.on_request = lose_first(Launch)
        assert (await commands.run(COUNTED)).stdout == "said\n"
        assert relay.on_request.lost

    scenario("current", steps)
    assert (tmp_path / "count").read_text() == "ran\n"


def test_a_refusal_whose_answer_is_lost_is_given_again(scenario):
    async def steps(relay, _, commands):
        await commands.run("true")
        relay.on_answer = lose_first(Failure)
        with pytest.raises(InputRefused, match="no program"):
            await commands.run(["missing-program"])
        assert relay.on_answer.lost

    scenario("current", steps)


def test_input_whose_answer_is_lost_arrives_once(scenario):
    async def steps(relay, _, commands):
        process = await commands.run("cat", background=True)
        relay.on_answer = lose_first(Done, lambda: another_client(relay.port, commands=1, feeds=1100))
        await process.send_stdin("once")
        await process.close_stdin()
        assert (await process.wait()).stdout == "once"
        assert relay.on_answer.lost

    scenario("current", steps)


def test_input_is_not_sent_again_to_a_released_pod(scenario):
    async def steps(relay, _, commands):
        process = await commands.run("cat", background=True)
        relay.on_answer = lose_first(Done, lambda: another_client(relay.port, commands=1, feeds=1100))
        with pytest.raises(OutcomeUnknown):
            await process.send_stdin("once")
        await process.close_stdin()
        assert (await process.wait()).stdout == "once"

    scenario("released", steps)


def test_a_signal_whose_answer_is_lost_arrives_once(scenario):
    # Real-time signals are queued, so two cannot pass for one.
    program = f"""
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [{signal.SIGRTMIN:d}])
print(flush=True), sys.stdin.read()
while signal.sigtimedwait([{signal.SIGRTMIN:d}], 0):
    print("signalled")
"""

    async def steps(relay, _, commands):
        process = await commands.run([sys.executable, "-S", "-c", program], background=True)
        async with aclosing(process.output()) as output:
            await anext(output)
        relay.on_answer = lose_first(Done)
        await process.kill(signal.SIGRTMIN)
        await process.close_stdin()
        assert (await process.wait()).stdout.split() == ["signalled"]
        assert sum(isinstance(each, Signal) for each in relay.requests) == 2

    scenario("current", steps)


@pytest.mark.parametrize("version", VERSIONS)
def test_the_greeting_costs_no_round_trip(scenario, version):
    async def steps(relay, _, commands):
        launched = asyncio.Event()

        async def note(message):
            if isinstance(message, Launch):
                launched.set()

        relay.on_request, relay.on_answer = note, lambda _: launched.wait()
        await commands.run("true")
        await commands.run("true")
        assert [type(each) for each in relay.requests if not isinstance(each, Read)] == [Hello, Launch, Launch]

    scenario(version, steps)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_tunnel_that_closed_while_idle_is_not_used(scenario, version):
    async def steps(relay, pool, commands):
        await commands.run("true")
        (idle,) = pool._idle
        relay.on_request = lose_first(ListCommands)
        await idle.send(ListCommands())
        await asyncio.wait([idle._reader])
        assert (await commands.run("echo said")).stdout == "said\n"

    scenario(version, steps)


@pytest.mark.parametrize("version", VERSIONS)
def test_silence_is_an_error_during_a_command_and_during_a_wait(scenario, short_waits, version):
    async def steps(relay, _, commands):
        process = await commands.run("cat", background=True)
        relay.on_answer = go_silent
        with pytest.raises(OutcomeUnknown, match="nothing arrived"):
            await commands.run("true", timeout=5)
        with pytest.raises(ClusterError, match="nothing arrived") as waited:
            await process.wait()
        assert waited.value.reason == "GatewayUnavailable"

    scenario(version, steps)


def test_silence_while_connecting_is_not_retried_for_as_long_as_a_refusal(scenario, short_waits, monkeypatch):
    monkeypatch.setattr(tunnel, "_DIAL_SECONDS", 0.3)

    async def steps(_, pool, commands):
        attempts = []
        pool.tracked.connection.websocket = lambda *_: attempts.append(1) or go_silent(None)
        with pytest.raises(ClusterError, match="nothing arrived") as raised:
            await commands.run("true", timeout=5)
        assert raised.value.reason == "GatewayUnavailable"  # Nothing was sent, so the outcome is known.
        assert len(attempts) == 2

    scenario("current", steps)


def test_a_namespace_with_no_connections_left_is_told_the_limit(scenario, monkeypatch):
    monkeypatch.setattr(tunnel, "_RETRY_SECONDS", 0.1)

    async def refuse(*_):
        raise aiohttp.WSServerHandshakeError(None, (), status=429)

    async def steps(_, pool, commands):
        pool.tracked.connection.websocket = refuse
        with pytest.raises(ClusterError, match=r"its share of gateway\.maxConnections") as raised:
            await commands.run("true")
        assert raised.value.reason == "GatewayUnavailable"

    scenario("current", steps)


def test_silence_wakes_a_send_that_is_blocked(scenario, short_waits):
    async def steps(relay, pool, _):
        with pytest.raises(ClusterError, match="nothing arrived"):
            async with pool.exchange(ListCommands(), Message) as (stream, _):
                relay.on_request = relay.on_answer = go_silent
                for _ in range(1000):
                    await stream.send(Chunk(bytes(2**18)))

    scenario("current", steps)


def test_a_quiet_command_and_a_blocked_event_loop_keep_their_connection(scenario, short_waits):
    async def steps(relay, _, commands):
        asyncio.get_running_loop().call_later(0.2, time.sleep, 1.2)
        assert (await commands.run("sleep 2.5; echo said")).stdout == "said\n"
        assert sum(isinstance(each, Hello) for each in relay.requests) == 1

    scenario("current", steps)


def test_a_client_is_told_what_a_released_pod_cannot_do(scenario):
    async def steps(relay, pool, commands):
        with pytest.raises(ClusterError, match=r"lacks Launch\.resent_after\. Create a new sandbox") as refused:
            await pool.ask(Launch("id", ["true"], resent_after=1), Done)
        assert refused.value.reason == "Unsupported"
        assert await commands.list() == []

    scenario("released", steps)
