"""How many pods of one namespace may be starting at once.

A kubelet works on all of its new pods together. Past what its cores can do, more of them only make each one later,
until hardly any run ends.
"""

from collections.abc import Callable, Collection
from typing import Any

from witnessbox.policy.lifecycle.pod_status import is_held_up

STARTS_PER_CORE = 4
FEWEST_STARTS = 8
COUNTED_SECONDS = 20  # A pod that takes longer waits for something else, such as an image or a volume.


def is_starting(pod: dict[str, Any]) -> bool:
    """False for a pod that is held up. It costs its node nothing, and an autoscaler must see all of the demand."""
    is_pending = pod.get("status", {}).get("phase") == "Pending"
    return is_pending and not (is_held_up(pod) or pod["metadata"].get("deletionTimestamp"))


def has_room(nodes: Collection[str], cores_of: Callable[[str], float]) -> bool:
    """`nodes` has the node of each pod that is starting, or "" for a pod that the scheduler has not seen yet.

    Only the cores of those nodes count, as the pods may not be allowed on any other.
    """
    return len(nodes) < max(FEWEST_STARTS, STARTS_PER_CORE * sum(map(cores_of, set(nodes))))
