"""A setup step's files are reused while all that it depends on stays the same."""

import pytest

from e2e.checks.conftest import Project
from e2e.support.egress_site import decisions, site_fixture  # noqa: F401
from e2e.support.evidence import printed
from e2e.support.harness import message, outcome, results, shell
from e2e.support.sessions import damage_largest_pack

RANDOM = "cat /proc/sys/kernel/random/uuid"


def step(script, *files, **fields):
    return {"command": ["sh", "-c", script], "cache": {"files": list(files)}, **fields}


def passed(tenant, script, setup, files, **sandbox):
    """Returns what the witness printed, and whether each step was reused."""
    workspace = {"files": files, "writablePaths": sandbox.pop("writable", ["."])}
    run = tenant.run(shell(script), setup=setup, sandbox={"workspace": workspace, **sandbox})
    assert outcome(run) == ("PASS", "Passed"), message(run)
    assert tenant.record(run)["spec"]["setupCache"] == run["status"]["setupCache"]
    return results(run)["check"]["stdout"], [each["reused"] for each in run["status"]["setupCache"]], run


def test_a_second_run_skips_its_install_with_no_network_and_no_commit_can_poison_it(tenant, site):
    # Like a package manager, it runs a hook of the repository if it finds one.
    script = f"mkdir deps; curl -sf http://{site.host}/ > /dev/null; {RANDOM} > deps/lib; ! [ -e hook ] || sh hook"
    install = [step(f"{script}; find . -type f | sort > ~/seen", "*.lock", egress=[{"host": site.host}])]
    hostile = {"a.lock": "1", "hook": "echo poison > deps/lib", "deps/other": "poison"}

    theirs, reused, first = passed(tenant, "cat deps/lib; sh hook", install, hostile, **site.sandbox())
    ours, reused_next, second = passed(
        tenant, "cat deps/* ~/seen code", install, {"a.lock": "1", "code": "ours"}, **site.sandbox()
    )

    assert (reused, reused_next) == ([False], [True])
    assert ours == f"{theirs}./a.lock\n./deps/lib\nours"
    assert second["status"]["setupCache"][0]["digest"] == first["status"]["setupCache"][0]["digest"]
    assert second["status"]["setup"][0]["reason"] == "Cached"
    assert [len(decisions(tenant.record(each), "ALLOWED")) for each in (first, second)] == [1, 0]


@pytest.mark.slow
@pytest.mark.parametrize("has_sub_path_mounts", [True, False])
def test_only_the_steps_from_the_changed_file_on_are_run(tenant, new_class, has_sub_path_mounts):
    steps = [step(f"{RANDOM} > out/one", "one"), step(f"cat one sub/two; {RANDOM} > /scratch/two", "sub")]
    steps.append({"command": ["cp", "code", "out/built"]})
    fields = {"writable": ["out"], "sandboxClassName": new_class(subPathMounts=has_sub_path_mounts)}

    def run(one, two, **more):
        files = {"one": one, "sub/two": two, "code": "built\n"}
        text, reused, _ = passed(tenant, "cat out/one /scratch/two out/built", steps, files, **fields, **more)
        return text.split(), reused

    (one, two, built), reused = run("1", "1")
    assert (built, reused) == ("built", [False, False])
    assert run("1", "1") == ([one, two, built], [True, True])
    words, reused = run("1", "2")
    assert (words[0], words[1] != two, reused) == (one, True, [True, False])
    assert run("2", "1")[1] == run("1", "1", env=[{"name": "A"}])[1] == [False, False]


@pytest.mark.slow
def test_a_check_reads_only_what_its_own_runs_cached(tenant, site):
    project, install = Project(tenant, site), [step(f"{RANDOM} > /scratch/lib", "works")]
    project.check(template={"setup": install})
    template = project.spec(template={"setup": install})["template"]
    template["sandbox"]["env"] = [{"name": "LEG", "value": "one"}]
    project.pull_request(1, "echo other > code")

    specs = [template, {"check": {"name": "pr"}}, {"check": {"name": "pr", "ref": "refs/pull/1/head"}}, template]
    runs = [tenant.ended(tenant.create("WitnessRun", spec=each)) for each in specs]

    assert {outcome(each) for each in runs} == {("PASS", "Passed")}
    assert [each["status"]["setupCache"][0]["reused"] for each in runs] == [False, False, True, True]
    assert len({each["status"]["setupCache"][0]["digest"] for each in runs}) == 2


@pytest.mark.slow
def test_a_failed_step_is_not_cached_and_a_damaged_result_is_dropped(tenant, author, store_files, tmp_path):
    failing = [tenant.run(shell("true"), setup=[step("exit 1")]) for _ in range(2)]
    assert {outcome(each) for each in failing} == {("ERROR", "SetupFailed")}
    (tmp_path / "lock").write_text("1")
    install = "head -c 500000 /dev/urandom > /scratch/lib"
    command = ("run", "--upload", tmp_path, "--setup", install, "--setup-cache", "lock", "-o", "json", "--", "true")
    printed(author, *command)
    damage_largest_pack(tenant)

    assert "was dropped" in author.cli(*map(str, command)).stdout
    assert ['"reused": true' in printed(author, *command) for _ in range(2)] == [False, True]
