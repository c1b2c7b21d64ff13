"""Pods fit a namespace's LimitRanges, by the judgement of the real API server."""

import pytest

from e2e.support.harness import Rejected, message, outcome, reason, restricted_pod, shell, until
from e2e.support.pools import Pool, start_of

FILES = {"files": {"a": "b"}}
DISK = "ephemeral-storage"
SMALL = {"cpu": "200m", "memory": "128Mi"}
ORDINARY = {"min": {"cpu": "50m", "memory": "64Mi"}, "maxLimitRequestRatio": {"cpu": "10", "memory": "10"}}


def limit(tenant, *items):
    """Make one LimitRange of each item."""
    return [tenant.create("LimitRange", spec={"limits": [{"type": "Container", **item}]}) for item in items]


def requests_of(pod, resource):
    return [each["resources"]["requests"][resource] for each in pod["spec"]["containers"]]


def test_a_run_with_every_helper_starts_under_an_ordinary_limit_range(tenant, cluster):
    limit(tenant, ORDINARY)

    run = tenant.run(shell("cat a"), sandbox={"image": cluster.images.busybox, "workspace": FILES})

    assert outcome(run) == ("PASS", "Passed"), message(run)
    unfitted = restricted_pod(cluster.images.runner, ["true"])
    unfitted["containers"][0]["resources"] = {"requests": {"cpu": "5m"}, "limits": {"cpu": "1"}}
    with pytest.raises(Rejected, match="minimum cpu usage per Container is 50m"):
        tenant.create("Pod", spec=unfitted)


@pytest.mark.slow
def test_the_api_server_admits_the_pod_under_each_kind_of_limit_range(new_tenant, cluster):
    cases = [
        [{"max": SMALL}],
        [{"type": "Pod", "max": {"cpu": "300m", "memory": "192Mi"}}],
        [{"type": "Pod", "min": {"cpu": "1500m", "memory": "500Mi"}, "maxLimitRequestRatio": {"memory": "1.5"}}],
        [{"min": {"cpu": "20m"}}, {"min": {"cpu": "70m"}, "max": {"cpu": "1"}}, {"max": {"cpu": "250m"}}],
        [{"min": {DISK: "100Mi"}, "max": {DISK: "2Gi"}, "maxLimitRequestRatio": {DISK: "4"}}],
        [{"type": "Pod", "max": {DISK: "1G"}}],
        [{"default": {**SMALL, DISK: "10Mi"}, "defaultRequest": {"cpu": "100m", "memory": "100Mi", DISK: "1Mi"}}],
    ]
    sandbox = {"image": cluster.images.busybox, "workspace": FILES, "resources": SMALL}
    for items in cases:
        limit(tenant := new_tenant(), *items)
        run = tenant.run(shell("true"), sandbox=sandbox, dryRun=True)
        assert reason(run) == "DryRun", (items, message(run))

    limit(tenant := new_tenant(), {"maxLimitRequestRatio": {"cpu": "2007m"}})  # 2007 / 1000 * 1000 is over 2007.
    run = tenant.run(shell("true"), sandbox={"resources": {"cpu": "2007m"}}, dryRun=True)
    assert reason(run) == "DryRun", message(run)


@pytest.mark.slow
def test_what_cannot_fit_is_refused_and_the_way_out_works(tenant):
    limit(tenant, {"type": "Pod", "max": {"memory": "512Mi"}})

    refused = tenant.run(shell("true"), sandbox={"workspace": FILES})
    advised = tenant.run(shell("cat a"), sandbox={"workspace": FILES, "resources": {"memory": "480Mi"}})

    assert outcome(refused) == ("ERROR", "PodRejected")
    assert message(refused).startswith("spec.sandbox.resources.memory: 512Mi does not fit")
    assert "Ask for at most 480Mi" in message(refused)
    assert outcome(advised) == ("PASS", "Passed"), message(advised)


@pytest.mark.slow
def test_a_pool_follows_a_new_limit_range(tenant):
    with Pool.open(tenant, helperResources={"requests": {"memory": "80Mi"}}) as pool:
        (before,) = pool.full().values()
        limit(tenant, ORDINARY)
        until(lambda: before["metadata"]["name"] not in pool.pods(), "the old pod to go")
        (after,) = pool.full().values()
        run = tenant.run(shell("cat a"), sandbox=pool.sandbox(workspace=FILES))

    assert [requests_of(pod, "cpu") for pod in (before, after)] == [["5m", "10m"], ["100m", "100m"]]
    assert requests_of(after, "memory") == [str(80 * 2**20), str(64 * 2**20)]
    assert (outcome(run), start_of(run)) == (("PASS", "Passed"), ("Warm", "TakenFromPool"))


@pytest.mark.slow
def test_work_that_waits_for_quota_is_fitted_to_a_limit_range_that_comes_meanwhile(tenant):
    quota = tenant.create("ResourceQuota", spec={"hard": {"requests.cpu": "1m"}})
    tenant.wait(quota, lambda found: found["status"].get("used"))
    runs = [
        tenant.reaches(tenant.start_run(shell("cat a"), sandbox={"workspace": FILES}), "QuotaExceeded") for _ in "ab"
    ]

    limit(tenant, ORDINARY)
    tenant.patch(quota, {"spec": {"hard": {"requests.cpu": "250m"}}})  # Room for one fitted pod at a time.

    assert [outcome(tenant.ended(run)) for run in runs] == [("PASS", "Passed")] * 2


@pytest.mark.slow
@pytest.mark.disruptive
def test_a_pod_passes_the_read_back_after_its_limit_range_and_the_operator_have_changed(tenant, operator):
    (bounds,) = limit(tenant, {"max": SMALL})
    # Until its upload arrives, the pod is compared in full with the one that the plan calls for.
    waiting = tenant.reaches(tenant.sandbox(workspace={"upload": {}}, resources=SMALL), "WaitingForUpload")

    with operator.stopped():
        tenant.delete("LimitRange", bounds["metadata"]["name"])
        generation = tenant.patch(waiting, {"spec": {"ttl": "30m"}})["metadata"]["generation"]

    seen = tenant.wait(waiting, lambda found: found["status"]["observedGeneration"] == generation)
    assert not seen["status"].get("finishedAt"), message(seen)
    assert tenant.reaches(waiting, "WaitingForUpload")["status"]["podName"] == waiting["status"]["podName"]
