from pathlib import Path
from typing import Annotated, Literal

import typer

from witnessbox.cli.app import command
from witnessbox.cli.commands import shared
from witnessbox.cli.commands.shared import option
from witnessbox.cli.options import Format, Invocation

_PANEL = "Witnesses"


@command(
    "run",
    rich_help_panel=_PANEL,
    epilog="Exit codes: 0 PASS or SKIP; 1 FAIL; 2 bad usage or refused input; 3 the cluster could not do it.",
)
async def run(
    invocation: Invocation,
    capsules: Annotated[
        Path | None,
        typer.Argument(metavar="[CAPSULES] [-- COMMAND]", help="A capsule file or folder, or a command to run."),
    ] = None,
    capsule: Annotated[list[str] | None, option("--capsule", metavar="ID", help="Only this capsule.")] = None,
    capsule_file: Annotated[
        list[str] | None, option("--capsule-file", metavar="GLOB", help="Only the capsules in these files.")
    ] = None,
    witness: Annotated[list[str] | None, option("--witness", metavar="NAME", help="Only this witness.")] = None,
    file: Annotated[
        Path | None, option("--filename", "-f", metavar="RUN.yaml", help="Start from this WitnessRun.")
    ] = None,
    check: Annotated[str | None, option("--check", metavar="NAME", help="Run every leg of this WitnessCheck.")] = None,
    ref: Annotated[
        str | None, option("--ref", metavar="REF", help="What --check tests. Default: its template's ref.")
    ] = None,
    report: Annotated[
        str | None, option("--report", metavar="PATH", help="Where COMMAND writes a JUnit report, in the sandbox.")
    ] = None,
    keep: Annotated[bool, option("--keep", help="Keep the finished resource, instead of for an hour.")] = False,
    dry_run: Annotated[bool, option("--dry-run", help="Show the plan and the pod, and start nothing.")] = False,
    timeout: Annotated[str | None, option("--timeout", metavar="DURATION", help="For the whole run: 30m.")] = None,
    env: shared.Env = None,
    env_secret: shared.EnvSecret = None,
    upload: Annotated[
        Path | None, option("--upload", metavar="DIR", panel="Sandbox", help="The workspace. Default: this folder.")
    ] = None,
    no_workspace: Annotated[bool, option("--no-workspace", panel="Sandbox", help="Upload nothing.")] = False,
    from_snapshot: shared.FromSnapshot = None,
    writable: shared.Writable = None,
    image: shared.Image = None,
    writable_image: shared.WritableImage = None,
    workdir: shared.WorkingDir = None,
    class_name: shared.ClassName = None,
    memory: shared.Memory = None,
    cpu: shared.Cpu = None,
    disk: shared.Disk = None,
    tmp: shared.Tmp = None,
    git: shared.Git = None,
    git_secret: shared.GitSecret = None,
    git_depth: shared.GitDepth = None,
    git_tags: shared.GitTags = False,
    git_fetch: shared.GitRefs = None,
    git_submodules: shared.GitSubmodules = False,
    allow: shared.Allow = None,
    credential: shared.Credentials = None,
    allow_command: shared.AllowCommand = None,
    setup: Annotated[
        list[str] | None, option("--setup", metavar="COMMAND", panel="Sandbox", help="A shell command to run first.")
    ] = None,
    setup_allow: Annotated[
        list[str] | None, option("--setup-allow", metavar="HOST[:PORT]", panel="Sandbox", help="For --setup alone.")
    ] = None,
    setup_credential: Annotated[
        list[str] | None, option("--setup-credential", metavar="NAME", panel="Sandbox", help="For --setup alone.")
    ] = None,
    setup_cache: Annotated[
        list[str] | None,
        option("--setup-cache", metavar="FILE", panel="Sandbox", help="Cache --setup, which sees only this file."),
    ] = None,
    dod: Annotated[
        str | None, option("--dod", metavar="PHASE/CRITERION", panel="Output", help="Record the verdict for a gate.")
    ] = None,
    subject: Annotated[str | None, option("--subject", panel="Output", help="What --dod is about.")] = None,
    owner: Annotated[str | None, option("--owner", panel="Deferrals", help="Who must replay a deferral.")] = None,
    replay_class: Annotated[
        str | None, option("--replay-class", metavar="NAME", panel="Deferrals", help="The class to replay it in.")
    ] = None,
    replay_by: Annotated[
        str | None, option("--replay-by", metavar="YYYY-MM-DD", panel="Deferrals", help="When it becomes overdue.")
    ] = None,
    fail_on_skip: Annotated[
        bool, option("--fail-on-skip", panel="Deferrals", help="Exit 1 if any witness skips or defers.")
    ] = False,
    junit: shared.Junit = None,
    junit_cases: shared.JunitCases = False,
    summary: shared.Summary = None,
    artifacts: shared.ArtifactsFolder = None,
    artifact: Annotated[
        list[str] | None,
        option("--artifact", metavar="PATH", panel="Output", help="A path to fetch. Default: /scratch/out."),
    ] = None,
    attestations: Annotated[
        Path | None,
        option("--attestations", metavar="DIR", panel="Output", help="Save each run's signed statement here."),
    ] = None,
    as_json: Annotated[bool, option("--json", panel="Output", help="Print the results by capsule, as JSON.")] = False,
    output: Annotated[
        Literal["json", "yaml", "name"] | None,
        option("--output", "-o", panel="Output", help="Print the finished resource instead of the table."),
    ] = None,
    verbose: Annotated[bool, option("--verbose", "-v", panel="Output", help="Print the resource made.")] = False,
) -> int:
    """Run capsules or a command in a fresh, proven sandbox, on a copy of this folder."""
    from witnessbox.cli.actions.run import Outputs, run_to_end
    from witnessbox.cli.actions.run_manifest import RunArguments, build_run
    from witnessbox.cli.actions.sandbox_flags import git_history
    from witnessbox.cli.output.report_files import ReportFiles

    if as_json and output:
        raise typer.BadParameter("--json and -o each replace the table. Choose one.")
    if ref is not None and check is None:
        raise typer.BadParameter("--ref says what a check tests. Add --check NAME, or use --git URL@REF.")
    arguments = RunArguments(
        capsules=capsules,
        capsule_ids=capsule or [],
        capsule_files=capsule_file or [],
        witness_names=witness or [],
        command=invocation.after_dashes,
        report=report,
        env=env or [],
        env_secrets=env_secret or [],
        file=file,
        upload=upload,
        no_workspace=no_workspace,
        from_snapshot=from_snapshot,
        writable=writable or [],
        image=image,
        writable_image=writable_image or [],
        workdir=workdir,
        class_name=class_name,
        memory=memory,
        cpu=cpu,
        disk=disk,
        tmp=tmp,
        timeout=timeout,
        keep=keep,
        allow=allow or [],
        credentials=credential or [],
        allowed_commands=allow_command or [],
        setup=setup or [],
        setup_allow=setup_allow or [],
        setup_credentials=setup_credential or [],
        setup_cache=setup_cache or [],
        git=git,
        git_secret=git_secret,
        git_history=git_history(git_depth, git_tags, git_fetch, git_submodules),
        dod=dod,
        subject=subject,
        owner=owner,
        replay_class=replay_class,
        replay_by=replay_by,
        artifact_paths=artifact or [],
        fetches_artifacts=artifacts is not None,
        dry_run=dry_run,
    )
    shape = Format.CAPSULE_JSON if as_json else Format(output or Format.TABLE)
    outputs = Outputs(shape, ReportFiles(junit, summary, junit_cases), artifacts, fail_on_skip, verbose, attestations)
    with outputs.files.error_until_written():
        if check is not None:
            from witnessbox.cli.actions.run_check import run_check

            return await run_check(invocation.target, check, ref, arguments, outputs)
        return (await run_to_end(*build_run(arguments), invocation.target, outputs))[1]


