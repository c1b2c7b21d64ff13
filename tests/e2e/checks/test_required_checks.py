"""An approved change is pushed only after the class's checks have passed on it."""

import json

import pytest

from e2e.support.approvals import approval_of, approve, decided, refusal, submit
from e2e.support.evidence import GATE, delete, name_of, open_gate, printed, saved, statement_in, verified_offline
from e2e.support.harness import reason, shell, until
from witnessbox import InputRefused

MESSAGE = "Add a third leg\n\ndiff --git a/x b/x is only text here.\n\nSigned-off-by: Ann <ann@example.org>"


@pytest.fixture
def sandbox(tenant, author, project, new_class):
    limits = tenant.admin.get("SandboxClass", project.site.home.namespace)["spec"]["limits"]
    class_name = new_class(limits=limits, approvers={"requiredChecks": ["pr"]})
    git = {**project.git, "pushBranch": "agent/fix"}
    return author.client.sandboxes.create(sandbox_class_name=class_name, git=git, writable_paths=["."])


def change(sandbox, script, **options):
    sandbox.commands.run(script, check=True)
    return sandbox.diff(**options)


def is_untouched(project):
    return project.repository.sh("git branch --format '%(refname:short)'").split() == ["main"]


def waiting_run(tenant, sandbox, approver):
    """Approves the frozen change, and returns the approval and its one run, which waits for `open_gate`."""
    earlier = set(map(name_of, tenant.list("WitnessRun")))
    approval = submit(approver, approval_of(sandbox, approver))
    (run,) = until(lambda: [each for each in tenant.list("WitnessRun") if name_of(each) not in earlier], "its run")
    return approval, tenant.reaches(run, "Running")


@pytest.mark.slow
def test_a_change_is_pushed_after_its_checks_and_its_commit_carries_the_proof(
    tenant, author, approver, project, sandbox, tmp_path
):
    project.check("one", "two")
    # The agent's own copy passes, by a script that it has replaced. The check has the trusted one.
    cheating = change(sandbox, "echo two > works; echo 'exit 0' > ci/test.sh")
    refused_as, words = refusal(approver, sandbox, cheating)
    assert (refused_as, "(leg one," in words, is_untouched(project)) == ("CheckFailed", True, True)

    sandbox.reset()
    reviewed = change(sandbox, "echo one two three > works", message=MESSAGE.replace("\n", "\r\n"))
    reworded = json.loads(printed(author, "diff", sandbox.name, "-m", "Fix a typo", "-o", "json"))
    assert (reviewed.message, reworded["message"]) == (MESSAGE, "Fix a typo")
    assert refusal(approver, sandbox, reviewed)[0] == "DigestMismatch"
    assert sandbox.diff(message=MESSAGE).digest == sandbox.diff().digest == reviewed.digest
    sandbox.commands.run("echo none > works", check=True)  # What the agent does later is neither tested nor pushed.
    commit = approve(approver, sandbox, reviewed).commit

    shown = project.repository.sh(f"git show -s --format=%B {commit}; git show {commit}:works")
    assert (shown.startswith(f"{MESSAGE}\nChange-Digest: {reviewed.digest}"), shown[-13:]) == (True, "one two three")
    record = project.repository.sh(f"git show -s --format='%(trailers:key=Witnessbox-Record,valueonly)' {commit}")
    assert project.gate(author, project.main, code=1)["missing"] == "commit"  # A patched base has decided nothing.

    run_name = sandbox.refresh().approvals[-1].checks[0].run
    sandbox.delete(wait=60)
    key = saved(author, tmp_path / "key.pem", "audit", "key")
    bundle = saved(author, tmp_path / "bundle.json", "attest", record, "--commit", commit)
    trusted = project.trusted(sandbox.status.scope.sandbox_class_name)
    trusted |= {"approvers": [approver.name], "hosts": [f"{project.site.host}:80"]}
    code, words = verified_offline("change", key, trusted, commit, bundle)
    assert code == 0, words
    predicate = statement_in(bundle.read_text())["predicate"]
    assert (predicate["baseCommit"], predicate["reached"]["hosts"]) == (project.main, trusted["hosts"])
    assert [(each["leg"], each["change"]) for each in predicate["checks"]] == [
        ("one", reviewed.digest),
        ("two", reviewed.digest),
    ]
    assert verified_offline("change", key, trusted, project.main, bundle)[0] == 1
    patched = saved(author, tmp_path / "patched.json", "attest", run_name)
    assert verified_offline("gate", key, project.trusted(), project.main, patched)[0] == 1


@pytest.mark.slow
def test_the_next_change_is_tested_on_the_commit_before_it_and_has_its_own_message(approver, project, sandbox):
    project.check(template={"witnesses": [shell("test -e first")]})
    first = approve(approver, sandbox, change(sandbox, "touch first", message="First")).commit

    second = approve(approver, sandbox, change(sandbox, "touch second")).commit

    assert [each.checks[0].commit for each in sandbox.refresh().approvals] == [project.main, first]
    assert project.repository.sh(f"git show -s --format=%s {second}").startswith("Apply a change from the sandbox")


@pytest.mark.slow
def test_a_check_that_is_missing_or_of_another_repository_refuses_the_change(tenant, approver, project, sandbox):
    staged = change(sandbox, "touch new")
    assert refusal(approver, sandbox, staged)[0] == "CheckFailed"

    project.git["url"] = f"http://{project.site.host}/public.git"
    project.check()

    assert "clones that URL" in refusal(approver, sandbox, staged)[1]
    assert (is_untouched(project), tenant.list("WitnessRun")) == (True, [])


@pytest.mark.slow
def test_nothing_that_is_done_while_the_check_runs_lets_the_change_through(tenant, author, approver, project, sandbox):
    project.check(template={"witnesses": [shell(GATE)]})
    change(sandbox, "touch new")

    approval, run = waiting_run(tenant, sandbox, approver)
    tenant.wait(approval, lambda found: reason(found) == "Checking")
    for request in (sandbox.diff, sandbox.reset):
        with pytest.raises(InputRefused, match="required checks are running"):
            request()
    twin = author.client.runs.submit({**run, "metadata": {"name": "twin"}, "status": {}})
    assert "no approval waits" in twin.wait().conditions[-1].message
    delete(tenant, run)
    assert decided(tenant, approval) == ("Refused", "CheckFailed")

    approval, run = waiting_run(tenant, sandbox, approver)
    delete(tenant, approval)
    until(lambda: sandbox.refresh().approvals[-1].reason == "Withdrawn", "the withdrawal")
    open_gate(tenant, run)
    tenant.retired(run)

    approval, run = waiting_run(tenant, sandbox, approver)
    tenant.delete("Pod", sandbox.status.pod_name)
    assert decided(tenant, approval) == ("Refused", "SandboxNotReady")
    assert is_untouched(project)


@pytest.mark.slow
@pytest.mark.disruptive
def test_a_new_operator_goes_on_with_the_same_run(tenant, approver, project, sandbox, operator):
    project.check(template={"witnesses": [shell(GATE)]})
    change(sandbox, "touch new")
    approval, run = waiting_run(tenant, sandbox, approver)

    with operator.stopped():
        open_gate(tenant, run)

    assert decided(tenant, approval) == ("Applied", "Applied")
    assert [each["metadata"]["uid"] for each in tenant.list("WitnessRun")] == [run["metadata"]["uid"]]
