"""A Sandbox gives up its pod, and comes back in another."""

import asyncio

import pytest

from cluster import chart
from e2e.support.approvals import approval_of, approve, decided, submit
from e2e.support.egress_site import PASSWORD, Repository, site_fixture  # noqa: F401
from e2e.support.evidence import printed
from e2e.support.harness import ROOT, condition, events, reason
from e2e.support.pages import follow
from e2e.support.pools import Pool
from e2e.support.sessions import damage_largest_pack, files_of, is_suspended, swept
from witnessbox import ClusterError, InputRefused, NotFound


def test_a_suspended_sandbox_has_no_pod_and_comes_back_proven_with_its_files(tenant, author):
    sandbox = author.client.sandboxes.create(files={"a": "old\n"}, writable_paths=["."])
    sandbox.commands.run("echo new > a; echo note > ~/note; rm ~/.npmrc", check=True)
    server = sandbox.commands.run("sleep 1000", background=True)
    before, first = files_of(sandbox, "/scratch", "/work"), sandbox.refresh()

    printed(author, "suspend", sandbox.name)

    suspended = tenant.refresh(sandbox.manifest)
    assert (tenant.sandbox_pods(), suspended["status"]["phase"], is_suspended(suspended)) == ([], "Running", True)
    assert (sandbox.refresh().expires_at - first.expires_at).days == 7
    with pytest.raises(ClusterError, match="witnessbox resume") as refused:
        sandbox.commands.run("true")
    assert refused.value.reason == "Suspended"

    sandbox.resume()

    status = sandbox.status
    assert files_of(sandbox, "/scratch", "/work") == before
    assert (status.pod_name != first.pod_name, status.guards, status.suspension) == (True, first.guards, None)
    assert (status.expires_at - first.expires_at).total_seconds() == status.suspended_seconds > 0
    assert [each.path for each in sandbox.diff().files] == ["a"]
    with pytest.raises(NotFound, match="No process outlasts"):
        server.wait()
    sandbox.delete()
    record = tenant.record(sandbox.manifest)
    (earlier,) = record["spec"]["earlierInstances"]
    assert (earlier["pod"], earlier["snapshot"]) == (first.pod_name, suspended["status"]["suspension"]["snapshot"])
    assert [each["subject"] for each in events(record, "DELETED")] == [first.pod_name, status.pod_name]
    assert {each["source"] for each in events(record, "EXECUTED")} == {"supervisor", "supervisor#1"}
    assert record["spec"]["complete"], record["spec"]["gaps"]


@pytest.mark.slow
def test_gitops_suspends_and_resumes_and_the_command_starts_anew(tenant, viewer, store_files):
    command = ["sh", "-c", "echo life >> lives; wc -l < lives; sleep 1000"]
    made = tenant.sandbox("agent", command=command, suspended=True)  # It is filled, and nothing is run.

    for lives in ("1", "2"):
        asleep = tenant.reaches(made, "Suspended")
        assert [condition(asleep, each)["status"] for each in ("Ready", "Reconciling", "Stalled")] == [
            "True",
            "False",
            "False",
        ]
        tenant.patch(made, {"spec": {"suspended": False}})
        tenant.reaches(made, "Running")
        assert tenant.logged(made, lives) == f"{lives}\n"
        tenant.patch(made, {"spec": {"suspended": True}})

    tenant.reaches(made, "Suspended")
    assert printed(viewer, "logs", "agent") == "1\n2\n"
    tenant.delete("Sandbox", "agent")
    assert tenant.record(made)["spec"]["complete"]
    assert printed(viewer, "logs", "agent") == "1\n2\n"
    swept(tenant)


