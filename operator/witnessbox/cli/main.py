"""The command line's arguments. Commands import their work late, so that --help and usage errors are instant."""

import asyncio
import io
import os
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

import typer

from witnessbox import __version__
from witnessbox.cli.options import Context, Format, Invocation, Kubeconfig, Namespace
from witnessbox.cli.text import one_line

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)
audit = typer.Typer(no_args_is_help=True, help="Read, export and check AuditRecords.")
app.add_typer(audit, name="audit")

_RECORD_NAME = "A record, or the Sandbox or WitnessRun that it is of."
_BROKEN_PIPE = 141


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
    git: Annotated[
        str | None, _option("--git", metavar="URL@REF", panel="Sandbox", help="Clone the workspace instead.")
    ] = None,
    git_secret: Annotated[
        str | None, _option("--git-secret", metavar="NAME", panel="Sandbox", help="The Secret for --git.")
    ] = None,
    allow: Annotated[
        list[str] | None, _option("--allow", metavar="HOST[:PORT]", panel="Sandbox", help="A host that it may reach.")
    ] = None,
    setup: Annotated[
        list[str] | None, _option("--setup", metavar="COMMAND", panel="Sandbox", help="A shell command to run first.")
    ] = None,
    setup_allow: Annotated[
        list[str] | None, _option("--setup-allow", metavar="HOST[:PORT]", panel="Sandbox", help="For --setup alone.")
    ] = None,
    dod: Annotated[
        str | None, _option("--dod", metavar="PHASE/CRITERION", panel="Output", help="Record the verdict for a gate.")
    ] = None,
    subject: Annotated[str | None, _option("--subject", panel="Output", help="What --dod is about.")] = None,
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
    from witnessbox.cli.run import run_to_end
    from witnessbox.cli.run_manifest import RunArguments, build_run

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
        allow=allow or [],
        setup=setup or [],
        setup_allow=setup_allow or [],
        git=git,
        git_secret=git_secret,
        dod=dod,
        subject=subject,
    )
    target = call.obj.target.update(namespace, context, kubeconfig)
    shape = Format.CAPSULE_JSON if as_json else Format(output or Format.TABLE)
    _finish(lambda: run_to_end(*build_run(arguments), target, shape, verbose))


@app.command(epilog="Exit codes: 0 PASS; 1 FAIL, also for a proof that could not finish; 2 and 3 as for run.")
def verify_isolation(
    call: typer.Context,
    class_name: Annotated[str | None, _option("--class", metavar="NAME", help="The SandboxClass to prove.")] = None,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="For the whole proof.")] = "5m",
    as_json: Annotated[bool, _option("--json", help="Print the DoD result instead of the table.")] = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Make the full isolation proof in a fresh sandbox, and record the result as P2 SANDBOX_ISOLATION."""
    from witnessbox.cli import gate

    target = call.obj.target.update(namespace, context, kubeconfig)
    _finish(lambda: gate.verify_isolation(target, class_name, timeout, as_json))


@app.command()
def verify_dod(
    call: typer.Context,
    phase: Annotated[str, typer.Argument(metavar="PHASE", help="Such as P2.")],
    criterion: Annotated[str, typer.Argument(metavar="CRITERION", help="Such as SANDBOX_ISOLATION.")],
    max_age: Annotated[str | None, _option("--max-age", metavar="DURATION", help="How old it may be.")] = None,
    subject: Annotated[str | None, _option("--subject", help="Only the results about this.")] = None,
    witnesses: Annotated[
        str | None, _option("--witnesses", metavar="DIGEST", help="The witnesses that it must be of.")
    ] = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Exit 0 only if the namespace's latest result for a criterion is PASS."""
    from witnessbox.cli import gate

    target = call.obj.target.update(namespace, context, kubeconfig)
    _finish(lambda: gate.verify_dod(target, phase, criterion, subject, max_age, witnesses))


@audit.command("show")
def audit_show(
    call: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help=_RECORD_NAME)],
    output: Annotated[Literal["json", "yaml"] | None, _option("--output", "-o", help="Print the resource.")] = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Print a record and its events."""
    from witnessbox.cli.audit import show

    _finish(lambda: show(call.obj.target.update(namespace, context, kubeconfig), name, output))


@audit.command("export")
def audit_export(
    call: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help=f"{_RECORD_NAME} Default: all.")] = None,
    spec: Annotated[bool, _option("--spec", help="Print only the bytes that the digest is of.")] = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Print the namespace's closed records as JSON Lines."""
    from witnessbox.cli.audit import export

    _finish(lambda: export(call.obj.target.update(namespace, context, kubeconfig), name, spec))


@audit.command("verify")
def audit_verify(
    call: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help=f"{_RECORD_NAME} Default: all.")] = None,
    file: Annotated[Path | None, _option("--filename", "-f", help="Check an export, with no cluster.")] = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Recompute digests. Exit 1 if any record was changed, or there is none."""
    from witnessbox.cli.audit import verify

    _finish(lambda: verify(call.obj.target.update(namespace, context, kubeconfig), name, file))


def _finish(command: Callable[[], Coroutine[None, None, int]]) -> NoReturn:
    """No trouble of our own may exit 1, which a pipeline reads as FAIL."""
    from witnessbox.cli.exit_codes import ExitCode
    from witnessbox.cli.run import Interrupted
    from witnessbox.client.errors import InputRefused, WitnessboxError

    try:
        code = asyncio.run(command())
        sys.stdout.flush()
    except Interrupted as interruption:
        code = interruption.exit_code
    except WitnessboxError as error:
        print(f"ERROR  {one_line(str(error))}", file=sys.stderr)
        code = ExitCode.REFUSED if isinstance(error, InputRefused) else ExitCode.CLUSTER
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python tries again as it exits.
        code = _BROKEN_PIPE if isinstance(error, BrokenPipeError) else ExitCode.CLUSTER
        if code != _BROKEN_PIPE:
            print(f"ERROR  The output cannot be written: {error.strerror}.", file=sys.stderr)
    raise typer.Exit(int(code))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A witness prints what it likes, whatever the locale.
    # The parser would take the first word after -- for CAPSULES.
    words = sys.argv[1:]
    dashes = words.index("--") if "--" in words else len(words)
    app(args=words[:dashes], obj=Invocation(after_dashes=words[dashes + 1 :]))
