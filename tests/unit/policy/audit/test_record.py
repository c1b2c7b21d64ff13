import json
from collections import Counter

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from unit.support.factories import NOW, plan_of, sandbox, secret_env, witness_run
from witnessbox.api.audit_record import RecordedEnd
from witnessbox.api.status import Guards, OpenHost, WorkspaceCopy
from witnessbox.policy.audit import event_budget, record
from witnessbox.policy.audit.recorded_plan import recorded_plan
from witnessbox.policy.lifecycle import transitions
from witnessbox.policy.lifecycle.progress import Progress
from witnessbox.wire.messages.core import Action
from witnessbox.wire.messages.gateway import Batch, Event
from witnessbox.wire.messages.results import Ended, Outcome, Planned, WitnessId

AT, GATEWAY = "2030-01-01T00:00:00Z", "gateway/a/1"
SHA_OF_ABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
OPEN = {"egress": [{"host": "*"}], "secretNames": ["*"]}


def blocked(sequence, host="example.org", count=1):
    return Event(sequence, f"t{sequence:05}", Action.BLOCKED, "HostNotAllowed", host, 443, "TCP", count=count)


def absorb(trail, *events, source=GATEWAY, sealed=False):
    return [each.sequence for each in record.absorb(trail, Batch(source, list(events), sealed))]


def started(owner):
    owner.status.pod_name, owner.status.pod_uid = "wbx-demo", "pod-uid"
    record.describe(trail := record.opened(owner, AT), owner, AT)
    return trail


def test_an_event_heard_twice_is_stored_once():
    trail = record.opened(sandbox(), AT)
    assert absorb(trail, blocked(1), blocked(2, count=40)) == [1, 2]
    assert absorb(trail, blocked(2, count=40), blocked(3)) == [3]
    assert absorb(trail, blocked(1), source="supervisor") == [1]
    assert (trail.counts, len(trail.events), trail.gaps) == ({"BLOCKED": 43}, 4, [])
    assert trail.events[0].to_json() == {
        "timestamp": "t00001",
        "sandboxId": "owner-uid",
        "source": GATEWAY,
        "sequence": 1,
        "action": "BLOCKED",
        "reason": "HostNotAllowed",
        "destinationHost": "example.org",
        "destinationPort": 443,
        "protocol": "TCP",
        "count": 1,
    }


@pytest.mark.parametrize("name", ["a", "a" * 250, "<" * 250, '\\"' * 125], ids=["short", "long", "html", "quotes"])
def test_a_flood_is_counted_exactly_and_leaves_other_actions_their_room(name):
    trail = record.opened(sandbox(), AT)
    absorb(trail, *(blocked(number, f"{name}{number}", count=100) for number in range(1, 1001)))
    assert trail.counts == {"BLOCKED": 100_000}
    assert 0 < trail.omitted == 100_000 - sum(event.count for event in trail.events)
    stored = json.dumps(trail.to_json()["events"], separators=(",", ":")).replace("<", "\\u003c")
    assert len(stored) <= 160 * 1024
    absorb(trail, Event(1001, AT, Action.ALLOWED, "Listed", "example.org", 443))
    assert (trail.events[-1].action, trail.gaps) == ("ALLOWED", [])


def test_past_the_budget_alike_events_are_merged(monkeypatch):
    monkeypatch.setattr(event_budget, "EVENT_BYTES", 800)
    trail = record.opened(sandbox(), AT)
    absorb(trail, blocked(1), blocked(2), blocked(3, count=5))
    absorb(trail, blocked(4))
    assert [(each.count, each.last_timestamp) for each in trail.events] == [(1, None), (7, "t00004")]
    absorb(trail, blocked(5, "other.org", count=2), blocked(6, "third.org", count=3))
    assert [(each.count, each.last_timestamp) for each in trail.events] == [(8, "t00004"), (2, None)]
    assert (trail.counts, trail.omitted) == ({"BLOCKED": 13}, 3)


@given(st.lists(st.tuples(st.sampled_from("abcde"), st.booleans()), max_size=30))
@example([(program, False) for program in "aaaabcde"])
def test_a_budget_that_is_kept_gives_the_same_record_as_a_new_one_each_time(steps):
    kept, anew, budget = record.opened(sandbox(), AT), record.opened(sandbox(), AT), event_budget.EventBudget()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(event_budget, "EVENT_BYTES", 1500)
        for number, (program, is_by_another) in enumerate(steps, 1):
            line = {"command": "x" * 100, "command_digest": str(number)}
            batch = Batch(GATEWAY, [Event(number, AT, Action.EXECUTED, "Exec", subject=program, **line)], sealed=False)
            record.absorb(kept, batch, None if is_by_another else budget)
            record.absorb(anew, batch)

    assert kept.to_json() == anew.to_json()


