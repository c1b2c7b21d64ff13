import json
from xml.etree import ElementTree

import pytest

from e2e.support.action import start_action
from e2e.support.harness import shell, until

LABEL = "witnessbox-test (disposable, not production)"
CAPSULE = {
    "id": "mixed",
    "witnesses": [
        shell("true", "passes"),
        shell(r"printf '<b>@octocat\001```\n'; exit 3", "fails | badly"),
        shell("true", "defers", requires={"env": ["TOKEN"]}),
    ],
}


def cases(path):
    root = ElementTree.parse(path).getroot()
    return {each.get("name"): next((part.tag for part in each), None) for each in root.iter("testcase")}


def test_every_result_and_report_says_where_it_is_from(tenant, tmp_path):
    (tmp_path / "mixed.yaml").write_text(json.dumps(CAPSULE))
    files = ["--junit", "reports/junit.xml", "--summary", "reports/summary.md"]

    finished = tenant.cli("run", "mixed.yaml", *files, "--dod", "P3/MIXED", cwd=tmp_path)

    (run,) = tenant.list("WitnessRun")
    scope, record = run["status"]["scope"], tenant.record(run)["spec"]
    node = tenant.admin.get("Node", scope["node"])["status"]["nodeInfo"]
    assert {key: scope[key] for key in scope if key not in ("node", "notClaimed")} == {
        "cluster": "witnessbox-test",
        "disposable": True,
        "durableStore": True,
        "kubernetesVersion": tenant.request("GET", f"{tenant.server}/version")["gitVersion"],
        "sandboxClassName": "default",
        "runtime": node["containerRuntimeVersion"],
        "kernel": node["kernelVersion"],
        "nodeKernel": node["kernelVersion"],
        "imageDigest": record["plan"]["sandbox"]["imageDigest"],
        "guardsHeld": run["status"]["guards"]["held"],
        "guardsAbsent": run["status"]["guards"]["absent"],
    }
    assert {"how production behaves", "what 1 of 3 witnesses skipped or deferred"} < set(scope["notClaimed"])
    assert scope == record["scope"] == run["status"]["dodResults"][0]["scope"]

    junit, summary = ((tmp_path / "reports" / name).read_text() for name in ("junit.xml", "summary.md"))
    assert cases(tmp_path / "reports/junit.xml") == {"passes": None, "fails | badly": "failure", "defers": "skipped"}
    assert (finished.returncode, summary.splitlines()[0]) == (1, "## Witnessbox: FAIL")
    assert run["status"]["digest"] in junit and run["status"]["digest"] in summary
    for report in (finished.stdout, junit, summary, tenant.cli("audit", "show", run["metadata"]["name"]).stdout):
        assert [each in report for each in (LABEL, scope["imageDigest"][7:], "Not claimed")] == [True] * 3


def test_the_gate_can_insist_on_a_cluster(tenant):
    tenant.run(shell("true"), dod={"phase": "P3", "criterion": "DONE"})

    here, there = (tenant.cli("verify-dod", "P3", "DONE", "--cluster", name) for name in ("witnessbox-test", "prod"))

    assert (here.returncode, LABEL in here.stdout) == (0, True)
    assert (there.returncode, f"It is from {LABEL}, not 'prod'" in there.stdout) == (1, True)


def test_a_run_that_is_refused_or_never_made_leaves_no_green_report(tenant, tmp_path):
    for arguments in (["--class", "no-such-class", "--", "true"], ["no-such-capsules"]):
        (tmp_path / "j.xml").write_text("<testsuite><testcase name='from an earlier run'/></testsuite>")

        finished = tenant.cli("run", "--junit", "j.xml", "--summary", "s.md", *arguments, cwd=tmp_path)

        assert (finished.returncode, cases(tmp_path / "j.xml")) == (2, {"run": "error"})
        assert (tmp_path / "s.md").read_text().startswith("## Witnessbox: ERROR")


def test_the_action_reports_and_takes_its_inputs_as_text(author, tmp_path):
    script = 'mkdir /scratch/out; echo "$0" > /scratch/out/said; echo environment-limited: no GPU'
    inputs = {"fail-on-skip": "true", "artifacts": "../kept"}

    assert start_action(author, tmp_path, f"-- sh -c '{script}' \"$(touch ran)\"", **inputs).wait(120) == 1

    outputs = dict(line.split("=", 1) for line in (tmp_path / "output").read_text().splitlines())
    assert cases(outputs["junit"]) == {"sh": "skipped"}
    assert (tmp_path / "page").read_text().startswith("## Witnessbox: SKIP")
    assert (tmp_path / "kept/out/said").read_text() == "$(touch ran)\n"
    assert not [*tmp_path.glob("*/ran"), *tmp_path.glob("*/kubeconfig")]


@pytest.mark.slow
def test_a_cancelled_job_deletes_its_run(tenant, author, tmp_path):
    job = start_action(author, tmp_path, "-- sleep 600")
    until(tenant.sandbox_pods, "the run's pod")

    job.terminate()

    assert job.wait(60) == 143
    until(lambda: not tenant.list("WitnessRun"), "the run to go")
