"""How many pods of one namespace may be starting at once.

A kubelet works on all of its new pods together. Past what its cores can do, more of them only make each one later,
until hardly any run ends.
"""

from collections.abc import Callable, Collection
from typing import Any

STARTS_PER_CORE = 4
FEWEST_STARTS = 8
COUNTED_SECONDS = 20  # A pod that takes longer waits for something else, such as an image or a volume.


def is_starting(pod: dict[str, Any]) -> bool:
    """False for a pod that no node has room for, so that an autoscaler gets to see all of the demand."""
    status = pod.get("status", {})
    is_unplaced = any(
        each["type"] == "PodScheduled" and each["status"] == "False" for each in status.get("conditions", ())
    )
    return status.get("phase") == "Pending" and not (is_unplaced or pod["metadata"].get("deletionTimestamp"))


def has_room(nodes: Collection[str], cores_of: Callable[[str], float]) -> bool:
    """`nodes` has the node of each pod that is starting, or "" for a pod that the scheduler has not seen yet.

    Only the cores of those nodes count, as the pods may not be allowed on any other.
    """
    return len(nodes) < max(FEWEST_STARTS, STARTS_PER_CORE * sum(map(cores_of, set(nodes))))
