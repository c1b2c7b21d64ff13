"""No user code starts before the canary was seen to be both alive and out of reach."""

import pytest

from e2e.harness import SYSTEM, Kube, condition, message, outcome, python, results, shell

# A Sandbox's output goes to its pod's log, where the test can see it without trusting the operator.
ANNOUNCE = ["sh", "-c", "echo user code ran; sleep 600"]


def allow_all_egress(tenant):
    tenant.create("NetworkPolicy", spec={"podSelector": {}, "policyTypes": ["Egress"], "egress": [{}]})


@pytest.mark.disruptive
def test_with_the_enforcer_off_no_user_code_runs(tenant, enforcer):
    with enforcer.off():
        run, sandbox = tenant.start_run(shell("true")), tenant.sandbox(command=ANNOUNCE)
        waiting = tenant.reaches(sandbox, "NetworkNotIsolated")
        log = tenant.kubectl("logs", "--follow", waiting["status"]["podName"]).stdout  # Until the pod is gone.
        run, sandbox = tenant.ended(run), tenant.ended(sandbox)

    assert log == ""
    assert (waiting["status"]["phase"], sandbox["status"]["phase"]) == ("Pending", "Failed")
    assert outcome(run) == ("ERROR", "NetworkNotIsolated")
    assert "network plugin does not enforce NetworkPolicy" in message(run)
    assert condition(run, "Isolated")["status"] == "False"
    assert run["status"]["guards"]["absent"] == ["network"]
    assert not {"results", "podUID", "startedAt"} & run["status"].keys()


@pytest.mark.disruptive
def test_with_the_enforcer_late_the_run_waits_and_then_passes(tenant, enforcer, gateway):
    canary = (gateway.pods()[0]["status"]["podIP"], 7007)
    code = f"import socket\nprint(socket.socket().connect_ex({canary}))"
    with enforcer.delayed(3):
        run = tenant.run(python(f"import socket; socket.setdefaulttimeout(1)\n{code}"))

    assert outcome(run) == ("PASS", "Passed")
    assert results(run)["check"]["stdout"] != "0\n"
    assert "NetworkNotIsolated" in [event["reason"] for event in tenant.list("Event")]


def test_a_policy_that_opens_the_pod_fails_the_proof(tenant):
    allow_all_egress(tenant)
    run = tenant.run(shell("true"))

    assert outcome(run) == ("ERROR", "NetworkNotIsolated")
    assert f"kubectl get networkpolicy -n {tenant.namespace}" in message(run)


def test_a_class_that_does_not_require_the_guard_runs_and_reports_it_absent(tenant, new_class):
    allow_all_egress(tenant)
    run = tenant.run(shell("true"), sandbox={"sandboxClassName": new_class(requiredGuards=["filesystem"])})

    assert outcome(run) == ("PASS", "Passed")
    assert run["status"]["guards"]["absent"] == ["network"]
    assert "Absent, and not required by the class: network" in condition(run, "Isolated")["message"]


@pytest.mark.disruptive
@pytest.mark.parametrize(("closed", "cause"), [(7007, "operator cannot reach the canary"), (3128, "proxy port")])
def test_a_dead_target_is_not_a_blocked_one(tenant, cluster, closed, cause):
    system = Kube(cluster, SYSTEM)
    policy = system.get("NetworkPolicy", "witnessbox-gateway")
    ports = [port for port in policy["spec"]["ingress"][0]["ports"] if port["port"] != closed]
    system.patch(policy, {"spec": {"ingress": [{"ports": ports}]}})
    try:
        run = tenant.run(shell("true"))
    finally:
        system.patch(policy, {"spec": policy["spec"]})

    assert outcome(run) == ("ERROR", "NetworkNotProven")
    assert cause in message(run)


@pytest.mark.disruptive
def test_without_a_gateway_the_run_waits_for_one(tenant, gateway):
    with gateway.stopped():
        run = tenant.reaches(tenant.start_run(shell("true")), "GatewayUnavailable")

    assert outcome(tenant.ended(run)) == ("PASS", "Passed")


def test_a_changed_policy_is_mended_before_the_next_pod(tenant):
    tenant.run(shell("true"))
    policy = tenant.get("NetworkPolicy", "witnessbox")
    tenant.patch(policy, {"spec": {"egress": [{}]}})

    assert outcome(tenant.run(shell("true"))) == ("PASS", "Passed")
    assert tenant.refresh(policy)["spec"] == policy["spec"]
