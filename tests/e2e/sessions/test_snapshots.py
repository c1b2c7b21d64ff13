"""Snapshots, and the sandboxes and runs that start from them."""

import json

import pytest

from e2e.support.approvals import approve
from e2e.support.egress_site import PASSWORD, Repository, site_fixture  # noqa: F401
from e2e.support.evidence import name_of, printed
from e2e.support.harness import condition, message, outcome, reason, results, shell, until
from e2e.support.people import recorded
from e2e.support.pools import Pool
from e2e.support.sessions import AWKWARD, damage_largest_pack, files_of, stored, swept
from witnessbox import ClusterError, InputRefused, NotFound


def test_a_fork_has_the_same_files_and_its_diff_is_against_the_source(tenant, author):
    parent = author.client.sandboxes.create(files={"src/a": "old\n", "fixed": "x"}, writable_paths=["src"])
    parent.commands.run(f"echo new > src/a; cd /scratch; {AWKWARD}", check=True)
    counter = parent.commands.run("while :; do echo . >> /tmp/ticks; sleep 0.05; done", background=True)
    before = files_of(parent, "/scratch", "/work")

    (fork,) = parent.fork()

    assert files_of(fork, "/scratch", "/work") == before == files_of(parent, "/scratch", "/work")
    assert (fork.commands.list()[0].id != counter.id, fork.files.exists("/tmp/ticks")) == (True, False)
    ticks = parent.files.read("/tmp/ticks")
    until(lambda: parent.files.read("/tmp/ticks") != ticks, "the parent's command to go on")
    assert fork.diff().patch == parent.diff().patch != b""
    fork.reset()
    assert (fork.files.read("src/a"), parent.files.read("src/a")) == ("old\n", "new\n")
    assert abs(fork.usage().disk_bytes - parent.usage().disk_bytes) < 2**16
    assert author.client.snapshots.list() == []

    origin = fork.status.plan.snapshot
    recorded(parent, "CREATED", "Snapshot", f"{origin.name} {origin.digest}")
    fork.delete()
    lineage = tenant.record(fork.manifest)["spec"]["plan"]["sandbox"]["snapshot"]
    assert (lineage["digest"], lineage["sandboxUID"]) == (origin.digest, parent.manifest["metadata"]["uid"])


@pytest.mark.slow
def test_a_snapshot_by_yaml_outlives_its_sandbox_and_serves_runs_and_warm_starts(tenant, author, store_files):
    made = tenant.sandbox("prepared", workspace={"files": {"a": "old"}, "writablePaths": ["."]})
    snapshot = tenant.create("SandboxSnapshot", "ready", spec={"sandboxName": "prepared"})  # It waits for the start.
    tenant.reaches(snapshot, "Saved")
    author.client.sandboxes.connect("prepared").commands.run("echo edited > a", check=True)
    later = printed(author, "snapshot", "prepared", "later").strip()
    tenant.delete("Sandbox", "prepared")
    tenant.wait_gone(made)

    runs = [tenant.start_run(shell("cat a"), sandbox={"fromSnapshot": each}) for each in ("ready", later)]
    runs = list(map(tenant.ended, runs))

    assert [results(each)["check"]["stdout"] for each in runs] == ["old", "edited\n"]
    assert "workspace" not in runs[1]["status"]  # It ran on other files than the source's.
    assert "edited" in printed(author, "run", "--from-snapshot", later, "--", "sh", "-c", "cat a; exit 1", code=1)
    with Pool.open(tenant, entry={"writablePaths": ["."]}) as pool:
        pool.full()
        printed(author, "create", "child", "--from-snapshot", later, "--class", pool.name)
        child = author.client.sandboxes.connect("child")
        assert (child.status.start.mode, child.files.read("a")) == ("Warm", "edited\n")
        grandchild = author.client.sandboxes.connect(printed(author, "fork", "child").strip())
    assert grandchild.status.plan.snapshot.origin.lineage == [author.client.snapshots.get(later).digest]

    tenant.patch(snapshot, {"spec": {"ttl": "1s"}})
    tenant.wait_gone(snapshot)
    assert stored(tenant)
    author.client.snapshots.delete(later)
    swept(tenant)


