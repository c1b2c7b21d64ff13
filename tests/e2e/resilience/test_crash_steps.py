"""The operator crashes after every step of the create and delete orders, and the work comes out the same."""

import json

import pytest

from chaos import evidence, invariants
from chaos.counter import Counter
from chaos.installation import Installation
from chaos.invariants import Subject
from chaos.sessions import counting_pods
from e2e.support.approvals import approve
from e2e.support.harness import ROOT, outcome, shell, until
from e2e.support.sessions import files_of

pytestmark = pytest.mark.disruptive

CRASHING_OPERATOR = (ROOT / "tests/chaos/crashing_operator.py").read_text()
CREATE = ["add finalizer", "status plan", "create AuditRecord", "create Pod", "Confine to pod", "ProbeNetwork to pod"]
START = ["Fill to pod", "status podUID", "Start to pod"]
END = ["Seal to pod", "Seal to gateway", "AuditRecord end", "status finishedAt", "delete Pod"]
CLOSE = ["AuditRecord digest", "release finalizer"]
IN_ANY_ORDER = [
    *("create NetworkPolicy", "create ResourceQuota", "Grant to gateway", "Release to gateway"),
    *("Freeze to pod", "create ConfigMap", "status change", "status approvals", "Apply to pod"),
    "ChangeApproval Approved",
]


def last_steps(installation):
    (pod,) = installation.pods("operator")
    lines = map(json.loads, installation.system.log(pod["metadata"]["name"], "operator").splitlines())
    return [(line["subject"], line["crashedAfter"]) for line in lines if "crashedAfter" in line]


@pytest.mark.slow
def test_a_crash_after_each_step_changes_nothing(cluster, tenant, author, approver, tmp_path):
    installation = Installation(cluster)
    (tmp_path / "note").write_text("old\n")
    with Counter.open(cluster) as counter, installation.with_operator_command(["python3", "-c", CRASHING_OPERATOR]):
        reach = {"sandboxClassName": counter.class_name, "egress": counter.egress}
        run = tenant.start_run(
            shell(counter.script("run", "check", "grep -q here note")),
            name="run",
            sandbox={**reach, "workspace": {"files": {"note": "here"}}},
            setup=[{"command": ["sh", "-c", counter.script("run", "setup[0]", "true")], "egress": counter.egress}],
            dod={"phase": "P3", "criterion": "SURVIVES"},
        )
        # One after the other: a life that ends on one's step could leave a seal of the other's sent and unreported.
        run = tenant.retired(run)
        sandbox = author.client.sandboxes.create(
            name="sandbox",
            sandbox_class_name=counter.class_name,
            egress=counter.egress,
            command=["sh", "-c", counter.script("sandbox", "command", "sleep 600")],
            upload=tmp_path,
            writable_paths=["."],
        )
        sandbox.files.write("note", "new\n")
        approve(approver, sandbox, sandbox.diff())
        tenant.delete("Sandbox", "sandbox")
        tenant.wait_gone(sandbox.manifest)
        subjects = [
            Subject("WitnessRun", "run", {"setup[0]": "PASS", "check": "PASS"}),
            Subject("Sandbox", "sandbox", {"command": "ERROR"}, harm="delete", is_deleted=True),
        ]
        aftermath = evidence.settled(installation, counter, [(subject, tenant) for subject in subjects])
        crashes = last_steps(installation)

    assert invariants.breaches(aftermath) == []
    assert outcome(run) == ("PASS", "Passed")
    assert [each["result"] for each in run["status"]["dodResults"]] == ["PASS"]
    assert {call.step for call in aftermath.calls} == {"setup[0]", "check", "command"}
    order = [*CREATE, *START, *END, *CLOSE]
    for subject in subjects:
        assert subject.record["spec"]["complete"]
        steps = dict.fromkeys(step for name, step in crashes if name == subject.name)
        assert [step for step in steps if step in order] == order
    assert set(IN_ANY_ORDER) <= {step for _, step in crashes}
    assert [event["action"] for event in subjects[1].record["spec"]["events"]].count("APPROVED") == 1


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_crash_after_each_step_of_a_suspension_or_a_snapshot_loses_no_file(cluster, tenant, author):
    installation = Installation(cluster)
    sandbox = author.client.sandboxes.create(name="sandbox", files={"a": "old\n"}, writable_paths=["."])
    ticking = sandbox.commands.run(
        "echo new > a; echo note > ~/note; while :; do echo; sleep 0.1; done", background=True
    )
    next(ticking.output())
    before = files_of(sandbox, "/scratch", "/work")
    crashing = installation.with_operator_command(["python3", "-c", CRASHING_OPERATOR])

    with counting_pods(tenant) as most_pods, crashing:
        snapshot = sandbox.snapshot()
        list(ticking.output(follow=False))
        next(ticking.output())  # No operator that died in mid-snapshot has left it stopped.
        sandbox.suspend()
        sandbox.resume()
        assert files_of(sandbox, "/scratch", "/work") == before
        crashes = last_steps(installation)

    assert most_pods == {"sandbox": 1}
    assert files_of(author.client.sandboxes.create(from_snapshot=snapshot.name), "/scratch", "/work") == before
    assert [each.path for each in sandbox.diff().files] == ["a"]
    order = ["Pause to pod", "Capture to pod", "status Stopping", "Seal to pod", "delete Pod", "status Stopped"]
    order += ["status Resuming", "create Pod", "Confine to pod", "Restore to pod", "Fill to pod", "status podUID"]
    steps = iter(step for name, step in crashes if name == "sandbox")
    assert [step for step in order if step not in steps] == []
    assert "SandboxSnapshot digest" in {step for _, step in crashes}
    sandbox.delete()
    assert tenant.record(sandbox.manifest)["spec"]["complete"]


@pytest.mark.slow
def test_a_suspension_that_a_crash_cut_short_and_that_is_called_off_lets_user_code_go_on(
    tenant, author, operator, store
):
    sandbox = author.client.sandboxes.create()
    ticking = sandbox.commands.run("while :; do echo; sleep 0.1; done", background=True)
    (store_pod,), pod_name = store.pods(), sandbox.status.pod_name
    store.signal(store_pod, "SIGSTOP")  # So that the snapshot cannot get far.
    try:
        tenant.patch(sandbox.manifest, {"spec": {"suspended": True}})
        until(
            lambda: "T" in tenant.kubectl("exec", pod_name, "-c", "sandbox", "--", "ps", "-eo", "s=").stdout, "a pause"
        )
        with operator.stopped():
            tenant.patch(sandbox.manifest, {"spec": {"suspended": False}})
            list(ticking.output(follow=False))
    finally:
        store.signal(store_pod, "SIGCONT")

    assert next(ticking.output()).data.startswith("\n")
    assert sandbox.refresh().pod_name == pod_name
