"""Runs the MCP server until its client leaves, or a signal comes."""

import asyncio
import os
from importlib.util import find_spec
from typing import Any

from witnessbox import InputRefused
from witnessbox.cli.actions.cluster import client_of
from witnessbox.cli.exit_codes import ExitCode
from witnessbox.cli.options import KubeTarget
from witnessbox.cli.running import on_signals


async def serve(target: KubeTarget, fields: dict[str, Any], checks: list[str]) -> int:
    if find_spec("mcp") is None:
        raise InputRefused("The MCP server needs an extra. Install witnessbox[mcp].")
    from witnessbox.mcp.server import Server
    from witnessbox.mcp.session import Session

    # A client sends SIGTERM soon after it has closed stdin. That must not cut the clean-up short.
    signals: asyncio.Queue[int] = asyncio.Queue()
    on_signals(("SIGINT", "SIGTERM", "SIGHUP"), signals.put_nowait, once=True)
    async with client_of(target) as client, Session(client, fields) as session:
        serving = asyncio.create_task(Server(session, checks).run_stdio_async())
        signalled = asyncio.create_task(signals.get())
        await asyncio.wait([serving, signalled], return_when=asyncio.FIRST_COMPLETED)
        serving.cancel()
    if signalled.done():
        os._exit(128 + signalled.result())  # The thread that reads stdin cannot be stopped, and would hold up the exit.
    signalled.cancel()
    serving.result()
    return ExitCode.OK
