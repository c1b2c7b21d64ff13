"""How a pod's containers fit LimitRanges. tests/e2e/platforms asks the real API server the same."""

import random

import pytest
from kubernetes.utils.quantity import parse_quantity

from unit.support.factories import bounds_of, plan_of, pod_of, sandbox, witness_run
from witnessbox.policy.errors import TerminalError

MI, GI = 2**20, 2**30
DISK = "ephemeral-storage"
UPLOAD = {"upload": {}}
OPEN = {"images": ["*"], "egress": [{"host": "*"}]}


def sizes(resource, *items, spec=None, **class_spec):
    """Each container's request and limit, in millicores or Mi. Of the init containers, which are alike, the first."""
    owner = sandbox(**({"image": "other", "workspace": UPLOAD} if spec is None else spec))
    pod = pod_of(owner, bounds=bounds_of(*items), **{"limits": OPEN, **class_spec})["spec"]
    unit = parse_quantity("1m") if resource == "cpu" else MI
    return [
        tuple(parse_quantity(each["resources"][kind][resource]) / unit for kind in ("requests", "limits"))
        for each in (*sorted(pod["containers"], key=lambda each: each["name"]), *pod.get("initContainers", ())[:1])
    ]


def pod_wide(**fields):
    return {"type": "Pod", **fields}


@pytest.mark.parametrize(
    ("resource", "items", "expected"),
    [
        ("cpu", [], [(10, 1000), (5, 1000), (5, 1000)]),
        ("memory", [], [(64, 512), (16, 256), (16, 256)]),
        ("cpu", [{"min": {"cpu": "50m"}}], [(50, 1000)] * 3),
        ("memory", [{"min": {"memory": "64Mi"}}], [(64, 512), (64, 256), (64, 256)]),
        ("cpu", [{"maxLimitRequestRatio": {"cpu": "10"}}], [(100, 1000)] * 3),
        ("memory", [{"maxLimitRequestRatio": {"memory": "2"}}], [(256, 512), (128, 256), (128, 256)]),
        ("cpu", [{"min": {"cpu": "20m"}}, {"min": {"cpu": "70m"}}, {"min": {"cpu": "30m"}}], [(70, 1000)] * 3),
        ("cpu", [{"default": {"cpu": "100m"}, "defaultRequest": {"cpu": "50m"}}], [(10, 1000), (5, 1000), (5, 1000)]),
        ("cpu", [{"type": "PersistentVolumeClaim", "max": {"cpu": "1m"}}], [(10, 1000), (5, 1000), (5, 1000)]),
        ("cpu", [pod_wide(min={"cpu": "100m"})], [(95, 1000), (5, 1000), (5, 1000)]),
        ("cpu", [pod_wide(maxLimitRequestRatio={"cpu": "1"})], [(1000, 1000), (1000, 1000), (5, 1000)]),
        (DISK, [{"default": {DISK: "100Mi"}}], [(64, 3264), (64, 64), (64, 64)]),
        (DISK, [{"min": {DISK: "100Mi"}, "max": {DISK: "2Gi"}}], [(100, 2048), (100, 100), (100, 100)]),
        (DISK, [pod_wide(max={DISK: "1Gi"})], [(64, 960), (64, 64), (64, 64)]),
    ],
)
def test_the_sandbox_the_sidecar_and_the_init_container_fit(resource, items, expected):
    assert sizes(resource, *items) == expected


@pytest.mark.parametrize(
    ("limit", "items", "expected"),
    [
        ("200m", [{"max": {"cpu": "200e-3"}}], [(10, 200), (5, 200), (5, 200)]),
        ("100m", [{"max": {"cpu": "200m"}}, {"maxLimitRequestRatio": {"cpu": "4"}}], [(25, 100), (50, 200), (50, 200)]),
        ("100m", [{"max": {"cpu": "2"}}, {"max": {"cpu": "500m"}}], [(10, 100), (5, 500), (5, 500)]),
        ("3", [{"min": {"cpu": "2"}}], [(2000, 3000), (2000, 2000), (2000, 2000)]),
        ("700m", [pod_wide(max={"cpu": "800m"})], [(10, 700), (5, 100), (5, 800)]),
        ("500m", [pod_wide(min={"cpu": "2"})], [(500, 500), (1500, 1500), (5, 1000)]),
    ],
)
def test_the_helpers_limits_move_and_the_sandboxs_limit_stays(limit, items, expected):
    assert sizes("cpu", *items, spec={"image": "other", "workspace": UPLOAD, "resources": {"cpu": limit}}) == expected


def test_a_ratio_that_floating_point_would_put_over_the_bound_gets_one_more():
    assert 1_001 / 1_000 * 1000 <= 1_001 < 2_007 < 2_007 / 1_000 * 1000
    for ratio, expected in (("1001m", 1000), ("2007m", 1001)):
        (request, _), _ = sizes("cpu", {"maxLimitRequestRatio": {"cpu": ratio}}, spec={"resources": {"cpu": ratio}})
        assert request == expected


