"""A finished run, as a table for people or as the capsule runner's JSON for programs."""

from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from witnessbox.api.status import ConditionType
from witnessbox.api.witness_run import Verdict, WitnessResult, WitnessRun
from witnessbox.cli.text import one_line, witness_title

_STYLES = {Verdict.PASS: "bold green", Verdict.SKIP: "bold yellow"}
_RETURN_CODES = {Verdict.TIMEOUT: 124, Verdict.ERROR: -1}
_UNWRAPPED_WIDTH = 1000


def print_table(run: WitnessRun) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED_WIDTH  # A log is searched by line.
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in ("VERDICT", "WITNESS", "TIME", "DETAIL"):
        table.add_column(heading, overflow="fold", justify="right" if heading == "TIME" else "left")
    for result in run.status.results or ():
        time = "" if result.duration_ms is None else f"{result.duration_ms / 1000:.2f}s"
        title = Text(witness_title(result.capsule, result.name))
        table.add_row(_verdict(result.verdict), title, time, Text(one_line(result.message or "")))
    if table.rows:
        with console.capture() as capture:
            console.print(table)
        print("", *(line.rstrip() for line in capture.get().splitlines()), "", sep="\n")
    if run.status.verdict is not Verdict.ERROR:
        ready = run.status.condition(ConditionType.READY)
        tally = one_line(ready.message).partition(". ")[0].removesuffix(".") if ready else ""
        console.print(Text.assemble(_verdict(run.status.verdict), f"  {run.metadata.name}: {tally}"))


def capsule_report(run: WitnessRun) -> list[dict[str, Any]]:
    """Inline witnesses form one capsule, named after the run."""
    by_capsule: dict[str, list[WitnessResult]] = {capsule: [] for capsule in run.status.capsules or ()}
    for result in run.status.results or ():
        by_capsule.setdefault(result.capsule or run.metadata.name, []).append(result)
    return [
        {"capsule": capsule, "status": _colour(results), "witness_results": [_witness(each) for each in results]}
        for capsule, results in by_capsule.items()
    ]


def _colour(results: list[WitnessResult]) -> str:
    if any(result.verdict is None or result.verdict.is_bad for result in results):
        return "RED"
    return "GREEN" if any(result.verdict is Verdict.PASS for result in results) else "SKIP"


def _witness(result: WitnessResult) -> dict[str, Any]:
    verdict = result.verdict or Verdict.ERROR
    return {
        "name": result.name,
        "status": verdict,
        "returncode": _RETURN_CODES.get(verdict, result.exit_code),
        "stdout": result.stdout or "",
        "stderr": result.stderr or "",
        **({"reason": result.reason, "message": result.message} if result.reason else {}),
    }


def _verdict(verdict: Verdict | None) -> Text:
    return Text(verdict or "", style=_STYLES.get(verdict or Verdict.ERROR, "bold red"))
