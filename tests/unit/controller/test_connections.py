"""A connection serves another request only if it is young, whole, and to a peer that will not close it."""

import asyncio
from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest

from witnessbox.controller.runtime import connections
from witnessbox.controller.runtime.connections import ask, open_channel
from witnessbox.wire.messages.core import Done, Message
from witnessbox.wire.messages.gateway import AwaitEvents, Release
from witnessbox.wire.messages.greeting import Welcome
from witnessbox.wire.transport.channel import Channel
from witnessbox.wire.transport.handshake import admit_by_any


class Listener:
    """Answers each Release, and never an AwaitEvents."""

    def __init__(self, is_old):
        self.channels, self.is_old, self.has_lost_one = [], is_old, asyncio.Event()

    async def serve(self, reader, writer):
        self.channels.append(channel := (OldChannel if self.is_old else Channel)(reader, writer))
        with suppress(OSError):
            await admit_by_any(channel, ["key", "other key"])
            while True:
                if isinstance(await channel.receive(Message), Release):
                    await channel.send(Done())
        writer.close()
        self.has_lost_one.set()

    async def ask(self, key="key", request=Release("a"), seconds=30, **options):  # noqa: B008
        await ask(partial(open_channel, "127.0.0.1", self.port, key, **options), request, Done, seconds)


class OldChannel(Channel):
    async def send(self, message):
        await super().send(Welcome(message.proof) if isinstance(message, Welcome) else message)


@asynccontextmanager
async def listening(is_old=False):
    listener = Listener(is_old)
    async with await asyncio.start_server(listener.serve, "127.0.0.1", 0) as server:
        listener.port = server.sockets[0].getsockname()[1]
        yield listener
    for peer in list(connections._idle):
        while channel := connections._take(peer):
            channel.close()


@pytest.mark.parametrize(
    ("is_old", "second", "count"),
    [(False, {}, 1), (False, {"key": "other key"}, 2), (False, {"is_new": True}, 2), (True, {}, 2)],
)
def test_the_connections_that_two_requests_take(is_old, second, count):
    async def check():
        async with listening(is_old) as listener:
            await listener.ask()
            await listener.ask(**second)
            assert len(listener.channels) == count

    asyncio.run(check())


def test_one_whose_answer_is_outstanding_is_closed():
    async def check():
        async with listening() as listener:
            await listener.ask()
            with pytest.raises(TimeoutError):
                await listener.ask(request=AwaitEvents("a"), seconds=0.01)
            await listener.has_lost_one.wait()
            await listener.ask()
            assert len(listener.channels) == 2

    asyncio.run(check())


def test_one_that_the_peer_has_closed_is_not_used():
    async def check():
        async with listening() as listener:
            await listener.ask()
            ((idle,),) = connections._idle.values()
            listener.channels[0].close()
            await idle.streams[0].read()
            await listener.ask()
            assert len(listener.channels) == 2

    asyncio.run(check())


def test_an_idle_one_is_closed_in_time(monkeypatch):
    monkeypatch.setattr(connections, "REUSE_SECONDS", 0.2)

    async def check():
        async with listening() as listener:
            await listener.ask()
            await listener.has_lost_one.wait()
            assert not connections._idle

    asyncio.run(check())
