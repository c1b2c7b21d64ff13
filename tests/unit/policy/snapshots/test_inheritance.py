"""What a sandbox or a run takes from the snapshot that it starts from."""

import pytest

from unit.support.factories import METADATA, RUNNER, UID, plan_of, sandbox, witness_run
from witnessbox.api.sandbox_class import SandboxClass
from witnessbox.api.snapshot_origin import StartingSnapshot
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle import pod_requests
from witnessbox.policy.planning.freezing import freeze
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.snapshots.contents import trees_to_restore
from witnessbox.policy.snapshots.manifest import SnapshotManifest, StoredTree
from witnessbox.policy.snapshots.origin import origin_of

ANYTHING = {"images": ["*"], "secretNames": ["*"], "claimNames": ["*"], "egress": [{"host": "*"}]}
URL, IMAGE = "https://example.org/app.git", "example.org/tools:1"
GIT = {"git": {"url": URL, "secretName": "token", "pushBranch": "fix"}, "writablePaths": ["src"]}
CLAIM = {"persistentVolumeClaim": {"claimName": "data"}, "writablePaths": ["."]}


def fork(parent, child, runner=RUNNER, **class_spec):
    origin = origin_of(source := sandbox(**parent), plan_of(source, limits=ANYTHING))
    owner = child if not isinstance(child, dict) else sandbox(fromSnapshot="s", **child)
    sandbox_class = SandboxClass.model_validate({"metadata": METADATA, "spec": class_spec})
    snapshot = StartingSnapshot(name="s", digest="0" * 64, origin=origin)
    return Plan.of(owner, freeze(owner, sandbox_class, {}, runner, UID, snapshot=snapshot))


@pytest.mark.parametrize(
    ("saved", "given", "workspace"),
    [
        (None, None, None),
        (GIT, None, {"git": {"url": URL}, "writablePaths": ["src"]}),
        (GIT, {"writablePaths": ["."]}, {"git": {"url": URL}, "writablePaths": ["."]}),
        (GIT, {"git": GIT["git"]}, GIT),
        (CLAIM, None, {"files": {}, "writablePaths": ["."]}),
        (CLAIM, CLAIM, CLAIM),
        ({"upload": {}}, None, {"upload": {}}),
        ({"files": {"a": "text"}}, None, {"files": {}}),
    ],
)
def test_only_a_spec_that_names_the_source_gets_access_to_it(saved, given, workspace):
    plan = fork({"workspace": saved}, {"workspace": given}, limits=ANYTHING, defaults={"workspace": CLAIM})
    assert (plan.workspace and plan.workspace.to_json()) == workspace
    assert pod_requests.egress_now(plan) == {}


def test_it_gives_the_image_and_the_folders_and_nothing_that_opens_a_door():
    doors = {"egress": [{"host": "example.org"}], "command": ["agent"], "env": [{"name": "A"}]}
    parent = {"image": IMAGE, "writableImagePaths": ["/app"], "workingDir": "/app", **doors}

    plan = fork(parent, {}, limits={"images": ["*"]})

    assert (plan.frozen.image, plan.image_paths, plan.working_dir) == (IMAGE, ["/app"], "/app")
    assert (plan.frozen.egress, plan.command, plan.env) == (None, None, [])


def test_the_built_in_image_follows_an_upgrade():
    assert fork({}, witness_run(sandbox={"fromSnapshot": "s"}), runner="example.org/runner:2").frozen.image.endswith(
        ":2"
    )


@pytest.mark.parametrize(
    ("parent", "child", "limits", "reason", "words"),
    [
        ({"image": IMAGE}, {}, {}, "LimitExceeded", f"fromSnapshot: class .* does not allow the image {IMAGE}"),
        ({"writableImagePaths": ["/app"]}, {}, {"allowedCommands": ["git"]}, "LimitExceeded", "writable folders"),
        ({"workspace": GIT}, {"workspace": GIT}, {}, "LimitExceeded", "the Secret token"),
        ({}, {"workspace": {"files": {}}}, {}, "InvalidSpec", "this one has none"),
        (
            {"workspace": GIT},
            {"workspace": {"git": {"url": f"{URL}2"}}},
            ANYTHING,
            "InvalidSpec",
            f"came from git {URL}",
        ),
        ({"workspace": {"git": {"url": URL}}}, {"workspace": GIT}, ANYTHING, "InvalidSpec", "no clone to push from"),
        ({"writableImagePaths": ["/app/a"]}, {"writableImagePaths": ["/app"]}, {}, "InvalidSpec", "files of /app/a"),
    ],
)
def test_refusals(parent, child, limits, reason, words):
    with pytest.raises(TerminalError, match=words) as refused:
        fork(parent, child, limits=limits)
    assert refused.value.reason == reason


def test_a_snapshot_that_would_get_its_pod_evicted_is_refused():
    plan = fork({}, {"resources": {"scratchSize": "1Mi"}})
    assert trees_to_restore(plan, SnapshotManifest(trees={"scratch": StoredTree(size=2**28)}))
    with pytest.raises(TerminalError, match=r"Raise resources\.scratchSize"):
        trees_to_restore(plan, SnapshotManifest(trees={"scratch": StoredTree(size=2**29)}))
