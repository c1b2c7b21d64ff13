import base64
import gzip
import hashlib
import json
import os
import pty
import shutil
import subprocess
from contextlib import suppress

import pytest

from e2e.support.approvals import approval_of, decided, keep_editing, submit
from e2e.support.harness import until
from unit.support.change_rig import Script, plant, tree_of
from witnessbox import InputRefused, NotFound

BEFORE = {".gitignore": b"*.log\n", "edited": b"old\n", "removed": b"old\n", "tool": b"run\n", "image": b"\0old"}


@pytest.fixture
def folder(tmp_path):
    return plant(tmp_path / "project", BEFORE)


@pytest.fixture
def sandbox(author, folder):
    return author.client.sandboxes.create(upload=folder, writable_paths=["."])


def on_a_terminal(person, *arguments):
    ours, theirs = pty.openpty()
    process = person.start_cli(*arguments, stdout=theirs, stderr=theirs, env={"TERM": "xterm", "NO_COLOR": ""})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # Its end is an error.
        while piece := terminal.read(2**16):
            shown += piece
    assert process.wait() == 0, shown
    return shown.decode()


@pytest.mark.slow
def test_a_folder_gets_exactly_the_approved_bytes_each_time(author, approver, folder, sandbox):
    sandbox.files.write("edited", "new\n")
    first = author.cli("diff", sandbox.name, "-o", "digest").stdout.strip()
    workload = keep_editing(sandbox, "edited")
    early = author.cli("apply", sandbox.name, folder, "--digest", first)
    assert (early.returncode, "no such approved change" in early.stderr, tree_of(folder)) == (2, True, BEFORE)

    approved = approver.cli("approve", "--digest", first)
    assert (approved.returncode, "witnessbox apply" in approved.stdout, tree_of(folder)) == (0, True, BEFORE)
    assert f"{approver.name} has approved this change" in author.cli("diff", "--digest", first).stderr
    with pytest.raises(NotFound, match="not a folder"):
        sandbox.apply(folder / "missing")
    assert author.cli("apply", sandbox.name, folder).returncode == 0
    assert tree_of(folder) == BEFORE | {"edited": b"new\n"}

    workload.kill()
    workload.wait()
    sandbox.files.write("edited", "newer\n")
    arguments = ["approve", "--digest", sandbox.diff().digest, "--to", folder]
    plant(folder, {"edited": b"mine\n"})
    assert (approver.cli(*arguments).returncode, len(sandbox.refresh().approvals)) == (2, 1)
    plant(folder, {"edited": b"new\n"})
    assert approver.cli(*arguments).returncode == 0
    assert tree_of(folder) == BEFORE | {"edited": b"newer\n"}


def test_git_apply_takes_the_patch_which_outlasts_the_pod(tenant, author, approver, folder, sandbox, tmp_path):
    edits = r"""printf 'new' > edited; rm removed; chmod +x tool; printf '\0\377new' > image; ln -s tool link
    mkdir 'a b'; printf 'crlf\r\n' > 'a b/é"'; touch empty; echo noise > debug.log"""
    sandbox.commands.run(edits, check=True)
    with open(tmp_path / "change.patch", "wb") as file:
        assert author.cli("diff", sandbox.name, "-o", "patch", stdout=file).returncode == 0
    patch, change = (tmp_path / "change.patch").read_bytes(), sandbox.refresh().change

    copy = shutil.copytree(folder, tmp_path / "copy")
    subprocess.run(["git", "apply", "-"], input=patch, cwd=copy, check=True, capture_output=True)
    assert tree_of(copy) == {
        ".gitignore": b"*.log\n",
        "edited": b"new",
        "tool": Script(b"run\n"),
        "image": b"\0\377new",
        "link": "tool",
        'a b/é"': b"crlf\r\n",
        "empty": b"",
    }
    assert (hashlib.sha256(patch).hexdigest(), change.files) == (change.digest, 7)

    tenant.delete("Pod", sandbox.status.pod_name)
    tenant.retired(sandbox.manifest)
    assert approver.client.sandboxes.connect(sandbox.name).diff(change.digest).patch == patch
    late = author.cli("diff", sandbox.name, "-o", "json")
    assert (json.loads(late.stdout)["digest"], "it has ended" in late.stderr) == (change.digest, True)
    assert "To approve" not in late.stderr


