"""A resource's life from its first Event to its deletion."""

import json

import pytest

from e2e.support import backlog
from e2e.support.harness import API_VERSION, condition, message, outcome, reason, shell, until
from e2e.support.refusals import refusing_status


def test_a_sandbox_ends_with_its_command_and_keeps_the_output(tenant):
    commands = {"good": "echo out", "bad": "echo err >&2; exit 7"}
    started = [tenant.sandbox(command=["sh", "-c", code]) for code in commands.values()]
    good, bad, missing = map(tenant.retired, [*started, tenant.sandbox(command=["no-such-program"])])

    assert (good["status"]["phase"], good["status"]["result"]["stdout"]) == ("Succeeded", "out\n")
    assert (bad["status"]["phase"], reason(bad)) == ("Failed", "ExitedNonZero")
    assert (bad["status"]["result"]["exitCode"], bad["status"]["result"]["stderr"]) == (7, "err\n")
    assert reason(missing) == "CannotStart"
    assert tenant.sandbox_pods() == []


def test_the_end_posts_an_event_and_routine_steps_do_not(tenant):
    run = tenant.run(shell("exit 1"))

    def events():
        found = tenant.list("Event", fieldSelector=f"involvedObject.uid={run['metadata']['uid']}")
        return {event["reason"]: event["type"] for event in found}

    until(lambda: events().get("WitnessFailed") == "Warning", events)
    assert not {"Starting", "Running"} & events().keys()


def test_a_ttl_can_be_moved_and_is_held_to_the_class(tenant):
    sandbox = tenant.reaches(tenant.sandbox(ttl="1h"), "Running")
    tenant.patch(sandbox, {"spec": {"ttl": "100d"}})
    extended = tenant.wait(sandbox, lambda found: found["status"]["observedGeneration"] == 2)
    assert extended["status"]["expiresAt"] > sandbox["status"]["expiresAt"]
    assert "held to the class's limits.ttl of 86400 s" in message(extended)

    tenant.patch(sandbox, {"spec": {"ttl": "1s"}})
    assert tenant.retired(sandbox)["status"]["phase"] == "Expired"


@pytest.mark.slow
def test_an_extended_sandbox_outlives_its_first_ttl(tenant):
    count = "i=0; while true; do i=$((i + 1)); echo second $i; sleep 1; done"
    sandbox = tenant.reaches(tenant.sandbox(command=["sh", "-c", count], ttl="15s"), "Running")
    tenant.patch(sandbox, {"spec": {"ttl": "1h"}})

    tenant.logged(sandbox, "second 17")
    assert reason(tenant.refresh(sandbox)) == "Running"


@pytest.mark.slow
def test_an_expired_sandbox_that_gitops_applies_again_does_not_run_again(tenant):
    spec = {"command": ["sleep", "600"], "ttl": "4s"}
    manifest = {"apiVersion": API_VERSION, "kind": "Sandbox", "metadata": {"name": "once"}, "spec": spec}
    tenant.kubectl("apply", "-f", "-", input=json.dumps(manifest))
    expired = tenant.retired(manifest)
    assert (expired["status"]["phase"], reason(expired), condition(expired)["status"]) == (
        "Expired",
        "Expired",
        "False",
    )

    # `replace` also drops the operator's label, and a longer ttl revives nothing.
    tenant.kubectl("replace", "-f", "-", input=json.dumps({**manifest, "spec": {**spec, "ttl": "1h"}}))
    again = tenant.wait(manifest, lambda found: found["status"]["observedGeneration"] == 2)
    assert (again["status"]["phase"], again["status"]["finishedAt"]) == ("Expired", expired["status"]["finishedAt"])
    assert tenant.sandbox_pods() == []


@pytest.mark.slow
def test_ttl_after_finished_deletes_a_run_and_without_it_the_run_stays(tenant):
    stays = tenant.retired(tenant.start_run(shell("true")))
    later = tenant.retired(tenant.start_run(shell("true"), ttlAfterFinished="1h"))
    tenant.wait_gone(tenant.start_run(shell("true"), ttlAfterFinished="1s"))

    assert tenant.refresh(stays) == stays
    assert tenant.refresh(later) == later


