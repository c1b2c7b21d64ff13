from datetime import timedelta
from types import SimpleNamespace

import pytest

from unit.support.factories import NOW, sandbox, witness_run
from witnessbox.api.dod import IsolationProof
from witnessbox.policy.audit import dod, record
from witnessbox.policy.lifecycle import transitions
from witnessbox.policy.lifecycle.progress import Progress
from witnessbox.wire.messages.core import Cause, Failure
from witnessbox.wire.messages.results import Ended, Outcome, Planned, WitnessId

AT = "2030-01-01T00:00:00Z"
OWN = {"dod": {"phase": "P3", "criterion": "NO_SECRETS", "subject": "3f2a1c9"}}
BUILTIN = {"witnesses": [{"name": "a", "builtin": "SandboxIsolation"}]}
PLANNED = Planned([], [WitnessId("a", None, "a"), WitnessId("b", None, "bc")])
PASSED = [Outcome(0, 0), Outcome(1, 0)]


def decided(spec, outcomes, failure=None, proof=None, commit=None):
    run = witness_run(**spec)
    trail = record.opened(run, AT)
    trail.isolation_proof = proof
    run.status.workspace = commit and SimpleNamespace(commit=commit)
    transitions.finish(run, Progress(PLANNED, outcomes, Ended(failure)), NOW)
    (result,) = dod.decide(trail, run, AT)
    return result


def test_which_criteria_an_owner_decides():
    assert dod.criteria(sandbox()) == dod.criteria(witness_run()) == []
    assert dod.criteria(witness_run(**OWN, **BUILTIN)) == ["P2/SANDBOX_ISOLATION", "P3/NO_SECRETS"]


@pytest.mark.parametrize(
    ("subject", "commit", "result"),
    [
        ("a" * 40, "a" * 40, "PASS"),
        ("A" * 40, "a" * 40, "PASS"),
        ("b" * 40, "a" * 40, "FAIL"),
        ("B" * 40 + "\r", "a" * 40, "FAIL"),
        ("b" * 64, "a" * 64, "FAIL"),
        ("b" * 64, "a" * 40, "PASS"),  # The digest of an image, perhaps.
        ("v1.2.0", "a" * 40, "PASS"),
        ("b" * 40, None, "PASS"),  # An upload, whose commit nobody observes.
    ],
)
def test_a_subject_cannot_name_another_commit_than_the_one_that_ran(subject, commit, result):
    assert decided({"dod": {**OWN["dod"], "subject": subject}}, PASSED, commit=commit).result == result


def test_a_pass_pins_its_witnesses():
    assert decided(OWN, PASSED).to_json() == {
        **OWN["dod"],
        "result": "PASS",
        "verifiedAt": AT,
        "witnessesDigest": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        "detail": {"witnesses": {"PASS": 2}},
    }


@pytest.mark.parametrize(
    ("outcomes", "failure", "cause"),
    [
        ([Outcome(0, 0), Outcome(1, 3)], None, "1 PASS, 1 FAIL. b: It exited with code 3."),
        (
            [Outcome(0, 0), Outcome(1, 0, deferral="environment-limited: no GPU", defers_all=True)],
            None,
            "The witness b was deferred.",
        ),
        ([Outcome(index, 0, declared_status="SKIP") for index in (0, 1)], None, "2 SKIP."),
        (PASSED, Failure(Cause.OUT_OF_MEMORY, "Too big."), "Too big."),
    ],
)
def test_anything_short_of_a_pass_is_a_fail_with_its_cause(outcomes, failure, cause):
    result = decided(OWN, outcomes, failure)
    assert (result.result, result.detail["cause"]) == ("FAIL", cause)


@pytest.mark.parametrize(
    ("proof", "failure", "expected"),
    [
        (IsolationProof(), None, ("PASS", None)),
        (None, None, ("FAIL", "The proof could not finish.")),
        (IsolationProof(cause="Open."), None, ("FAIL", "Open.")),
        (IsolationProof(cause="Open."), Failure(Cause.STOPPED, "Open."), ("FAIL", "Open.")),
        (IsolationProof(), Failure(Cause.STOPPED, "Stopped."), ("FAIL", "Stopped.")),
    ],
)
def test_isolation_needs_both_the_proof_and_the_run(proof, failure, expected):
    result = decided(BUILTIN, PASSED, failure, proof)
    assert (result.phase, result.criterion) == ("P2", "SANDBOX_ISOLATION")
    assert (result.result, result.detail.get("cause")) == expected


def test_a_run_that_is_overdue_counts_as_a_fail():
    trail = record.opened(witness_run(**OWN), AT)
    trail.expires_at = AT
    assert dod.result_of(trail, "P3/NO_SECRETS", NOW + timedelta(seconds=60)) is None
    result = dod.result_of(trail, "P3/NO_SECRETS", NOW + timedelta(seconds=61))
    assert (result.result, result.verified_at, result.subject) == ("FAIL", AT, "3f2a1c9")
    assert dod.result_of(trail, "P3/OTHER", NOW + timedelta(days=1)) is None


def test_the_latest_goes_by_time_and_a_fail_wins_a_tie():
    passed, failed = decided(OWN, PASSED), decided(OWN, [])
    later = passed.model_copy(update={"verified_at": "2030-01-01T00:00:00.5Z"})
    assert sorted([later, failed, passed], key=dod.recency) == [passed, failed, later]
