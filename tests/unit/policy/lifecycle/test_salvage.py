"""What is kept, and what is told, when a supervisor is killed. On cgroup v2 that happens at the memory limit."""

import pytest

from unit.support.factories import NOW, plan_of, sandbox, witness_run
from witnessbox.api.reasons import Reason
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle import transitions
from witnessbox.policy.lifecycle.progress import Progress
from witnessbox.wire.messages.core import Cause, Failure
from witnessbox.wire.messages.results import Ended, Outcome, Planned, WitnessId

PLANNED = Planned([], [WitnessId("a", None), WitnessId("b", None)], setup=[WitnessId("setup[0]", None)])
SET_UP, PASSED = Outcome(0, 0, stdout="set up"), Outcome(1, 0, stdout="passed")
ARTIFACTS = {"paths": ["out", "/scratch/report.xml"]}
PARTLY_KEPT, ALL_LOST = "any later output was lost with the pod", "Any output of the command that was running was lost"


def killed(owner, progress, *, is_started=True):
    if is_started:
        transitions.set_plan(owner, (plan := plan_of(owner)).frozen)
        transitions.run(owner, plan, "pod-uid", NOW)
    transitions.record(owner, progress)
    transitions.fail(owner, TerminalError(Reason.OUT_OF_MEMORY, "Too big."), NOW)
    transitions.salvage(owner, progress, NOW)
    return owner.status


def so_far(index):
    return Outcome(index, stdout="so far", stdout_bytes=6)


@pytest.mark.parametrize(
    ("outcomes", "unfinished", "steps", "told"),
    [
        ([], so_far(0), [("ERROR", "so far"), ("ERROR", None), ("ERROR", None)], PARTLY_KEPT),
        ([SET_UP], so_far(1), [("PASS", "set up"), ("ERROR", "so far"), ("ERROR", None)], PARTLY_KEPT),
        ([SET_UP, PASSED], so_far(2), [("PASS", "set up"), ("PASS", "passed"), ("ERROR", "so far")], PARTLY_KEPT),
        ([SET_UP, PASSED], so_far(1), [("PASS", "set up"), ("PASS", "passed"), ("ERROR", None)], ALL_LOST),
        ([SET_UP], None, [("PASS", "set up"), ("ERROR", None), ("ERROR", None)], ALL_LOST),
    ],
    ids=["in-setup", "in-the-first", "in-the-last", "output-of-an-earlier-step", "a-pod-that-sends-none"],
)
def test_the_step_that_ran_keeps_its_output_so_far(outcomes, unfinished, steps, told):
    status = killed(witness_run(), Progress(PLANNED, outcomes, unfinished=unfinished))

    interrupted, ready = status.steps[len(outcomes)], status.condition("Ready")
    assert (status.verdict, ready.reason) == ("ERROR", "OutOfMemory")
    assert [(step.verdict, step.stdout) for step in status.steps] == steps
    assert (interrupted.reason, interrupted.exit_code) == ("OutOfMemory", None)
    assert ready.message.startswith("Too big. ")
    assert told in ready.message
    assert told in interrupted.message
    assert [step for step in status.steps if "lost" in (step.message or "")] == [interrupted]


def test_a_pod_that_died_before_it_listed_its_steps_has_lost_their_output():
    assert ALL_LOST in killed(witness_run(), Progress()).condition("Ready").message


@pytest.mark.parametrize(
    "progress",
    [
        Progress(PLANNED, [SET_UP, PASSED, Outcome(2, 0)], unfinished=so_far(2)),
        Progress(PLANNED, [SET_UP], Ended(Failure(Cause.STOPPED, "Stopped."))),
    ],
    ids=["every-result-arrived", "the-supervisor-reported-its-end"],
)
def test_no_loss_is_told_where_there_was_none(progress):
    assert killed(witness_run(), progress).condition("Ready").message == "Too big."


def test_each_artifact_says_why_it_was_lost():
    status = killed(witness_run(artifacts=ARTIFACTS), Progress(PLANNED))

    problem = "It was lost with the pod, when the run ended as OutOfMemory."
    assert [(each.name, each.digest, each.problem) for each in status.artifacts] == [
        ("out", None, problem),
        ("report.xml", None, problem),
    ]
    assert status.condition("Ready").message.endswith("The artifacts were lost with the pod.")
    assert status.artifacts_held_until is None


def test_a_run_that_never_started_has_lost_nothing():
    status = killed(witness_run(artifacts=ARTIFACTS), Progress(), is_started=False)

    assert (status.artifacts, status.condition("Ready").message) == (None, "Too big.")


@pytest.mark.parametrize(
    ("command", "unfinished", "kept", "told"),
    [(["make"], so_far(0), "so far", PARTLY_KEPT), (["make"], None, None, ALL_LOST), (None, None, None, None)],
)
def test_a_sandbox_keeps_the_output_of_its_command(command, unfinished, kept, told):
    status = killed(sandbox(command=command), Progress(unfinished=unfinished))

    message = status.condition("Ready").message
    assert (status.result and status.result.stdout) == kept
    assert told in message if told else message == "Too big."
