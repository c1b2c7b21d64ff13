from datetime import timedelta

import pytest

from unit.support.factories import NOW, plan_of, sandbox, witness_run
from witnessbox.api.reasons import Reason
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle import transitions
from witnessbox.policy.lifecycle.progress import Progress
from witnessbox.policy.planning.plan import Plan
from witnessbox.wire.messages.core import Cause, Failure, Guard
from witnessbox.wire.messages.proof import Observation
from witnessbox.wire.messages.results import Ended, Outcome, Planned, WitnessId

LATER = NOW + timedelta(minutes=1)
PLANNED = Planned(["c"], [WitnessId("a", "c"), WitnessId("b", None)])
TIMEOUT, NO_MEMORY = Failure(Cause.TIMEOUT, "Too slow."), Failure(Cause.OUT_OF_MEMORY, "Too big.")
PASSED = Outcome(0, 0)


def state(owner):
    """Phase, reason, and the conditions that are true."""
    true = " ".join(each.type for each in owner.status.conditions if each.status == "True")
    return owner.status.phase, owner.status.condition("Ready").reason, true


def running(owner):
    transitions.observe_guards(owner, [Observation(Guard.NETWORK, [])], NOW, proven=True)
    transitions.run(owner, plan_of(owner), "pod-uid", NOW)
    return owner


def test_a_new_run_is_reconciling_and_claims_nothing():
    run = witness_run()
    assert run.status.observed_generation == -1
    transitions.wait(run, Requeue(Reason.QUOTA_EXCEEDED, "Full."), NOW)
    assert state(run) == ("Pending", "QuotaExceeded", "Reconciling")
    assert run.status.condition("Isolated").status == "Unknown"
    assert {run.status.observed_generation, *(each.observed_generation for each in run.status.conditions)} == {3}


def test_a_sandbox_is_ready_while_it_runs_and_a_run_is_not():
    assert state(running(sandbox())) == ("Running", "Running", "Isolated Ready")
    assert state(running(witness_run())) == ("Running", "Running", "Isolated Reconciling")
    assert running(sandbox()).status.condition("Finished") is None


def test_a_lost_connection_does_not_make_a_started_run_pending():
    run = running(witness_run())
    transitions.wait(run, Requeue(Reason.POD_UNREACHABLE, "Silent."), LATER)
    assert state(run) == ("Running", "PodUnreachable", "Isolated Reconciling")


def test_repeating_a_step_changes_nothing():
    run = running(witness_run())
    before = run.status.to_json()
    transitions.run(run, plan_of(run), "pod-uid", LATER)
    assert run.status.to_json() == before


def test_only_a_condition_that_flips_gets_a_new_time():
    run = running(witness_run())
    transitions.fail(run, TerminalError(Reason.EVICTED, "Gone."), LATER)
    flipped = [each.type for each in run.status.conditions if each.last_transition_time == LATER]
    assert flipped == ["Finished", "Reconciling", "Stalled"]


def test_isolated_is_false_until_a_late_policy_is_proven():
    run = witness_run()
    transitions.wait(run, Requeue(Reason.NETWORK_NOT_ISOLATED, "Open."), NOW)
    assert run.status.condition("Isolated").status == "False"
    seen = [Observation(Guard.NETWORK, []), Observation(Guard.PROCESSES, ["no limit"])]
    transitions.observe_guards(run, seen, NOW, proven=False)
    assert run.status.condition("Isolated").status == "False"
    transitions.observe_guards(run, seen, NOW, proven=True)
    assert run.status.guards.to_json() == {"held": ["network"], "absent": ["processes"]}
    assert run.status.condition("Isolated").message == (
        "Observed from inside the pod: network. Absent, and not required by the class: processes (no limit)."
    )


def test_an_altered_pod_withdraws_the_proof():
    box = running(sandbox())
    transitions.fail(box, TerminalError(Reason.POD_ALTERED, "Changed."), NOW)
    assert state(box) == ("Failed", "PodAltered", "Stalled")


@pytest.mark.parametrize(
    ("outcomes", "failure", "verdict", "reason", "results"),
    [
        ([PASSED, Outcome(1, 0)], None, "PASS", "Passed", ["PASS", "PASS"]),
        (
            [
                Outcome(0, 0, deferral="environment-limited: no GPU", defers_all=True),
                Outcome(1, 0, deferral="environment-limited: no GPU", defers_all=True),
            ],
            None,
            "SKIP",
            "Skipped",
            ["SKIP", "SKIP"],
        ),
        ([PASSED, Outcome(1, 1)], None, "FAIL", "WitnessFailed", ["PASS", "FAIL"]),
        ([PASSED], None, "FAIL", "WitnessFailed", ["PASS", "ERROR"]),
        ([Outcome(0, failure=TIMEOUT)], TIMEOUT, "FAIL", "Timeout", ["TIMEOUT", "ERROR"]),
        ([PASSED], NO_MEMORY, "ERROR", "OutOfMemory", ["PASS", "ERROR"]),
        ([PASSED, Outcome(1, 0)], NO_MEMORY, "ERROR", "OutOfMemory", ["PASS", "PASS"]),
    ],
)
def test_how_a_run_ends(outcomes, failure, verdict, reason, results):
    run = running(witness_run())
    run.status.pod_ip = "192.0.2.1"
    transitions.finish(run, Progress(PLANNED, outcomes, Ended(failure)), LATER)
    good = ("Succeeded", reason, "Finished Isolated Ready")
    assert state(run) == (good if verdict in ("PASS", "SKIP") else ("Failed", reason, "Finished Isolated Stalled"))
    assert (run.status.verdict, [each.verdict for each in run.status.results]) == (verdict, results)
    assert (run.status.finished_at, run.status.pod_ip, run.status.capsules) == (LATER, None, ["c"])


