"""Knows which nodes are down or being emptied, and which ones the operator suspects before Kubernetes does."""

import asyncio
import time
from collections.abc import Callable

from witnessbox.kube.api import Api
from witnessbox.kube.kinds import NODES
from witnessbox.kube.watch import Listed, watch
from witnessbox.policy import node_status
from witnessbox.policy.node_status import NodeFault

_SUSPICION_SECONDS = 120  # Kubernetes takes up to a minute to find that a node is silent, and then taints it.
_DELETED_SECONDS = 300  # Kubernetes takes about a minute to remove the pods of a Node that was deleted.


class NodeHealth:
    """Nodes are large and can number thousands, so they stay out of the cache, and only a few facts are kept."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[str], None]] = []  # Told the name of a node whose fault has changed.
        self._faults: dict[str, NodeFault] = {}
        self._names: dict[str, str] = {}  # By uid.
        self._suspected_until: dict[str, float] = {}
        self._cores: dict[str, float] = {}

    def cores(self, node: str) -> float:
        return self._cores.get(node, 0)

    def fault(self, node: str | None) -> NodeFault | None:
        return self._faults.get(node) if node else None

    def suspect(self, node: str) -> None:
        """Notes that a pod on this node has stopped answering."""
        self._suspected_until[node] = time.monotonic() + _SUSPICION_SECONDS

    def clear(self, node: str) -> None:
        """Ends the suspicion of a node that was seen to work."""
        self._suspected_until.pop(node, None)

    def suspects(self) -> list[str]:
        """Returns the nodes that new pods should avoid."""
        now = time.monotonic()
        self._suspected_until = {node: until for node, until in self._suspected_until.items() if now < until}
        return list(self._suspected_until)

    async def follow(self, api: Api) -> None:
        async for event in watch(api, NODES.path(), {}):
            if isinstance(event, Listed):
                self._on_deleted(self._names.keys() - event.uids)
            elif event.deleted:
                self._on_deleted({event.manifest["metadata"]["uid"]})
            else:
                metadata = event.manifest["metadata"]
                self._names[metadata["uid"]] = metadata["name"]
                self._cores[metadata["name"]] = node_status.cores_of(event.manifest)
                self._set(metadata["name"], node_status.fault_of(event.manifest))

    def _on_deleted(self, uids: set[str]) -> None:
        names = {self._names.pop(uid) for uid in uids & self._names.keys()}
        for name in names.difference(self._names.values()):  # A listing may have shown a new Node of the same name.
            self._cores.pop(name, None)
            self._set(name, fault := node_status.deleted(name))
            asyncio.get_running_loop().call_later(_DELETED_SECONDS, self._forget, fault)

    def _forget(self, fault: NodeFault) -> None:
        if self._faults.get(fault.node) is fault:
            self._set(fault.node, None)

    def _set(self, node: str, fault: NodeFault | None) -> None:
        if fault == self._faults.get(node):
            return
        if fault:
            self._faults[node] = fault
        else:
            del self._faults[node]
            self.clear(node)
        for listener in self.listeners:
            listener(node)