@pytest.mark.slow
def test_a_second_snapshot_stores_little_and_misses_no_write(tenant, author, store_files):
    sandbox = author.client.sandboxes.create()
    sandbox.commands.run("for n in $(seq 400); do head -c 100K /dev/urandom > f$n; done", check=True)
    # A write to a page that is dirty already changes no time of its file.
    mapper = "import mmap, sys\nm = mmap.mmap((f := open('f7', 'r+b')).fileno(), 0)\n"
    mapper += "for line in sys.stdin: m[:3] = line[:3].encode(); print(flush=True)"
    writer = sandbox.commands.run(["python3", "-c", mapper], background=True)
    answers = writer.output()
    writer.send_stdin("one\n")
    next(answers)
    files_of(sandbox, "/scratch")
    first = sandbox.snapshot()
    packs = stored(tenant)
    writer.send_stdin("two\n")
    next(answers)

    second = sandbox.snapshot()

    assert len(packs) > 20 > 3 >= len(stored(tenant)) - len(packs)
    author.client.snapshots.delete(first.name)
    until(lambda: len(stored(tenant)) == len(packs), "what only the first had to go")
    fork = author.client.sandboxes.create(from_snapshot=second.name)
    assert fork.files.read("f7", text=False)[:3] == b"two"

    author.client.snapshots.delete(second.name)
    swept(tenant)  # The pod still takes its packs for stored.
    assert files_of(sandbox.fork()[0], "/scratch") == files_of(sandbox, "/scratch")


@pytest.mark.slow
def test_a_snapshot_is_refused_with_the_cause(tenant, author, viewer, regular, new_class, cluster, store_files):
    wide = new_class(limits={"images": ["*"]})
    sandbox = author.client.sandboxes.create(sandbox_class_name=wide, image=cluster.images.busybox)
    sandbox.commands.run("head -c 500000 /dev/urandom > noise", check=True)
    snapshot = sandbox.snapshot("mine")

    def refusal(person, kind=InputRefused, **fields):
        with pytest.raises(kind) as refused:
            person.client.sandboxes.create(from_snapshot="mine", **fields)
        return refused.value.reason, str(refused.value)

    found, words = refusal(regular)
    assert (found, "another namespace" in words) == ("SnapshotNotFound", True)
    found, words = refusal(author, sandbox_class_name=new_class())
    assert (found, cluster.images.busybox in words, "fromSnapshot" in words) == ("LimitExceeded", True, True)
    assert refusal(author, sandbox_class_name=wide, files={})[0] == "InvalidSpec"
    undo = damage_largest_pack(tenant)
    assert refusal(author, ClusterError, sandbox_class_name=wide)[0] == "ObjectDamaged"
    undo()
    assert author.client.sandboxes.create(from_snapshot="mine", sandbox_class_name=wide).files.exists("noise")

    token = viewer.request("GET", tenant.url("StoreToken", "witnessbox")).json()["spec"]
    gateway = f"{tenant.server}/api/v1/namespaces/witnessbox-system/services/witnessbox-gateway:api/proxy"
    asked = {"objects": {"key": f"snapshots/{snapshot.digest}"}, "keys": {"folder": "snapshots"}, "usage": {}}
    headers = {"X-Witnessbox-Token": token["token"]}
    space = f"{gateway}/v1/spaces/{token['space']}"
    answers = [viewer.request("GET", f"{space}/{route}", headers, params=query) for route, query in asked.items()]
    assert [each.status_code for each in answers] == [403, 403, 200]

    orphan = tenant.create("SandboxSnapshot", spec={"sandboxName": "nobody"})
    assert condition(tenant.reaches(orphan, "SandboxNotFound"), "Stalled")["status"] == "True"
    with pytest.raises(NotFound):
        author.client.snapshots.get("none")


