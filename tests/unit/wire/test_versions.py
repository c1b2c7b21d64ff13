"""Peers of different versions meet. The release's side is its real code, from git history."""

import asyncio
import dataclasses
import json
import subprocess
import sys
from dataclasses import dataclass, field
from enum import StrEnum

import pytest

from unit.support.local_supervisor import KEY
from unit.support.tunnel_rig import call, python_of, supervisor
from witnessbox.wire.messages.baseline import BASELINE
from witnessbox.wire.messages.commands import CommandList, Heartbeat, Launch, ListCommands, Signal
from witnessbox.wire.messages.core import HINT, Cause, Done, Failed, Failure
from witnessbox.wire.messages.fill import Fill, Source
from witnessbox.wire.messages.greeting import Role
from witnessbox.wire.transport import capabilities, handshake
from witnessbox.wire.transport.capabilities import needed_for, own_capabilities
from witnessbox.wire.transport.channel import Channel
from witnessbox.wire.transport.codec import MESSAGE_TYPES, PREFIX, encode

RELEASED_NAMES = """
import dataclasses, enum, typing
from witnessbox.wire import codec
pending = list(codec._KINDS.values())
while pending:
    pending += typing.get_args(kind := pending.pop())
    if isinstance(kind, enum.EnumType):
        print(kind.__name__, *(f"{kind.__name__}.{member}" for member in kind))
    elif dataclasses.is_dataclass(kind):
        print(kind.__name__, *(f"{kind.__name__}.{name}" for name in typing.get_type_hints(kind)))
        pending += typing.get_type_hints(kind).values()
"""
RELEASED_CALLER = """
import asyncio, sys
from witnessbox.wire import handshake, live, messages
async def main():
    async with handshake.dial("127.0.0.1", int(sys.argv[1]), sys.argv[2], messages.Role.CLIENT) as channel:
        for request in eval(sys.argv[3]):
            await channel.send(request)
            answer = await channel.receive(messages.Message)
            print(type(answer).__name__, getattr(answer, "cause", ""))
asyncio.run(main())
"""


def run_released(program, *arguments):
    command = [sys.executable, "-P", "-S", "-c", program, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60, **python_of("released")).stdout


def test_the_baseline_is_exactly_the_release():
    assert set(run_released(RELEASED_NAMES).split()) == BASELINE


def test_each_field_that_was_added_to_a_released_class_has_a_default():
    """Without one, this version could not read the release's messages."""
    added = [
        each
        for module in [module for name, module in sys.modules.items() if name.startswith("witnessbox.wire.messages.")]
        for name, kind in vars(module).items()
        if name in BASELINE and dataclasses.is_dataclass(kind)
        for each in dataclasses.fields(kind)
        if f"{name}.{each.name}" not in BASELINE
    ]
    assert added
    assert [each.name for each in added if each.default is each.default_factory] == []


def test_capabilities_come_from_the_declarations():
    assert {"Heartbeat", "Launch.resent_after", "Cause.Unsupported"} <= own_capabilities()
    assert not own_capabilities() & {"Launch", "Launch.argv", "Unknown"}
    assert {name for kind in MESSAGE_TYPES.values() for name in capabilities.names_in(kind)} >= BASELINE


@dataclass
class Witness:
    """The released class of this name, as a later version might extend it."""

    name: str
    cache: list[str] = field(default_factory=list)
    colour: str = field(default="", metadata=HINT)


@pytest.mark.parametrize(
    ("value", "needed"),
    [
        (Launch("id", ["true"], env={"A": "b"}), []),
        (Launch("id", [], resent_after=0), ["Launch.resent_after"]),
        (Signal("id", 2, once="a hint"), []),
        (Heartbeat(), ["Heartbeat"]),
        ({"nested": [Witness("a"), Witness("b", colour="red")]}, []),
        ({"nested": [Witness("a"), Witness("b", cache=["x"])]}, ["Witness.cache"]),
        (Fill(Source.GIT, 1), []),
        (Fill(StrEnum("Source", ["snapshot"]).snapshot, 1), ["Source.snapshot"]),
    ],
)
def test_what_a_value_needs(value, needed):
    assert list(needed_for(value)) == needed


