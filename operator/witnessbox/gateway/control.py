"""The control port, where the operator grants egress and collects events."""

import asyncio
import logging
from contextlib import suppress

from witnessbox.gateway.credentials.keychain import Keychain
from witnessbox.gateway.sandbox_registry import SandboxRegistry
from witnessbox.serving.keys import Keyring
from witnessbox.wire.messages.core import Cause, Done, Failed, Failure, Message, Unknown
from witnessbox.wire.messages.gateway import AwaitEvents, AwaitOffer, Collect, Grant, Release
from witnessbox.wire.messages.greeting import Role
from witnessbox.wire.transport.capabilities import unsupported
from witnessbox.wire.transport.channel import Channel
from witnessbox.wire.transport.handshake import HANDSHAKE_SECONDS, admit_by_any, keep_alive

log = logging.getLogger(__name__)

_CONNECTION_SECONDS = 15  # No request may begin later, so that a key that was retired is soon of no use.


class ControlServer:
    def __init__(self, registry: SandboxRegistry, keyring: Keyring, keychain: Keychain) -> None:
        self._registry = registry
        self._keyring = keyring
        self._keychain = keychain

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            # The caller disconnected or failed the handshake, or the gateway stops. asyncio would log that as an error.
            with suppress(OSError, asyncio.CancelledError):
                keep_alive(writer)
                channel = Channel(reader, writer)
                async with asyncio.timeout(HANDSHAKE_SECONDS):
                    role = await admit_by_any(channel, [keys.control for keys in self._keyring.all])
                deadline = asyncio.get_running_loop().time() + _CONNECTION_SECONDS
                while True:
                    async with asyncio.timeout_at(deadline):
                        request = await channel.receive(Message)
                    await channel.send(await self._answer(role, request, reader))
        finally:
            writer.close()

    async def _answer(self, role: Role, request: Message, reader: asyncio.StreamReader) -> Message:
        try:
            return await self._dispatch(role, request, reader)
        except Failed as error:
            return error.failure
        except Exception as error:
            log.exception("Cannot answer %s", type(request).__name__)
            return Failure(Cause.INTERNAL_ERROR, f"The gateway failed: {error!r:.300}")

    async def _dispatch(self, role: Role, request: Message, reader: asyncio.StreamReader) -> Message:
        match role, request:
            case Role.OPERATOR, Collect() as collect:
                return self._registry.collect(collect)
            case Role.OPERATOR, Grant() as grant:
                self._registry.grant(grant)
            case Role.OPERATOR, Release(sandbox_id):
                self._registry.release(sandbox_id)
            case Role.OPERATOR, AwaitEvents(sandbox_id):
                await self._await_events(sandbox_id, reader)
            case Role.OPERATOR, AwaitOffer(known, seconds):
                return await self._keychain.next_offer(known, seconds)
            case _, Unknown(capability):
                raise unsupported(capability, is_gateway=True)
            case _:
                raise Failed(Cause.ACCESS_DENIED, f"A {role} may not send {type(request).__name__}.")
        return Done()

    async def _await_events(self, sandbox_id: str, reader: asyncio.StreamReader) -> None:
        """Returns when the sandbox has uncollected events or is sealed, or when the caller disconnects."""
        if entry := self._registry.find(sandbox_id):
            waiters = [
                asyncio.create_task(entry.events.wait_for_news()),
                asyncio.create_task(_wait_for_disconnect(reader)),
            ]
            try:
                await asyncio.wait(waiters, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for waiter in waiters:
                    waiter.cancel()
            await asyncio.wait(waiters)  # The next request cannot be read while one of them still reads.


async def _wait_for_disconnect(reader: asyncio.StreamReader) -> None:
    with suppress(OSError):
        await reader.read(1)