def test_the_last_command_of_a_long_session_is_on_record():
    trail, programs = record.opened(sandbox(), AT), ["ls"] * 5000 + ["rm"]
    absorb(trail, *(Event(n, AT, Action.EXECUTED, "Exec", subject=each) for n, each in enumerate(programs, 1)))
    assert (trail.events[-1].subject, sum(each.count for each in trail.events), trail.omitted) == ("rm", 5001, 0)


@given(st.lists(st.lists(st.sampled_from("abcd"), max_size=6), max_size=6))
def test_repeats_never_crowd_out_a_new_kind(batches):
    trail, seen = record.opened(sandbox(), AT), Counter()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(event_budget, "EVENT_BYTES", 1500)  # Room for four events.
        for hosts in batches:
            absorb(trail, *(blocked(seen.total() + n, host) for n, host in enumerate(hosts, 1)))
            seen.update(hosts)
    assert Counter(each.destination_host for each in trail.events for _ in range(each.count)) == seen
    assert len(trail.events) <= 4


@pytest.mark.parametrize(
    ("reason", "is_proven", "executed", "expected"),
    [
        ("ClassNotFound", False, 0, True),
        ("InvalidCapsule", True, 0, True),
        ("Deleted", False, 0, True),
        ("Deleted", True, 0, False),
        ("CommandDenied", True, 1, False),
        ("NetworkNotIsolated", False, 0, False),
        ("Passed", True, 1, False),
    ],
)
def test_a_record_counts_as_refused_only_if_no_user_code_ran(reason, is_proven, executed, expected):
    trail = started(sandbox()) if is_proven else record.opened(sandbox(), AT)
    trail.counts["EXECUTED"], trail.end = executed, RecordedEnd(phase="Failed", reason=reason)
    assert record.was_refused(trail) is expected


def test_status_shows_the_latest_five_and_blocked_ones_by_preference():
    trail = started(sandbox())
    absorb(trail, *map(blocked, range(1, 7)), Event(7, "u", Action.ALLOWED, "Listed"))
    summary = record.summary(trail, "wbx-demo")
    assert (summary.blocked, summary.allowed, summary.complete) == (6, 1, None)
    assert [each.sequence for each in summary.latest] == [2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("sealed", "sequences", "gaps"),
    [
        ({"supervisor": True, GATEWAY: True}, [1, 2], []),
        ({"supervisor": True}, [1, 4], ["Events 2 to 3 of supervisor are missing."]),
        ({"supervisor": True, GATEWAY: False}, [], ["gateway/a/1 went away before it was heard to the end."]),
        ({"supervisor": False}, [], ["The pod went away before its supervisor was heard to the end."]),
        ({GATEWAY: True}, [], ["The pod went away before its supervisor was heard to the end."]),
    ],
)
def test_a_record_is_complete_only_if_every_source_was_heard_to_its_end(sealed, sequences, gaps):
    trail = started(sandbox())
    for source, is_sealed in sealed.items():
        absorb(trail, *map(blocked, sequences), source=source, sealed=is_sealed)
    record.conclude(trail, None, AT)
    assert (trail.complete, trail.gaps) == (not gaps, gaps)


def test_a_record_that_was_made_anew_is_not_complete():
    box = sandbox()
    record.conclude(first := record.opened(box, AT), box, AT)
    box.status.audit = record.summary(first, "wbx-demo")
    record.conclude(second := record.opened(box, AT), box, AT)
    assert (first.complete, second.complete) == (True, False)


