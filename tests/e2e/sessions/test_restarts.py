"""The sandbox's whole container is killed. tests/environments has the kernel do that, on cgroup v2."""

import pytest

from e2e.support.approvals import approve
from e2e.support.egress_site import PASSWORD, Repository, site_fixture  # noqa: F401
from e2e.support.evidence import name_of, printed
from e2e.support.harness import message, outcome, reason, results, shell
from e2e.support.sessions import kill_container


def test_a_sandbox_restarts_as_the_next_instance_with_its_files(tenant, author):
    sandbox = author.client.sandboxes.create(resources={"tmpSize": "8Mi"})
    sandbox.commands.run("head -c 2M /dev/zero > edit; echo x > /tmp/in-memory", check=True)
    command, first = sandbox.commands.run("echo started; sleep 1000", background=True), sandbox.refresh()

    kill_container(tenant, sandbox.manifest)

    assert command.wait().exit_code == 137
    assert (sandbox.files.stat("edit").size, sandbox.files.exists("/tmp/in-memory")) == (2**21, False)
    assert sandbox.usage().disk_bytes // 2**20 == 2
    status = sandbox.refresh()
    assert (status.pod_uid, status.guards, status.instance.ordinal) == (first.pod_uid, first.guards, 1)
    assert "lost all of its processes" in message(sandbox.manifest)
    sandbox.delete()
    spec = tenant.record(sandbox.manifest)["spec"]
    assert (spec["complete"], len(spec["earlierInstances"])) == (False, 1)  # The first took its last events with it.


@pytest.mark.slow
def test_a_change_from_before_two_restarts_is_pushed(tenant, author, approver, site):
    repository = Repository(site, "echo old > edited")
    tenant.create("Secret", "sandbox-git", stringData={"token": PASSWORD})
    git = {"url": repository.url, "secret_name": "sandbox-git", "push_branch": "agent/fix"}
    sandbox = author.client.sandboxes.create(sandbox_class_name=site.home.namespace, git=git, writable_paths=["."])
    sandbox.files.write("edited", "new\n")
    change = sandbox.diff()

    for _ in range(2):  # The kubelet waits before the second.
        command = sandbox.commands.run("sleep 1000", background=True)
        kill_container(tenant, sandbox.manifest)
        assert command.wait().exit_code == 137

    assert approve(approver, sandbox, change).commit == repository.sh("git rev-parse agent/fix")
    sandbox.suspend()
    sandbox.resume()
    assert (sandbox.files.read("edited"), sandbox.status.instance.ordinal) == ("new\n", 3)


@pytest.mark.slow
def test_a_run_is_an_error_that_keeps_its_artifacts_and_starts_nothing_again(tenant, viewer, tmp_path):
    first = shell("echo once >> report; echo last words; sleep 1000", "first")
    started = tenant.start_run(
        first, shell("touch report2", "second"), artifacts={"paths": ["report"], "holdFor": "0s"}
    )
    tenant.logged(started, "last words")

    kill_container(tenant, started)

    run = tenant.retired(started)
    assert (outcome(run), results(run)["first"]["stdout"]) == (("ERROR", "PodLost"), "last words\n")
    printed(viewer, "artifacts", name_of(run), tmp_path)
    assert (tmp_path / "report").read_text() == "once\n"
    assert tenant.record(run)["spec"]["complete"] is False


@pytest.mark.slow
def test_a_sandbox_whose_own_command_is_killed_ends_and_its_snapshot_is_taken(tenant, author):
    made = tenant.sandbox(command=["sh", "-c", "echo once >> work; echo started; sleep 1000"], snapshotOnEnd={})
    tenant.logged(made, "started")

    kill_container(tenant, made)

    ended = tenant.retired(made)
    assert reason(ended) == "PodLost"
    assert author.client.sandboxes.create(from_snapshot=ended["status"]["endSnapshot"]).files.read("work") == "once\n"
