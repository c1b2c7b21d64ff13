"""Work that waits for quota, a user id or its turn: it starts in turn, ends on time, and meanwhile costs nothing."""

import pytest

from e2e.support import backlog
from e2e.support.harness import SYSTEM, message, outcome, shell, until


@pytest.mark.slow
def test_runs_that_wait_for_quota_all_start_as_room_is_made(tenant):
    backlog.limit_pods(tenant, 1)
    holder = tenant.reaches(tenant.sandbox(), "Running")
    runs = [tenant.reaches(tenant.start_run(shell("true")), "QuotaExceeded") for _ in range(3)]
    tenant.delete("Sandbox", holder["metadata"]["name"])
    runs = [tenant.ended(run) for run in runs]

    assert [outcome(run) for run in runs] == [("PASS", "Passed")] * 3
    assert runs == sorted(runs, key=lambda run: run["status"]["startedAt"])


@pytest.mark.slow
def test_a_run_that_waits_for_a_user_id_times_out_or_gets_the_one_that_is_freed(new_tenant):
    tenant = new_tenant(annotations={"openshift.io/sa.scc.uid-range": "1900000000/1"})
    holder = tenant.reaches(tenant.sandbox(), "Running")
    patient = tenant.reaches(tenant.start_run(shell("id -u")), "QuotaExceeded")
    impatient = tenant.run(shell("true"), timeout="2s")

    assert (outcome(impatient), "uids" in message(impatient)) == (("ERROR", "QuotaExceeded"), True)
    tenant.delete("Sandbox", holder["metadata"]["name"])
    assert tenant.ended(patient)["status"]["results"][0]["stdout"] == "1900000000\n"


@pytest.mark.slow
def test_past_the_start_limit_runs_wait_their_turn_and_stuck_pods_stop_counting(tenant, new_tenant):
    def waiting():
        return [each for each in tenant.list("WitnessRun") if "waits its turn" in (message(each) or "")]

    (node,) = tenant.admin.list("Node")
    limit, neighbour = max(8, 4 * int(node["status"]["allocatable"]["cpu"])), new_tenant()
    if limit > 64:
        pytest.skip("The namespace's quota is reached first.")
    assert outcome(tenant.run(shell("true"))) == ("PASS", "Passed")
    for _ in range(limit):
        tenant.pod_of(tenant.sandbox(workspace={"configMap": {"name": "missing"}}))
    runs = [tenant.start_run(shell("true")) for _ in range(2)]
    until(lambda: len(waiting()) == 2, "both to wait")

    assert outcome(neighbour.run(shell("true"))) == ("PASS", "Passed")
    assert [outcome(tenant.ended(run)) for run in runs] == [("PASS", "Passed")] * 2


@pytest.mark.slow
def test_a_burst_passes_and_leaves_no_pod(tenant):
    runs = [tenant.start_run(shell("true")) for _ in range(24)]

    assert [outcome(tenant.retired(run)) for run in runs] == [("PASS", "Passed")] * len(runs)
    assert all(tenant.record(run)["spec"]["complete"] for run in runs)
    assert tenant.sandbox_pods() == []


def test_the_lease_has_an_api_priority_of_its_own(cluster, tenant):
    def schema_of(path):
        headers = {"Impersonate-User": f"system:serviceaccount:{SYSTEM}:witnessbox-operator"}
        answer = tenant.http.get(f"{tenant.server}{path}", headers=headers, timeout=30)
        return answer.headers["X-Kubernetes-PF-PriorityLevel-UID"]

    own = cluster.kubectl("get", "prioritylevelconfiguration/witnessbox-lease", "-o=jsonpath={.metadata.uid}").stdout

    assert schema_of(f"/apis/coordination.k8s.io/v1/namespaces/{SYSTEM}/leases/witnessbox-operator") == own
    assert schema_of(f"/api/v1/namespaces/{tenant.namespace}/pods") != own


@pytest.mark.slow
@pytest.mark.disruptive
@pytest.mark.timeout(900)
def test_a_long_backlog_costs_nothing_until_the_quota_changes(cluster, new_tenant, operator):
    def pods_asked_for():
        asked = (each for each in cluster.operator_writes() if each["objectRef"].get("namespace") == tenant.namespace)
        return sum((each["verb"], each["objectRef"]["resource"]) == ("create", "pods") for each in asked)

    tenant, neighbour, (before,) = new_tenant(), new_tenant(), operator.pods()
    backlog.limit_pods(tenant, 5)
    try:
        backlog.apply_runs(tenant, 200)
        backlog.await_backlog(tenant, operator, running=5, waiting=195)
        asked = pods_asked_for()
        assert outcome(neighbour.run(shell("sleep 3"))) == ("PASS", "Passed")  # Longer than a retry would take.
        assert pods_asked_for() == asked < 50

        tenant.delete("WitnessRun", tenant.sandbox_pods()[0]["metadata"]["ownerReferences"][0]["name"])
        until(lambda: pods_asked_for() > asked, "the next in line to start")
        backlog.await_backlog(tenant, operator, running=5, waiting=194)
        assert pods_asked_for() <= asked + 4
    finally:
        backlog.clear(tenant)
    assert operator.pods()[0]["status"]["containerStatuses"] == before["status"]["containerStatuses"]
