"""`witnessbox run`: create the resource, upload, follow, and never leave it running unattended."""

import asyncio
import json
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from witnessbox.api.reasons import Reason
from witnessbox.api.status import ConditionType
from witnessbox.api.witness_run import Verdict
from witnessbox.cli import report
from witnessbox.cli.display import Display
from witnessbox.cli.exit_codes import ExitCode
from witnessbox.cli.options import Format, Target
from witnessbox.cli.text import printable
from witnessbox.client.archive import Folder
from witnessbox.client.connection import connect
from witnessbox.client.errors import ClusterError, InputRefused, WitnessboxError
from witnessbox.client.runs import Run

_LAST_OUTPUT_SECONDS = 1
_RELEASE_SECONDS = 60
_SILENT_OPERATOR_SECONDS = 10
_ABSENT_OPERATOR_SECONDS = 120


class Interrupted(Exception):
    def __init__(self, signal_number: int) -> None:
        self.exit_code = 128 + signal_number


async def run_to_end(
    manifest: dict[str, Any], upload: Path | None, target: Target, output: Format, verbose: bool
) -> int:
    written = manifest["metadata"].get("namespace")
    if written and target.namespace not in (None, written):
        raise InputRefused(f"The file is for the namespace {written}, and -n says {target.namespace}. Drop one.")
    display = Display(witness_stdout=sys.stdout if output is Format.TABLE else sys.stderr)
    folder, capsules = Folder.scan(upload) if upload else None, manifest["spec"].get("capsules")
    if folder and isinstance(capsules, dict):
        folder.check_has_all_capsules(str(capsules.get("path")))
    if verbose:
        print(printable(yaml.safe_dump(manifest, sort_keys=False)), file=sys.stderr)

    target.update(str(written) if written else None, None, None)
    run = await attend(manifest, folder, target, display, until_released=output in (Format.JSON, Format.YAML))
    display.show_what_was_missed(run.resource)
    display.show_blocked(run.resource)
    _print_result(run, output, display)
    return ExitCode.of(run.resource.status)


async def attend(
    manifest: dict[str, Any], folder: Folder | None, target: Target, display: Display, *, until_released: bool
) -> Run:
    """Create a run and see it to its end. With `until_released`, also wait a while for its digest."""
    async with connect(target.namespace, target.context, target.kubeconfig) as connection:
        interrupted = _catch_signals()  # From here on, so that no signal falls between creating and knowing the name.
        run = await Run.create(connection, manifest)
        following = asyncio.create_task(_follow(run, folder, display, until_released))
        try:
            display.say(f"Created WitnessRun {connection.namespace}/{run.resource.metadata.name}.")
            await asyncio.wait([following, interrupted], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
            if not following.done():
                raise Interrupted(interrupted.result())
            following.result()
        finally:
            if not run.resource.status.ended or not following.done():
                await _abandon(run, following, display)
    return run


def _catch_signals() -> asyncio.Future[int]:
    loop = asyncio.get_running_loop()
    interrupted: asyncio.Future[int] = loop.create_future()

    def interrupt(number: int) -> None:
        if not interrupted.done():
            interrupted.set_result(number)

    def on_signal(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second one does not wait for the clean-up.
        loop.call_soon_threadsafe(interrupt, number)

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and (name != "SIGHUP" or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN):
            signal.signal(getattr(signal, name), on_signal)
    return interrupted


async def _follow(run: Run, folder: Folder | None, display: Display, until_released: bool) -> None:
    live: asyncio.Task[None] | None = None
    try:
        async with asyncio.TaskGroup() as group:
            helpers = [group.create_task(_expect_operator(run, display))]
            async for state in run.changes():
                display.show_state(state)
                ready = state.status.condition(ConditionType.READY)
                if state.status.pod_ip and live is None:
                    helpers.append(live := group.create_task(_show_live(run, display)))
                if folder and ready and ready.reason == Reason.WAITING_FOR_UPLOAD:
                    display.say(f"Uploading {folder.files:,} files ({folder.size / 2**20:.1f} MiB) from {folder.root}.")
                    helpers.append(group.create_task(run.upload(folder.pack())))
                    folder = None
            if live:
                await asyncio.wait([live], timeout=_LAST_OUTPUT_SECONDS)
            for helper in helpers:
                helper.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    if until_released:
        with suppress(TimeoutError):  # The verdict stands, also if a node is slow to let its pod go.
            async with asyncio.timeout(_RELEASE_SECONDS):
                async for _ in run.changes(until_released=True):
                    pass


async def _show_live(run: Run, display: Display) -> None:
    async for output in run.live_output():
        display.show_output(output)


async def _expect_operator(run: Run, display: Display) -> None:
    """The operator keeps every other deadline, so this is the one wait that nobody else would end."""
    await asyncio.sleep(_SILENT_OPERATOR_SECONDS)
    if run.resource.status.phase is None:
        display.say("Waiting: no operator has taken the run yet.")
        await asyncio.sleep(_ABSENT_OPERATOR_SECONDS - _SILENT_OPERATOR_SECONDS)
    if run.resource.status.phase is None:
        raise ClusterError(f"No operator took the run in {_ABSENT_OPERATOR_SECONDS} s. Check the operator's pod.")


async def _abandon(run: Run, following: asyncio.Task[None], display: Display) -> None:
    following.cancel()
    name = run.resource.metadata.name
    try:
        await run.delete()
        outcome = f"Deleted WitnessRun {name}."
    except WitnessboxError as error:
        outcome = f"WitnessRun {name} could not be deleted, and ends at its timeout. {error}"
    with suppress(OSError):  # The terminal may be what went away.
        display.say(outcome)
    await asyncio.gather(following, return_exceptions=True)


def _print_result(run: Run, output: Format, display: Display) -> None:
    resource = run.resource
    if output is Format.TABLE:
        report.print_table(resource)
    elif output is Format.CAPSULE_JSON:
        print(json.dumps(report.capsule_report(resource), indent=2))
    elif output is Format.JSON:
        print(json.dumps(run.manifest, indent=2))
    elif output is Format.YAML:
        print(yaml.safe_dump(run.manifest), end="")
    else:
        print(f"witnessrun.witnessbox.dev/{resource.metadata.name}")
    sys.stdout.flush()
    if resource.status.verdict is Verdict.ERROR and (ready := resource.status.condition(ConditionType.READY)):
        display.say(f"ERROR  {resource.metadata.name}: {ready.reason}: {ready.message}")
