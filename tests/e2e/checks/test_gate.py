"""Checks as a pipeline uses them, with the `edit` role. `witnessbox conformance` has the other forgeries."""

import json
import re
from xml.etree import ElementTree

import pytest

from e2e.support.action import start_action
from e2e.support.evidence import GATE, delete, name_of, open_gate, printed, saved, statement_in, verified_offline
from e2e.support.gitops import GITOPS, argo_health, documents, flux_health
from e2e.support.harness import outcome, reason, shell, until
from e2e.support.people import Person
from witnessbox import InputRefused

REPORT = """<testsuite><testcase classname="app" name="adds" time="0.5"/>
<testcase classname="app" name="later"><skipped message="not yet"/></testcase></testsuite>"""


def test_a_pull_request_passes_every_leg_and_that_verifies_offline(tenant, author, viewer, project, operator, tmp_path):
    reporting = shell(f"sh ci/test.sh && echo '{REPORT}' > /scratch/r.xml", "tests", junit="/scratch/r.xml")
    check = project.check("one", "two", template={"witnesses": [reporting]}, trustedPaths=["ci", "hook.sh"])
    commit = project.pull_request(7, "echo new > feature")
    files = ["--junit", "j.xml", "--junit-cases", "--summary", "s.md", "--attestations", "signed"]

    ran = author.cli("run", "--check", "pr", "--ref", "refs/pull/7/head", *files, cwd=tmp_path)

    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert re.findall(r"^PASS +(\w+) +tests", ran.stdout, re.MULTILINE) == ["one", "two"]
    assert ("testing two" in ran.stdout, f"2 of 2 legs passed on {commit}." in ran.stdout) == (True, True)
    assert f"The trusted paths are from {project.main}. It has no hook.sh." in ran.stdout
    report = ElementTree.parse(tmp_path / "j.xml").getroot()
    assert [(each.get("classname"), each.get("name")) for each in report.iter("testcase")] == [
        (f"{leg}/{group}", name)
        for leg in ("one", "two")
        for group, name in (("witnessbox", "tests"), ("app", "adds"), ("app", "later"))
    ]
    assert (report.get("tests"), report.get("skipped"), report.get("failures")) == ("6", "2", "0")
    assert "| PASS | two | tests |" in (tmp_path / "s.md").read_text()

    gate = project.gate(viewer, commit.upper(), code=0)
    assert [(leg["name"], leg["result"]) for leg in gate["legs"]] == [("one", "PASS"), ("two", "PASS")]
    assert project.gate(viewer, project.main, code=1)["missing"] == "commit"
    assert not viewer.client.checks.gate("PR", "CHECKS", commit=commit, cluster="production")
    assert "--commit" in viewer.cli("verify-dod", "PR", "CHECKS", "--subject", commit).stderr

    status = tenant.wait(check, lambda found: found["status"].get("passing") == "2/2")["status"]
    assert (status["digest"], {each["commit"] for each in status["results"]}) == (gate["checkDigest"], {commit})
    assert ("baseResults" in status, reason({"status": status})) == (False, "Valid")
    until(lambda: operator.metrics().get(("witnessbox_check_result", "pr", "two", "any", tenant.namespace)), "it")

    key, trusted = saved(viewer, tmp_path / "key.pem", "audit", "key"), project.trusted()
    one, two = tmp_path / "signed/one.json", tmp_path / "signed/two.json"
    assert verified_offline("gate", key, trusted, commit, one, two)[0] == 0
    code, words = verified_offline("gate", key, trusted, commit, one)
    assert (code, "Missing: leg" in words) == (1, True)
    assert verified_offline("gate", key, trusted, project.main, one, two)[0] == 1


@pytest.mark.slow
def test_a_signed_pass_for_another_command_opens_no_gate(tenant, author, project, tmp_path):
    project.check()
    broken = project.pull_request(1, "echo none > works")
    git = {"url": project.repository.url, "ref": broken, "secret_name": "sandbox-git"}
    witnesses = [{"name": "tests", "command": ["true"]}]
    run = author.client.runs.create(sandbox_class_name=project.site.home.namespace, git=git, witnesses=witnesses)
    run.wait()
    key, bundle = saved(author, tmp_path / "key.pem", "audit", "key"), saved(author, tmp_path / "b", "attest", run.name)

    code, words = verified_offline("gate", key, project.trusted(), broken, bundle)

    assert statement_in(bundle.read_text())["predicate"]["result"] == "PASSED"
    assert (code, "Verified OK" in words, "names no check" in words) == (1, True, True)
    assert project.gate(author, broken, code=1)["missing"] == "commit"


@pytest.mark.slow
def test_only_the_trusted_paths_keep_a_commit_from_passing_by_its_own_script(tenant, author, project):
    check = project.check()
    tampered = project.pull_request(1, "echo none > works; echo 'exit 0' > ci/test.sh")
    assert author.client.checks.run("pr", ref=tampered).wait() is False

    tenant.patch(check, {"spec": {"trustedPaths": None}})

    assert project.gate(author, tampered, code=1)["missing"] == "check"
    assert author.client.checks.run("pr", ref=tampered).wait() is True


