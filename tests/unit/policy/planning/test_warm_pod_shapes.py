"""Which plans can share a pool's pod, and what the others are told."""

from datetime import timedelta

import pytest

from unit.support.factories import METADATA, NOW, RUNNER, bounds_of, plan_of, sandbox, secret_env, volume, witness_run
from witnessbox.api.base import Metadata
from witnessbox.api.sandbox_class import SandboxClass
from witnessbox.builders.pod import build_pod, deadline_seconds
from witnessbox.builders.warm_pod import adoption_patch, build_warm_pod, in_pod, shape_of
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.isolation.image_drift import LatestImages
from witnessbox.policy.planning import warm_pools
from witnessbox.wire.shared.pod_layout import Listener

LIMITS = {"images": ["*"], "secretNames": ["*"], "claimNames": ["*"], "egress": [{"host": "*.example.org"}]}
GIT = {"url": "https://git.example.org/repo.git"}
HASHES = {Listener.SUPERVISOR: "one", Listener.WORKSPACE: "two"}
KEY = "key-1"


def class_of(entry=None, **spec):
    spec = {"limits": LIMITS, "warmPools": [{"namespace": "team", "size": 1, **(entry or {})}], **spec}
    return SandboxClass.model_validate({"metadata": {**METADATA, "name": "default"}, "spec": spec})


def template(entry=None, key=KEY, bounds=(), **spec):
    sandbox_class, home = class_of(entry, **spec), Metadata(name="team", creation_timestamp=NOW)
    return warm_pools.template(sandbox_class, sandbox_class.spec.warm_pools[0], home, RUNNER, key, bounds)


def plan(owner):
    made = plan_of(owner, limits=LIMITS)
    made.frozen.key_id = KEY
    return made


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"env": [{"name": "A", "value": "b"}]},
        {"egress": [{"host": "www.example.org"}]},
        {"allowedCommands": ["true"]},
        {"workspace": {"files": {"a": "b"}}},
        {"workspace": {"upload": {}}},
        {"workspace": {"git": GIT}},
    ],
    ids=str,
)
def test_what_arrives_afterwards_needs_no_other_pod(spec):
    owners = sandbox(**spec, command=["true"], ttl="5m"), witness_run(sandbox=spec, timeout="1m")
    waiting = build_warm_pod(in_pod(template(), "wbx-warm-1", 70_001), class_of(), HASHES, "low")

    for each in map(plan, owners):
        assert shape_of(each) == shape_of(template())
        expected = build_pod(in_pod(each, "wbx-warm-1", 70_001), HASHES, "low")["spec"]
        assert {**waiting["spec"], "activeDeadlineSeconds": deadline_seconds(each)} == expected


@pytest.mark.parametrize(
    ("aspect", "spec"),
    [
        ("image", {"image": "example.org/other:1"}),
        ("resources", {"resources": {"cpu": "100m"}}),
        ("resources", {"resources": {"memory": "100Mi"}}),
        ("env with valueFrom", {"env": [secret_env("TOKEN")]}),
        ("volumes", {"volumes": [volume("/data")]}),
        ("workspace.writablePaths", {"workspace": {"upload": {}, "writablePaths": ["out"]}}),
        ("workspace.configMap", {"workspace": {"configMap": {"name": "files"}}}),
        ("workspace.persistentVolumeClaim", {"workspace": {"persistentVolumeClaim": {"claimName": "data"}}}),
        ("workspace.git.secretName", {"workspace": {"git": {**GIT, "secretName": "token"}}}),
    ],
)
def test_what_is_part_of_the_pod_needs_another_and_is_named(aspect, spec):
    other = plan(sandbox(**spec))

    assert shape_of(other) != shape_of(template())
    assert warm_pools.differs(other, [template()]).message == f"Its pod differs from the pool's in: {aspect}."


@pytest.mark.parametrize(
    ("aspect", "defaults"),
    [
        ("env with valueFrom", {"env": [secret_env("TOKEN")]}),
        ("workspace.configMap", {"workspace": {"configMap": {"name": "files"}}}),
        ("workspace.git.secretName", {"workspace": {"git": {**GIT, "secretName": "token"}}}),
    ],
)
def test_no_pod_waits_with_a_copy_that_would_go_stale(aspect, defaults):
    with pytest.raises(TerminalError, match=aspect):
        template(defaults=defaults)