@pytest.mark.slow
def test_an_idle_sandbox_is_suspended_and_the_next_call_resumes_it_from_the_pool(tenant, author):
    with Pool.open(tenant) as pool:
        pool.full()
        agent = tenant.reaches(tenant.sandbox(command=["sleep", "1000"], idleTimeout="1s"), "Running")
        sandbox = author.client.sandboxes.create(sandbox_class_name=pool.name, idle_timeout="1s")
        assert sandbox.commands.run("sleep 4; echo kept > note").exit_code == 0  # A command keeps it awake.
        assert sandbox.refresh().instance is None
        tenant.reaches(sandbox.manifest, "Idle")
        pool.full()

        assert printed(author, "exec", sandbox.name, "--", "cat", "note") == "kept\n"

        assert sandbox.refresh().start.mode == "Warm"
        assert "suspended" not in sandbox.manifest["spec"]
        tenant.wait(sandbox.manifest, lambda found: found["status"]["instance"]["ordinal"] == 2)
        assert sandbox.files.read("note") == "kept\n"
    assert tenant.refresh(agent)["status"]["conditions"] == agent["status"]["conditions"]


@pytest.mark.slow
def test_no_write_that_was_acknowledged_is_lost_or_made_twice(tenant, author):
    sandbox = author.client.sandboxes.create()
    written = []

    async def scenario():
        async with author.async_client() as client:
            writing, steering = [await client.sandboxes.connect(sandbox.name) for _ in range(2)]

            async def write():
                while True:
                    try:
                        await writing.files.append_jsonl("log", {"n": len(written)})
                        written.append(len(written))
                    except ClusterError as error:
                        if error.reason != "Suspended":
                            raise
                        await asyncio.sleep(0.05)

            writer = asyncio.create_task(write())
            for _ in range(3):
                count = len(written)
                while len(written) < count + 5 and not writer.done():  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
                await steering.suspend()
                await steering.resume()
            await steering.suspend()
            assert not writer.done(), writer.exception()
            writer.cancel()

    asyncio.run(scenario())
    sandbox.resume()

    assert [int(line.strip('{}"n: ')) for line in sandbox.files.read("log").splitlines()] == written


@pytest.mark.slow
def test_a_change_is_read_and_approved_while_its_sandbox_is_suspended(tenant, author, approver, site):
    repository = Repository(site, "echo old > edited")
    tenant.create("Secret", "sandbox-git", stringData={"token": PASSWORD})
    git = {"url": repository.url, "secret_name": "sandbox-git", "push_branch": "agent/fix"}
    sandbox = author.client.sandboxes.create(sandbox_class_name=site.home.namespace, git=git, writable_paths=["."])
    sandbox.files.write("edited", "new\n")
    change = sandbox.diff()
    sandbox.files.write("edited", "later\n")
    sandbox.suspend()
    sandbox.resume()
    sandbox.suspend()

    for person in (author, approver):
        assert printed(person, "diff", sandbox.name, "-o", "patch").encode() == change.patch
    pushed = approve(approver, sandbox, change)

    assert repository.sh("git show agent/fix:edited; git rev-parse agent/fix").split() == ["new", pushed.commit]
    tenant.wait(sandbox.manifest, lambda found: is_suspended(found) and found["status"]["instance"]["ordinal"] == 3)
    sandbox.resume()
    second = approve(approver, sandbox, sandbox.diff())
    assert repository.sh("git show agent/fix:edited; git rev-parse agent/fix^").split() == ["later", pushed.commit]
    assert second.commit == repository.sh("git rev-parse agent/fix")


@pytest.mark.slow
def test_a_pod_that_is_lost_while_it_is_there_for_an_approval_costs_no_file(tenant, author, approver, site):
    repository = Repository(site, "echo old > edited")
    tenant.create("Secret", "sandbox-git", stringData={"token": PASSWORD})
    git = {"url": repository.url, "secret_name": "sandbox-git", "push_branch": "agent/fix"}
    sandbox = author.client.sandboxes.create(sandbox_class_name=site.home.namespace, git=git, writable_paths=["."])
    sandbox.files.write("edited", "new\n")
    sandbox.diff()
    sandbox.suspend()
    repository.hold_pushes()
    approval = submit(approver, approval_of(sandbox, approver))
    repository.await_push()

    tenant.delete("Pod", sandbox.refresh().pod_name)

    assert decided(tenant, approval) == ("Failed", "ApplyInterrupted")
    repository.release_pushes()
    tenant.reaches(sandbox.manifest, "Suspended")
    sandbox.resume()
    assert sandbox.files.read("edited") == "new\n"