def test_a_reviewer_sees_every_byte_and_no_other_patch(tenant, approver, sandbox):
    assert "No change is frozen" in approver.cli("diff", sandbox.name).stderr
    sandbox.files.write("edited", b"evil()\rharmless\x1b[2K\xe2\x80\xae\xff\n")
    sandbox.files.write("\x1b[8mname", "\0text that is made to look binary\n")
    change = sandbox.diff()

    shown = on_a_terminal(approver, "diff", "--digest", change.digest)
    assert "\x1b[31m-old\x1b[0m\r\n\x1b[32m+evil()^Mharmless<U+001B>[2K<U+202E><0xFF>\x1b[0m" in shown
    assert ("\x1b[8m" in shown, "To approve" in shown) == (False, True)
    assert r"WARNING Binary, so not shown: '\x1b[8mname'" in shown
    piped = approver.cli("diff", sandbox.name).stdout
    assert ("-old\n+evil()^M" in piped, "\x1b" in piped) == (True, False)

    store = sandbox.status.change.config_map
    other = base64.b64encode(gzip.compress(change.patch.replace(b"evil()", b"nice()"))).decode()
    tenant.delete("ConfigMap", store)
    tenant.create("ConfigMap", store, binaryData={"change.patch.gz": other})
    caught = approver.cli("diff", "--digest", change.digest)
    assert (caught.returncode, caught.stdout, f"delete the ConfigMap {store}" in caught.stderr) == (2, "", True)
    tenant.delete("ConfigMap", store)
    assert sandbox.diff().patch == change.patch


def test_too_large_a_change_names_its_cause_and_leaves_the_last_one_frozen(tenant, sandbox):
    sandbox.commands.run("head -c 900000 /dev/urandom > fits", check=True)
    fitting = sandbox.diff()
    sandbox.commands.run("mkdir build; head -c 17000000 /dev/urandom > build/out", check=True)

    with pytest.raises(InputRefused, match=r"largest part is 'build/out'.*\.gitignore") as caught:
        sandbox.diff()

    assert (caught.value.reason, sandbox.refresh().change.digest) == ("ChangeTooLarge", fitting.digest)
    sandbox.files.write(".gitignore", "build/\n")
    assert [file.path for file in sandbox.diff().files] == [".gitignore", "fits"]
    until(lambda: len(tenant.list("ConfigMap", labelSelector="witnessbox.dev/sandbox")) == 1, "the old patch to go")


def test_an_approval_that_overtakes_a_freeze_keeps_its_patch(tenant, approver, folder, sandbox):
    sandbox.files.write("edited", "new\n")
    change = sandbox.diff()
    approval = approval_of(sandbox, approver)
    sandbox.commands.run("for n in $(seq 1000); do echo $n > slow-$n; done", check=True)

    tenant.patch(sandbox.manifest, {"metadata": {"annotations": {"witnessbox.dev/freeze": "again"}}})
    outcome = decided(tenant, submit(approver, approval))

    tenant.wait(sandbox.manifest, lambda found: found["status"]["lastFreeze"]["request"] == "again")
    if outcome == ("Approved", "Approved"):
        assert sandbox.apply(folder).digest == change.digest
    else:
        assert outcome == ("Refused", "DigestMismatch")


def test_a_sandbox_from_kubectl_gets_its_requester_at_its_first_freeze(tenant, author):
    made = tenant.sandbox(workspace={"files": {"a": "old"}, "writablePaths": ["."]})
    tenant.reaches(made, "Running")
    name = made["metadata"]["name"]
    author.client.sandboxes.connect(name).files.write("a", "new")

    tenant.patch(made, {"metadata": {"annotations": {"witnessbox.dev/freeze": "1"}}})
    status = tenant.wait(made, lambda found: found["status"].get("lastFreeze"))["status"]
    assert ("needs an author" in status["lastFreeze"]["message"], "change" in status) == (True, False)

    shown = author.cli("diff", name)
    assert ("+new" in shown.stdout, "Save this one with -o patch" in shown.stderr) == (True, True)
    assert tenant.refresh(made)["metadata"]["annotations"]["witnessbox.dev/requester"] == author.name


def test_a_reset_and_a_freeze_that_are_both_set_at_creation_are_both_answered(tenant):
    requests = {"witnessbox.dev/reset": "one", "witnessbox.dev/freeze": "two"}
    sandbox = tenant.sandbox(metadata={"annotations": requests}, workspace={"files": {"a": ""}, "writablePaths": ["."]})

    status = tenant.wait(sandbox, lambda found: "lastFreeze" in found["status"], seconds=45)["status"]  # No resync.
    assert (status["lastReset"], status["lastFreeze"]["request"]) == ({"request": "one"}, "two")
