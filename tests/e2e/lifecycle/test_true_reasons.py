"""When a sandbox cannot go on, it ends or waits with the true reason, and never passes."""

import pytest

from e2e.support.harness import condition, message, outcome, python, reason, restricted_pod, results, shell, verdicts

SLEEP = shell("sleep 600", "sleeps")


def has_a_result(run):
    return any("verdict" in result for result in run["status"].get("results", []))


@pytest.mark.slow
def test_the_runs_timeout_stops_a_witness_and_those_after_it(tenant):
    run = tenant.run(shell("true", "before"), SLEEP, shell("true", "after"), timeout="15s")

    assert verdicts(run) == {"before": "PASS", "sleeps": "TIMEOUT", "after": "ERROR"}
    assert outcome(run) == ("FAIL", "Timeout")


@pytest.mark.parametrize(
    "witness",
    [
        python("hog = b'x' * 2**30"),
        shell("""python3 -c "hog = b'x' * 2**30"; exit 0"""),
        shell("head -c 200M /dev/zero > /tmp/hog; exit 0"),
    ],
    ids=["itself", "a-child-unnoticed", "a-memory-folder"],
)
@pytest.mark.slow
def test_out_of_memory_is_still_said_after_clean_up(tenant, witness):
    run = tenant.retired(tenant.start_run(witness, sandbox={"resources": {"memory": "96Mi", "tmpSize": "512Mi"}}))

    assert outcome(run) == ("ERROR", "OutOfMemory")
    assert "resources.memory" in message(run)
    assert "PASS" not in [result["verdict"] for result in run["status"].get("results", [])]
    assert tenant.sandbox_pods() == []


@pytest.mark.parametrize(
    "fill",
    [
        "cat /dev/zero > /scratch/one; true",
        "for i in 1 2 3; do head -c 4M /dev/zero > /scratch/$i; done",
        "for i in 1 2 3; do head -c 4M /dev/zero > /work/out/$i; done; sleep 600",
    ],
    ids=["one-file", "many-files", "writable-path"],
)
def test_a_full_scratch_stops_the_run(tenant, fill):
    sandbox = {"resources": {"scratchSize": "8Mi"}, "workspace": {"files": {"a": ""}, "writablePaths": ["out"]}}
    run = tenant.run(shell("head -c 2M /dev/zero > /scratch/fits", "fits"), shell(fill), sandbox=sandbox)

    assert outcome(run) == ("ERROR", "ScratchFull")
    assert verdicts(run) == {"fits": "PASS", "check": "ERROR"}


def test_an_eviction_keeps_earlier_results_and_is_named(tenant):
    run = tenant.wait(tenant.start_run(shell("true", "before"), SLEEP), has_a_result)
    pod_name = run["status"]["podName"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod_name}}
    tenant.request("POST", f"{tenant.url('Pod', pod_name)}/eviction", json=eviction)

    run = tenant.ended(run)
    assert outcome(run) == ("ERROR", "Evicted")
    assert verdicts(run) == {"before": "PASS", "sleeps": "ERROR"}
    assert results(run)["sleeps"]["reason"] == "Evicted"


@pytest.mark.slow
def test_a_killed_supervisor_leaves_the_output_so_far_and_the_artifacts(cluster, tenant, author, tmp_path):
    code = "echo kept > /scratch/out; echo last words; sleep 600"
    box = tenant.sandbox(command=["sh", "-c", code])
    run = tenant.wait(
        tenant.start_run(shell("true", "before"), shell(code), artifacts={"paths": ["out"]}), has_a_result
    )
    next(piece for piece in author.client.runs.connect(run["metadata"]["name"]).output() if b"last words" in piece.data)
    tenant.logged(box, "last words")

    for resource in (run, box):
        cluster.kill_container(tenant.pod_of(resource)["status"]["containerStatuses"][0]["containerID"])

    ended, box = tenant.ended(run), tenant.ended(box)
    assert (outcome(ended), verdicts(ended)) == (("ERROR", "PodLost"), {"before": "PASS", "check": "ERROR"})
    assert results(ended)["check"]["stdout"] == box["status"]["result"]["stdout"] == "last words\n"
    assert all("later output was lost" in message(each) for each in (ended, box))
    author.client.runs.connect(run["metadata"]["name"]).download_artifacts(tmp_path)
    assert (tmp_path / "out").read_text() == "kept\n"


@pytest.mark.parametrize("extra", [{}, {"workspace": {"files": {"a": ""}}}], ids=["alone", "with-a-sidecar"])
@pytest.mark.slow
def test_the_kubelet_evicts_what_hides_from_the_disk_watch(tenant, extra):
    hide = """
import os, time
os.mkdir("/scratch/hidden", 0o300)
for index in range(270):
    open(f"/scratch/hidden/{index}", "wb").write(b"x" * 2**20)
time.sleep(600)
"""
    sandbox = {"resources": {"scratchSize": "2Mi"}, **extra}
    run = tenant.ended(tenant.start_run(python(hide), sandbox=sandbox), seconds=200)

    assert outcome(run) == ("ERROR", "Evicted")
    assert "scratch" in message(run)


@pytest.mark.parametrize("grace", [None, 0])
def test_a_deleted_pod_is_named_and_never_made_again(tenant, grace):
    sandbox = tenant.reaches(tenant.sandbox(), "Running")
    tenant.delete("Pod", sandbox["status"]["podName"], gracePeriodSeconds=grace)

    sandbox = tenant.retired(sandbox)
    assert (sandbox["status"]["phase"], reason(sandbox), condition(sandbox)["status"]) == ("Failed", "PodLost", "False")
    assert tenant.sandbox_pods() == []


@pytest.mark.slow
def test_a_missing_image_is_waited_for_and_then_ends_the_run(tenant):
    run = tenant.start_run(shell("true"), sandbox={"image": "localhost:1/missing:1"})

    assert "localhost:1/missing:1" in message(tenant.reaches(run, "ImagePullFailed"))
    assert outcome(tenant.ended(run)) == ("ERROR", "ImagePullFailed")


@pytest.mark.slow
def test_a_missing_secret_is_named_and_waited_for(tenant):
    env = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "sandbox-late", "key": "a"}}}]
    run = tenant.reaches(tenant.start_run(shell("echo $A | tr a-z A-Z"), sandbox={"env": env}), "PodNotStarting")
    assert 'secret "sandbox-late" not found' in message(run)

    tenant.create("Secret", "sandbox-late", stringData={"a": "arrived"})
    assert results(tenant.ended(run))["check"]["stdout"] == "ARRIVED\n"


@pytest.mark.slow
def test_over_quota_a_run_waits_and_says_so_while_ordinary_pods_are_untouched(tenant, new_class, cluster):
    large = {"sandboxClassName": new_class(), "resources": {"memory": "60Gi"}}  # The chart's quota is 100Gi.
    first = tenant.reaches(tenant.sandbox(**large), "Running")
    patient = tenant.reaches(tenant.start_run(shell("true"), sandbox=large), "QuotaExceeded")
    impatient = tenant.run(shell("true"), sandbox=large, timeout="10s")

    assert (patient["status"]["phase"], condition(patient, "Reconciling")["status"]) == ("Pending", "True")
    assert "limits.memory" in message(patient)
    assert outcome(impatient) == ("ERROR", "QuotaExceeded")
    tenant.running_pod(restricted_pod(cluster.images.busybox, ["sleep", "600"]))  # It has no limits at all.
    tenant.delete("Sandbox", first["metadata"]["name"])
    assert outcome(tenant.ended(patient)) == ("PASS", "Passed")
