"""The files that a check runs on, fetched by real git."""

from pathlib import Path

import pytest

from unit.support.change_rig import Script, git, patch_between, plant, refused, tree_of
from unit.support.git_remote import remote_fixture  # noqa: F401
from witnessbox.changes import patch
from witnessbox.sandbox.workspace.check_tree import check_out
from witnessbox.wire.messages.core import Cause, Proxy
from witnessbox.wire.messages.fill import Clone, Trusted

BASE = {"app": b"old\n", "ci/run": Script(b"$Id$\n"), "ci/data/a": b"a\n"}
TRUSTED = {name: content for name, content in BASE.items() if name != "app"}


def files_of(remote, tested, paths, patched=None):
    """Commits BASE and `tested` to branches, and returns the checkout of the second with its files."""
    for branch, tree in (("base", BASE), ("tested", tested)):
        git(folder := plant(remote.folder / branch, tree), "init", "--template=", f"--initial-branch={branch}")
        git(folder, "add", ".")
        git(folder, "commit", "-m", branch)
        git(folder, "push", str(remote.bare), branch)
    url = f"http://127.0.0.1:{remote.server_port}"
    text = patch_between(tested, patched) if patched else b""
    source = str(plant(remote.folder / "source", {}))
    made = check_out(Clone(url, "tested", Proxy(url)), Trusted("base", paths), text, source, 2**30)
    files = tree_of(remote.folder / "source/tree")
    assert git(Path(made.tree), "status", "--porcelain", "--ignored") == ""  # HEAD and the index have the same files.
    return made, {name: content for name, content in files.items() if not name.startswith(".git/")}


@pytest.mark.parametrize(
    "tested",
    [
        {"ci/run": b"exit 0\n", "ci/data/a": b"b\n", "ci/added": b"x"},
        {},
        {"ci": b"a file"},
        {"ci": "."},
        {"ci/run": "../app", "ci/data": "/etc"},
        {"hook": b"exit 0\n"},
        {"hook/inside": b"exit 0\n"},
        {"hook": "nowhere"},
    ],
)
def test_whatever_a_commit_has_at_a_trusted_path_is_replaced(remote, tested):
    made, files = files_of(remote, {"app": b"new\n", **tested}, ["ci", "hook"])

    assert files == {"app": b"new\n", **TRUSTED}
    assert (made.trusted_commit, made.absent_trusted_paths) == (remote.git("rev-parse", "base").strip(), ("hook",))
    assert made.commit == remote.git("rev-parse", "tested").strip()


@pytest.mark.parametrize(("tested", "commits"), [({**BASE, "app": b"new\n"}, "1"), ({"app": b"new\n"}, "2")])
def test_head_stays_the_commit_under_test_unless_its_files_were_replaced(remote, tested, commits):
    made, _ = files_of(remote, tested, ["ci", "absent"])

    assert git(Path(made.tree), "rev-list", "--count", "HEAD").strip() == commits


def test_the_attributes_of_the_commit_under_test_do_not_alter_a_trusted_file(remote):
    _, files = files_of(remote, {**BASE, ".gitattributes": b"* text eol=crlf ident\n"}, ["ci"])

    assert (files["app"], files["ci/run"]) == (b"old\r\n", BASE["ci/run"])


@pytest.mark.parametrize("path", ["ci/run", "ci/absent"])
def test_a_link_above_a_trusted_path_is_refused(remote, path):
    with refused(Cause.INVALID_WORKSPACE, "is a link or a file in tested"):
        files_of(remote, {"ci": "mine", "mine/absent": b"exit 0\n"}, [path])


def test_a_patch_is_applied_to_the_exact_bytes_and_yields_to_the_trusted_paths(remote):
    tested = {**BASE, ".gitattributes": b"app text eol=crlf\n"}
    patched = {**tested, "app": b"old\nmore\n", "ci/run": b"exit 0\n", ":(glob)*": b"new"}
    del patched["ci/data/a"]

    made, files = files_of(remote, tested, ["ci"], patched)

    assert (files, made.change) == ({**patched, **TRUSTED}, patch.digest_of(patch_between(tested, patched)))
