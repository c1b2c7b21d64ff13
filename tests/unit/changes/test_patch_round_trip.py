"""For any two trees, the frozen patch turns the first into the second, both with `git apply` and with our own code."""

import random

import pytest

from unit.support.change_rig import Script, frozen, git, patch_between, plant, replant, staged, tree_of
from witnessbox.changes import transaction
from witnessbox.changes.patch import MAX_FILE_BYTES, folders_above, pack, parse, unpack

NAMES = ["a", "b", "a.b", "a b", " a", "a ", 'q"', "n\nl", "t\tb", "é", "\udcff", "s\\l", "-", "a b/a", "dev/null"]
LINES = [b"a\n", b"b\n", b"\n", b"c\r\n", b"\r", b"end", b"-- a/x\n", b"++ b\n", b"@@ -1 +1 @@\n", b"\xff\xfe\n"]
LINES += [b"diff --git a/a b/a\n", b"\\ No newline at end of file\n", b"def f():\n", b"  x\n" * 9]


def random_entry(rng, like=None):
    content = like.content if isinstance(like, Script) else like if isinstance(like, bytes) else b""
    lines = content.splitlines(keepends=True)
    for _ in range(rng.randrange(4)):
        start = rng.randint(0, len(lines))
        lines[start : start + rng.randrange(3)] = rng.choices(LINES, k=rng.randrange(8))
    text = b"".join(lines)
    return rng.choice([text, text, text, Script(text), b"\0" + rng.randbytes(rng.randrange(200)), rng.choice(NAMES)])


def random_tree(rng, like):
    tree = {}
    paths = ["/".join(rng.choices(NAMES[: rng.choice([2, 99])], k=rng.randint(1, 3))) for _ in range(5)]
    for path in rng.sample([*paths, *like], k=len(paths) + len(like) * 3 // 4):
        if not any(other in folders_above(path) or path in folders_above(other) for other in tree):
            tree[path] = random_entry(rng, like.get(path))
    return tree


def check_round_trip(tmp_path, old, new):
    work, staging = staged(tmp_path, old)
    replant(work, new)
    patch = frozen(staging)
    assert unpack(pack(patch)) == patch
    git(plant(tmp_path / "git", old), "apply", "--allow-empty", "--whitespace=nowarn", given=patch)
    assert tree_of(tmp_path / "git") == new
    ours, changes = str(plant(tmp_path / "ours", old)), parse(patch)
    assert transaction.check(ours, changes) == transaction.apply(ours, changes) == (old != new)
    assert tree_of(tmp_path / "ours") == new
    assert not transaction.apply(ours, changes)
    return work, staging, changes


@pytest.mark.parametrize("seed", range(40))
def test_random_trees(tmp_path, seed):
    old = random_tree(rng := random.Random(seed), {})
    work, staging, changes = check_round_trip(tmp_path, old, new := random_tree(rng, old))
    staging.reset()
    assert tree_of(work) == old
    staging.advance(changes)
    staging.advance(changes)
    staging.reset()
    assert (tree_of(work), frozen(staging)) == (new, b"")


def test_every_kind_becomes_every_other(tmp_path):
    kinds = [{}, *({"": each} for each in (b"", b"a\n", Script(b"a\n"), b"\0", Script(b"\0"), "x", "y")), {"/in": b"a"}]
    old, new = {}, {}
    for number, (before, after) in enumerate((before, after) for before in kinds for after in kinds):
        old |= {f"{number}{name}": entry for name, entry in before.items()}
        new |= {f"{number}{name}": entry for name, entry in after.items()}
    check_round_trip(tmp_path, old, new)


def test_a_huge_old_file_does_not_enlarge_the_patch(tmp_path):
    old = {"gone": b"x" * (MAX_FILE_BYTES + 1), "shrunk": random.Random(0).randbytes(2**20).hex().encode()}
    *_, changes = check_round_trip(tmp_path, old, {"shrunk": b"small\n"})
    assert [(change.is_binary, change.new_size) for change in changes] == [(True, 0), (True, 6)]


def test_the_patch_is_the_one_that_git_writes(tmp_path):
    body = b"def f():\n" + b"  x\n" * 20
    old = {"a b": body + b"end", "gone": b"1\n2\n", "link": "x", "é": b"1\n"}
    new = {"a b": body + b"END\n", "empty": b"", "link": "y", "new": Script(b"1\r\n"), "é": Script(b"2\n")}
    git(plant(tmp_path, old), "init")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "old")
    git(tmp_path, "rm", "-r", ".")
    git(plant(tmp_path, new), "add", ".")
    assert patch_between(old, new).decode().strip() == git(tmp_path, "diff", "--cached", "--full-index", "--no-renames")
