"""Counts the pods that are starting in each namespace, for the start limit."""

import asyncio
from collections.abc import Callable

from witnessbox.controller.runtime.cache import Cache
from witnessbox.kube.api import Manifest
from witnessbox.policy import start_limit


class StartingPods:
    def __init__(self, cache: Cache, cores_of: Callable[[str], float]) -> None:
        self.listeners: list[Callable[[str], None]] = []  # Told the namespace in which there may be more room.
        self._cores_of = cores_of
        self._nodes: dict[str, dict[str, str]] = {}  # By namespace, and then by the pod's uid.
        cache.pods.listeners.append(self._on_pod)

    def has_room(self, namespace: str) -> bool:
        return start_limit.has_room(self._nodes.get(namespace, {}).values(), self._cores_of)

    def _on_pod(self, old: Manifest | None, pod: Manifest, is_gone: bool) -> None:
        namespace, uid, node = pod["metadata"]["namespace"], pod["metadata"]["uid"], pod["spec"].get("nodeName", "")
        if is_gone or not start_limit.is_starting(pod):
            self._drop(namespace, uid)
        elif old is None or not start_limit.is_starting(old):
            self._nodes.setdefault(namespace, {})[uid] = node
            asyncio.get_running_loop().call_later(start_limit.COUNTED_SECONDS, self._drop, namespace, uid)
        elif self._nodes.get(namespace, {}).get(uid, node) != node:
            self._nodes[namespace][uid] = node
            self._announce(namespace)

    def _drop(self, namespace: str, uid: str) -> None:
        if self._nodes.get(namespace, {}).pop(uid, None) is not None:
            if not self._nodes[namespace]:
                del self._nodes[namespace]
            self._announce(namespace)

    def _announce(self, namespace: str) -> None:
        for listener in self.listeners:
            listener(namespace)
