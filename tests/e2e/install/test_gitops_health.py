"""What Argo CD and Flux make of every version that real resources go through."""

import json

import pytest

from e2e.support.approvals import approval_of, submit
from e2e.support.gitops import GITOPS, argo_health, documents, flux_health
from e2e.support.harness import condition, message, reason, shell

ABSENT_CLAIM = {"volumes": [{"mountPath": "/data", "persistentVolumeClaim": {"claimName": "sandbox-absent"}}]}


@pytest.fixture
def scripts(tenant):
    """By kind, from a ConfigMap that was patched as the manual says."""
    tenant.create("ConfigMap", "argocd-cm")
    tenant.kubectl("patch", "configmap", "argocd-cm", "--patch-file", str(GITOPS / "argocd/health-checks.yaml"))
    data = tenant.get("ConfigMap", "argocd-cm")["data"]
    return {key.removeprefix("resource.customizations.health.witnessbox.dev_"): script for key, script in data.items()}


def history(tenant, first, last_reason):
    """Each version from this one on, until the operator gives that reason."""
    versions, metadata = [first], first["metadata"]
    params = {
        "watch": "true",
        "fieldSelector": f"metadata.name={metadata['name']}",
        "resourceVersion": metadata["resourceVersion"],
        "timeoutSeconds": 90,
    }
    with tenant.http.get(tenant.url(first["kind"]), params=params, stream=True, timeout=100) as watch:
        for line in watch.iter_lines(chunk_size=None):
            versions.append(json.loads(line)["object"])
            if reason(versions[-1]) == last_reason or condition(versions[-1], "Stalled").get("status") == "True":
                break
    assert reason(versions[-1]) == last_reason, message(versions[-1])
    return versions


def by_reason(versions, healths):
    found = {}
    for version, health in zip(versions, healths, strict=True):
        found.setdefault(reason(version), set()).add(health)
    return found


def argo_by_reason(script, versions):
    return by_reason(versions, [status for status, _ in argo_health(script, versions)])


@pytest.mark.slow
def test_nothing_but_a_pass_opens_a_gate(tenant, scripts):
    started = {
        "Passed": tenant.start_run(shell("true")),
        "WitnessFailed": tenant.start_run(shell("false")),
        "Skipped": tenant.start_run(shell("true", requires={"commands": ["absent"]})),
        "ClassNotFound": tenant.start_run(shell("true"), sandbox={"sandboxClassName": "absent"}),
        "DryRun": tenant.start_run(shell("true"), dryRun=True),
        "Unschedulable": tenant.start_run(shell("true"), sandbox=ABSENT_CLAIM),
    }
    histories = {last: history(tenant, run, last) for last, run in started.items()}
    versions = [version for each in histories.values() for version in each]
    ends = {last: each[-1] for last, each in histories.items()}
    assert [end["status"].get("verdict") for end in ends.values()] == ["PASS", "FAIL", "SKIP", "ERROR", None, None]
    # The control: by Ready alone, three would.
    assert [last for last, end in ends.items() if condition(end)["status"] == "True"] == ["Passed", "Skipped", "DryRun"]

    (check,) = documents("flux/shop.yaml")[0]["spec"]["healthCheckExprs"]
    argo = argo_by_reason(scripts["WitnessRun"], versions)
    flux = by_reason(versions, [flux_health(check, version) for version in versions])

    closed = ("WitnessFailed", "Skipped", "ClassNotFound", "DryRun")
    for found, (waiting, good, bad) in (
        (argo, ("Progressing", "Healthy", "Degraded")),
        (flux, ("inProgress", "current", "failed")),
    ):
        undecided = {None, "Unschedulable", "Running", *found}
        assert found == {**{key: {waiting} for key in undecided}, **{key: {bad} for key in closed}, "Passed": {good}}
    bare = {key: value for key, value in started["Passed"].items() if key != "status"}
    assert argo_health(scripts["WitnessRun"], [bare, ends["WitnessFailed"], ends["DryRun"]]) == [
        ("Progressing", "Waiting for the operator."),
        ("Degraded", f"WitnessFailed: {message(ends['WitnessFailed'])}"),
        ("Degraded", f"DryRun: {message(ends['DryRun'])} Only a PASS is healthy."),
    ]


@pytest.mark.slow
def test_a_sandbox_is_healthy_while_it_runs_as_last_edited(tenant, scripts):
    started = {
        "Completed": tenant.sandbox(command=["true"]),
        "ExitedNonZero": tenant.sandbox(command=["false"]),
        "Unschedulable": tenant.sandbox(**ABSENT_CLAIM),
        "Running": tenant.sandbox(),
    }
    versions = [version for last, sandbox in started.items() for version in history(tenant, sandbox, last)]
    stale = tenant.patch(started["Running"], {"spec": {"ttl": "1s"}})
    versions.append(history(tenant, stale, "Expired")[-1])

    found = argo_by_reason(scripts["Sandbox"], versions)

    assert found == {
        **{key: {"Progressing"} for key in (None, "Unschedulable", *found)},
        **{key: {"Healthy"} for key in ("Running", "Completed")},
        **{key: {"Degraded"} for key in ("ExitedNonZero", "Expired")},
    }
    assert (condition(stale)["status"], stale["status"]["observedGeneration"]) == ("True", 1)
    assert argo_health(scripts["Sandbox"], [stale]) == [("Progressing", "Waiting for the operator.")]


@pytest.mark.slow
def test_a_suspension_and_a_snapshot_have_their_health(tenant, scripts):
    sandbox = tenant.reaches(tenant.sandbox("kept"), "Running")
    versions = history(tenant, tenant.patch(sandbox, {"spec": {"suspended": True}}), "Suspended")[1:]
    snapshots = [
        version
        for name, last in (("kept", "Saved"), ("absent", "SandboxNotFound"))
        for version in history(tenant, tenant.create("SandboxSnapshot", spec={"sandboxName": name}), last)
    ]
    versions += history(tenant, tenant.patch(sandbox, {"spec": {"suspended": False}}), "Running")[1:]
    refused = {**versions[-1], "spec": {"suspended": True}}

    found = argo_by_reason(scripts["Sandbox"], [each for each in versions if each["status"]["observedGeneration"] > 1])

    assert found == {**{key: {"Progressing"} for key in found}, "Suspended": {"Suspended"}, "Running": {"Healthy"}}
    assert {"Suspending", "Resuming"} < set(found)
    assert argo_health(scripts["Sandbox"], [refused])[0][0] == "Degraded"
    found = argo_by_reason(scripts["SandboxSnapshot"], snapshots)
    assert found == {**{key: {"Progressing"} for key in found}, "Saved": {"Healthy"}, "SandboxNotFound": {"Degraded"}}


@pytest.mark.slow
def test_an_approval_is_healthy_once_it_has_succeeded(tenant, scripts, author, approver, tmp_path):
    sandbox = author.client.sandboxes.create(upload=tmp_path, writable_paths=["."])
    sandbox.files.write("new", "text")
    sandbox.diff()
    approvals = [
        (approval_of(sandbox, approver, expiresAt="2001-01-01T00:00:00Z"), "Expired"),
        (approval_of(sandbox, approver), "Approved"),
    ]

    versions = [each for approval, last in approvals for each in history(tenant, submit(approver, approval), last)]

    assert argo_by_reason(scripts["ChangeApproval"], versions) == {
        None: {"Progressing"},
        "Applying": {"Progressing"},
        "Approved": {"Healthy"},
        "Expired": {"Degraded"},
    }
