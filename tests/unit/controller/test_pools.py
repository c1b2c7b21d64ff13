"""How the pools of a namespace share its quota, which pods they hand out, and how often they log."""

from types import SimpleNamespace

import pytest

from witnessbox.api.sandbox_class import WarmPool
from witnessbox.controller.pool.pool import Pool, pod_to_give_up, refill_order
from witnessbox.controller.pool.reconciler import log_trouble
from witnessbox.policy.lifecycle.quota import QuotaWait


def pod(name, is_ready=True, age=0, is_waiting=True):
    return SimpleNamespace(name=name, is_ready=is_ready, proof=is_ready, age=age, is_waiting=is_waiting)


def pool(name, *, held, fewest, size, **entry):
    entries = [WarmPool.model_validate({"namespace": "team", "size": fewest, "maxSize": 20, **entry})]
    return Pool(None, None, entries, size=size, shape=name, pods=[pod(f"{name}{index}") for index in range(held)])


@pytest.mark.parametrize(
    ("a", "b", "order"),
    [
        ({"held": 2, "fewest": 2, "size": 2}, {"held": 0, "fewest": 0, "size": 0}, ""),
        ({"held": 0, "fewest": 4, "size": 4}, {"held": 0, "fewest": 2, "size": 2}, "ababaa"),
        ({"held": 0, "fewest": 0, "size": 3}, {"held": 1, "fewest": 3, "size": 3}, "bbaaa"),
        ({"held": 3, "fewest": 1, "size": 5}, {"held": 0, "fewest": 1, "size": 2}, "bbaa"),
    ],
)
def test_pools_take_turns_and_reach_their_size_before_any_grows(a, b, order):
    assert "".join(each.shape for each in refill_order([pool("a", **a), pool("b", **b)])) == order


@pytest.mark.parametrize(("cpu", "order"), [(4, "ab"), (11, "abbb")], ids=["could fit", "could never fit"])
def test_no_pool_grows_while_another_waits_for_the_quota_for_its_size(cpu, order):
    large, small, tried = pool("a", held=0, fewest=2, size=2), pool("b", held=0, fewest=1, size=3), ""
    for each in refill_order([large, small]):
        tried += each.shape
        large.error = QuotaWait.exceeded(f"quota, requested: cpu={cpu}, used: cpu=7, limited: cpu=10")

    assert tried == order


def test_trouble_is_logged_at_once_and_then_once_a_minute(caplog):
    troubled = pool("a", held=0, fewest=1, size=1)
    troubled.sandbox_class = SimpleNamespace(metadata=SimpleNamespace(name="agents"))
    log_trouble(troubled, "team", now=0)
    troubled.error = QuotaWait.exceeded("full")
    for second in range(1, 122):
        log_trouble(troubled, "team", now=second)

    assert caplog.messages == [f"The pool of agents in team is not full: {troubled.error.message}"] * 3


def test_a_pool_that_has_grown_gives_way_first_and_then_a_pod_that_is_not_ready():
    pools = [pool("a", held=2, fewest=2, size=2), pool("b", held=2, fewest=1, size=9)]
    pools[0].pods[1].is_ready, given_up = False, []
    while chosen := pod_to_give_up(pools):
        given_up.append(chosen.name)
        for each in pools:
            each.pods = [kept for kept in each.pods if kept is not chosen]

    assert given_up == ["b0", "a1", "a0", "b1"]


def test_a_pod_that_is_being_adopted_is_not_given_up():
    (only := pool("a", held=0, fewest=0, size=1)).pods.append(pod("a0", is_waiting=False))
    assert pod_to_give_up([only]) is None


@pytest.mark.parametrize(
    ("is_proven", "age", "is_offered", "is_too_old"),
    [(True, 50, True, False), (True, 60, False, True), (False, 599, False, False), (False, 600, False, True)],
)
def test_an_old_pod_is_not_offered_and_only_one_that_still_starts_may_stay(is_proven, age, is_offered, is_too_old):
    owner, old = pool("a", held=0, fewest=1, size=1, maxAge="1m"), pod("a0", is_proven, age)
    assert (owner.offers(old), owner.is_too_old(old)) == (is_offered, is_too_old)
