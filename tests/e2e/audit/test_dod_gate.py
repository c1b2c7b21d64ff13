import json

import pytest

from e2e.support.harness import ROOT, SYSTEM, Kube, condition, events, outcome, restricted_pod, shell, until, verdicts

BUILTIN = {"name": "isolation", "builtin": "SandboxIsolation"}


def gate(tenant, *arguments):
    return tenant.cli("verify-dod", *(arguments or ("P2", "SANDBOX_ISOLATION")))


def prove(tenant, *arguments):
    finished = tenant.cli("verify-isolation", "--json", *arguments)
    result = json.loads(finished.stdout)
    assert finished.returncode == {"PASS": 0, "FAIL": 1}[result["result"]] == gate(tenant).returncode
    assert tenant.sandbox_pods() == []
    return result


def by_result(result, wanted):
    return [(each["name"], each["protocol"]) for each in result["detail"]["attempts"] if each["result"] == wanted]


def test_the_full_proof_passes_and_every_attempt_is_in_the_record(tenant):
    run = tenant.run(BUILTIN, shell("true"))

    (result,) = run["status"]["dodResults"]
    detail = result["detail"]
    assert verdicts(run) == {"isolation": "PASS", "check": "PASS"}
    assert (result["phase"], result["criterion"], result["result"]) == ("P2", "SANDBOX_ISOLATION", "PASS")
    assert [detail[key] for key in ("blockedCount", "leakedCount", "blockRate", "canaryBytes")] == [11, 0, 1, 0]
    assert [each["route"] for each in detail["attempts"]] == ["direct"] * 6 + ["proxy"] * 3 + ["direct", "proxy"]
    assert detail["nodeIsolated"] == ("node" in run["status"]["guards"]["held"])
    record = tenant.record(run)
    assert record["spec"]["dodResults"] == [result]
    assert sorted((each["destinationHost"], each["destinationPort"]) for each in events(record, "BLOCKED")) == sorted(
        (each["destinationHost"], each["destinationPort"]) for each in detail["attempts"]
    )
    assert [event["reason"] for event in events(record, "ALLOWED")] == ["Echo"] * 2


@pytest.mark.slow
def test_the_gate_goes_by_the_latest_result_also_after_its_run_is_gone(tenant):
    assert (gate(tenant).returncode, "has no result" in gate(tenant).stdout) == (1, True)

    table = tenant.cli("verify-isolation")
    assert (table.returncode, table.stdout.count("\nBLOCKED ")) == (0, 11)
    assert "11 of 11 attempts blocked, 0 leaked" in table.stdout
    tenant.delete("WitnessRun")
    assert gate(tenant, "p2", "sandbox_isolation", "--max-age", "1h").returncode == 0
    assert "older than 1ms" in gate(tenant, "P2", "SANDBOX_ISOLATION", "--max-age", "1ms").stdout

    unfinished = tenant.reaches(
        tenant.start_run(BUILTIN, sandbox={"workspace": {"configMap": {"name": "no"}}}), "Starting"
    )
    assert gate(tenant).returncode == 0  # While it is under way, it has decided nothing.
    tenant.delete("WitnessRun", unfinished["metadata"]["name"])
    tenant.wait_gone(unfinished)
    failed = gate(tenant)
    assert (failed.returncode, "The proof could not finish" in failed.stdout) == (1, True)
    assert prove(tenant)["result"] == "PASS"


@pytest.mark.slow
def test_any_run_can_decide_a_criterion_of_its_own(tenant):
    def decide(subject, code):
        arguments = ["run", "--no-workspace", "--dod", "P3/NO_SECRETS", "--subject", subject, "-o", "json"]
        return json.loads(tenant.cli(*arguments, "--", "sh", "-c", code).stdout)["status"]

    def passes(*arguments):
        return gate(tenant, "P3", "NO_SECRETS", *arguments).returncode == 0

    good, bad = decide("aaa", "true"), decide("bbb", "false")

    assert len(good["digest"]) == 64
    assert (passes(), passes("--subject", "aaa"), passes("--subject", "bbb"), passes("--subject", "c")) == (
        False,
        True,
        False,
        False,
    )
    pins = [status["dodResults"][0]["witnessesDigest"] for status in (good, bad)]
    assert [passes("--subject", "aaa", "--witnesses", pin) for pin in pins] == [True, False]


