from typing import Annotated

import typer

from witnessbox.cli.app import command
from witnessbox.cli.commands.shared import Name, option
from witnessbox.cli.options import Invocation

_PANEL = "Long sessions"


@command("snapshot", rich_help_panel=_PANEL)
async def snapshot(
    invocation: Invocation,
    name: Name,
    snapshot_name: Annotated[str | None, typer.Argument(metavar="[SNAPSHOT]", help="Default: one is made.")] = None,
    ttl: Annotated[
        str | None, option("--ttl", metavar="DURATION", help="Delete it after this long. Default: never.")
    ] = None,
) -> int:
    """Save a Sandbox's files as a SandboxSnapshot, and print its name."""
    from witnessbox.cli.actions import snapshots

    return await snapshots.take(invocation.target, name, snapshot_name, ttl)


@command("fork", rich_help_panel=_PANEL)
async def fork(
    invocation: Invocation,
    name: Name,
    count: Annotated[int, option("--count", metavar="N", help="How many. Default: 1.")] = 1,
) -> int:
    """Start new Sandboxes with the spec and the files of one, and print their names."""
    from witnessbox.cli.actions import snapshots

    return await snapshots.fork(invocation.target, name, count)


@command("suspend", rich_help_panel=_PANEL)
async def suspend(invocation: Invocation, name: Name) -> int:
    """Save a Sandbox's files and remove its pod. Its processes end, and its ttl stands still."""
    from witnessbox.cli.actions import snapshots

    return await snapshots.suspend(invocation.target, name)


@command("resume", rich_help_panel=_PANEL)
async def resume(invocation: Invocation, name: Name) -> int:
    """Bring a suspended Sandbox back, in a new pod with its files."""
    from witnessbox.cli.actions import snapshots

    return await snapshots.resume(invocation.target, name)
