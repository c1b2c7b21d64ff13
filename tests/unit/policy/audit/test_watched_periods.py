import pytest

from unit.support.factories import NOW, plan_of, sandbox, witness_run
from witnessbox.api.reasons import Reason
from witnessbox.api.status import Guards
from witnessbox.policy.audit import record, watched_periods
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle import transitions
from witnessbox.policy.lifecycle.progress import Progress
from witnessbox.wire.messages.core import Action, Cause, Failure
from witnessbox.wire.messages.gateway import Batch, Event
from witnessbox.wire.messages.proof import Period, WatchReport
from witnessbox.wire.messages.results import Ended, Outcome, Planned, WitnessId


def report(*periods, lost_at=None):
    return WatchReport(3, [Period(*each) for each in periods], lost_at)


def stored(spec):
    return [each.start + each.end for each in spec.isolation_watch.periods]


def running(owner):
    owner.status.guards = Guards(held=["network", "filesystem"], absent=["node"])
    transitions.run(owner, plan_of(owner), "pod-uid", NOW)
    return owner


def test_a_growing_period_alone_does_not_change_the_record():
    spec = record.opened(sandbox(), "0")
    record.absorb(spec, Batch("supervisor", [Event(1, "1", Action.EXECUTED, "Exec")], False, watch=report("ab")))
    before = spec.to_json()

    record.absorb(spec, Batch("supervisor", [], sealed=False, watch=report("ac")))
    assert (spec.to_json(), stored(spec)) == (before, ["ab"])

    record.absorb(spec, Batch("supervisor", [], sealed=True, watch=report("ad", "fg", lost_at="h")))
    assert (stored(spec), spec.isolation_watch.lost_at) == (["ad", "fg"], "h")


def test_the_record_keeps_the_first_period_and_the_latest():
    spec = record.opened(sandbox(), "0")
    for each in range(200):
        watched_periods.absorb(spec, report(("0", ""), (str(each), "")))

    assert stored(spec) == ["0", *map(str, range(137, 200))]


@pytest.mark.parametrize("kind", [sandbox, witness_run])
@pytest.mark.parametrize(
    ("ended_as", "corrected_to"),
    [
        (Reason.DELETED, Reason.ISOLATION_LOST),
        (Reason.TIMEOUT, Reason.ISOLATION_LOST),
        (Reason.POLICY_CONFLICT, Reason.POLICY_CONFLICT),
        (Reason.POD_LOST, Reason.POD_LOST),
    ],
)
def test_a_loss_corrects_the_end(kind, ended_as, corrected_to):
    owner = running(kind())
    transitions.fail(owner, TerminalError(ended_as, "It ended."), NOW)

    for _ in range(2):
        transitions.lose_isolation(owner, "noon", NOW)

    assert owner.status.condition("Ready").reason == corrected_to
    assert owner.status.condition("Isolated").status == "False"
    assert owner.status.guards == Guards(held=["filesystem"], absent=["network", "node"])


@pytest.mark.parametrize("kind", [sandbox, witness_run])
@pytest.mark.parametrize("outcome", [Outcome(0, exit_code=0), Outcome(0, failure=Failure(Cause.TIMEOUT, "Late."))])
def test_a_loss_outweighs_any_result(kind, outcome):
    owner, lost = running(kind()), Ended(Failure(Cause.ISOLATION_LOST, "It answered."))

    transitions.finish(owner, Progress(Planned([], [WitnessId("a", None)]), [outcome], lost), NOW)

    assert (owner.status.phase, owner.status.condition("Ready").reason) == ("Failed", "IsolationLost")
