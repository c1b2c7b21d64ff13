import random

import pytest

from witnessbox.api.sandbox_class import WarmPool
from witnessbox.policy.planning.pool_size import REFILL_SECONDS, Demand, Sizing


def sizing(*entries):
    return Sizing.of([WarmPool.model_validate({"namespace": "team", **each}) for each in entries])


def demand_of(starts):
    demand = Demand()
    for each in starts:
        demand.note(each)
    return demand


@pytest.mark.parametrize(
    ("entry", "starts", "now", "size"),
    [
        ({"size": 2}, [0] * 9, 1, 2),
        ({"size": 2, "maxSize": 5}, [], 1, 2),
        ({"size": 2, "maxSize": 5}, [0, 1, 2, 3], 4, 4),
        ({"size": 2, "maxSize": 5}, [0] * 9, 1, 5),
        ({"size": 0, "maxSize": 5}, [0, 20, 40, 60], 61, 1),
        ({"size": 1, "maxSize": 5}, [0, 0, 0, 100, 100], 299, 3),
        ({"size": 1, "maxSize": 5}, [0, 0, 0, 100, 100], 300, 2),
        ({"size": 1, "maxSize": 5}, [0, 0, 0, 100, 100], 400, 1),
        ({"size": 0, "maxSize": 5, "scaleDownAfter": "1h"}, [0, 0], 3000, 2),
        ({"size": 0, "maxSize": 5, "scaleDownAfter": "0s"}, [0, 0], 9, 2),
        ({"size": 0, "maxSize": 5, "scaleDownAfter": "0s"}, [0, 0], 10, 0),
    ],
)
def test_the_size_follows_the_demand(entry, starts, now, size):
    assert sizing(entry).size(demand_of(starts), now) == size


@pytest.mark.parametrize("seed", range(20))
def test_the_peak_is_that_of_counting_every_span(seed):
    chance = random.Random(seed)
    starts = sorted(chance.uniform(0, 200) for _ in range(chance.randrange(150)))
    earliest = chance.uniform(0, 200)
    counts = [sum(end - REFILL_SECONDS < each <= end for each in starts) for end in starts if end > earliest]
    assert demand_of(starts).peak_since(earliest) == max(counts, default=0)


def test_entries_for_the_same_pod_add_up_and_keep_the_lower_age():
    assert sizing({"size": 1, "maxAge": "1h"}, {"size": 2, "maxSize": 4}) == Sizing(3, 5, 300, 3600)


@pytest.mark.parametrize(("entry", "most"), [({}, 86400), ({"maxAge": "1h"}, 3600), ({"maxAge": "1s"}, 30)])
def test_pods_are_replaced_at_different_times_within_the_maximum_age(entry, most):
    lifetimes = {sizing({"size": 1, **entry}).lifetime(f"wbx-warm-{each}") for each in range(50)}
    assert len(lifetimes) == 50
    assert 0.9 * most <= min(lifetimes) < 0.92 * most < 0.98 * most < max(lifetimes) <= most
