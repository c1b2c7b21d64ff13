"""The pools of a namespace share its quota and its start limit fairly, and hand out no pod that is too old."""

from types import SimpleNamespace

import pytest

from witnessbox.api.sandbox_class import WarmPool
from witnessbox.controller.pool.pool import Pool, pod_to_give_up, refill_order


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
