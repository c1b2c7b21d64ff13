"""The verdict rules, for a witness and for a run."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from witnessbox.api.evidence import TestCases
from witnessbox.api.reasons import Reason
from witnessbox.api.witness_run import Verdict, WitnessResult
from witnessbox.policy.errors import TerminalError
from witnessbox.wire.messages.core import Cause
from witnessbox.wire.messages.evidence import Cases
from witnessbox.wire.messages.results import Outcome, WitnessId
from witnessbox.wire.shared.root_hints import root_hint
from witnessbox.wire.shared.text_size import cut

_MAX_MESSAGE_LENGTH = 400
_CASE_NAME_BYTES = 100


def judge(witness: WitnessId, outcome: Outcome) -> WitnessResult:
    verdict, reason, message = _first_match(outcome)
    if verdict.is_bad and outcome.wishes:
        message = f"{message} {outcome.wishes}"
    return WitnessResult(
        name=witness.name,
        capsule=witness.capsule,
        digest=witness.digest or None,
        verdict=verdict,
        reason=reason,
        message=message and message[:_MAX_MESSAGE_LENGTH],
        deferral=outcome.deferral,
        cases=_tally(outcome.cases) if outcome.cases else None,
        **output_fields(outcome),
    )


def output_fields(outcome: Outcome) -> dict[str, Any]:
    return {
        "exit_code": outcome.exit_code,
        "stdout": outcome.stdout,
        "stderr": outcome.stderr,
        "stdout_bytes": outcome.stdout_bytes,
        "stderr_bytes": outcome.stderr_bytes,
        "duration_ms": round(outcome.seconds * 1000),
    }


def without_result(result: WitnessResult, reason: Reason) -> WitnessResult:
    message = "The run ended before this witness gave a result."
    return result.model_copy(update={"verdict": Verdict.ERROR, "reason": reason, "message": message})


def cut_short(result: WitnessResult, so_far: Outcome | None, reason: Reason) -> WitnessResult:
    """For the step whose turn it was when its supervisor was lost. `so_far` is what had arrived of its output."""
    message = f"The run ended as {reason} before this step gave a result. {output_loss(so_far)}"
    output = output_fields(so_far) if so_far else {}
    return result.model_copy(update={"verdict": Verdict.ERROR, "reason": reason, "message": message, **output})


def output_loss(so_far: Outcome | None) -> str:
    if so_far:
        return "The output that had reached the operator is kept, and any later output was lost with the pod."
    return "Any output of the command that was running was lost with the pod."


def run_verdict(results: Sequence[WitnessResult]) -> Verdict:
    """For a run whose sandbox did not fail."""
    if any(result.verdict is None or result.verdict.is_bad for result in results):
        return Verdict.FAIL
    return Verdict.PASS if any(result.verdict is Verdict.PASS for result in results) else Verdict.SKIP


def summary(results: Sequence[WitnessResult]) -> str:
    counts = Counter(result.verdict for result in results)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
    if deferred := sum(bool(result.deferral) for result in results):
        tally += f" ({deferred} deferred)"
    first_bad = next((result for result in results if result.verdict and result.verdict.is_bad), None)
    detail = f" {first_bad.name}: {first_bad.message}" if first_bad else ""
    return f"{tally}.{detail}" if tally else "The selected capsules have no witness."


def _first_match(outcome: Outcome) -> tuple[Verdict, Reason | None, str | None]:
    declared = (outcome.declared_status or "").upper()
    if outcome.failure:
        ending = TerminalError.of(outcome.failure)
        verdict = Verdict.TIMEOUT if outcome.failure.cause is Cause.TIMEOUT else Verdict.ERROR
        return verdict, ending.reason, ending.message
    if outcome.is_serving:
        return Verdict.PASS, None, None
    if outcome.exit_code is None and outcome.deferral:
        return Verdict.SKIP, Reason.DEFERRED, outcome.deferral
    cases, said = outcome.cases, f"Its JSON result has the status {outcome.declared_status!r}."
    failures = (
        f"{cases.failed} of {cases.total} cases failed: {cut(cases.first_failed, _CASE_NAME_BYTES)}"
        if cases and cases.failed
        else ""
    )
    if outcome.exit_code != 0:
        detail = failures or root_hint(outcome.stderr)
        return Verdict.FAIL, Reason.EXITED_NON_ZERO, f"It exited with code {outcome.exit_code}. {detail}".strip()
    if declared.startswith(("FAIL", "ERROR")):
        return Verdict.FAIL, Reason.DECLARED, said
    if failures:
        return Verdict.FAIL, Reason.CASES_FAILED, f"It exited with code 0, but {failures}"
    shows_nothing = cases is not None and cases.skipped == cases.total
    if outcome.deferral:
        is_skipped = outcome.defers_all or shows_nothing or declared.startswith("SKIP")
        return Verdict.SKIP if is_skipped else Verdict.PASS, Reason.DEFERRED, outcome.deferral
    if declared.startswith("SKIP"):
        return Verdict.SKIP, Reason.DECLARED, said
    if cases and shows_nothing:
        message = f"All {cases.total} of its cases were skipped." if cases.total else "Its JUnit report has no case."
        return Verdict.SKIP, Reason.CASES_SKIPPED, message
    return Verdict.PASS, None, None


def _tally(cases: Cases) -> TestCases:
    tally = TestCases(
        total=cases.total, failed=cases.failed, skipped=cases.skipped, other_skips=cases.other_skips or None
    )
    if cases.deferred:
        tally.deferred, tally.first_deferred = cases.deferred, cut(cases.first_deferred, _CASE_NAME_BYTES)
    return tally
