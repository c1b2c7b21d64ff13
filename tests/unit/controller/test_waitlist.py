"""Work that waits for quota is woken one at a time, and only when there is room for it."""

import itertools
from types import SimpleNamespace

import pytest

from unit.support.cached import cached
from witnessbox.api.reasons import Reason
from witnessbox.api.witness_run import WitnessRun
from witnessbox.controller.cluster.waitlist import USER_ID, Waitlist
from witnessbox.controller.runtime.cache import Cache
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.policy.errors import Requeue
from witnessbox.policy.lifecycle.quota import QuotaWait


def ref(name):
    return ObjectRef(WitnessRun, "team", name, name)


class Rig:
    def __init__(self):
        self.cache, self.woken, self.versions = Cache(), [], itertools.count(1)
        self.starting = SimpleNamespace(listeners=[], has_room=lambda _: True)
        self.waitlist = Waitlist(self.cache, self.starting, lambda each: self.woken.append(each.name))
        self.set_used(10)

    def set_used(self, used):
        status = {"hard": {"cpu": "10"}, "used": {"cpu": str(used)}}
        self.cache.quotas.put(cached("quota", next(self.versions), status=status))

    def set_room_to_start(self, has_room):
        self.starting.has_room = lambda _: has_room
        self.starting.listeners[0]("team")

    def arrive(self, name, cpu):
        """Does what a reconcile does when the API server refuses. Returns whether it asked the API server."""
        revision, cause = self.cache.quotas.revision("team"), self.waitlist.cause_to_wait(ref(name), str(cpu))
        refusal = QuotaWait.exceeded(f"quota, requested: cpu={cpu}, used: cpu=10, limited: cpu=10")
        self.waitlist.join(ref(name), str(cpu), cause or refusal, revision)
        return cause is None


@pytest.fixture
def rig():
    return Rig()


def test_of_a_thousand_only_the_first_asks_and_then_only_the_first_is_woken(rig):
    assert sum(rig.arrive(str(index), cpu=1) for index in range(1000)) == 1
    assert rig.woken == []

    rig.set_used(9)
    assert rig.woken == ["0"]
    assert [rig.waitlist.cause_to_wait(ref(name), "1") is None for name in "01"] == [True, False]


def test_the_next_is_woken_when_the_first_leaves_while_there_is_room(rig):
    for name in "abc":
        rig.arrive(name, cpu=1)
    rig.set_used(8)
    rig.waitlist.leave(ref("a"))
    rig.set_used(10)
    rig.waitlist.leave(ref("b"))

    assert rig.woken == ["a", "b"]


def test_a_large_pod_is_not_woken_in_vain_and_holds_up_no_small_one(rig):
    rig.arrive("large", cpu=8)
    rig.arrive("small", cpu=1)
    rig.set_used(5)

    assert rig.woken == ["small"]


def test_a_refusal_against_the_cache_is_not_tried_again_until_the_quota_changes(rig):
    rig.set_used(0)
    assert [rig.arrive("a", cpu=1), rig.arrive("a", cpu=1), rig.woken] == [True, False, []]


def test_room_that_was_made_during_the_refused_attempt_is_not_missed(rig):
    revision = rig.cache.quotas.revision("team")
    rig.set_used(0)
    refusal = QuotaWait.exceeded("quota, requested: cpu=1, used: cpu=10, limited: cpu=10")
    rig.waitlist.join(ref("a"), "1", refusal, revision)

    assert rig.woken == ["a"]


def test_all_in_line_are_told_when_a_new_quota_turns_out_to_be_full(rig):
    not_counted = QuotaWait(Reason.STARTING, "Starting.")
    for name in "abc":
        rig.waitlist.join(ref(name), "1", not_counted, rig.cache.quotas.revision("team"))
    rig.set_used(10)
    assert rig.woken == ["a"]
    assert rig.arrive("a", cpu=1)

    assert set(rig.woken) == set("abc")
    assert rig.waitlist.cause_to_wait(ref("c"), "1").reason == "QuotaExceeded"


def test_a_deleted_quota_makes_room(rig):
    rig.arrive("a", cpu=1)
    rig.cache.quotas.remove(cached("quota", 99))

    assert rig.woken == ["a"]


def test_a_wait_for_a_user_id_ends_when_any_pod_goes(rig):
    pod = {"namespace": "other", "labels": {"witnessbox.dev/sandbox": "x"}}
    rig.cache.pods.put(cached("pod", 1, **pod))
    rig.waitlist.join(ref("a"), USER_ID, Requeue(Reason.QUOTA_EXCEEDED, "All are in use."), 0)
    rig.set_used(0)
    assert rig.woken == []

    rig.cache.pods.remove(cached("pod", 2, **pod))
    assert rig.woken == ["a"]


def test_pools_give_way_only_while_something_waits_that_could_fit(rig):
    rig.arrive("too-large", cpu=11)
    assert not rig.waitlist.needs_room("team")
    rig.arrive("fits", cpu=1)
    assert rig.waitlist.needs_room("team")
    rig.waitlist.leave(ref("fits"))
    assert not rig.waitlist.needs_room("team")


def test_past_the_start_limit_none_asks_and_they_take_turns(rig):
    rig.set_room_to_start(False)
    assert not any(rig.arrive(name, cpu=1) for name in "abc")
    assert (rig.woken, rig.waitlist.is_busy("team")) == ([], True)

    rig.set_room_to_start(True)
    assert rig.woken == ["a"]
    assert [rig.waitlist.cause_to_wait(ref(name), "1") is None for name in ("a", "b", "new")] == [True, False, False]

    for name in "abc":
        rig.waitlist.leave(ref(name))
    assert (rig.woken, rig.waitlist.is_busy("team")) == (["a", "b", "c"], False)


def test_a_line_for_quota_keeps_its_cause_under_the_start_limit(rig):
    rig.arrive("a", cpu=1)
    rig.set_room_to_start(False)
    rig.set_used(0)

    assert (rig.woken, rig.waitlist.is_busy("team")) == ([], True)
    assert rig.waitlist.cause_to_wait(ref("a"), "1").reason is Reason.QUOTA_EXCEEDED


def test_pools_keep_their_pods_once_the_quota_has_room_and_only_the_start_limit_holds(rig):
    rig.arrive("a", cpu=1)
    rig.set_room_to_start(False)
    assert rig.waitlist.is_quota_still_full("team")

    rig.set_used(0)
    assert (rig.waitlist.needs_room("team"), rig.waitlist.is_quota_still_full("team")) == (True, False)


@pytest.mark.parametrize("cause", [QuotaWait.exceeded("unreadable"), Requeue(Reason.QUOTA_EXCEEDED, "No user id.")])
def test_pools_give_way_if_it_is_not_known_what_the_work_lacks(rig, cause):
    rig.waitlist.join(ref("a"), "1", cause, rig.cache.quotas.revision("team"))
    rig.set_used(0)
    assert rig.waitlist.is_quota_still_full("team")
