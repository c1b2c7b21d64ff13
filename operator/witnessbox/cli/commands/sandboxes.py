from typing import Annotated, Any

import typer

from witnessbox.cli.app import command
from witnessbox.cli.commands import shared
from witnessbox.cli.commands.sandbox_options import with_sandbox_options
from witnessbox.cli.commands.shared import Name, option, sandbox_name
from witnessbox.cli.options import Invocation

_PANEL = "Sandboxes"
_EXEC_CODES = {"Timeout": 124, "CommandDenied": 126, "CannotStart": 127}
_EXEC_EPILOG = "Exit code: the command's; or 124 timed out, 125 Witnessbox failed, 126 denied, 127 cannot start."

_Env = Annotated[
    list[str] | None, option("--env", "-e", metavar="K=V", help="Set a variable. K alone passes yours on.")
]
_Workdir = Annotated[str | None, option("--workdir", "-w", metavar="PATH", help="The working folder.")]


def _exec_code(reason: str) -> int:
    return _EXEC_CODES.get(reason, 125)


@command("create", rich_help_panel=_PANEL)
@with_sandbox_options
async def create(
    invocation: Invocation,
    fields: dict[str, Any],
    name: Annotated[str | None, typer.Argument(metavar="[NAME] [-- COMMAND]", help="Default: one is made.")] = None,
    output: shared.Shape = None,
) -> int:
    """Create a Sandbox, wait until it is proven, and print its name."""
    from witnessbox.cli.actions import sandboxes

    fields |= {"name": name, "command": invocation.after_dashes or None}
    return await sandboxes.create(invocation.target, fields, output)


@command("mcp", rich_help_panel=_PANEL)
@with_sandbox_options
async def mcp(
    invocation: Invocation,
    fields: dict[str, Any],
    checks: Annotated[
        list[str] | None, option("--check", metavar="NAME", help="A WitnessCheck that the model may run. Repeatable.")
    ] = None,
) -> int:
    """Serve an MCP client on stdin and stdout, with a Sandbox that these flags describe."""
    from witnessbox.cli.actions import mcp

    if invocation.after_dashes:
        raise typer.BadParameter("mcp takes no command, as the model sends those.")
    return await mcp.serve(invocation.target, fields, checks or [])


@command("list", rich_help_panel=_PANEL)
async def list_sandboxes(
    invocation: Invocation,
    selector: Annotated[str, option("--selector", "-l", metavar="K=V", help="Only those with these labels.")] = "",
    output: shared.Shape = None,
) -> int:
    """List the namespace's Sandboxes."""
    from witnessbox.cli.actions import sandboxes

    return await sandboxes.show_all(invocation.target, selector, output)


@command("delete", rich_help_panel=_PANEL)
async def delete(invocation: Invocation, names: Annotated[list[str], sandbox_name("NAME...", "The Sandboxes.")]) -> int:
    """End Sandboxes, and wait until their pods are gone. Their AuditRecords stay."""
    from witnessbox.cli.actions import sandboxes

    return await sandboxes.delete(invocation.target, names)


@command("extend", rich_help_panel=_PANEL)
async def extend(
    invocation: Invocation, name: Name, by: Annotated[str, typer.Argument(metavar="DURATION", help="Such as 30m.")]
) -> int:
    """Add to a Sandbox's ttl."""
    from witnessbox.cli.actions import sandboxes

    return await sandboxes.extend(invocation.target, name, by)


@command("exec", rich_help_panel=_PANEL, error_code=_exec_code, epilog=_EXEC_EPILOG)
async def execute(
    invocation: Invocation,
    name: Name,
    words: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND", help="Run without a shell.")] = None,
    stdin: Annotated[bool, option("--stdin", "-i", help="Pass your input on.")] = False,
    tty: Annotated[bool, option("--tty", "-t", help="Give it a terminal, the size of yours.")] = False,
    background: Annotated[bool, option("--background", "-d", help="Print its id for `logs`, and leave it.")] = False,
    env: _Env = None,
    workdir: _Workdir = None,
    timeout: Annotated[str | None, option("--timeout", metavar="DURATION", help="Kill it after this long.")] = None,
) -> int:
    """Run a command in a Sandbox."""
    from witnessbox.cli.actions import exec_command
    from witnessbox.cli.actions.sandbox_flags import variables

    if not (argv := [*(words or ()), *invocation.after_dashes]):
        raise typer.BadParameter("There is nothing to run. Write: exec NAME -- COMMAND")
    if background and stdin:
        raise typer.BadParameter("A command in the background cannot have your input. Drop -i or -d.")
    options = {"env": variables(env or []), "cwd": workdir, "timeout": timeout, "tty": tty}
    if background:
        return await exec_command.leave_running(invocation.target, name, argv, options)
    return await exec_command.execute(invocation.target, name, [argv], options, stdin)


@command("shell", rich_help_panel=_PANEL, error_code=_exec_code, epilog=_EXEC_EPILOG)
async def shell(invocation: Invocation, name: Name, env: _Env = None, workdir: _Workdir = None) -> int:
    """Open bash, or else sh, in a Sandbox."""
    import os

    from witnessbox.cli.actions import exec_command
    from witnessbox.cli.actions.sandbox_flags import variables

    options = {"env": variables(env or []), "cwd": workdir, "tty": os.isatty(0)}
    return await exec_command.execute(invocation.target, name, [["bash"], ["sh"]], options, passes_stdin=True)


@command("cp", rich_help_panel=_PANEL)
async def copy(
    invocation: Invocation,
    source: Annotated[str, typer.Argument(help="A path here, NAME:PATH in a Sandbox, or - for stdin.")],
    destination: Annotated[str, typer.Argument(help="The same, or - for stdout. A folder that exists is copied into.")],
) -> int:
    """Copy a file or a folder into or out of a Sandbox."""
    from witnessbox.cli.actions import cp

    return await cp.copy(invocation.target, source, destination)


@command("logs", rich_help_panel=_PANEL)
async def logs(
    invocation: Invocation,
    name: Annotated[str, sandbox_name(help="A Sandbox or a WitnessRun. It may be deleted already.")],
    process: Annotated[str | None, typer.Argument(metavar="[ID]", help="What `exec --background` printed.")] = None,
    follow: Annotated[bool, option("--follow", "-f", help="Go on until it ends.")] = False,
    witness: Annotated[str | None, option("--witness", metavar="NAME", help="Only this step of a run.")] = None,
) -> int:
    """Print the output of a run, of a Sandbox's own command, or of a command in the background."""
    from witnessbox.cli.actions import stored_output

    return await stored_output.logs(invocation.target, name, process, witness, follow)


@command("port-forward", rich_help_panel=_PANEL)
async def port_forward(
    invocation: Invocation,
    name: Name,
    ports: Annotated[list[str], typer.Argument(metavar="[LOCAL:]PORT...", help="With :PORT, any free local one.")],
    address: Annotated[str, typer.Option(help="Where to listen.")] = "127.0.0.1",
) -> int:
    """Reach servers in a Sandbox from this machine, until it ends."""
    from witnessbox.cli.actions import sandboxes

    return await sandboxes.forward(invocation.target, name, ports, address)