@pytest.mark.slow
def test_a_snapshot_gives_no_secret_and_no_egress_and_a_fork_that_names_them_can_push(tenant, author, approver, site):
    repository = Repository(site, "echo old > edited")
    tenant.create("Secret", "sandbox-git", stringData={"token": PASSWORD})
    git = {"url": repository.url, "secret_name": "sandbox-git", "push_branch": "agent/fix"}
    parent = author.client.sandboxes.create(
        sandbox_class_name=site.home.namespace, git=git, writable_paths=["."], egress=[site.host]
    )
    parent.commands.run("echo new > edited; echo $http_proxy > /scratch/proxy", check=True)
    borrowed = f"curl -so /dev/null -w '%{{http_code}}' -x $(cat /scratch/proxy) http://{site.host}/"

    bare = author.client.sandboxes.create(from_snapshot=parent.snapshot().name)

    assert [each.commands.run(borrowed).stdout for each in (parent, bare)] == ["200", "407"]
    assert "sandbox-git" not in json.dumps([tenant.pod_of(bare.manifest), tenant.list("SandboxSnapshot")])
    assert bare.status.workspace.commit == repository.sh("git rev-parse main")
    first, second = parent.fork(2)
    second.files.write("edited", "the better way\n")
    pushed = approve(approver, second, second.diff())
    assert repository.sh(f"git show {pushed.commit}:edited; git rev-parse agent/fix").split("\n") == [
        "the better way",
        pushed.commit,
    ]
    assert first.files.read("edited") == "new\n"


@pytest.mark.slow
def test_folders_of_the_image_come_back_and_more_can_become_writable(author):
    parent = author.client.sandboxes.create(
        files={"a/x": "old\n", "b/y": "old\n"}, writable_paths=["a"], writable_image_paths=["/usr/share/doc/git"]
    )
    parent.commands.run("echo new > a/x; cd /usr/share/doc/git; rm -r *; echo mine > note", check=True)

    fork = author.client.sandboxes.create(from_snapshot=parent.snapshot().name, writable_paths=["."])

    assert fork.commands.run("ls /usr/share/doc/git").stdout == "note\n"
    assert fork.diff().patch == parent.diff().patch
    fork.files.write("b/y", "new\n")
    assert {"a/x", "b/y"} < {each.path for each in fork.diff().files}


@pytest.mark.slow
def test_a_venv_and_node_modules_work_in_a_fork(author):
    parent = author.client.sandboxes.create(files={"package.json": "{}"}, writable_paths=["."])
    packages = " ".join(f"/usr/share/nodejs/{each}" for each in ("semver", "lru-cache", "yallist"))  # npm's own.
    script = f"python3 -m venv venv; mkdir -p node_modules/.bin; cp -rL {packages} node_modules"
    parent.commands.run(f"set -e; {script}; ln -s ../semver/bin/semver.js node_modules/.bin/semver", check=True)

    (fork,) = parent.fork()

    assert files_of(fork, "/work") == files_of(parent, "/work")
    assert "/work/venv/" in fork.commands.run("venv/bin/pip --version", check=True).stdout
    assert fork.commands.run("node_modules/.bin/semver -i minor 1.2.3", check=True).stdout == "1.3.0\n"


def test_an_agents_work_outlasts_its_own_exit(tenant, author):
    made = tenant.sandbox(command=["sh", "-c", "echo result > work; exit 3"], snapshotOnEnd={"ttl": "1h"})

    ended = tenant.retired(made)

    assert reason(ended) == "ExitedNonZero"
    snapshot = author.client.snapshots.get(ended["status"]["endSnapshot"])
    assert snapshot.expires_at
    run = tenant.run(shell("cat work"), sandbox={"fromSnapshot": snapshot.name})
    assert (outcome(run), results(run)["check"]["stdout"]) == (("PASS", "Passed"), "result\n"), message(run)


@pytest.mark.slow
@pytest.mark.parametrize("end", ["expiry", "deletion", "deletion while suspended"])
def test_every_end_takes_the_snapshot_that_was_asked_for(tenant, author, end):
    sandbox = author.client.sandboxes.create(snapshot_on_end=True)
    sandbox.files.write("work", end)
    if "suspended" in end:
        sandbox.suspend()

    if end == "expiry":
        tenant.patch(sandbox.manifest, {"spec": {"ttl": "1s"}})
        tenant.retired(sandbox.manifest)
    else:
        sandbox.delete(wait=60)

    (snapshot,) = tenant.list("SandboxSnapshot")
    assert author.client.sandboxes.create(from_snapshot=name_of(snapshot)).files.read("work") == end