@pytest.mark.parametrize("cause", [Cause.TIMEOUT, Cause.INVALID_CAPSULE])
def test_a_run_that_ends_before_its_witnesses_are_known_is_an_error(cause):
    run = running(witness_run())
    transitions.finish(run, Progress(ended=Ended(Failure(cause, "Why."))), NOW)
    assert (run.status.verdict, state(run)) == ("ERROR", ("Failed", cause, "Finished Isolated Stalled"))


def test_results_heard_again_are_neither_lost_nor_replaced():
    run = running(witness_run())
    transitions.record(run, Progress(PLANNED, [Outcome(0, 1)]))
    for progress in (Progress(), Progress(PLANNED), Progress(PLANNED, [PASSED])):
        transitions.record(run, progress)
    assert [each.verdict for each in run.status.results] == ["FAIL", None]


@pytest.mark.parametrize(
    ("outcomes", "failure", "expected"),
    [
        ([PASSED], None, ("Succeeded", "Completed", "Isolated Ready")),
        ([Outcome(0, 3)], None, ("Failed", "ExitedNonZero", "Isolated Stalled")),
        ([Outcome(0, failure=NO_MEMORY)], None, ("Failed", "OutOfMemory", "Isolated Stalled")),
        ([], TIMEOUT, ("Expired", "Expired", "Isolated Stalled")),
    ],
)
def test_how_a_sandbox_ends(outcomes, failure, expected):
    box = running(sandbox())
    transitions.finish(box, Progress(PLANNED, outcomes, Ended(failure)), NOW)
    assert state(box) == expected


@pytest.mark.parametrize(("waiting", "reason"), [("Starting", "Timeout"), ("QuotaExceeded", "QuotaExceeded")])
def test_a_run_that_times_out_names_what_it_waited_for(waiting, reason):
    run = witness_run()
    transitions.wait(run, Requeue(Reason(waiting), "Not yet."), NOW)
    transitions.time_out(run, transitions.present_wait(run), LATER)
    assert (run.status.verdict, state(run)) == ("ERROR", ("Failed", reason, "Finished Stalled"))
    assert run.status.condition("Ready").message == "The run's timeout passed. It was still waiting: Not yet."


def test_a_ttl_raised_past_the_limit_is_held_to_it():
    frozen, raised = plan_of(sandbox(), limits={"ttl": "2h"}).frozen, sandbox(ttl="9h")
    plan = Plan.of(raised, frozen)
    transitions.run(raised, plan, "pod-uid", NOW)
    assert plan.expires_at == NOW + timedelta(hours=2)
    assert "held to the class's limits.ttl of 7200 s" in raised.status.condition("Ready").message


WITH_SETUP = Planned([], [WitnessId("a", None, "digest-a")], [WitnessId("setup[0]", None, "digest-s")])


@pytest.mark.parametrize(
    ("outcomes", "failure", "verdict", "reason", "setup", "witness"),
    [
        ([PASSED, Outcome(1, 0)], None, "PASS", "Passed", "PASS", "PASS"),
        ([PASSED, Outcome(1, 1)], None, "FAIL", "WitnessFailed", "PASS", "FAIL"),
        (
            [PASSED, Outcome(1, 0, deferral="environment-limited: no GPU", defers_all=True)],
            None,
            "SKIP",
            "Skipped",
            "PASS",
            "SKIP",
        ),
        ([PASSED], None, "FAIL", "WitnessFailed", "PASS", "ERROR"),
        ([Outcome(0, 1)], Failure(Cause.SETUP_FAILED, "No."), "ERROR", "SetupFailed", "FAIL", "ERROR"),
        ([Outcome(0, failure=TIMEOUT)], TIMEOUT, "ERROR", "Timeout", "TIMEOUT", "ERROR"),
        ([PASSED, Outcome(1, failure=TIMEOUT)], TIMEOUT, "FAIL", "Timeout", "PASS", "TIMEOUT"),
    ],
)
def test_a_setup_step_is_no_witness(outcomes, failure, verdict, reason, setup, witness):
    run = running(witness_run())
    transitions.record(run, Progress(WITH_SETUP, outcomes[:1]))
    transitions.finish(run, Progress(WITH_SETUP, outcomes, Ended(failure)), NOW)
    assert (run.status.verdict, state(run)[1]) == (verdict, reason)
    assert [(each.name, each.digest, each.verdict) for each in run.status.setup] == [("setup[0]", "digest-s", setup)]
    assert [(each.name, each.digest, each.verdict) for each in run.status.results] == [("a", "digest-a", witness)]


def test_a_wait_for_the_pods_removal_leaves_the_end_as_it_was():
    run = running(witness_run())
    transitions.fail(run, TerminalError(Reason.DELETED, "Deleted."), NOW)
    transitions.end_wait_for_removal(run, NOW)
    assert run.status.condition("PodRemoved") is None, "the usual removal costs no write"

    transitions.wait(run, Requeue(Reason.NODE_NOT_READY, "Down."), LATER)
    assert (state(run), run.status.finished_at) == (("Failed", "Deleted", "Finished Isolated Stalled"), NOW)
    assert run.status.condition("PodRemoved").reason == "NodeNotReady"

    transitions.end_wait_for_removal(run, LATER)
    assert state(run) == ("Failed", "Deleted", "Finished Isolated PodRemoved Stalled")
