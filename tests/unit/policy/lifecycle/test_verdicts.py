import pytest

from witnessbox.api.witness_run import WitnessResult
from witnessbox.policy.lifecycle.verdicts import judge, run_verdict, summary
from witnessbox.sandbox.witnesses.declared_result import DeclarationReader
from witnessbox.wire.messages.core import Cause, Failure
from witnessbox.wire.messages.evidence import Cases
from witnessbox.wire.messages.results import Outcome, WitnessId

WITNESS = WitnessId("check", "capsule")


@pytest.mark.parametrize(
    ("exit_code", "stdout", "verdict", "reason"),
    [
        (0, "", "PASS", None),
        (0, '{"status": "PASS"}', "PASS", None),
        (0, '{"status": 0}', "PASS", None),
        (0, '{"detail": {"status": "FAIL"}}', "PASS", None),
        (0, '[{"status": "FAIL"}]', "PASS", None),
        (0, '{"status": "FAIL"}\nretried, and fine', "PASS", None),
        (0, "environment-limited: no GPU\nfound one", "PASS", None),
        (1, "", "FAIL", "ExitedNonZero"),
        (137, '{"status": "PASS"}', "FAIL", "ExitedNonZero"),
        (1, '{"status": "SKIP"}', "FAIL", "ExitedNonZero"),
        (1, "environment-limited: no GPU", "FAIL", "ExitedNonZero"),
        (None, "", "FAIL", "ExitedNonZero"),
        (0, '{"status": "FAIL"}', "FAIL", "Declared"),
        (0, '{"status": " failed"}', "FAIL", "Declared"),
        (0, '{"status": "Error: no input"}', "FAIL", "Declared"),
        (0, '{\n  "status": "FAIL"\n}\n', "FAIL", "Declared"),
        (0, '\ufeff{"status": "FAIL"}\r\n\r\n', "FAIL", "Declared"),
        (0, '{"status": "PASS"}\n{"status": "FAIL"}', "FAIL", "Declared"),
        (0, '{"status": "SKIP"}', "SKIP", "Declared"),
        (0, 'a log line\n{"status": "SKIP"}\n', "SKIP", "Declared"),
        (0, "a log line\nenvironment-limited: no GPU\n", "SKIP", "Deferred"),
        (0, "ss\n====== 2 skipped in 0.01s ======\n", "SKIP", "CasesSkipped"),
        (0, "\x1b[33m2 skipped, 3 deselected, 1 warning\x1b[0m in 61.00s (0:01:01)", "SKIP", "CasesSkipped"),
        (0, "sss     [ 50%]\nsss     [100%]\n", "SKIP", "CasesSkipped"),
        (0, "s.s     [ 50%]\nsss     [100%]\n", "PASS", None),
        (0, "1 passed, 2 skipped in 0.01s", "PASS", None),
    ],
)
def test_exit_code_and_stdout_decide(exit_code, stdout, verdict, reason):
    reader = DeclarationReader()
    reader.feed(stdout.encode())
    outcome = Outcome(0, exit_code)
    if exit_code == 0:
        reader.finish().put_into(outcome)
    result = judge(WITNESS, outcome)
    assert (result.verdict, result.reason) == (verdict, reason)


@pytest.mark.parametrize(
    ("exit_code", "cases", "deferral", "verdict", "reason"),
    [
        (0, Cases(2, skipped=1), None, "PASS", None),
        (0, Cases(2, skipped=1), "environment-limited: x", "PASS", "Deferred"),
        (0, Cases(2, skipped=2), "environment-limited: x", "SKIP", "Deferred"),
        (0, Cases(2, skipped=2), None, "SKIP", "CasesSkipped"),
        (0, Cases(0), None, "SKIP", "CasesSkipped"),
        (0, Cases(0, failed=1), None, "FAIL", "CasesFailed"),
        (0, Cases(2, failed=1, skipped=1), "environment-limited: x", "FAIL", "CasesFailed"),
        (1, Cases(2, skipped=1), "environment-limited: x", "FAIL", "ExitedNonZero"),
        (None, None, "environment-limited: x", "SKIP", "Deferred"),
    ],
)
def test_its_cases_count_and_a_deferral_is_kept_whatever_the_verdict(exit_code, cases, deferral, verdict, reason):
    result = judge(WITNESS, Outcome(0, exit_code, deferral=deferral, cases=cases))
    assert (result.verdict, result.reason, result.deferral) == (verdict, reason, deferral)


@pytest.mark.parametrize("cause", Cause)
def test_a_failure_outranks_a_clean_exit(cause):
    result = judge(WITNESS, Outcome(0, 0, Failure(cause, "Why."), declared_status="SKIP"))
    assert result.verdict == ("TIMEOUT" if cause == "Timeout" else "ERROR")
    assert (result.reason, result.message) == (cause, "Why.")


def test_a_result_carries_the_output():
    outcome = Outcome(0, 0, stdout="out", stderr="err", stdout_bytes=3, stderr_bytes=9, seconds=1.2344)
    assert judge(WITNESS, outcome).to_json() == {
        "name": "check",
        "capsule": "capsule",
        "verdict": "PASS",
        "exitCode": 0,
        "durationMs": 1234,
        "stdout": "out",
        "stderr": "err",
        "stdoutBytes": 3,
        "stderrBytes": 9,
    }


def test_wishes_are_mentioned_only_on_failure():
    assert judge(WITNESS, Outcome(0, 0, wishes="It wants more.")).message is None
    assert judge(WITNESS, Outcome(0, 2, wishes="It wants more.")).message == "It exited with code 2. It wants more."


def test_a_message_is_short_and_can_be_stored():
    result = judge(WITNESS, Outcome(0, failure=Failure(Cause.CANNOT_START, "\udcff" + "x" * 5000)))
    assert result.message == "\\udcff" + "x" * 394


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ([], "SKIP"),
        (["SKIP", "SKIP"], "SKIP"),
        (["SKIP", "PASS"], "PASS"),
        (["PASS", "FAIL"], "FAIL"),
        (["PASS", "TIMEOUT"], "FAIL"),
        (["SKIP", "ERROR"], "FAIL"),
        (["PASS", None], "FAIL"),
    ],
)
def test_the_run_follows_its_worst_witness(verdicts, expected):
    assert run_verdict([WitnessResult(name="w", verdict=verdict) for verdict in verdicts]) == expected


def test_the_summary_counts_and_names_the_first_failure():
    results = [judge(WitnessId(name, None), Outcome(0, code)) for name, code in (("a", 0), ("b", 3), ("c", 4))]
    assert summary(results) == "1 PASS, 2 FAIL. b: It exited with code 3."
    assert summary([]) == "The selected capsules have no witness."
