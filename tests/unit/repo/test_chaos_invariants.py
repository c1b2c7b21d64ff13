"""Each check of the chaos run passes a sound aftermath, and notices one that was doctored."""

import hashlib

import pytest
import rfc8785

from chaos import invariants, script
from chaos.invariants import Aftermath, Call, Session, Subject


def aftermath(*, record=None, status=None, calls=("x",), leftovers=(), finalizers=(), digest=None, **subject):
    results = [{"name": "check", "verdict": "PASS", "exitCode": 0}]
    spec = {"end": {"verdict": "PASS", "reason": "Passed"}, "results": results, "counts": {"ALLOWED": 2}}
    spec |= {"closedAt": "now", "complete": True, "storedOutput": {"log": {"digest": "d"}}, **(record or {})}
    fields = {
        "kind": "WitnessRun",
        "expected": {"check": "PASS"},
        "resource": {
            "metadata": {"finalizers": finalizers},
            "status": {"verdict": "PASS", "results": results} if status is None else status,
        },
        "record": {"spec": spec, "status": {"digest": digest or hashlib.sha256(rfc8785.dumps(spec)).hexdigest()}},
    }
    kept = {"archived": [fields["record"]["status"]["digest"]], "log": "a\n"}
    made = Subject(name="a", **{**fields, **kept, **subject})
    return Aftermath([made], [Call("a", "check", execution, "pod") for execution in calls], list(leftovers))


def without_record(made):
    made.subjects[0].record = None
    return made


def with_call(made, call):
    made.calls.append(call)
    return made


def ended(verdict, reason, **changes):
    record = {"end": {"verdict": verdict, "reason": reason}, "results": [], **changes.pop("record", {})}
    return aftermath(record=record, status={"verdict": verdict}, **changes)


SOUND = {
    "a pass": aftermath(),
    "a request that was sent again": aftermath(calls="xx"),
    "a marked record": aftermath(record={"complete": False, "gaps": ["why"], "counts": {}}),
    "a log that says why it is not whole": aftermath(record={"storedOutput": {"log": {"reason": "PodLost"}}}, log=None),
    "a pod that was killed": ended("ERROR", "PodLost", harm="kill"),
    "a proof that ran out of time": ended("ERROR", "NetworkNotProven", calls=""),
    "deleted unseen": without_record(aftermath(resource=None, is_deleted=True, calls="")),
    "gone with its namespace": without_record(aftermath(resource=None, is_deleted=True, lost_namespace=True)),
}
DOCTORED = {
    "check ran 2 times": aftermath(calls="xy"),
    "the pod pod served a and b": with_call(aftermath(), Call("b", "check", "y", "pod")),
    "check has a PASS that it did not earn": aftermath(calls=""),
    "has a success that it did not earn": aftermath(expected={"check": "PASS", "other": "FAIL"}),
    "a has a success": ended("ERROR", "PodLost", harm="kill", calls="", record={"dodResults": [{"result": "PASS"}]}),
    "has no verdict": aftermath(status={}),
    "status and record disagree": aftermath(status={"verdict": "ERROR"}),
    "ended with PodLost": ended("ERROR", "PodLost"),
    "ended with NetworkNotProven": ended("ERROR", "NetworkNotProven"),
    "ended with WitnessFailed": ended("FAIL", "WitnessFailed", harm="kill"),
    "the pod is left": aftermath(leftovers=["the pod"]),
    "is still there": aftermath(is_deleted=True),
    "still has a finalizer": aftermath(finalizers=["ours"]),
    "nobody deleted it": aftermath(resource=None),
    "has no record": without_record(aftermath(resource=None, is_deleted=True)),
    "the record is open": aftermath(record={"closedAt": None}),
    "does not match its digest": aftermath(digest="0" * 64),
    "neither complete nor marked": aftermath(record={"complete": False}),
    "has 0 copies": aftermath(archived=[]),
    "or another digest": aftermath(archived=["other"]),
    "does not give all of it": aftermath(log=""),
    "neither whole nor marked": aftermath(record={"storedOutput": {}}),
    "2 pods at once": Aftermath([], [], sessions=[Session("s", most_pods=2)]),
    "after a fork": Aftermath([], [], sessions=[Session("s", faults=["after a fork it has []"])]),
    "has 0 of 1 requests": aftermath(record={"counts": {}}),
}


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_aftermath_has_no_breach(case):
    assert invariants.breaches(SOUND[case]) == []


@pytest.mark.parametrize("words", DOCTORED)
def test_a_doctored_aftermath_is_noticed(words):
    assert [line for line in invariants.breaches(DOCTORED[words]) if words in line]


@pytest.mark.parametrize("count", [script.FEWEST, 200])
def test_a_seed_decides_the_script_and_each_has_every_fault(count):
    for seed in range(20):
        drawn = script.draw(seed, count)
        assert drawn == script.draw(seed, count) != script.draw(seed + 1, count)
        faults = {each.name if isinstance(each, script.Outage) else each.harm for each in drawn}
        assert faults == {None, *script.OUTAGES, *script.HARMS}
