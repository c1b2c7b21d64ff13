"""A pool stays full of pods that fit its class and whose proof stands."""

import pytest

from e2e.support.admission_binding import WARN_ONLY, binding
from e2e.support.harness import outcome, shell, until
from e2e.support.pools import Pool, start_of

ALLOW_ALL = {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{}]}
DENY_ALL = {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}


def replaced(pool, old):
    until(lambda: not old.keys() & pool.pods().keys(), "the old pods to go")
    return pool.full()


def unready(pool):
    until(lambda: pool.gauge("ready") == 0, "no pod to be ready")


@pytest.mark.slow
def test_it_follows_its_class(tenant, cluster):
    with Pool.open(tenant) as pool:
        first = pool.full()
        pool.edit(defaults={"env": [{"name": "WORD", "value": "later"}]}, limits={"ttl": "1h"})
        pool.resize(2)
        grown = pool.full()
        assert first.keys() < grown.keys(), "none of that is in the pod"

        pool.edit(defaults={"image": cluster.images.busybox})
        pods = replaced(pool, grown)
        assert {pod["spec"]["containers"][0]["image"] for pod in pods.values()} == {cluster.images.busybox}
        run = tenant.run(shell('test "$WORD" = later && ! command -v python3'), sandbox=pool.sandbox())
        assert (outcome(run)[0], run["status"]["podName"] in pods) == ("PASS", True)

        pool.resize(0)
        until(lambda: not pool.pods(), "the pool to empty")
        assert pool.gauge("wanted") == 0


@pytest.mark.slow
def test_it_follows_a_tag_that_has_moved(tenant, cluster):
    tag = f"localhost/moving:{tenant.namespace}"
    cluster.tag_image(cluster.images.runner, tag)
    with Pool.open(tenant, size=2, defaults={"image": tag}) as pool:
        old = pool.full()
        cluster.tag_image(cluster.images.busybox, tag)
        tenant.run(shell("true"), sandbox=pool.sandbox())  # Its replacement shows what the tag means now.
        new = replaced(pool, old)
        run = tenant.run(shell("! command -v python3"), sandbox=pool.sandbox())

    assert (outcome(run)[0], run["status"]["podName"] in new) == ("PASS", True)


@pytest.mark.slow
def test_it_replaces_a_pod_that_dies_or_is_deleted(tenant, cluster):
    with Pool.open(tenant, size=2) as pool:
        killed, deleted = (old := pool.full()).values()
        cluster.kill_container(killed["status"]["containerStatuses"][0]["containerID"])
        tenant.delete("Pod", deleted["metadata"]["name"])

        assert len(replaced(pool, old)) == 2


@pytest.mark.slow
def test_a_policy_that_opens_its_pods_takes_them_out_of_use_until_it_goes(tenant):
    with Pool.open(tenant) as pool:
        (waiting,) = pool.full()
        tenant.create("NetworkPolicy", "house-rule", spec=ALLOW_ALL)
        unready(pool)
        assert outcome(tenant.run(shell("true"), sandbox=pool.sandbox())) == ("ERROR", "PolicyConflict")

        tenant.delete("NetworkPolicy", "house-rule")
        pool.full()
        run = tenant.run(shell("true"), sandbox=pool.sandbox())

    assert (outcome(run)[0], run["status"]["podName"]) == ("PASS", waiting)


@pytest.mark.slow
def test_it_gives_way_to_work_that_waits_for_quota(tenant):
    with Pool.open(tenant, size=2) as pool:
        pool.full()
        quota = tenant.create("ResourceQuota", spec={"hard": {"pods": "2"}})
        tenant.wait(quota, lambda found: found["status"].get("used", {}).get("pods") == "2")
        run = tenant.run(shell("true"))

        assert (outcome(run)[0], start_of(run)) == ("PASS", ("Cold", "NoPool"))
        assert len(pool.full()) == 2


@pytest.mark.disruptive
@pytest.mark.slow
def test_pods_that_a_tenant_could_have_entered_serve_nobody(tenant, cluster):
    with Pool.open(tenant) as pool:
        (exposed,) = pool.full()
        with binding(cluster, WARN_ONLY):
            until(lambda: not pool.pods(), "the pool to empty")

        assert exposed not in pool.full()


@pytest.mark.disruptive
def test_a_warm_pod_that_has_lost_its_isolation_runs_no_user_code(tenant, enforcer):
    with Pool.open(tenant) as pool:
        pool.full()
        with enforcer.off():
            run = tenant.run(shell("true"), sandbox=pool.sandbox())
            assert (len(pool.pods()), pool.gauge("ready")) == (1, 0), "nor is the one that replaced it ever ready"
        pool.full()

    assert (outcome(run), start_of(run)[0]) == (("ERROR", "NetworkNotIsolated"), "Warm")
    assert not {"results", "podUID", "startedAt"} & run["status"].keys()


@pytest.mark.disruptive
@pytest.mark.slow
def test_a_pod_is_proven_again_after_any_change_to_the_policies(tenant, enforcer):
    """The look at a claim tries the canary alone, so only a new proof can find the kubelet."""
    with Pool.open(tenant, size=2) as pool:
        waiting = pool.full()
        with enforcer.leaking(10250):
            before = tenant.run(shell("true"), sandbox=pool.sandbox())
            tenant.create("NetworkPolicy", spec=DENY_ALL)
            after = tenant.run(shell("true"), sandbox=pool.sandbox())

    assert {run["status"]["podName"] for run in (before, after)} == waiting.keys()
    assert [run["status"]["guards"]["absent"] for run in (before, after)] == [[], ["node"]]


@pytest.mark.disruptive
@pytest.mark.slow
def test_a_new_operator_keeps_the_pods_and_proves_them_itself(tenant, operator, enforcer):
    with Pool.open(tenant) as pool:
        (waiting,) = pool.full()
        with enforcer.leaking(10250):
            operator.replace()
            pool.full()
        run = tenant.run(shell("true"), sandbox=pool.sandbox())

    assert (run["status"]["podName"], run["status"]["guards"]["absent"]) == (waiting, ["node"])
