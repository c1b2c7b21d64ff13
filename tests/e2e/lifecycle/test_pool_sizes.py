"""Pools with their own image and resources, that follow demand, and whose pods have a maximum age."""

import pytest

from e2e.support.harness import outcome, shell, until
from e2e.support.pools import Pool, start_of


def test_a_pool_of_its_own_image_grows_from_nothing_and_shrinks_again(tenant):
    image = tenant.cluster.images.busybox
    asked = {"image": image, "resources": {"memory": "100Mi"}}
    with Pool.open(tenant, 0, {**asked, "maxSize": 1, "scaleDownAfter": "1h"}, limits={"images": [image]}) as pool:
        until(lambda: pool.gauge("wanted") == 0, "the pool to be known")
        first = tenant.run(shell("true"), sandbox=pool.sandbox(**asked))
        pool.size = 1
        pool.full()
        second = tenant.run(shell("true"), sandbox=pool.sandbox(**asked))

        assert [start_of(first), start_of(second)] == [("Cold", "PoolEmpty"), ("Warm", "TakenFromPool")]
        assert (outcome(second)[0], pool.gauge("wanted")) == ("PASS", 1)
        pool.full()
        pool.edit(warmPools=[{**pool.sandbox_class["spec"]["warmPools"][0], "scaleDownAfter": "1s"}])
        until(lambda: not pool.pods() and pool.gauge("wanted") == 0, "the pool to shrink")


@pytest.mark.slow
def test_a_waiting_pod_is_replaced_at_its_maximum_age(tenant):
    with Pool.open(tenant, entry={"maxAge": "30s"}) as pool:
        (first,) = pool.full()
        until(lambda: first not in pool.pods(), "the old pod to go")
        assert first not in pool.full()
