"""The flags that describe a Sandbox, which `create` and `mcp` share."""

import inspect
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from witnessbox.cli.app import Action
from witnessbox.cli.commands import shared
from witnessbox.cli.commands.shared import option
from witnessbox.cli.options import Invocation


def with_sandbox_options(work: Action) -> Action:
    """Gives a command these flags. It gets their values in its second argument, as fields for the SDK's `create`."""
    flags = inspect.signature(_fields).parameters

    @wraps(work)
    async def with_fields(invocation: Invocation, **arguments: Any) -> int:
        return await work(invocation, _fields(**{name: arguments.pop(name) for name in flags}), **arguments)

    first, _, *own = inspect.signature(work).parameters.values()
    with_fields.__signature__ = inspect.Signature([first, *own, *flags.values()])  # type: ignore[attr-defined]
    return with_fields


def _fields(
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
) -> dict[str, Any]:
    from witnessbox.api.short_forms import git_source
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
    return {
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
