"""Freezing and resetting the edits to a workspace, also while user code interferes."""

import os
import random
import stat
from itertools import count

import pytest

from unit.support.change_rig import (
    changes_between,
    frozen,
    in_child,
    interrupted,
    needs_root,
    open_folder,
    plant,
    refused,
    replant,
    staged,
    tree_of,
)
from witnessbox.changes.patch import MAX_FILE_BYTES, MAX_FILES, parse
from witnessbox.changes.paths import JOURNAL
from witnessbox.wire.messages.core import Cause, Failed


def paths_in(patch):
    return [change.path for change in parse(patch)]


def nest(folder, depth):
    os.chdir(folder)
    for _ in range(depth):
        os.mkdir("n")
        os.chdir("n")


def test_content_counts_and_times_do_not(tmp_path):
    work, staging = staged(tmp_path, {"edited": b"1\n", "touched": b"1\n"})
    before = (work / "edited").stat()
    os.utime(work / "touched", (1, 1))
    assert frozen(staging) == b""
    (work / "edited").write_bytes(b"2\n")
    os.utime(work / "edited", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert paths_in(frozen(staging)) == ["edited"]


def test_git_folders_pipes_and_empty_folders_are_left_out(tmp_path):
    work, staging = staged(tmp_path, {".git/HEAD": b"1", "piped": b"1"})
    replant(work, {".git/HEAD": b"2", "a/.git": b"", "b/.git/config": b"", "empty": None, ".witnessboxignore": None})
    for name in ("pipe", "piped", ".gitignore"):
        os.mkfifo(work / name)
    os.mknod(work / "socket", stat.S_IFSOCK)
    assert [(change.path, change.action) for change in parse(frozen(staging))] == [("piped", "delete")]


def test_ignore_files_hide_only_new_files(tmp_path):
    rules = {".gitignore": b"*.log\nbuild/\n", ".git/info/exclude": b"/a/src/mine\n", "a/.witnessboxignore": b"!in.log"}
    work, staging = staged(tmp_path, rules | {"a/src/build/kept": b"1", "a/src/old.log": b"1"}, ["a/src"])
    names = ["build/kept", "build/new", "in.log", "mine", "new", "new.log", "old.log", "../outside"]
    plant(work / "a/src", dict.fromkeys(names, b"2"))
    assert paths_in(frozen(staging)) == [f"a/src/{name}" for name in ("build/kept", "in.log", "new", "old.log")]


def test_an_ignore_file_is_not_read_through_a_link_or_without_bounds(tmp_path):
    work, staging = staged(tmp_path, {})
    plant(tmp_path, {"rules": b"*", "info/exclude": b"*"})
    plant(work, {".gitignore": "../rules", ".git": "..", "new": b""})
    assert paths_in(frozen(staging)) == [".gitignore", "new"]
    replant(work, {".gitignore": b"a\n" * 2**17})
    with refused(Cause.CHANGE_TOO_LARGE, "ignore files"):
        frozen(staging)


def test_attributes_hide_no_text():
    attributes = {".gitattributes": b"* binary -diff\n"}
    (change,) = changes_between(attributes | {"a": b"1\n"}, attributes | {"a": b"2\n"})
    assert change.hunks == b"@@ -1 +1 @@\n-1\n+2\n"


def test_each_limit_names_its_culprit(tmp_path, monkeypatch):
    monkeypatch.setattr("witnessbox.sandbox.workspace.patch_writer.MAX_PATCH_BYTES", 2**20)
    work, staging = staged(tmp_path, {})

    def expect_too_large(culprit):
        with refused(Cause.CHANGE_TOO_LARGE, f"part is '{culprit}.*gitignore"):
            frozen(staging)
        staging.reset()

    os.truncate(plant(work, {"sparse": b"", "small": b"1"}) / "sparse", 2**40)
    expect_too_large("sparse'")
    for number in range(9):
        os.truncate(plant(work, {f"out/{number}": b""}) / f"out/{number}", MAX_FILE_BYTES)
    expect_too_large("out'")
    plant(work, {"a/noise": random.Random(0).randbytes(1_100_000), "a/small": b"1"})
    expect_too_large("a/noise'")
    plant(work, {"a": b"", "web/modules/file": b""})
    for number in range(MAX_FILES):
        os.link(work / "a", work / f"web/modules/{number}")
    expect_too_large("web/modules'")
    in_child(lambda: nest(work, 101))
    expect_too_large("n/n")


@pytest.mark.parametrize("victim", ["src", "src/a"])
@pytest.mark.parametrize("action", ["freeze", "reset"])
def test_a_link_swapped_in_at_any_moment_is_not_followed(tmp_path, action, victim):
    secrets = {"src/a": b"SECRET\n", "src/new/b": b"SECRET\n"}
    outside, (work, staging) = plant(tmp_path / "outside", secrets), staged(tmp_path, {"src/a": b"1\n"})
    patches = []

    def swap():
        if (work / victim).exists():
            (work / victim).rename(work / "aside")
        (work / victim).symlink_to(outside / victim)

    def act():
        patches.append((frozen(staging) if action == "freeze" else staging.reset()) or b"")

    for number in count():
        replant(work, {"src/a": b"2\n", "src/new/b": b"3\n"})
        try:
            if not interrupted(act, number, swap, {"open", "lstat", "readlink", "scandir", "unlink", "rmdir"}):
                break
        except Failed:
            assert action == "reset"
        assert tree_of(outside) == secrets
    assert not any(b"SECRET" in patch for patch in patches) and all(parse(patch) is not None for patch in patches)


@pytest.mark.parametrize("name", ["a", "a/b"])
def test_what_cannot_be_read_is_named(name):
    def freeze():
        work, staging = staged(folder, {"a/b": b"1"})
        (work / name).chmod(0)
        frozen(staging)

    with open_folder() as folder, refused(Cause.INVALID_WORKSPACE, f"'{name}' cannot be read"):
        in_child(freeze, uid=5001)


def test_reset_touches_only_what_differs(tmp_path):
    tree = {".git/HEAD": b"1", ".gitignore": b"*.log", "same": b"1", "twin": b"2", "other": b"2", "empty": None}
    work, staging = staged(tmp_path, tree)
    before = (work / "same").stat()
    plant(work, {".git/HEAD": b"2", ".git/new": b"", "new.log": b"", "empty/file": b""})
    (work / "twin").unlink()
    os.link(work / "other", work / "twin")
    staging.reset()
    assert tree_of(work) == tree and not (work / "twin").samefile(work / "other")
    assert (work / "same").stat().st_ctime_ns == before.st_ctime_ns


@needs_root
def test_reset_survives_any_mode_and_depth_and_leaves_the_root_alone():
    tree = {"src/locked/file": b"1", "src/open/file": b"1"}

    def wreck_and_reset():
        (plant(work, tree) / "src/locked/file").chmod(0o444)
        (work / "src/locked").chmod(0o555)
        _, staging = staged(folder, {}, ["src"])
        (work / "src/locked").chmod(0o755)
        nest(work / "src/locked", 1100)
        for _ in range(1100):
            os.chdir("..")
            os.chmod("n", 0)
        for name in ("locked/file", "locked", "open/file", "open"):
            (work / "src" / name).chmod(0)
        staging.reset()
        staging.advance(changes_between(tree, tree | {"src/locked/new": b"2"}))
        staging.reset()

    with open_folder() as folder:
        work = plant(folder / "work", {"src": None})
        (work / "src").chmod(0o777)
        in_child(wreck_and_reset, uid=5001)
        assert tree_of(work) == tree | {"src/locked/new": b"2"}
        modes = [stat.S_IMODE((work / "src" / name).stat().st_mode) for name in ("", "locked", "locked/file", "open")]
        assert modes == [0o777, 0o555, 0o444, 0o755]


def test_the_baseline_may_be_emptied(tmp_path):
    work, staging = staged(tmp_path, {"a/src/only": b"1", "b/kept": b"1"}, ["a/src", "b"])
    (work / "a/src/only").unlink()
    staging.advance(parse(frozen(staging)))
    staging.reset()
    assert (frozen(staging), tree_of(work)) == (b"", {"a/src": None, "b/kept": b"1"})


def test_a_journal_in_the_workspace_is_just_files(tmp_path):
    work, staging = staged(tmp_path, {f"{JOURNAL}/plan": b"junk"})
    plant(work, {"new": b""})
    staging.advance(parse(frozen(staging)))
    assert frozen(staging) == b""