@pytest.mark.slow
def test_a_failed_leg_is_run_again_also_after_its_deletion_and_a_later_failure_counts(
    tenant, author, project, tmp_path
):
    project.check("one", "two")
    half = project.pull_request(1, "echo two > works")

    ran = author.cli("run", "--check", "pr", "--ref", "refs/pull/1/head", "--junit", "j.xml", cwd=tmp_path)

    assert (ran.returncode, "FAIL  Check pr: 1 of 2 legs passed" in ran.stdout) == (1, True)
    assert ElementTree.parse(tmp_path / "j.xml").getroot().get("failures") == "1"
    failed, passed = sorted(tenant.list("WitnessRun"), key=name_of)
    project.pull_request(1, "echo one two three > works")  # The ref moves on to a commit that would pass.
    delete(tenant, failed)
    for run, code in ((failed, 1), (passed, 0)):
        again = author.cli("rerun", name_of(run))
        assert again.returncode == code, again.stdout + again.stderr
    assert [leg["result"] for leg in project.gate(author, half, code=1)["legs"]] == ["FAIL", "PASS"]


@pytest.mark.slow
def test_a_run_of_a_check_cannot_be_entered_and_deleting_it_undoes_an_earlier_pass(tenant, author, project):
    project.check(template={"witnesses": [shell(GATE)]})
    (first,) = author.client.checks.run("pr").legs.values()
    tenant.reaches(first.manifest, "Running")
    entering = f"{tenant.url('Pod', tenant.pod_of(first.manifest)['metadata']['name'])}/exec?command=true&stdout=1"
    assert "Witnessbox's to make, change and enter" in author.request("POST", entering).text
    open_gate(tenant, first.manifest)
    first.wait()
    assert author.client.checks.gate("PR", "CHECKS", commit=project.main)

    (second,) = author.client.checks.run("pr").legs.values()
    tenant.reaches(second.manifest, "Running")
    delete(tenant, second.manifest)

    assert "deleted" in project.gate(author, project.main, code=1)["message"]


@pytest.mark.slow
def test_a_deferred_witness_holds_every_gate_shut_and_its_replay_opens_none(tenant, author, project, tmp_path):
    witnesses = [shell("true", "runs"), shell("true", "deferred", requires={"env": ["GPU"]})]
    project.check(template={"witnesses": witnesses})

    ran = author.cli("run", "--check", "pr", "--junit", "j.xml", cwd=tmp_path)

    (run,) = tenant.list("WitnessRun")
    assert (ran.returncode, outcome(run)) == (1, ("PASS", "Passed"))
    assert ElementTree.parse(tmp_path / "j.xml").getroot().get("failures") == "1"
    script = documents("argocd/health-checks.yaml")[0]["data"][
        "resource.customizations.health.witnessbox.dev_WitnessRun"
    ]
    assert [status for status, _ in argo_health(script, [run, tenant.get("WitnessCheck", "pr")])] == [
        "Degraded",
        "Healthy",
    ]
    assert flux_health(documents("flux/shop.yaml")[0]["spec"]["healthCheckExprs"][0], run) == "failed"
    printed(author, "replay", name_of(run), "-e", "GPU=1")
    assert "was deferred" in project.gate(author, project.main, code=1)["message"]


@pytest.mark.slow
def test_the_gate_finds_a_pruned_result_and_a_role_that_cannot_read_checks_gets_no_pass(
    tenant, author, project, cluster_object, tmp_path
):
    project.check()
    (run,) = (started := author.client.checks.run("pr")).legs.values()
    assert started.wait()
    rule = {"apiGroups": ["witnessbox.dev"], "resources": ["auditrecords", "sandboxes", "witnessruns"]}
    role = cluster_object("ClusterRole", rules=[{**rule, "verbs": ["get", "list"]}])
    narrow = Person(tenant, name_of(role), tmp_path)
    with pytest.raises(InputRefused, match="one leg of the check pr"):
        narrow.client.records.latest_result("PR", "CHECKS", subject=project.main)
    assert narrow.cli("verify-dod", "PR", "CHECKS", "--commit", project.main).returncode == 3

    author.client.records.get_signed(run.name)
    tenant.delete("AuditRecord", run.status.audit.record)

    assert project.gate(author, project.main, code=0)["legs"][0]["record"] == run.status.audit.record


@pytest.mark.slow
def test_the_action_runs_a_check_and_gives_its_attestations(author, project, tmp_path_factory):
    project.check()
    folder = tmp_path_factory.mktemp("job")

    assert start_action(author, folder, "--junit-cases", check="pr", ref=project.main).wait(120) == 0
    assert start_action(author, tmp_path_factory.mktemp("unset"), "", check="pr").wait(120) == 2

    outputs = dict(line.split("=", 1) for line in (folder / "output").read_text().splitlines())
    statement = statement_in((folder / outputs["attestations"] / "one.json").read_text())
    assert statement["subject"][0]["digest"] == {"gitCommit": project.main}


@pytest.mark.slow
def test_helm_holds_a_release_until_every_leg_has_passed_on_its_commit(tenant, project):
    def release(commit):
        values = {"commit": commit, "gate": {"check": "pr", "legs": ["one", "two"]}, "workload": {"enabled": False}}
        tenant.helm("upgrade", "--install", "shop", GITOPS / "shop", "--wait", "--values=-", input=json.dumps(values))

    project.check("one", "two")
    release(project.main)
    assert [outcome(run) for run in tenant.list("WitnessRun")] == [("PASS", "Passed")] * 2
    with pytest.raises(AssertionError, match="status: Failed"):
        release(project.pull_request(1, "echo two > works"))