def test_a_live_sandbox_gets_its_finalizer_back(tenant):
    sandbox = tenant.reaches(tenant.sandbox(), "Running")
    tenant.patch(sandbox, {"metadata": {"finalizers": None, "labels": {"witnessbox.dev/retired": "early"}}})

    restored = tenant.wait(sandbox, lambda found: found["metadata"].get("finalizers"))
    assert ("labels" in restored["metadata"], reason(restored)) == (False, "Running")


@pytest.mark.slow
def test_a_pod_that_is_lost_before_status_names_it_is_not_made_again(tenant):
    """A second pod would inherit the proof and the workspace of the first."""
    quota = backlog.limit_pods(tenant, 0)
    run = tenant.start_run(shell("cat note"), name="run", sandbox={"workspace": {"files": {"note": "here"}}})
    tenant.reaches(run, "QuotaExceeded")
    with refusing_status(tenant, "run"):
        tenant.delete("ResourceQuota", quota["metadata"]["name"])
        until(lambda: tenant.list("AuditRecord")[0]["spec"].get("guards"), "the pod to be proven and filled")
        (pod,) = tenant.sandbox_pods()
        tenant.delete("Pod", pod["metadata"]["name"], gracePeriodSeconds=0)
        until(lambda: "end" in tenant.list("AuditRecord")[0]["spec"], "the loss to be recorded")
        assert tenant.sandbox_pods() == []

    assert outcome(tenant.retired(run)) == ("ERROR", "PodLost")


@pytest.mark.slow
def test_a_copy_of_a_finished_run_runs(tenant):
    original = tenant.retired(tenant.start_run(shell("true"), ttlAfterFinished="1h"))
    marks = {key: original["metadata"][key] for key in ("labels", "annotations")}

    assert outcome(tenant.ended(tenant.create("WitnessRun", metadata=marks, spec=original["spec"]))) == (
        "PASS",
        "Passed",
    )


@pytest.mark.slow
def test_any_name_works(tenant):
    names = ["a" * 63, "a" * 64, "a" * 253, "with.dots.in.it", "1-digit-first", "x" * 47 + ".y"]
    runs = [tenant.start_run(shell("true"), name=name) for name in names]
    sandbox = tenant.sandbox("a" * 253, command=["true"])

    assert [outcome(tenant.ended(run)) for run in runs] == [("PASS", "Passed")] * len(names)
    assert reason(tenant.ended(sandbox)) == "Completed"
    until(lambda: tenant.list("Event", fieldSelector=f"involvedObject.name={'a' * 253},reason=Passed"), "an Event")


def test_argo_cds_tracking_marks_are_not_copied_to_children(tenant):
    marks = {
        "labels": {"app.kubernetes.io/instance": "shop"},
        "annotations": {"argocd.argoproj.io/tracking-id": "shop"},
    }
    pod = tenant.pod_of(tenant.sandbox(metadata=marks))

    for child in (pod, tenant.get("NetworkPolicy", "witnessbox"), tenant.get("ResourceQuota", "witnessbox")):
        assert "shop" not in json.dumps(child["metadata"])


@pytest.mark.parametrize("propagation", ["Background", "Foreground", "Orphan"])
def test_a_deleted_resource_outlasts_its_pod(tenant, propagation):
    stubborn = ["sh", "-c", "trap '' TERM; echo up; sleep 600"]
    sandbox = tenant.sandbox(command=stubborn, workspace={"files": {"a": ""}})
    tenant.logged(sandbox, "up")
    tenant.delete("Sandbox", sandbox["metadata"]["name"], propagationPolicy=propagation)

    tenant.wait_gone(sandbox)
    assert tenant.sandbox_pods() == []


def test_deleting_the_class_of_a_live_sandbox_changes_nothing(tenant, new_class):
    name = new_class()
    sandbox = tenant.reaches(tenant.sandbox(sandboxClassName=name), "Running")
    tenant.admin.delete("SandboxClass", name)
    tenant.patch(sandbox, {"spec": {"ttl": "2h"}})

    assert reason(tenant.wait(sandbox, lambda found: found["status"]["observedGeneration"] == 2)) == "Running"


@pytest.mark.slow
def test_deleting_the_namespace_of_live_sandboxes_leaves_nothing_stuck(tenant):
    tenant.reaches(tenant.sandbox(), "Running")
    tenant.reaches(tenant.start_run(shell("sleep 600")), "Running")
    tenant.start_run(shell("sleep 600"))

    tenant.admin.wait_gone(tenant.admin.delete("Namespace", tenant.namespace))