def test_an_entry_with_writable_paths_serves_those_alone():
    writing = plan(sandbox(workspace={"files": {"a": "b"}, "writablePaths": ["out"]}))
    shapes = [shape_of(template({"writablePaths": paths})) for paths in (["out"], ["."], [])]

    assert [shape == shape_of(writing) for shape in shapes] == [True, False, False]


@pytest.mark.parametrize(
    "change",
    [
        {"key": "key-2"},
        {"runtimeClassName": "gvisor"},
        {"scheduling": {"nodeSelector": {"a": "b"}}},
        {"podLabels": {"a": "b"}},
        {"podAnnotations": {"a": "b"}},
        {"helperResources": {"limits": {"cpu": "2"}}},
        {"lowPortsSysctl": False},
    ],
    ids=str,
)
def test_a_pod_from_before_a_change_fits_nobody_after_it(change):
    assert shape_of(template(**change)) != shape_of(template())


@pytest.mark.parametrize("spec", [{}, {"workspace": {"upload": {}}}], ids=str)
def test_a_pool_follows_the_limit_ranges_and_still_serves_its_class(spec):
    bounds = bounds_of(
        {"type": "Pod", "max": {"cpu": "1500m", "memory": "640Mi"}}, {"max": {"ephemeral-storage": "9Gi"}}
    )
    fitted = plan_of(sandbox(**spec), bounds=bounds, **class_of().spec.to_json())
    fitted.frozen.key_id = KEY

    assert shape_of(fitted) == shape_of(template(bounds=bounds)) != shape_of(template())


def test_a_pool_is_refused_where_only_a_pod_without_a_sidecar_fits():
    with pytest.raises(TerminalError, match="No sandbox fits this namespace beside the workspace sidecar"):
        template(bounds=bounds_of({"min": {"cpu": "600m"}}, {"type": "Pod", "max": {"cpu": "1"}}))


def test_a_claim_is_conditional_and_leaves_the_owner_all_of_its_time():
    owner = plan(sandbox(ttl="5m"))
    seen = {"metadata": {"resourceVersion": "41", "creationTimestamp": (NOW - timedelta(hours=2)).isoformat()}}
    patch = adoption_patch(owner, seen)

    assert patch["metadata"]["resourceVersion"] == "41"
    assert [each["uid"] for each in patch["metadata"]["ownerReferences"]] == [METADATA["uid"]]
    assert patch["spec"] == {"activeDeadlineSeconds": deadline_seconds(owner) + 7200}


def pod(digest, minute, node="one"):
    statuses = [{"name": "sandbox", "imageID": f"example.org/tools@{digest}"}] if digest else []
    return {
        "metadata": {"creationTimestamp": f"2030-01-01T00:{minute:02}:00Z"},
        "spec": {"nodeName": node, "containers": [{"name": "sandbox", "image": "example.org/tools:latest"}]},
        "status": {"containerStatuses": statuses},
    }


def test_the_newest_pod_of_each_node_says_what_a_tag_means_there():
    old, elsewhere, new, starting = pod("a", 1), pod("a", 1, "two"), pod("b", 2), pod(None, 3)
    images = LatestImages()

    assert [images.note(each) for each in (old, elsewhere, new, starting, old)] == [False, False, True, False, False]
    assert [images.is_outdated(each) for each in (old, elsewhere, new, starting)] == [True, False, False, False]


@pytest.mark.parametrize("asked", [{"image": "example.org/other:1"}, {"resources": {"memory": "3Gi"}}], ids=str)
def test_a_pool_with_its_own_image_or_resources_serves_those_who_ask_for_the_same(asked):
    assert shape_of(template(asked)) == shape_of(plan(sandbox(**asked))) != shape_of(template())


def test_a_pool_that_no_tenant_could_use_is_refused():
    with pytest.raises(TerminalError, match=r"example\.org/other:1"):
        template({"image": "example.org/other:1"}, limits={})
