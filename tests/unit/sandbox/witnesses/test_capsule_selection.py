"""Finding capsule files in a workspace, and selecting witnesses with filters."""

import pytest

from unit.support.files import write
from witnessbox.sandbox.witnesses.capsule_loader import load
from witnessbox.wire.messages.core import Failed
from witnessbox.wire.messages.job import CapsuleQuery

FILES = {
    "capsules/b.YML": "{id: b, witnesses: [{name: one}, {name: two}]}",
    "capsules/a.yaml": "{id: a, witnesses: [{name: one}]}",
    "capsules/sub/c.yaml": "id: c",
    "capsules/empty.yaml": "# Nothing yet.",
    "capsules/._a.yaml": b"\0\5",
    "capsules/notes.md": "{",
    "docs/readme.md": "",
}


@pytest.mark.parametrize(
    ("query", "ids", "witnesses"),
    [
        (CapsuleQuery("capsules"), "a b c", "a/one b/one b/two"),
        (CapsuleQuery("."), "a b c", "a/one b/one b/two"),
        (CapsuleQuery("./capsules/a.yaml"), "a", "a/one"),
        (CapsuleQuery("capsules", ids=["c"]), "c", ""),
        (CapsuleQuery("capsules", ids=["c"], files=["a.*"]), "a c", "a/one"),
        (CapsuleQuery("capsules", files=["sub/*"]), "c", ""),
        (CapsuleQuery("capsules", files=["./capsules/**/*.yaml"]), "a c", "a/one"),
        (CapsuleQuery("capsules", witness_names=["one"]), "a b", "a/one b/one"),
        (CapsuleQuery("capsules", ids=["b"], witness_names=["two"]), "b", "b/two"),
    ],
)
def test_filters(tmp_path, query, ids, witnesses):
    found = load(str(write(tmp_path, FILES)), query)
    assert found.ids == ids.split()
    assert [f"{each.capsule}/{each.name}" for each in found.witnesses] == witnesses.split()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (CapsuleQuery("missing"), "The workspace has no file or folder missing."),
        (CapsuleQuery("docs"), "docs holds no capsule."),
        (CapsuleQuery("capsules", ids=["a", "z"]), "There is no capsule with the id 'z'. There are: a, b, c."),
        (CapsuleQuery("capsules", files=["z*"]), "No capsule file matches 'z*'. There are: capsules/a.yaml, "),
        (CapsuleQuery("capsules", witness_names=["z"]), "There is no witness named 'z'. There are: one, two."),
        (CapsuleQuery("capsules", ["a"], witness_names=["two"]), "There is no witness named 'two'. There are: one."),
    ],
)
def test_a_filter_that_matches_nothing_lists_what_exists(tmp_path, query, message):
    with pytest.raises(Failed) as raised:
        load(str(write(tmp_path, FILES)), query)
    assert raised.value.failure.cause == "NothingSelected"
    assert raised.value.failure.message.startswith(message)


def test_a_broken_file_stops_the_run_unless_a_pattern_leaves_it_out(tmp_path):
    root = str(write(tmp_path, {**FILES, "capsules/broken.yaml": "{"}))
    assert load(root, CapsuleQuery("capsules", files=["a.yaml"])).ids == ["a"]
    with pytest.raises(Failed, match=r"^capsules/broken\.yaml, line"):
        load(root, CapsuleQuery("capsules", ids=["a"]))


@pytest.mark.parametrize("path", ["file.yaml", "folder", "folder/x.yaml", "loop/../folder"])
def test_links_out_of_the_workspace_are_refused(tmp_path, path):
    root = write(tmp_path, {"outside/x.yaml": "id: x", "work/a.yaml": "id: a"}) / "work"
    (root / "file.yaml").symlink_to("../outside/x.yaml")
    (root / "folder").symlink_to("../outside")
    (root / "loop").symlink_to("loop")
    with pytest.raises(Failed, match=r"leads out of the workspace|has no file or folder"):
        load(str(root), CapsuleQuery(path))


def test_a_search_refuses_a_file_that_leads_out_of_the_workspace(tmp_path):
    root = write(tmp_path, {"outside/x.yaml": "id: x", "work/a.yaml": "id: a"}) / "work"
    (root / "file.yaml").symlink_to("../outside/x.yaml")
    with pytest.raises(Failed, match="leads out of the workspace"):
        load(str(root), CapsuleQuery("."))


@pytest.mark.parametrize("path", [".", "capsules"])
@pytest.mark.parametrize("target", ["../../docs", "../../../outside"])
def test_a_link_to_a_folder_among_capsules_is_refused(tmp_path, path, target):
    root = write(write(tmp_path, {"outside/x.yaml": "id: x"}) / "work", FILES)
    (root / "capsules/sub/more").symlink_to(target)
    with pytest.raises(Failed, match=r"^capsules/sub/more is a link to a folder") as raised:
        load(str(root), CapsuleQuery(path))
    assert raised.value.failure.cause == "InvalidCapsule"


def test_links_within_the_workspace_are_followed(tmp_path):
    write(tmp_path, FILES)
    (tmp_path / "docs/a.yaml").symlink_to("../capsules/a.yaml")
    (tmp_path / "link").symlink_to("capsules/sub")
    assert [load(str(tmp_path), CapsuleQuery(path)).ids for path in ("docs", "link")] == [["a"], ["c"]]


def test_500_witnesses_are_the_most(tmp_path):
    write(tmp_path, {"a.yaml": f"id: a\nwitnesses: {[{}] * 500}", "b.yaml": "id: b\nwitnesses: [{}]"})
    assert len(load(str(tmp_path), CapsuleQuery("a.yaml")).witnesses) == 500
    with pytest.raises(Failed, match="more than 500 witnesses"):
        load(str(tmp_path), CapsuleQuery("."))


def test_names_that_would_not_fit_in_status_are_refused(tmp_path):
    write(tmp_path, {"a.yaml": f"id: {'<' * 128}\nwitnesses: {[{'name': '<' * 128}] * 500}"})
    with pytest.raises(Failed, match="ids and names take more than 192 KiB"):
        load(str(tmp_path), CapsuleQuery("."))