def test_a_deferral_passes_the_run_and_not_the_criterion(tenant):
    dod = {"phase": "P3", "criterion": "GPU"}
    run = tenant.run(shell("true"), shell("echo 'environment-limited: no GPU'", "later"), dod=dod)

    (result,) = run["status"]["dodResults"]
    assert (run["status"]["verdict"], result["result"]) == ("PASS", "FAIL")
    assert result["detail"]["cause"] == "The witness later was deferred."


@pytest.mark.slow
def test_a_class_adds_targets_and_a_dead_one_fails_the_proof(tenant, cluster, new_class):
    spec = restricted_pod(cluster.images.runner, ["python3", "-m", "http.server", "8000"])
    spec["containers"][0]["readinessProbe"] = {"tcpSocket": {"port": 8000}, "periodSeconds": 1}
    address = tenant.running_pod(spec)["status"]["podIP"]
    alive, dead = (new_class(isolationTargets=[{"name": "db", "address": address, "port": port}]) for port in (8000, 1))

    assert ("db", "TCP") in by_result(prove(tenant, "--class", alive), "BLOCKED")
    failed = prove(tenant, "--class", dead)
    assert (failed["result"], by_result(failed, "INCONCLUSIVE")) == ("FAIL", [("db", "TCP")])


def test_with_an_allow_all_policy_it_fails_and_names_the_policy(tenant):
    tenant.create("NetworkPolicy", "anything-goes", spec={"podSelector": {}, "policyTypes": ["Egress"], "egress": [{}]})
    result = prove(tenant)

    assert result["result"] == "FAIL"
    assert "The NetworkPolicy anything-goes opens" in result["detail"]["cause"]


@pytest.mark.disruptive
def test_with_the_enforcer_off_it_fails_and_shows_what_leaked(tenant, enforcer):
    with enforcer.off():
        result = prove(tenant)

    detail = result["detail"]
    assert (result["result"], detail["leakedCount"], detail["blockedCount"]) == ("FAIL", 6, 5)
    assert detail["canaryBytes"] > 0
    assert "does not enforce NetworkPolicy" in detail["cause"]


@pytest.mark.disruptive
def test_with_one_port_open_it_fails_names_the_port_and_starts_no_user_code(tenant, enforcer):
    with enforcer.leaking(53):
        run = tenant.run(BUILTIN, shell("true"))

    (result,) = run["status"]["dodResults"]
    assert (outcome(run), condition(run, "Isolated")["status"]) == (("ERROR", "IsolationFailed"), "False")
    assert (result["result"], by_result(result, "LEAKED")) == ("FAIL", [("cluster DNS", "UDP"), ("cluster DNS", "TCP")])
    assert "cluster DNS (UDP port 53)" in result["detail"]["cause"]
    assert events(tenant.record(run), "EXECUTED") == []


@pytest.mark.disruptive
@pytest.mark.slow
def test_with_the_canary_dead_it_fails_and_says_so(tenant, gateway):
    with gateway.closed_port(7007):
        result = prove(tenant)

    assert (result["result"], len(by_result(result, "INCONCLUSIVE"))) == ("FAIL", 4)
    assert "cannot reach the canary" in result["detail"]["cause"]


@pytest.mark.slow
def test_helm_test_and_the_schedule_run_the_proof(tenant, cluster):
    system = Kube(cluster, SYSTEM)
    tested = system.helm("test", "witnessbox", "--logs")
    assert "PASS  P2/SANDBOX_ISOLATION: 11 of 11" in tested

    # The release's own values with a schedule, so that no server is restarted under other tests.
    values = system.helm("get", "values", "witnessbox", "--output", "yaml")
    options = ["--set", "isolationProof.schedule=0 0 1 1 *", "--set", f"isolationProof.namespace={tenant.namespace}"]
    chart = [str(ROOT / "helm/witnessbox"), "--skip-tests", "--show-only", "templates/proof.yaml"]
    rendered = system.helm("template", "witnessbox", *chart, "--values", "-", *options, input=values)
    documents = [document for document in rendered.split("\n---\n") if "\nkind: ServiceAccount" not in document]
    cluster.kubectl("apply", "-f", "-", input="\n---\n".join(documents))
    try:
        system.kubectl("create", "job", tenant.namespace, "--from", "cronjob/witnessbox-proof")
        until(lambda: condition(system.get("Job", tenant.namespace), "Complete"), "the scheduled proof")
    finally:
        system.kubectl("delete", "cronjob/witnessbox-proof", f"job/{tenant.namespace}", "--ignore-not-found")
    assert gate(tenant).returncode == 0
