"""A node with cgroup v2, where the kernel kills all of a container's processes when one runs out of memory."""

import pytest

from e2e.support.evidence import name_of, printed
from e2e.support.harness import Kube, message, outcome, python, results, shell, verdicts
from environments import checks
from environments.emulated_node import NODE, SCHEDULING, emulated_node
from witnessbox.checkup.conformance.suite import GROUPS

pytestmark = pytest.mark.environment

SECONDS = 240  # For one pod's life, with room for a busy machine.
# A whole run starts nine pods at once. The emulated node then answers too slowly for the operator.
CONFORMANCE_IN_PARTS = (
    ("filesystem", "jsonl", "admission", "allowlist", "surface"),
    ("staging", "approval", "clean"),
    ("fresh", "isolation"),
    ("input",),
)


@pytest.fixture(scope="module")
def on_cgroup_v2(cluster):
    """The name of a class whose pods run on the emulated node."""
    admin = Kube(cluster)
    with emulated_node():
        name = admin.create("SandboxClass", spec={"scheduling": SCHEDULING})["metadata"]["name"]
        try:
            yield name
        finally:
            admin.delete("SandboxClass", name)


def test_every_guard_holds_and_the_limits_are_in_force(on_cgroup_v2, tenant):
    limits = shell("cd /sys/fs/cgroup && cat cpu.max memory.max memory.oom.group", "limits")
    forks = """
import os, time
count = 0
try:
    while count < 100:
        if os.fork() == 0:
            time.sleep(600)
        count += 1
except BlockingIOError:
    print(count)
"""
    sandbox = {"sandboxClassName": on_cgroup_v2, "resources": {"cpu": "0.9", "memory": "200Mi", "pids": 20}}

    run = tenant.ended(tenant.start_run(limits, python(forks, "forks"), sandbox=sandbox), SECONDS)

    assert outcome(run) == ("PASS", "Passed"), message(run)
    assert set(run["status"]["guards"]["held"]) == checks.ALL_GUARDS
    assert results(run)["limits"]["stdout"].splitlines() == ["90000 100000", str(200 * 2**20), "1"]
    assert 0 < int(results(run)["forks"]["stdout"]) < 20


def test_out_of_memory_keeps_the_results_and_the_output_and_the_artifacts(on_cgroup_v2, tenant, viewer, tmp_path):
    before = shell("echo report > /scratch/report; echo done", "before")
    hog = python("import sys; print('last words', flush=True); print('oh', file=sys.stderr); b'x' * 2**30", "hog")
    sandbox = {"sandboxClassName": on_cgroup_v2, "resources": {"memory": "96Mi"}}
    started = tenant.start_run(before, hog, shell("true", "after"), sandbox=sandbox, artifacts={"paths": ["report"]})

    run = tenant.ended(started, SECONDS)

    assert outcome(run) == ("ERROR", "OutOfMemory"), message(run)
    assert verdicts(run) == {"before": "PASS", "hog": "ERROR", "after": "ERROR"}
    assert results(run)["before"]["stdout"] == "done\n"
    assert (results(run)["hog"]["stdout"], results(run)["hog"]["stderr"]) == ("last words\n", "oh\n")
    assert "later output was lost" in results(run)["hog"]["message"]
    assert "resources.memory" in message(run)
    printed(viewer, "artifacts", name_of(run), tmp_path)
    assert (tmp_path / "report").read_text() == "report\n"


@pytest.mark.parametrize("greed", [["python3", "-c", "b'x' * 2**30"], "head -c 150M /dev/zero > /tmp/file"], ids=repr)
def test_a_greedy_command_costs_the_processes_and_no_file(on_cgroup_v2, author, greed):
    resources = {"memory": "96Mi", "tmpSize": "200Mi"}
    sandbox = author.client.sandboxes.create(sandbox_class_name=on_cgroup_v2, resources=resources, wait=SECONDS)
    sandbox.files.write("edit", "two hours of work")

    result = sandbox.commands.run(greed)

    assert (result.exit_code, result.exceeded) == (137, "memory")
    assert sandbox.commands.run("cat edit; ls /tmp").stdout == "two hours of work"
    status = sandbox.refresh()
    assert (status.instance.reason, set(status.guards.held)) == ("OutOfMemory", checks.ALL_GUARDS)
    assert "lost all of its processes" in message(sandbox.manifest)


@pytest.mark.parametrize("groups", CONFORMANCE_IN_PARTS, ids="-".join)
def test_conformance(on_cgroup_v2, cluster, groups):
    report = checks.conformance(cluster, on_cgroup_v2, *groups, timeout="5m")

    if "filesystem" in groups:  # Only the sandbox that this group uses gives the report a scope.
        assert (report["scope"]["node"], set(report["scope"]["guardsHeld"])) == (NODE.name, checks.ALL_GUARDS)


def test_the_parts_are_the_whole_of_conformance():
    assert sorted(group for part in CONFORMANCE_IN_PARTS for group in part) == sorted(group.name for group in GROUPS)
