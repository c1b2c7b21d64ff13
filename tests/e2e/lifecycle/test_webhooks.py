"""The admitted pod is read back."""

import pytest

from e2e.support.harness import message, outcome, reason, restricted_pod, shell
from e2e.support.webhooks import install_webhook


@pytest.mark.slow
def test_a_pod_that_a_webhook_weakened_gets_no_user_code(tenant, cluster, cluster_object, tmp_path):
    def add(path, value):
        return [{"op": "add", "path": path, "value": value}]

    sidecar = restricted_pod(cluster.images.runner, ["sleep", "600"])["containers"][0]
    sidecar["resources"] = {"limits": {"cpu": "10m", "memory": "32Mi"}}  # Or the quota refuses it first.
    weakenings = {
        "container": (add("/spec/containers/-", sidecar), "spec.containers[main] was added"),
        "init": (add("/spec/initContainers", [sidecar]), "spec.initContainers[main] was added"),
        "env": (add("/spec/containers/1/env/-", {"name": "LD_PRELOAD", "value": "x"}), "[sandbox].env was changed"),
        "root": (add("/spec/containers/1/securityContext/readOnlyRootFilesystem", False), "readOnlyRootFilesystem"),
        "token": (add("/spec/automountServiceAccountToken", True), "was added"),
        "label": ([{"op": "remove", "path": "/metadata/labels/witnessbox.dev~1sandbox"}], "witnessbox.dev/sandbox"),
    }
    harmless = add("/metadata/labels/team", "a") + add("/spec/tolerations/-", {"key": "a", "operator": "Exists"})
    patches = {"harmless": harmless} | {name: patch for name, (patch, _) in weakenings.items()}
    install_webhook(tenant, cluster_object, tmp_path, patches)

    runs = {name: tenant.start_run(shell("true"), name=name) for name in [*patches, "denied"]}
    runs = {name: tenant.retired(run) for name, run in runs.items()}

    for name, (_, cause) in weakenings.items():
        assert outcome(runs[name]) == ("ERROR", "PodAltered"), name
        assert cause in message(runs[name])
        assert "podUID" not in runs[name]["status"]
        assert tenant.get("Pod", runs[name]["status"]["podName"]) is None
    assert outcome(runs["harmless"]) == ("PASS", "Passed")
    assert outcome(runs["denied"]) == ("ERROR", "PodRejected")
    assert "house rules forbid this pod" in message(runs["denied"])


def test_a_running_pod_that_loses_its_label_is_stopped(tenant):
    """The label is what puts the pod under its NetworkPolicy."""
    sandbox = tenant.reaches(tenant.sandbox(command=["sleep", "600"]), "Running")
    pod = tenant.pod_of(sandbox)
    tenant.patch(pod, {"metadata": {"labels": {"witnessbox.dev/sandbox": None}}})

    assert reason(tenant.retired(sandbox)) == "PodAltered"
    assert tenant.refresh(pod) is None


def test_what_a_limit_range_adds_is_harmless(tenant):
    tenant.create("LimitRange", spec={"limits": [{"type": "Container", "default": {"ephemeral-storage": "5Gi"}}]})

    assert outcome(tenant.run(shell("true"))) == ("PASS", "Passed")
