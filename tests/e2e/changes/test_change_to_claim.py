import pytest

from e2e.support.approvals import approval_of, approve, decided, decisions_in, keep_editing, refusal, submit
from e2e.support.harness import until
from witnessbox import InputRefused

# In the sidecar's container. Its first process takes no signal from there, but the kernel kills it at a CPU limit.
KILL_IN_MID_APPLY = """
import os, resource, sys, time
print("watching", flush=True)
while not os.path.exists(sys.argv[1] + "/.witnessbox-apply/old-10"):
    time.sleep(0.001)
resource.prlimit(1, resource.RLIMIT_CPU, (0, 0))
"""


class Claim:
    """With a pod in which its owner reads and edits it. The script makes what it holds."""

    def __init__(self, tenant, source, script):
        self.tenant, self.name = tenant, source["claimName"]
        mounts = [{"name": "data", "mountPath": "/data"}]
        container = {"name": "main", "image": tenant.cluster.images.runner, "command": ["sleep", "600"]}
        spec = {
            "containers": [{**container, "volumeMounts": mounts}],
            "volumes": [{"name": "data", "persistentVolumeClaim": source}],
            "securityContext": {"runAsUser": 0},
            "terminationGracePeriodSeconds": 0,
        }
        self.pod = tenant.running_pod(spec)["metadata"]["name"]
        self.sh(f"{script}; find . -type d -exec chmod 777 {{}} +")

    def sh(self, script):
        return self.tenant.kubectl("exec", self.pod, "--", "sh", "-ec", f"cd /data; {script}").stdout

    def contents(self):
        """Each file's lines, and each link's target."""
        listing = self.sh("grep -r '' . || true; find . -type l -printf '%p:-> %l\\n'")
        return sorted(line.removeprefix("./") for line in listing.splitlines())

    def open_to(self, author, writable_paths=(".",)):
        return author.client.sandboxes.create(persistent_volume_claim=self.name, writable_paths=writable_paths)


@pytest.fixture
def tenant(new_tenant):
    return new_tenant(level="baseline")  # Only root can open a hostPath folder to all.


@pytest.fixture
def claim_of(tenant, new_claim):
    return lambda script: Claim(tenant, new_claim({"kept": "kept\n"}), script)


def test_a_claim_gets_exactly_the_approved_bytes_each_time(tenant, author, approver, claim_of):
    claim = claim_of("echo old > edited; echo old > removed; mkdir .git; echo old > .git/HEAD")
    before = claim.contents()
    sandbox = claim.open_to(author)
    edits = "echo new > edited; rm removed; mkdir bin; echo new > bin/tool; chmod +x bin/tool; echo new > .git/HEAD"
    sandbox.commands.run(edits, check=True)
    first = sandbox.diff()
    approval = approval_of(sandbox, approver)
    workload = keep_editing(sandbox, "edited")
    assert claim.contents() == before

    assert decided(tenant, submit(approver, approval)) == ("Applied", "Applied")
    assert claim.contents() == [".git/HEAD:old", "bin/tool:new", "edited:new", "kept:kept"]
    assert claim.sh("stat -c %a bin bin/tool edited; ls -A") == "777\n755\n644\n.git\nbin\nedited\nkept\n"

    workload.kill()
    workload.wait()
    sandbox.files.write("edited", "newer\n")
    second = sandbox.diff()
    assert [file.path for file in second.files] == ["edited"]
    assert approve(approver, sandbox, second).is_applied
    assert claim.contents() == [".git/HEAD:old", "bin/tool:new", "edited:newer", "kept:kept"]

    # With the claim as it was at first, and the same patch frozen again, only the ledger stands in the way.
    sandbox.commands.run("echo old > edited; echo old > removed; rm -r bin", check=True)
    undoing = sandbox.diff()
    approve(approver, sandbox, undoing)
    sandbox.commands.run(edits, check=True)
    assert sandbox.diff().digest == first.digest
    tenant.delete("ChangeApproval", approval["metadata"]["name"])
    assert decided(tenant, submit(approver, approval)) == ("Refused", "AlreadyConsumed")
    assert claim.contents() == before

    assert decisions_in(tenant, sandbox) == [
        event
        for change in (first, second, undoing)
        for event in (
            ("APPROVED", "Change", f"{change.digest} by {approver.name}"),
            ("APPLIED", "Change", change.digest),
        )
    ]


@pytest.mark.slow
def test_a_claim_that_does_not_fit_the_change_is_left_alone(tenant, author, approver, claim_of):
    claim = claim_of("mkdir src elsewhere; echo old > src/a; echo old > elsewhere/a")
    sandbox = claim.open_to(author)
    sandbox.commands.run("echo new > added; echo new > src/a", check=True)
    change = sandbox.diff()
    obstacles = [  # How it is put in the way, the refusal, and how it is taken away.
        ("echo theirs > src/a", "TargetChanged", "other content", "echo old > src/a"),
        ("echo theirs > added", "TargetChanged", "exists already", "rm added"),
        ("mv src moved; ln -s elsewhere src", "PathNotAllowed", "is a link", "rm src; mv moved src"),
        ("chmod 755 src", "PathNotAllowed", "writable by all", "chmod 777 src"),
    ]
    for place, reason, words, remove in obstacles:
        claim.sh(place)
        before = claim.contents()
        given, message = refusal(approver, sandbox, change)
        assert (given, words in message, claim.contents()) == (reason, True, before), message
        claim.sh(remove)

    approve(approver, sandbox, change)
    assert claim.contents() == ["added:new", "elsewhere/a:old", "kept:kept", "src/a:new"]
    denials = [event[1:] for event in decisions_in(tenant, sandbox) if event[0] == "DENIED"]
    assert denials == [(reason, change.digest) for _, reason, _, _ in obstacles]


@pytest.mark.slow
def test_a_claim_is_whole_again_after_its_sidecar_died_in_mid_apply(tenant, author, approver, claim_of):
    claim = claim_of("mkdir old; for n in $(seq 1500); do echo $n > old/$n; done")
    before = claim.contents()
    sandbox = claim.open_to(author)
    sandbox.commands.run("mv old new", check=True)
    sandbox.diff()
    pod = tenant.pod_of(sandbox.manifest)
    (source,) = (each for each in pod["spec"]["containers"][0]["volumeMounts"] if each["name"].startswith("claim"))
    watcher = [
        "sh",
        "-c",
        'python3 -c "$0" "$1" > /.witnessbox-work/tree/watcher 2>&1 &',
        KILL_IN_MID_APPLY,
        source["mountPath"],
    ]
    tenant.kubectl("exec", pod["metadata"]["name"], "-c", "workspace", "--", *watcher)
    until(lambda: sandbox.commands.run("cat watcher").stdout, "the watcher to start")

    assert decided(tenant, submit(approver, approval_of(sandbox, approver))) == ("Failed", "ApplyInterrupted")

    assert "old/1:1" not in claim.contents()
    with pytest.raises(InputRefused, match="half of an interrupted change"):
        claim.open_to(author, writable_paths=None)
    mender = claim.open_to(author)
    assert claim.contents() == before
    assert mender.commands.run("ls -A; ls old | wc -l").stdout.split() == ["kept", "old", "1500"]
