import pytest

from e2e.harness import outcome, results, shell, until

pytestmark = pytest.mark.disruptive


def sleepers(tenant, resource):
    listing = ["exec", resource["status"]["podName"], "-c", "sandbox", "--", "sh", "-c", "cat /proc/[0-9]*/comm"]
    return tenant.kubectl(*listing, check=False).stdout.count("sleep")


def test_work_goes_on_and_deadlines_hold_while_the_operator_is_down(tenant, operator):
    once = "echo ran >> /scratch/count; until [ -e /scratch/go ]; do sleep 0.1; done"
    resumed = tenant.start_run(shell(once, "once"), shell("cat /scratch/count", "count"))
    overdue = tenant.start_run(shell("sleep 600"), timeout="15s")
    expiring = tenant.sandbox(command=["sleep", "600"], ttl="15s")
    resumed, overdue, expiring = (tenant.reaches(each, "Running") for each in (resumed, overdue, expiring))
    until(lambda: all(sleepers(tenant, each) for each in (resumed, overdue, expiring)), "the witnesses to start")

    with operator.stopped():
        queued = tenant.start_run(shell("true"))
        tenant.kubectl("exec", resumed["status"]["podName"], "--", "touch", "/scratch/go")
        until(lambda: not (sleepers(tenant, overdue) or sleepers(tenant, expiring)), "the supervisors to end them")
        assert tenant.refresh(queued)["status"] == {"observedGeneration": -1}

    assert results(tenant.ended(resumed))["count"]["stdout"] == "ran\n"
    assert outcome(tenant.ended(overdue)) == ("FAIL", "Timeout")
    assert tenant.ended(expiring)["status"]["phase"] == "Expired"
    assert outcome(tenant.ended(queued)) == ("PASS", "Passed")


def test_a_pod_whose_owner_vanished_meanwhile_is_removed(tenant, operator):
    sandbox = tenant.reaches(tenant.sandbox(), "Running")
    pod = tenant.pod_of(sandbox)
    with operator.stopped():
        tenant.patch(sandbox, {"metadata": {"finalizers": None}})
        tenant.delete("Sandbox", sandbox["metadata"]["name"], propagationPolicy="Orphan")
        tenant.wait_gone(sandbox)
        assert "deletionTimestamp" not in tenant.refresh(pod)["metadata"]

    tenant.wait_gone(pod)
    record = tenant.record(sandbox)["spec"]
    assert (record["end"]["reason"], record["complete"]) == ("Deleted", False)
