"""Pools with their own image and resources, that follow demand, and whose pods have a maximum age."""

import pytest

from e2e.support.doctor import doctor, not_passed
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
        pool.edit(warmPools=[{**pool.sandbox_class["spec"]["warmPools"][0], "scaleDownAfter": "10s"}])
        until(lambda: not pool.pods() and pool.gauge("wanted") == 0, "the pool to shrink")


@pytest.mark.slow
def test_a_waiting_pod_is_replaced_at_its_maximum_age(tenant):
    with Pool.open(tenant, entry={"maxAge": "30s"}) as pool:
        (first,) = pool.full()
        until(lambda: first not in pool.pods(), "the old pod to go")
        assert first not in pool.full()


@pytest.mark.slow
def test_a_pool_that_has_grown_gives_way_before_another_loses_its_size(tenant):
    def staying():
        return {pod["metadata"]["name"] for pod in tenant.list("Pod") if "deletionTimestamp" not in pod["metadata"]}

    quota = tenant.create("ResourceQuota", spec={"hard": {"pods": "3"}})
    tenant.wait(quota, lambda found: found["status"].get("used", {}).get("pods") == "0")
    with Pool.open(tenant) as steady, Pool.open(tenant, 0, {"maxSize": 9, "scaleDownAfter": "1h"}) as growing:
        steady.full()
        until(lambda: growing.gauge("wanted") == 0, "the pool to be known")
        for run in [tenant.start_run(shell("true"), sandbox=growing.sandbox()) for _ in range(2)]:
            tenant.retired(run)
        growing.size = 2
        grown, usual = growing.full().keys(), steady.full().keys()

        run = tenant.start_run(shell("true"))
        assert until(lambda: (grown | usual) - staying(), "a pod to be given up") & grown
        assert outcome(tenant.retired(run)) == ("PASS", "Passed")
        assert (len(steady.full()), len(growing.full())) == (1, 2)


@pytest.mark.slow
def test_a_cold_start_and_the_doctor_tell_of_an_entry_that_the_class_refuses(tenant):
    with Pool.open(tenant, 0, {"maxSize": 1}) as pool:
        refused = {"namespace": tenant.namespace, "size": 0, "maxSize": 1, "image": "example.org/unlisted:1"}
        pool.edit(warmPools=[{"namespace": tenant.namespace, "size": 1}, refused])
        pool.size = 1
        pool.full()
        run = tenant.run(shell("true"), sandbox=pool.sandbox(resources={"memory": "100Mi"}))
        checks = doctor(tenant, "--class", pool.name)

    assert start_of(run) == ("Cold", "PodDiffers")
    assert refused["image"] in run["status"]["start"]["message"]
    assert (not_passed(checks), refused["image"] in checks["class"]["remedy"]) == ({"class": "FAIL"}, True)


@pytest.mark.slow
def test_the_doctor_finds_a_pool_whose_image_cannot_be_pulled(tenant):
    def cannot_pull():
        return any("Pull" in str(pod["status"].get("initContainerStatuses")) for pod in pool.pods().values())

    image = "localhost:1/missing:1"
    with Pool.open(tenant, 1, {"image": image}, limits={"images": ["localhost:1/*"]}) as pool:
        until(cannot_pull, "the pull to fail")
        checks = doctor(tenant, "--class", pool.name)

    assert not_passed(checks) == {"class": "FAIL"}
    assert checks["class"]["observed"] == f"The image {image} cannot be pulled."
