"""What all commands share: the application, and kubectl's options."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

import typer

from witnessbox import __version__
from witnessbox.cli.options import Context, Kubeconfig, Namespace

Action = Callable[..., Coroutine[None, None, int]]

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)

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
            from witnessbox.cli.running import run_command  # Help and completion do without its imports.

            call.obj.target.update(*map(arguments.pop, _SHARED))
            raise typer.Exit(run_command(work(call.obj, **arguments), error_code))

        first, *own = inspect.signature(work).parameters.values()
        shared = [first.replace(name=key, annotation=kind, default=None) for key, kind in _SHARED.items()]
        parameters = [first.replace(name="call", annotation=typer.Context), *own, *shared]
        invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        invoke.__annotations__ = {each.name: each.annotation for each in parameters}
        group.command(name, help=inspect.getdoc(work), **settings)(invoke)
        return work

    return register


def keep_only_command_in(words: list[str]) -> None:
    """Drops the other commands if the words begin with one, because Typer would build the options of them all."""
    while words and words[0] in _SHARED_FLAGS:
        words = words[2:]
    if named := [each for each in app.registered_commands if [each.name] == words[:1]]:
        app.registered_commands, app.registered_groups = named, []
