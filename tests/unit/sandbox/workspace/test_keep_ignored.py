"""A reset that keeps ignored files."""

import random

import pytest

from unit.support.change_rig import frozen, git, plant, staged, tree_of

SOURCE = {".gitignore": b"deps/\n*.log\n!wanted.log\n", "src/app": b"1", "old.log": b"1"}
SOURCE |= {".git/HEAD": b"1", ".git/info/exclude": b"private\n"}


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ({"deps/a/index.js": b"", "deps/a/.git/HEAD": b"", "src/new": b""}, ["deps/a/index.js", "deps/a/.git/HEAD"]),
        ({"new/deep/a.log": b"", "new/deep/a": b"", "new/other/b": b""}, ["new/deep/a.log"]),
        ({"src/app": b"2", "old.log": b"2", "wanted.log": b""}, []),
        ({"private": b"", ".git/new.log": b"", "clone/.git/HEAD": b""}, ["private", "clone/.git/HEAD"]),
        ({"venv/.gitignore": b"*", "venv/bin/python": b""}, ["venv/.gitignore", "venv/bin/python"]),
        # The reset undoes these changes to the rules, so they neither save a file nor cost one.
        ({".gitignore": b"mine", "mine": b"", "a.log": b""}, ["a.log"]),
        ({".git/info/exclude": b"mine", "mine": b""}, []),
        ({"src/.gitignore": b"mine\n!a.log", "src/mine": b"", "src/a.log": b""}, ["src/a.log"]),
        ({"src/.witnessboxignore": b".gitignore", "src/.gitignore": b"mine", "src/mine": b""}, []),
    ],
)
def test_what_stays_is_what_a_diff_does_not_show(tmp_path, written, kept):
    work, staging = staged(tmp_path, SOURCE)
    plant(work, written)

    staging.reset(keep_ignored=True)
    assert tree_of(work) == SOURCE | {path: written[path] for path in kept}
    assert frozen(staging) == b""

    staging.reset()
    assert tree_of(work) == SOURCE


def test_the_rules_above_a_writable_folder_count(tmp_path):
    work, staging = staged(tmp_path, SOURCE, ["src"])
    plant(work, {"src/a.log": b"", "src/private": b"", "src/new": b""})
    staging.reset(keep_ignored=True)
    assert tree_of(work) == SOURCE | {"src/a.log": b"", "src/private": b""}


def test_a_link_is_not_followed_and_a_tree_too_deep_for_a_diff_goes(tmp_path):
    outside = plant(tmp_path / "outside", {"file": b""})
    work, staging = staged(tmp_path, SOURCE)
    plant(work, {"link": str(outside), "n/" * 150 + "a.log": b""})
    staging.reset(keep_ignored=True)
    assert (tree_of(work), tree_of(outside)) == (SOURCE, {"file": b""})


@pytest.mark.parametrize("seed", range(20))
def test_it_leaves_what_git_clean_leaves(tmp_path, seed):
    chance = random.Random(seed)

    def files(count):
        folders = ("".join(chance.choices(["a/", "b/"], k=chance.randrange(4))) for _ in range(count))
        return {folder + chance.choice(["x", "y", "x.o", "y.o"]): chance.randbytes(2) for folder in folders}

    patterns = [b"*.o", b"!x.o", b"a/", b"/b", b"b/x", b"**/a/y", b"!a/", b"y*"]
    source = files(6) | {name: b"\n".join(chance.sample(patterns, 3)) for name in (".gitignore", "b/.gitignore")}
    work, staging = staged(tmp_path, source)
    twin = plant(tmp_path / "twin", source)
    for command in (["init"], ["add", "--force", "."], ["commit", "-m", "source"]):
        git(twin, *command)
    written = files(20)
    for folder in (work, twin):
        plant(folder, written)

    staging.reset(keep_ignored=True)
    git(twin, "reset", "--hard")
    git(twin, "clean", "-fd")

    assert tree_of(work) == {path: each for path, each in tree_of(twin).items() if not path.startswith(".git/")}
