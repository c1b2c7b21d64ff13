"""Maps each request that a live Sandbox takes from its clients to its handler."""

import asyncio
from contextlib import suppress
from functools import partial

from witnessbox.sandbox.exec.commands import CommandTable
from witnessbox.sandbox.exec.request_log import RequestLog
from witnessbox.sandbox.files.read import send_files
from witnessbox.sandbox.files.write import FileWriter
from witnessbox.sandbox.process.launcher import Launcher
from witnessbox.sandbox.process.limit_keeper import LimitKeeper
from witnessbox.sandbox.process.pause import Activity
from witnessbox.sandbox.server import Handlers
from witnessbox.wire.messages import commands
from witnessbox.wire.messages.core import Action, Cause, Done, Failed, Message
from witnessbox.wire.transport.channel import Channel
from witnessbox.wire.transport.port_forward import splice


def client_handlers(launcher: Launcher, keeper: LimitKeeper, activity: Activity) -> Handlers:
    requests, writer = RequestLog(), FileWriter(launcher, keeper.disk)

    async def get(request: commands.Get, channel: Channel) -> Message:
        launcher.control.raise_if_halted()  # An open connection can outlive the end of the sandbox.
        try:
            return await send_files(request, launcher.absolute(request.path), channel.send)
        except Failed as error:
            if error.failure.cause is Cause.PATH_NOT_ALLOWED:
                launcher.events.add(Action.DENIED, Cause.PATH_NOT_ALLOWED, subject=request.path)
            raise

    return {
        **CommandTable(launcher, requests, keeper, activity).handlers(),
        commands.Put: writer.put,
        commands.Get: get,
        commands.Remove: requests.at_most_once(writer.remove),
        commands.AppendRecord: requests.at_most_once(writer.append_record),
        commands.Connect: _forward,
        commands.ReadUsage: lambda *_: keeper.usage(),
    }


async def _forward(request: commands.Connect, channel: Channel) -> Message:
    for loopback in ("127.0.0.1", "::1"):
        with suppress(OSError, OverflowError):
            reader, writer = await asyncio.open_connection(loopback, request.port)
            break
    else:
        raise Failed(Cause.CONNECTION_REFUSED, f"Nothing listens on port {request.port}. Start the server first.")
    try:
        await channel.send(Done())
        await splice(reader, writer, channel.send, partial(channel.receive, Message))
    finally:
        writer.close()
    raise ConnectionResetError("a forwarded connection takes no further request")
