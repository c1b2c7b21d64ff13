"""When a suspended Sandbox gets a pod, how long it is kept, and what of the store it needs."""

from datetime import timedelta

import pytest

from unit.support.factories import NOW, RUNNER, plan_of, sandbox
from witnessbox.api import names
from witnessbox.api.change import ConsumedApproval
from witnessbox.api.reasons import Reason
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle import suspension
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.pod_name import is_pod_name
from witnessbox.policy.snapshots import references, wishes

DIGEST, HOUR = "d" * 64, timedelta(hours=1)
APPROVAL = {"name": "a", "uid": "u", "approver": "b", "digest": "c", "reason": "Applying", "message": ""}


def stopped(**spec):
    owner = sandbox(**spec)
    owner.status.plan, owner.status.pod_uid = plan_of(owner, limits={"suspendedFor": "5h"}).frozen, "pod"
    suspension.suspend(owner, DIGEST, 1, None, NOW)
    suspension.stop(owner, NOW)
    return owner


def plan(owner):
    return Plan.of(owner, owner.status.plan)


def ask(owner, what):
    if what == "approval":
        owner.status.approvals = [ConsumedApproval(**APPROVAL, phase="Applying")]
    elif isinstance(what, dict):
        owner.spec, owner.metadata.generation = owner.spec.model_copy(update=what), owner.metadata.generation + 1
    elif what:
        owner.metadata.annotations[f"{names.GROUP}/{what}"] = "new"


@pytest.mark.parametrize(
    ("spec", "request_", "wants_pod"),
    [
        ({"suspended": True}, None, False),
        ({"suspended": True}, "wake", False),
        ({"suspended": True}, "freeze", False),
        ({"suspended": True}, "approval", True),
        ({"suspended": True}, {"suspended": False}, True),
        ({"idleTimeout": "1m"}, None, False),
        ({"idleTimeout": "1m"}, {"ttl": "2h"}, False),
        ({"idleTimeout": "1m"}, {"idle_timeout": None}, True),
        *(({"idleTimeout": "1m"}, each, True) for each in ("wake", "freeze", "reset", "approval")),
    ],
)
def test_what_resumes_it(spec, request_, wants_pod):
    ask(owner := stopped(**spec), request_)
    assert wishes.wants_pod(owner) == wants_pod


@pytest.mark.parametrize(("reason", "attempts"), [(Reason.POD_LOST, 3), (Reason.OBJECT_DAMAGED, 1)])
def test_a_failed_resume_keeps_the_snapshot_and_waits_to_be_asked_again(reason, attempts):
    ask(owner := stopped(suspended=True), "approval")
    pods = []
    while wishes.wants_pod(owner):
        suspension.resume(owner, 1, "key", RUNNER, [], NOW)
        pods.append(plan(owner).pod_name)
        suspension.give_up(owner, TerminalError(reason, "Why."), NOW)
        suspension.stop(owner, NOW)
    suspension.rest(owner, plan(owner), NOW)

    assert (len(set(pods)), owner.status.suspension.snapshot) == (attempts, DIGEST)
    assert all(is_pod_name(each, "demo", "owner-uid") and not is_pod_name(each, "demo", "other") for each in pods)
    assert (owner.status.approvals[0].phase, wishes.standing_failure(owner).reason) == ("Refused", reason)
    ask(owner, {"suspended": False})
    assert wishes.wants_pod(owner)


def test_a_resume_takes_todays_key_and_built_in_image():
    suspension.resume(owner := stopped(suspended=True), 7, "new key", "example.org/runner:2", [], NOW)
    frozen = owner.status.plan
    assert (frozen.key_id, frozen.image, frozen.runner_image) == ("new key", *["example.org/runner:2"] * 2)


@pytest.mark.parametrize(("hours", "still"), [([2], 2), ([2, 2], 4), ([2, 2, 2], 5)])
def test_the_ttl_stands_still_up_to_the_limit_in_all(hours, still):
    owner = stopped(suspended=True, ttl="1h")
    for each in hours:
        suspension.suspend(owner, DIGEST, 1, None, NOW)
        assert plan(owner).expires_at == NOW + 6 * HOUR
        suspension.end_suspension(owner, NOW + each * HOUR)
    assert plan(owner).expires_at == NOW + (1 + still) * HOUR


@pytest.mark.parametrize(
    ("status", "finalizers", "kept"),
    [
        ({}, [names.FINALIZER], []),
        ({"suspension": {"snapshot": "s"}}, [], ["snapshots/s"]),
        ({"suspension": {"snapshot": "s"}, "finishedAt": "x"}, [names.FINALIZER], ["snapshots/s"]),
        ({"suspension": {"snapshot": "s"}, "finishedAt": "x"}, [], []),
        ({"plan": {"snapshot": {"digest": "t"}}}, [], ["snapshots/t"]),
        ({"plan": {"snapshot": {"digest": "t"}}, "startedAt": "x"}, [], []),
        ({"change": {"digest": "c"}, "finishedAt": "x"}, [], ["changes/u/c/1"]),
        ({"approvals": [{"digest": "c", "phase": "Approved"}]}, [], ["changes/u/c/1"]),
        ({"approvals": [{"digest": "c", "phase": "Refused"}]}, [], []),
    ],
)
def test_what_a_sandbox_keeps_from_the_sweep(status, finalizers, kept):
    stored = ["snapshots/s", "snapshots/t", "changes/u/c/1", "changes/other/c/1"]
    needed = set(references.of_owner({"metadata": {"uid": "u", "finalizers": finalizers}, "status": status}))
    assert sorted(set(stored) - set(references.unneeded(stored, needed))) == kept
