"""Repositories that git accepts, and the workspace's own repository after a push."""

import subprocess

import pytest

from unit.support.change_rig import git, plant
from unit.support.git_remote import remote_fixture  # noqa: F401
from witnessbox.changes import patch
from witnessbox.changes.ignore import IgnoreRules
from witnessbox.sandbox.workspace import checkout
from witnessbox.sandbox.workspace.git_head import move_head
from witnessbox.wire.messages.core import Failed, Proxy
from witnessbox.wire.messages.fill import Clone

NEW = patch.FileChange("new", "create", None, patch.FILE, None, patch.blob_id(b""))


def literal(remote, kind, content):
    command = ["git", "-C", remote.bare, "hash-object", "--literally", "-w", "--stdin", "-t", kind]
    return subprocess.run(command, input=content, capture_output=True, check=True).stdout.decode().strip()


def publish(remote, entry, identity=b"A <a@example.org> 1 +0000"):
    """Makes `main` a commit whose tree has one folder. `entry` is that folder's mode and name."""
    inner = literal(remote, "tree", b"100644 file\0" + bytes.fromhex(literal(remote, "blob", b"text")))
    tree = literal(remote, "tree", entry + b"\0" + bytes.fromhex(inner))
    commit = b"tree %s\nauthor %s\ncommitter %s\n\nOld\n" % (tree.encode(), identity, identity)
    remote.git("update-ref", "refs/heads/main", literal(remote, "commit", commit))


def test_the_flaws_of_old_tools_are_accepted_and_a_change_can_be_pushed_on_top(remote):
    publish(remote, b"040000 padded", b"A <a@example.org>1 +5")

    pushed = remote.pusher().push([NEW], "Add", "a", "b")

    assert (remote.folder / "source/tree/padded/file").read_text() == "text"
    assert remote.git("ls-tree", "-r", "--name-only", pushed).split() == ["new", "padded/file"]


@pytest.mark.parametrize("name", [b".GIT", b".."])
def test_a_dangerous_tree_is_still_refused(remote, name):
    publish(remote, b"40000 " + name)
    with pytest.raises(Failed, match="hasDot"):
        remote.pusher()


def test_branches_go_below_origin_and_other_refs_keep_their_names():
    refs = ["release/*", "refs/heads/main", "refs/pull/1/head"]
    assert checkout.refspecs(Clone("", "v1", Proxy(""), refs=refs, with_tags=True))[1:] == [
        "+refs/heads/release/*:refs/remotes/origin/release/*",
        "+refs/heads/main:refs/remotes/origin/main",
        "+refs/pull/1/head:refs/pull/1/head",
        "+refs/tags/*:refs/tags/*",
    ]


@pytest.mark.parametrize(
    ("script", "moves"),
    [
        ("true", True),
        ("git checkout -qb fix/it", True),
        ("git -c user.name=A -c user.email=a@example.org commit -qm own --allow-empty", False),
        ("echo 'ref: refs/heads/../../../../outside/head' > .git/HEAD", None),
        ("rm -r .git/objects/pack; ln -s ../../../outside .git/objects/pack", None),
        ("rm -rf .git", None),
    ],
)
def test_head_moves_unless_user_code_has_moved_it_and_nothing_outside_is_written(remote, tmp_path, script, moves):
    pusher, work = remote.pusher(), tmp_path / "work"
    outside = plant(tmp_path / "outside", {"head": (old := pusher.head).encode()})
    subprocess.run(["cp", "-a", remote.folder / "source/tree", work], check=True)
    subprocess.run(["sh", "-ec", f"touch new; {script}"], cwd=work, check=True)
    pushed = pusher.push([NEW], "Add", "a", "b")

    move_head(pusher, old, [str(work)], str(remote.folder / "source"))

    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("head", old)]
    if moves is not None:
        head, tracking = git(work, "rev-parse", "HEAD", "origin/agent").split()
        assert (head == pushed, tracking, git(work, "status", "-s") == "") == (moves, pushed, moves)


def test_gits_ignore_rules_stop_at_a_submodule_and_our_own_do_not(tmp_path):
    files = {".git/HEAD": b"", ".gitignore": b"*.lock", ".witnessboxignore": b"*.key", "module/.git": b"gitdir: x"}
    top = plant(tmp_path / "top", files)
    rules = IgnoreRules.above(top).entering(top)
    inside = rules.entering(top / "module")

    assert rules.ignores(f"{top}/a.lock", is_folder=False)
    assert [inside.ignores(f"{top}/module/{name}", False) for name in ("a.lock", "a.key")] == [False, True]


def test_a_replace_ref_cannot_put_other_files_under_the_commit(remote):
    honest = remote.git("rev-parse", "main")
    publish(remote, b"40000 other")
    remote.git("replace", honest, "main")
    url, source = f"http://127.0.0.1:{remote.server_port}", plant(remote.folder / "source", {})
    remote.git("update-ref", "refs/heads/main", honest)

    made = checkout.check_out(Clone(url, "main", Proxy(url), refs=["refs/replace/*"]), str(source), 2**30)

    assert (made.commit, (source / "tree/other").exists()) == (honest, False)