@pytest.mark.parametrize("message", [Heartbeat(), Launch("id", ["touch", "ran"], resent_after=1)])
def test_what_a_released_pod_cannot_do_is_refused_and_not_sent(tmp_path, message):
    async def ask(port):
        async with call(port, Role.OPERATOR) as channel:
            with pytest.raises(Failed, match=r"lacks \w.*Create a new sandbox") as refused:
                await channel.send(message)
            assert refused.value.failure.cause is Cause.UNSUPPORTED
            await channel.send(ListCommands())
            assert await channel.receive(CommandList) == CommandList([])

    with supervisor("released", tmp_path) as port:
        asyncio.run(ask(port))


def test_without_the_check_a_released_pod_ignores_the_field(tmp_path):
    async def ask(port):
        async with call(port) as channel:
            await channel.send_frame(encode(Launch("id", ["true"], resent_after=10**6)))
            return await channel.receive(Done)

    with supervisor("released", tmp_path) as port:
        assert asyncio.run(ask(port)) == Done()


def test_a_pod_refuses_an_unknown_request_and_goes_on(tmp_path):
    async def ask(port):
        async with call(port) as channel:
            header = json.dumps({"type": "Teleport"}).encode()
            await channel.send_frame(PREFIX.pack(len(header), 0) + header)
            refusal = await channel.receive(Failure)
            assert refusal.cause is Cause.UNSUPPORTED and "lacks Teleport" in refusal.message
            await channel.send(Launch("id", ["true"], resent_after=10**6))
            assert (await channel.receive(Failure)).cause is Cause.OUTCOME_UNKNOWN

    with supervisor("current", tmp_path) as port:
        asyncio.run(ask(port))


def test_a_released_caller_works_with_this_pod_and_its_forgotten_command_runs_once(tmp_path):
    counted = "live.Launch('first', ['sh', '-c', 'echo ran >> count'], is_first_read=True)"
    others = "[live.Launch(str(n), ['true'], is_first_read=True) for n in range(200)]"
    feeds = "[live.Feed('199', f'feed {n}', b'') for n in range(1100)]"
    with supervisor("current", tmp_path) as port:
        requests = f"[{counted}, *[live.Read('first', 0)] * 2, *{others}, *{feeds}, {counted}]"
        answers = run_released(RELEASED_CALLER, port, KEY, requests).splitlines()

    assert {each.strip() for each in answers[:-1]} == {"Printed", "Done"}
    assert answers[-1] == "Failure InternalError"  # It can read the refusal, though it does not know its cause.
    assert (tmp_path / "count").read_text() == "ran\n"


def test_a_long_list_of_capabilities_reaches_only_callers_that_can_read_it(monkeypatch):
    monkeypatch.setattr(handshake, "own_capabilities", lambda: frozenset(f"Later.field{n}" for n in range(1000)))
    monkeypatch.setattr(handshake, "require", lambda *_, **__: pytest.fail("The caller missed a capability."))

    async def on_connection(reader, writer):
        await handshake.admit_by_any(channel := Channel(reader, writer), [KEY])
        await channel.receive(ListCommands)
        await channel.send(Done())
        writer.close()

    async def meet():
        async with await asyncio.start_server(on_connection, "127.0.0.1", 0) as server:
            async with call(port := server.sockets[0].getsockname()[1]) as channel:
                await channel.send(ListCommands())
                await channel.receive(Done)
            return await asyncio.to_thread(run_released, RELEASED_CALLER, port, KEY, "[live.ListCommands()]")

    assert asyncio.run(meet()).split() == ["Done"]