def test_a_class_sizes_the_helpers_and_a_limit_range_still_wins():
    helpers = {"requests": {"cpu": "2", "memory": "100Mi"}, "limits": {"memory": "1Gi"}}
    assert sizes("cpu", helperResources=helpers)[1:] == [(1000, 1000)] * 2
    assert sizes("memory", helperResources=helpers)[1:] == [(100, 1024)] * 2
    assert sizes("memory", {"max": {"memory": "600Mi"}}, helperResources=helpers)[1:] == [(100, 600)] * 2


@pytest.mark.parametrize(
    ("workspace", "gibibytes"),
    [
        (None, 2),
        (UPLOAD, 3),
        ({"git": {"url": "https://git.example.org/a"}}, 4),
        ({"git": {"url": "https://git.example.org/a"}, "writablePaths": ["."]}, 5),
    ],
)
def test_a_class_can_request_the_disk_that_the_volumes_need(workspace, gibibytes):
    spec, limit = {"workspace": workspace}, gibibytes * 1024 + 64
    assert sizes(DISK, spec=spec, requests={"ephemeralStorage": "9Gi"})[0] == (limit, limit)
    assert sizes(DISK, spec=spec, requests={"ephemeralStorage": "1Gi"})[0] == (1024, limit)
    assert DISK not in str(pod_of(sandbox(**spec), limits=OPEN))


@pytest.mark.parametrize(
    ("contents", "items", "message"),
    [
        (
            {"resources": {"memory": "1Gi"}},
            [{"max": {"memory": "256Mi"}}],
            'spec.sandbox.resources.memory: 1024Mi does not fit, because the LimitRange "range-0" allows a container '
            "at most 256Mi of memory. Ask for at most 256Mi, or ask an administrator to change the class's defaults or "
            "the LimitRange.",
        ),
        ({"resources": {"cpu": "20m"}}, [{"min": {"cpu": "50m"}}], "at least 50m of cpu. Ask for at least 50m"),
        (
            {"resources": {"memory": "512Mi"}, "workspace": UPLOAD},
            [pod_wide(max={"memory": "512Mi"})],
            "beside the workspace sidecar, because .* allows a pod at most 512Mi of memory. Ask for at most 480Mi",
        ),
        ({}, [{"min": {"cpu": "2"}}, {"max": {"cpu": "1"}}], 'No sandbox fits.*"range-1".* and .*"range-0"'),
        ({}, [{"max": {"memory": "16Mi"}}], "No sandbox fits this namespace, because"),
        ({}, [{"max": {"cpu": "500m"}}], "resources.cpu: 1000m does not fit"),
    ],
)
def test_what_cannot_fit_is_refused_with_the_cause_and_the_way_out(contents, items, message):
    with pytest.raises(TerminalError, match=message) as raised:
        plan_of(witness_run(sandbox=contents), bounds=bounds_of(*items))
    assert raised.value.reason == "PodRejected"


def test_without_a_limit_range_no_size_is_refused():
    assert sizes("cpu", spec={"resources": {"cpu": "999999999999999T"}})[0] == (10, 999_999_999_999_999 * 10**15)


def test_a_helper_cannot_be_left_without_a_limit():
    with pytest.raises(TerminalError, match=r"helperResources\.limits\.memory is too little.*at least 32Mi"):
        plan_of(sandbox(), helperResources={"limits": {"memory": 0}})


def admits(item, running, init):
    """The rules of the LimitRanger admission plugin, for (request, limit) pairs in millicores."""
    whole = tuple(max([sum(each[part] for each in running), *(each[part] for each in init)]) for part in (0, 1))
    ((field, value),) = [(key, parse_quantity(value["cpu"])) for key, value in item.items() if key != "type"]
    rule = {
        "min": lambda request, _: request >= value * 1000,
        "max": lambda _, limit: limit <= value * 1000,
        "maxLimitRequestRatio": lambda request, limit: float(limit) / float(request) * 1000 <= value * 1000,
    }[field]
    return all(rule(*each) for each in ([whole] if item["type"] == "Pod" else [*running, *init]))


def test_a_pod_fits_all_its_limit_ranges_or_is_refused():
    chance, fitted = random.Random(1), 0
    for _ in range(600):
        items = [
            {"type": chance.choice(["Container", "Pod"]), field: {"cpu": f"{chance.randrange(*span)}m"}}
            for field, span in {"min": (1, 1500), "max": (5, 4000), "maxLimitRequestRatio": (1000, 9000)}.items()
            for _ in range(chance.randrange(3))
        ]
        chosen = chance.randrange(10, 3000)
        spec = {"image": chance.choice([None, "other"]), "workspace": chance.choice([None, UPLOAD])}
        try:
            found = sizes("cpu", *items, spec={**spec, "resources": {"cpu": f"{chosen}m"}})
        except TerminalError:
            continue
        is_hooked = not (spec["image"] or any(item["type"] == "Pod" for item in items))
        fitted, running = fitted + 1, 2 if spec["workspace"] or is_hooked else 1
        assert all(admits(item, found[:running], found[running:]) for item in items), (items, found)
        assert all(request <= limit for request, limit in found)
        assert found[0][1] == chosen
    assert fitted > 150
