"""What all commands share: the application, and kubectl's options."""

import inspect
import os
import sys
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, cast

import typer

from witnessbox import __version__
from witnessbox.cli.aiohttp_import import import_aiohttp
from witnessbox.cli.help_pages import Command, Group
from witnessbox.cli.options import Context, Kubeconfig, Namespace

Action = Callable[..., Coroutine[None, None, int]]

app = typer.Typer(
    cls=Group,
    rich_markup_mode=None,
    no_args_is_help=True,
    context_settings={"max_content_width": 120},
)

_SHARED = {"namespace": Namespace, "context": Context, "kubeconfig": Kubeconfig}
_SHARED_FLAGS = ("-n", *(f"--{name}" for name in _SHARED))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"witnessbox {__version__}")
        raise typer.Exit


@app.callback()
def witnessbox(
    call: typer.Context,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Run untrusted code on Kubernetes, in pods whose isolation is proven before it starts."""
    call.obj.target.update(namespace, context, kubeconfig)


def command(
    name: str, group: typer.Typer = app, *, error_code: Callable[[str], int] | None = None, **settings: Any
) -> Callable[[Action], Action]:
    """Registers a coroutine that takes the Invocation and then its own arguments, and returns the exit code."""

    def register(work: Action) -> Action:
        def invoke(call: typer.Context, **arguments: Any) -> None:
            import_aiohttp()
            from witnessbox.cli.running import run_command  # Help and completion do without its imports.

            call.obj.target.update(*map(arguments.pop, _SHARED))
            raise typer.Exit(run_command(work(call.obj, **arguments), error_code))

        first, *own = inspect.signature(work).parameters.values()
        shared = [first.replace(name=key, annotation=kind, default=None) for key, kind in _SHARED.items()]
        parameters = [first.replace(name="call", annotation=typer.Context), *own, *shared]
        invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        invoke.__annotations__ = {each.name: each.annotation for each in parameters}
        group.command(name, cls=Command, help=inspect.getdoc(work), **settings)(invoke)
        return work

    return register


def parser_for(words: list[str]) -> Group:
    """Builds no more of the parser than these words need."""
    _keep_only_command_in(words)
    parser = cast(Group, typer.main.get_command(app))
    if (words and words[0] in parser.commands) or _is_completing_without_root_options():
        # Typer loads pydantic even for an option that is not given, which doubles the time of help and completion.
        parser.params, parser.callback, parser.add_help_option = [], None, False
    return parser


def _keep_only_command_in(words: list[str]) -> None:
    """Drops the other commands if the words begin with one, because Typer would build the options of them all."""
    while words and words[0] in _SHARED_FLAGS:
        words = words[2:]
    if named := [each for each in app.registered_commands if [each.name] == words[:1]]:
        app.registered_commands, app.registered_groups = named, []


def _is_completing_without_root_options() -> bool:
    line = os.environ.get("COMP_WORDS") or os.environ.get("_TYPER_COMPLETE_ARGS")  # From bash, or from other shells.
    return bool(line and len(sys.argv) == 1 and not any(word.startswith("-") for word in line.split()[1:2]))