@command("rerun", rich_help_panel=_PANEL, epilog="Exit codes: as for run.")
async def rerun(
    invocation: Invocation,
    name: Annotated[str, typer.Argument(metavar="RUN", help="The WitnessRun. It may be deleted already.")],
    upload: Annotated[
        Path | None, option("--upload", metavar="DIR", panel="Sandbox", help="For an upload. Default: this folder.")
    ] = None,
    env: shared.Env = None,
    junit: shared.Junit = None,
    junit_cases: shared.JunitCases = False,
    summary: shared.Summary = None,
    artifacts: shared.ArtifactsFolder = None,
) -> int:
    """Run a WitnessRun again, under a new name and on the same commit."""
    from witnessbox.cli.actions import run
    from witnessbox.cli.actions.run_manifest import RunArguments
    from witnessbox.cli.output.report_files import ReportFiles

    arguments = RunArguments(upload=upload, env=env or [], fetches_artifacts=artifacts is not None)
    with (files := ReportFiles(junit, summary, junit_cases)).error_until_written():
        return await run.rerun(invocation.target, name, arguments, run.Outputs(files=files, artifacts=artifacts))


@command(
    "artifacts", rich_help_panel=_PANEL, epilog="Exit codes: 1 the run could not collect one; 3 one is not stored."
)
async def artifacts(
    invocation: Invocation,
    name: Annotated[str, typer.Argument(metavar="RUN", help="The WitnessRun. It may be deleted already.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put them.")],
) -> int:
    """Fetch a run's artifacts from the store, and check their digests."""
    from witnessbox.cli.actions import stored_output

    return await stored_output.artifacts(invocation.target, name, folder)