def test_a_run_is_recorded_without_its_output_and_repeating_changes_nothing():
    run = witness_run(dod={"phase": "P3", "criterion": "X"})
    trail, planned = started(run), Planned([], [WitnessId("a", None, "digest")])
    transitions.finish(run, Progress(planned, [Outcome(0, 0, stdout="secret")], Ended()), NOW)
    record.conclude(trail, run, AT)
    once, run.status.dod_results = trail.to_json(), trail.dod_results
    assert record.describe(trail, run, "later") == []
    record.conclude(trail, run, "later")
    assert trail.to_json() == once
    assert once["results"] == [{"name": "a", "digest": "digest", "verdict": "PASS", "exitCode": 0}]
    assert once["end"] == {"phase": "Succeeded", "verdict": "PASS", "reason": "Passed", "at": "2030-01-01T00:00:00Z"}
    record.close(trail, AT)
    assert [each.action for each in trail.events] == ["CREATED", "DELETED"]
    assert trail.to_json()["children"] == [
        {"kind": "Pod", "name": "wbx-demo", "uid": "pod-uid", "deletedAt": AT},
        {"kind": "NetworkPolicy", "name": "witnessbox"},
        {"kind": "ResourceQuota", "name": "witnessbox"},
    ]


def test_a_dod_result_that_never_reached_status_keeps_its_time_unless_it_changes():
    run = witness_run(dod={"phase": "P3", "criterion": "X"})
    trail, planned = started(run), Planned([], [WitnessId("a", None, "digest")])
    transitions.finish(run, Progress(planned, [Outcome(0, 0)], Ended()), NOW)
    for owner, now, expected in [
        (run, AT, ("PASS", AT)),
        (run, "later", ("PASS", AT)),
        (None, "last", ("FAIL", "last")),
    ]:
        record.conclude(trail, owner, now)
        assert [(each.result, each.verified_at) for each in trail.dod_results] == [expected]


def test_guards_that_never_reached_status_stay_in_the_record():
    box = sandbox()
    box.status.guards = observed = Guards(held=["network"], absent=[])
    record.describe(trail := record.opened(box, AT), box, AT)
    box.status.guards = None
    record.describe(trail, box, AT)
    assert trail.guards == observed


def test_a_run_that_vanished_is_an_error_and_a_fail():
    trail = started(witness_run(dod={"phase": "P3", "criterion": "X"}))
    record.conclude(trail, None, AT)
    assert (trail.end.verdict, trail.end.reason, trail.dod_results[0].result) == ("ERROR", "Deleted", "FAIL")


def changes_of_egress():
    box = sandbox(egress=[{"host": "a.org"}])
    box.status.plan, trail = plan_of(box, limits=OPEN).frozen, record.opened(box, AT)
    for ports in ([80, 443], [443], [443], None, None):
        box.status.egress = [OpenHost(host="a.org", ports=ports)] if ports else []
        yield from (each.subject for each in record.describe(trail, box, AT))


def test_each_change_of_egress_is_one_event():
    assert list(changes_of_egress()) == ["a.org:443", "none"]


def test_past_the_budget_a_change_of_egress_is_still_one_event(monkeypatch):
    monkeypatch.setattr(event_budget, "EVENT_BYTES", 400)
    assert list(changes_of_egress()) == ["a.org:443", "none"]


def test_the_recorded_plan_has_digests_for_values_code_and_files():
    env = [{"name": "A", "value": "abc"}, secret_env("B")]
    run = witness_run(
        sandbox={"env": env, "workspace": {"files": {"SECRET": "SECRET"}}},
        setup=[{"command": ["sh", "-c", "SECRET" * 50]}],
        witnesses=[{"name": "a", "language": "python", "code": "abc"}, {"name": "b", "command": ["pytest"]}],
    )
    run.status.workspace = WorkspaceCopy(digest="tree")
    plan = plan_of(run, limits=OPEN, defaults={"env": [{"name": "C", "value": "SECRET"}]})
    recorded = recorded_plan(plan, "sha256:1")
    assert "SECRET" not in json.dumps(recorded)
    assert recorded["sandbox"]["env"][1:] == [{"name": "A", "valueDigest": SHA_OF_ABC}, secret_env("B")]
    assert recorded["sandbox"]["workspace"] == {"files": 1, "digest": "tree"}
    assert recorded["sandbox"]["imageDigest"] == "sha256:1"
    assert [list(step) for step in recorded["setup"]] == [["commandDigest"]]
    assert recorded["witnesses"] == [
        {"name": "a", "language": "python", "codeDigest": SHA_OF_ABC},
        {"name": "b", "command": ["pytest"]},
    ]
    assert recorded_plan(plan, "sha256:1") == recorded


@pytest.mark.parametrize(("word", "key"), [("a" * 252, "command"), ("a" * 253, "commandDigest")], ids=["short", "long"])
def test_a_sandboxs_long_command_is_a_digest(word, key):
    assert list(recorded_plan(plan_of(sandbox(command=[word])), None)) == ["sandbox", key]