@pytest.mark.slow
def test_a_resume_that_fails_keeps_the_files(tenant, author, store_files):
    sandbox = author.client.sandboxes.create()
    sandbox.commands.run("head -c 500000 /dev/urandom > noise", check=True)
    sandbox.suspend()
    undo = damage_largest_pack(tenant)

    with pytest.raises(ClusterError, match="its files are kept") as failed:
        sandbox.resume()

    stalled = tenant.reaches(sandbox.manifest, "ObjectDamaged")
    assert (failed.value.reason, condition(stalled, "Stalled")["status"]) == ("ObjectDamaged", "True")
    assert (tenant.sandbox_pods(), is_suspended(stalled)) == ([], True)
    undo()
    assert sandbox.files.stat("noise").size == 500000


@pytest.mark.slow
def test_the_ttl_runs_on_past_the_limit_of_the_class(tenant, author, new_class):
    sandbox = author.client.sandboxes.create(sandbox_class_name=new_class(limits={"suspendedFor": "1s"}))
    sandbox.suspend()

    tenant.patch(sandbox.manifest, {"spec": {"ttl": "1s"}})

    assert reason(tenant.retired(sandbox.manifest)) == "Expired"


@pytest.mark.slow
@pytest.mark.disruptive
def test_without_room_or_a_durable_store_it_is_refused_and_goes_on(tenant, author, cluster, store):
    sandbox = author.client.sandboxes.create()
    sandbox.commands.run("head -c 6000000 /dev/urandom > noise", check=True)
    ticking = sandbox.commands.run("while :; do echo .; sleep 0.1; done", background=True)

    def refusal(action, kind=ClusterError):
        with pytest.raises(kind) as refused:
            action()
        list(ticking.output(follow=False))
        assert next(ticking.output()).data.startswith(".")
        return refused.value.reason

    with store.with_variable("WITNESSBOX_NAMESPACE_QUOTA", "4Mi"):
        assert refusal(sandbox.suspend) == refusal(sandbox.snapshot) == "StoreQuotaExceeded"
    try:
        chart.install(cluster.images, "--set=store.persistence.enabled=false")
        assert refusal(sandbox.suspend, InputRefused) == "StoreNotDurable"
        assert reason(tenant.ended(tenant.sandbox(idleTimeout="1h"))) == "StoreNotDurable"
        assert sandbox.fork()[0].files.exists("noise")
    finally:
        chart.install(cluster.images)
    assert sandbox.refresh().instance is None


@pytest.mark.slow
@pytest.mark.disruptive
def test_a_suspended_sandbox_survives_an_upgrade_to_another_runner_image(tenant, author, cluster, operator, store):
    sandbox = author.client.sandboxes.create()
    sandbox.files.write("edit", "kept")
    snapshot = sandbox.snapshot()
    sandbox.suspend()
    store.replace()
    cluster.tag_image(cluster.images.runner, next_runner := "example.org/witnessbox-runner:next")

    with operator.with_variable("WITNESSBOX_RUNNER_IMAGE", next_runner):
        sandbox.resume()
        fork = author.client.sandboxes.create(from_snapshot=snapshot.name)

    for each in (sandbox, fork):
        assert (each.files.read("edit"), each.status.plan.image) == ("kept", next_runner)


@pytest.mark.slow
def test_the_guides_commands_print_what_it_shows(author):
    follow((ROOT / "docs/guides/long-sessions.md").read_text(), KUBECONFIG=str(author.kubeconfig))
