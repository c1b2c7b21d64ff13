"""A namespace may start a few pods for each core of the nodes that are starting them."""

import asyncio
import itertools

import pytest

from witnessbox.controller.cluster.starting_pods import StartingPods
from witnessbox.controller.runtime.cache import Cache
from witnessbox.policy import start_limit

CORES = {"": 0, "small": 1, "large": 16, "other": 16}
UNSCHEDULABLE = [{"type": "PodScheduled", "status": "False"}]
versions = itertools.count(1)


def pod(name, phase="Pending", conditions=(), node="small", waiting="ContainerCreating", **metadata):
    identity = {"namespace": "team", "name": name, "uid": name, "resourceVersion": str(next(versions))}
    containers = [{"name": "sandbox", "state": {"waiting": {"reason": waiting}}}]
    return {
        "metadata": {**identity, "labels": {"witnessbox.dev/sandbox": name}, **metadata},
        "spec": {"nodeName": node} if node else {},
        "status": {"phase": phase, "conditions": conditions, "containerStatuses": containers},
    }


@pytest.mark.parametrize(
    ("nodes", "has_room"),
    [
        ([], True),
        ([""] * 7, True),
        ([""] * 8, False),
        (["small"] * 8, False),
        (["large"] * 63, True),
        (["large"] * 63 + [""], False),
        (["large"] * 100 + ["other"], True),
    ],
)
def test_the_limit(nodes, has_room):
    assert start_limit.has_room(nodes, CORES.get) is has_room


@pytest.mark.parametrize(
    "change",
    [
        {"phase": "Running"},
        {"phase": "Failed"},
        {"conditions": UNSCHEDULABLE},
        {"waiting": "ImagePullBackOff"},
        {"waiting": "CreateContainerConfigError"},
        {"deletionTimestamp": "now"},
    ],
)
def test_a_pod_that_is_no_longer_starting_makes_room(change):
    async def check():
        starting, told = StartingPods(cache := Cache(), CORES.get), []
        starting.listeners.append(told.append)
        for name in "abcdefgh":
            cache.pods.put(pod(name))
        assert (starting.has_room("team"), starting.has_room("another"), told) == (False, True, [])

        cache.pods.put(pod("a", **change))
        assert (starting.has_room("team"), told) == (True, ["team"])

    asyncio.run(check())


def test_a_large_node_makes_room_once_a_pod_is_placed_there():
    async def check():
        starting = StartingPods(cache := Cache(), CORES.get)
        for name in "abcdefgh":
            cache.pods.put(pod(name, node=None))
        assert not starting.has_room("team")

        cache.pods.put(pod("a", node="large"))
        assert starting.has_room("team")

    asyncio.run(check())


def test_pods_that_are_stuck_stop_counting_for_good(monkeypatch):
    monkeypatch.setattr(start_limit, "COUNTED_SECONDS", 0)

    async def check():
        starting, told = StartingPods(cache := Cache(), CORES.get), asyncio.Queue()
        starting.listeners.append(told.put_nowait)
        for name in "abcdefgh":
            cache.pods.put(pod(name))
        for _ in range(8):
            await told.get()

        for name in "abcdefgh":
            cache.pods.put(pod(name))
        assert starting.has_room("team")

    asyncio.run(check())
