"""A program that serves real commands on loopback, with the supervisor code of whichever version is on PYTHONPATH.

It has none of a pod's guards, so only tests' own commands may be sent to it. It prints its port, and then
at each SIGUSR1 how many commands it has in memory.
"""

import asyncio
import gc
import os
import resource
import signal
import sys
from contextlib import suppress
from unittest.mock import AsyncMock

KEY, POD_UID = "the key", "the-pod"


def released_parts():
    from witnessbox.sandbox import children, commands, launcher, once, reins, server
    from witnessbox.wire import audit, channel, handshake, messages

    spawner, control = children.Children(), reins.Reins()
    starter = launcher.Launcher(
        *job_and_limits(messages, messages.Proxy, messages.Confine, control),
        spawner,
        audit.Outbox("test"),
        control,
        False,
    )
    routes = dict.fromkeys(messages.Role, commands.Commands(starter, once.Once(1000)).handlers())
    keeper = handshake.Doorkeeper(POD_UID, handshake.fingerprint(KEY), KEY)
    return spawner, lambda *streams: server._converse(channel.Channel(*streams), keeper, routes)


def current_parts():
    from witnessbox.sandbox import server
    from witnessbox.sandbox.exec.commands import CommandTable
    from witnessbox.sandbox.exec.request_log import RequestLog
    from witnessbox.sandbox.process.launcher import Launcher
    from witnessbox.sandbox.process.pause import Activity
    from witnessbox.sandbox.process.run_control import RunControl
    from witnessbox.sandbox.process.spawner import Spawner
    from witnessbox.wire.messages import core, job, proof
    from witnessbox.wire.messages.greeting import Role
    from witnessbox.wire.shared.event_buffer import EventBuffer
    from witnessbox.wire.transport.channel import Channel
    from witnessbox.wire.transport.handshake import Authenticator, fingerprint

    server.HEARTBEAT_SECONDS = float(sys.argv[2])
    spawner, control = Spawner(), RunControl()
    start, limits = job_and_limits(job, core.Proxy, proof.Confine, control)
    launcher = Launcher(start, limits, spawner, EventBuffer("test"), control, False)
    no_limits = AsyncMock(**{"blame.return_value": None})
    routes = dict.fromkeys(Role, CommandTable(launcher, RequestLog(), no_limits, Activity()).handlers())

    async def converse(*streams):
        role = await Authenticator(POD_UID, fingerprint(KEY), KEY).admit(channel := Channel(*streams))
        await server.serve_requests(channel, role, routes)

    return spawner, converse


def job_and_limits(messages, proxy, limits, control):
    control.allow(messages.Allow(0, None))
    job = messages.Start(False, os.getcwd(), proxy("http://127.0.0.1:1"), {}, {}, [])
    most_processes = resource.getrlimit(resource.RLIMIT_NPROC)[1]
    return job, limits(os.getuid(), most_processes if most_processes > 0 else 2**15, 2**20, 2**20, [])


def count_executions():
    print(sum(type(each).__name__ == "Execution" for each in gc.get_objects()), flush=True)


async def main():
    spawner, converse = released_parts() if sys.argv[1] == "released" else current_parts()
    asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, spawner.reap)
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, count_executions)
    gc.disable()  # A supervisor's full collections are too rare to rely on.

    async def on_connection(reader, writer):
        with suppress(OSError):
            await converse(reader, writer)
        writer.close()

    server = await asyncio.start_server(on_connection, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
