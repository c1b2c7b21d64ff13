"""The command line's arguments. Commands import their work late, so that --help and usage errors are instant."""

import asyncio
import io
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from witnessbox import __version__
from witnessbox.cli.options import Context, Format, Invocation, Kubeconfig, Namespace
from witnessbox.cli.text import one_line

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)


def _option(*flags: str, metavar: str | None = None, panel: str | None = None, help: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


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


@app.command(epilog="Exit codes: 0 PASS or SKIP; 1 FAIL; 2 bad usage or refused input; 3 the cluster could not do it.")
def run(
    call: typer.Context,
    capsules: Annotated[
        Path | None,
        typer.Argument(metavar="[CAPSULES] [-- COMMAND]", help="A capsule file or folder, or a command to run."),
    ] = None,
    capsule: Annotated[list[str] | None, _option("--capsule", metavar="ID", help="Only this capsule.")] = None,
    capsule_file: Annotated[
        list[str] | None, _option("--capsule-file", metavar="GLOB", help="Only the capsules in these files.")
    ] = None,
    witness: Annotated[list[str] | None, _option("--witness", metavar="NAME", help="Only this witness.")] = None,
    file: Annotated[
        Path | None, _option("--filename", "-f", metavar="RUN.yaml", help="Start from this WitnessRun.")
    ] = None,
    keep: Annotated[bool, _option("--keep", help="Keep the finished resource, instead of for an hour.")] = False,
    timeout: Annotated[str | None, _option("--timeout", metavar="DURATION", help="For the whole run: 30m.")] = None,
    env: Annotated[
        list[str] | None,
        _option("--env", "-e", metavar="K=V", panel="Sandbox", help="Set a variable. K alone passes yours on."),
    ] = None,
    upload: Annotated[
        Path | None, _option("--upload", metavar="DIR", panel="Sandbox", help="The workspace. Default: this folder.")
    ] = None,
    no_workspace: Annotated[bool, _option("--no-workspace", panel="Sandbox", help="Upload nothing.")] = False,
    writable: Annotated[
        list[str] | None,
        _option("--writable", metavar="PATH", panel="Sandbox", help="A writable folder of the copy, or . for all."),
    ] = None,
    image: Annotated[str | None, _option("--image", panel="Sandbox", help="Default: the class's.")] = None,
    class_name: Annotated[
        str | None, _option("--class", metavar="NAME", panel="Sandbox", help="The SandboxClass.")
    ] = None,
    memory: Annotated[
        str | None, _option("--memory", metavar="SIZE", panel="Sandbox", help="Its limit, such as 1Gi.")
    ] = None,
    as_json: Annotated[bool, _option("--json", panel="Output", help="Print the results by capsule, as JSON.")] = False,
    output: Annotated[
        Literal["json", "yaml", "name"] | None,
        _option("--output", "-o", panel="Output", help="Print the finished resource instead of the table."),
    ] = None,
    verbose: Annotated[bool, _option("--verbose", "-v", panel="Output", help="Print the resource made.")] = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Run capsules or a command in a fresh, proven sandbox, on a copy of this folder."""
    from witnessbox.cli.exit_codes import ExitCode
    from witnessbox.cli.run import run_to_end
    from witnessbox.cli.run_manifest import RunArguments, build_run
    from witnessbox.client.errors import InputRefused, WitnessboxError

    if as_json and output:
        raise typer.BadParameter("--json and -o each replace the table. Choose one.")
    arguments = RunArguments(
        capsules=capsules,
        capsule_ids=capsule or [],
        capsule_files=capsule_file or [],
        witness_names=witness or [],
        command=call.obj.after_dashes,
        env=env or [],
        file=file,
        upload=upload,
        no_workspace=no_workspace,
        writable=writable or [],
        image=image,
        class_name=class_name,
        memory=memory,
        timeout=timeout,
        keep=keep,
    )
    target = call.obj.target.update(namespace, context, kubeconfig)
    shape = Format.CAPSULE_JSON if as_json else Format(output or Format.TABLE)
    try:
        code = asyncio.run(run_to_end(*build_run(arguments), target, shape, verbose))
    except WitnessboxError as error:
        print(f"ERROR  {one_line(str(error))}", file=sys.stderr)
        code = ExitCode.REFUSED if isinstance(error, InputRefused) else ExitCode.CLUSTER
    raise typer.Exit(int(code))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A witness prints what it likes, whatever the locale.
    # The parser would take the first word after -- for CAPSULES.
    words = sys.argv[1:]
    dashes = words.index("--") if "--" in words else len(words)
    app(args=words[:dashes], obj=Invocation(after_dashes=words[dashes + 1 :]))
