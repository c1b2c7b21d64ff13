"""Reads out of a Node whether its pods can be relied on."""

from dataclasses import dataclass
from typing import Any

from witnessbox.api.base import amount
from witnessbox.api.reasons import Reason
from witnessbox.policy.errors import Requeue

Manifest = dict[str, Any]

_OFF_TAINTS = ("node.kubernetes.io/out-of-service", "node.cloudprovider.kubernetes.io/shutdown")
# Autoscalers and the handlers of spot machines set these before they evict a node's pods, and may not cordon it.
_REMOVAL_TAINTS = (
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/spot-itn",
)


@dataclass(frozen=True)
class NodeFault:
    """Why no new work should go to a node."""

    node: str
    state: str  # It completes the sentence "The node ...".
    is_down: bool  # False for a node that still works, and is being emptied.

    def __str__(self) -> str:
        return f"node {self.node} {self.state}"

    @property
    def wait(self) -> Requeue:
        """What a live resource says that cannot go on because its pod is on this node."""
        message = (
            f"The pod's {self}. The work goes on if the node comes back, and is never moved to another. "
            "Ask an administrator to check the node, or start a new one."
        )
        return Requeue(Reason.NODE_NOT_READY, message)

    @property
    def wait_for_removal(self) -> Requeue:
        """What a resource says that has ended, while this node keeps its pod from being removed."""
        message = (
            f"The pod's {self}, so nothing confirms that its code has stopped. The pod is removed, and the record "
            "closed, once an administrator brings the node back, or switches it off and deletes the Node."
        )
        return Requeue(Reason.NODE_NOT_READY, message)


def fault_of(node: Manifest) -> NodeFault | None:
    name, spec = node["metadata"]["name"], node.get("spec", {})
    conditions = {each["type"]: each["status"] for each in node.get("status", {}).get("conditions", ())}
    taints = {each["key"] for each in spec.get("taints", ())}
    if taints.intersection(_OFF_TAINTS):
        return NodeFault(name, "is out of service", is_down=True)
    if conditions.get("Ready") == "Unknown":
        return NodeFault(name, "has stopped reporting to the cluster", is_down=True)
    if conditions.get("Ready") != "True":
        return NodeFault(name, "is not Ready", is_down=True)
    if conditions.get("NetworkUnavailable") == "True":
        return NodeFault(name, "has no network", is_down=True)
    if node["metadata"].get("deletionTimestamp") or taints.intersection(_REMOVAL_TAINTS):
        return NodeFault(name, "is about to be removed", is_down=False)
    if spec.get("unschedulable"):
        return NodeFault(name, "is cordoned", is_down=False)
    return None


def deleted(name: str) -> NodeFault:
    return NodeFault(name, "was deleted", is_down=True)


def cores_of(node: dict[str, Any]) -> float:
    return float(amount(node.get("status", {}).get("allocatable", {}).get("cpu", 0)))
