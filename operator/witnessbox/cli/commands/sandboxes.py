from pathlib import Path
from typing import Annotated

import typer

from witnessbox.cli.app import command
from witnessbox.cli.commands import shared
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
async def create(
    invocation: Invocation,
    name: Annotated[str | None, typer.Argument(metavar="[NAME] [-- COMMAND]", help="Default: one is made.")] = None,
    upload: Annotated[
        Path | None, option("--upload", metavar="DIR", panel="Sandbox", help="Copy the workspace from this folder.")
    ] = None,
    claim: Annotated[
        str | None, option("--claim", metavar="NAME", panel="Sandbox", help="Copy the workspace from this PVC.")
    ] = None,
    from_snapshot: shared.FromSnapshot = None,
    git: shared.Git = None,
    git_secret: shared.GitSecret = None,
    git_depth: shared.GitDepth = None,
    git_tags: shared.GitTags = False,
    git_fetch: shared.GitRefs = None,
    git_submodules: shared.GitSubmodules = False,
    push_branch: Annotated[
        str | None, option("--push-branch", metavar="BRANCH", panel="Sandbox", help="Where approved changes go.")
    ] = None,
    writable: shared.Writable = None,
    env: shared.Env = None,
    env_secret: shared.EnvSecret = None,
    image: shared.Image = None,
    writable_image: shared.WritableImage = None,
    workdir: shared.WorkingDir = None,
    class_name: shared.ClassName = None,
    memory: shared.Memory = None,
    cpu: shared.Cpu = None,
    disk: shared.Disk = None,
    tmp: shared.Tmp = None,
    allow: shared.Allow = None,
    credential: shared.Credentials = None,
    allow_command: shared.AllowCommand = None,
    may_grow: Annotated[
        bool, option("--allow-surface-expansion", panel="Sandbox", help="Allow adding hosts and commands.")
    ] = False,
    ttl: Annotated[str | None, option("--ttl", metavar="DURATION", help="How long it lives. Default: 1h.")] = None,
    idle_timeout: Annotated[
        str | None, option("--idle-timeout", metavar="DURATION", help="Suspend it after this long unused.")
    ] = None,
    snapshot_on_end: Annotated[
        bool, option("--snapshot-on-end", help="Keep its files when it ends, expires or is deleted.")
    ] = False,
    output: shared.Shape = None,
) -> int:
    """Create a Sandbox, wait until it is proven, and print its name."""
    from witnessbox.api.short_forms import git_source
    from witnessbox.cli.actions import sandboxes
    from witnessbox.cli.actions.sandbox_flags import env_entries, git_history, resources

    git_options = git_history(git_depth, git_tags, git_fetch, git_submodules)
    if git is None and git_options:
        raise typer.BadParameter("The --git-* options go with --git URL.")
    git_options |= {"secret_name": git_secret, "push_branch": push_branch}
    if git is None and (git_secret, push_branch) != (None, None):
        raise typer.BadParameter("--git-secret and --push-branch go with --git URL.")
    if sum(each is not None for each in (upload, claim, git)) not in (
        (1,) if writable and not from_snapshot else (0, 1)
    ):
        raise typer.BadParameter("A workspace has one source: --upload, --claim or --git. --writable needs one.")
    fields = {
        "name": name,
        "command": invocation.after_dashes or None,
        "upload": upload,
        "persistent_volume_claim": claim,
        "git": None if git is None else git_source(git) | git_options,
        "writable_paths": writable,
        "env": env_entries(env or [], env_secret or []) or None,
        "image": image,
        "writable_image_paths": writable_image,
        "working_dir": workdir,
        "sandbox_class_name": class_name,
        "resources": resources(memory, cpu, disk, tmp) or None,
        "egress": allow,
        "credentials": credential,
        "allowed_commands": allow_command,
        "allow_surface_expansion": may_grow or None,
        "ttl": ttl,
        "from_snapshot": from_snapshot,
        "idle_timeout": idle_timeout,
        "snapshot_on_end": snapshot_on_end or None,
    }
    return await sandboxes.create(invocation.target, fields, output)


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