@command(
    "verify-isolation",
    rich_help_panel="Evidence",
    epilog="Exit codes: 0 PASS; 1 FAIL, also for a proof that could not finish; 2 and 3 as for run.",
)
async def verify_isolation(
    invocation: Invocation,
    class_name: Annotated[str | None, option("--class", metavar="NAME", help="The SandboxClass to prove.")] = None,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="For the whole proof.")] = "5m",
    as_json: Annotated[bool, option("--json", help="Print the DoD result instead of the table.")] = False,
) -> int:
    """Run the full isolation proof in a fresh sandbox, and record the result as P2 SANDBOX_ISOLATION."""
    from witnessbox.cli.actions.verify_isolation import verify_isolation

    return await verify_isolation(invocation.target, class_name, timeout, as_json)


@command("verify-dod", rich_help_panel="Evidence")
async def verify_dod(
    invocation: Invocation,
    phase: Annotated[str, typer.Argument(metavar="PHASE", help="Such as P2.")],
    criterion: Annotated[str, typer.Argument(metavar="CRITERION", help="Such as SANDBOX_ISOLATION.")],
    commit: Annotated[
        str | None, option("--commit", metavar="SHA", help="Require every leg of the criterion's check on this commit.")
    ] = None,
    max_age: Annotated[str | None, option("--max-age", metavar="DURATION", help="How old it may be.")] = None,
    subject: Annotated[str | None, option("--subject", help="Only the results about this.")] = None,
    witnesses: Annotated[
        str | None, option("--witnesses", metavar="DIGEST", help="Require this digest of its witnesses.")
    ] = None,
    cluster: Annotated[
        str | None, option("--cluster", metavar="NAME", help="Require it to come from this cluster.")
    ] = None,
    as_json: Annotated[bool, option("--json", help="Print the answer as JSON.")] = False,
) -> int:
    """Exit 0 only if a criterion's latest result is PASS; with --commit, that of each leg of its check."""
    from witnessbox.api.dod import GateTerms
    from witnessbox.cli.actions.verify_dod import verify_dod

    terms = GateTerms(max_age, witnesses, cluster)
    return await verify_dod(invocation.target, phase, criterion, commit, subject, terms, as_json)
