"""A cached step sees only its files, and cannot change the workspace's."""

import pytest

from unit.support.change_rig import Script, plant, tree_of
from witnessbox.sandbox.workspace.hiding import HiddenWorkspace

TREE = {"lock": b"1", "web/lock": b"2", "web/code": b"3", "out/kept": b"4", "docs": "web", "empty": None}


def hide(folder, patterns, tree=TREE):
    work = plant(folder / "work", tree)
    return work, HiddenWorkspace(str(work), str(folder / "hidden"), ["out"], patterns)


@pytest.mark.parametrize(
    ("patterns", "seen"),
    [
        ([], []),
        (["lock"], ["lock"]),
        (["*lock"], ["lock", "web/lock"]),
        (["web"], ["web/lock", "web/code"]),
        (["docs", "docs/code", "missing"], ["docs"]),
    ],
)
def test_a_step_sees_the_files_that_match(tmp_path, patterns, seen):
    work, hidden = hide(tmp_path, [patterns])
    hidden.show(0)
    assert tree_of(work) == {"out": None} | {name: TREE[name] for name in seen}


@pytest.mark.parametrize(
    ("changes", "is_same"),
    [
        ({"web/code": b"other", "new": b""}, True),
        ({"lock": b"other"}, False),
        ({"lock": Script(b"1")}, False),
        ({"lock": "1"}, False),
        ({"more/lock": b""}, False),
    ],
)
def test_the_digest_covers_what_the_step_sees_and_nothing_else(tmp_path, changes, is_same):
    one, other = (hide(tmp_path / name, [["*lock"]], tree)[1] for name, tree in (("a", TREE), ("b", TREE | changes)))
    assert (one.digests == other.digests) == is_same


def test_the_workspace_comes_back_over_what_the_steps_left_and_through_no_link(tmp_path):
    outside, (work, hidden) = plant(tmp_path / "outside", {}), hide(tmp_path, [["lock"], ["web/lock"]])
    hidden.show(0)
    plant(work, {"lock": b"rewritten", "deps/lib": b"5", "web": str(outside), "out/kept/x": b"", "empty": str(outside)})

    hidden.show(1)
    hidden.show(0)  # A new operator may repeat it.
    assert (work / "lock").read_bytes() == b"rewritten"
    hidden.show(2)

    assert (tree_of(work), tree_of(outside)) == (TREE | {"deps/lib": b"5"}, {})
