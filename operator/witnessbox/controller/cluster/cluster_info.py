"""Finds out which cluster and node a sandbox is on, for the scope of its result."""

import time

from witnessbox.api.scope import Scope
from witnessbox.controller.settings import Settings
from witnessbox.kube.api import Api, Manifest
from witnessbox.kube.kinds import NAMESPACES, NODES
from witnessbox.policy.lifecycle import pod_status

_FRESH_SECONDS = 60


class ClusterInfo:
    """The operator may not watch what this reads, so each answer is kept for a minute."""

    def __init__(self, api: Api, settings: Settings) -> None:
        self._api = api
        self._settings = settings
        self._answers: dict[str, tuple[float, Manifest]] = {}

    async def name(self) -> str:
        return self._settings.cluster_name or (await self._get(NAMESPACES.path(name="kube-system")))["metadata"]["uid"]

    async def scope(self, class_name: str) -> Scope:
        return Scope(
            cluster=await self.name(),
            disposable=self._settings.cluster_is_disposable,
            durable_store=self._settings.store_is_durable,
            kubernetes_version=(await self._get("/version"))["gitVersion"],
            sandbox_class_name=class_name,
        )

    async def with_node(self, scope: Scope, pod: Manifest) -> Scope:
        """Returns the scope with the pod's node, runtime and image added."""
        node, runtime_class = pod["spec"]["nodeName"], pod["spec"].get("runtimeClassName")
        about = (await self._get(NODES.path(name=node))).get("status", {}).get("nodeInfo", {})
        runtime = about.get("containerRuntimeVersion", "unknown")
        placement = {
            "node": node,
            # The supervisor's report replaces this. One of 0.1.0 names no kernel.
            "kernel": scope.kernel or (None if runtime_class else about.get("kernelVersion")),
            "node_kernel": about.get("kernelVersion"),
            "runtime": f"{runtime}, RuntimeClass {runtime_class}" if runtime_class else runtime,
            "image_digest": pod_status.image_digest(pod),
        }
        return scope.model_copy(update=placement)

    async def architecture(self, node: str) -> str | None:
        found = await self._get(NODES.path(name=node))
        return str(found.get("status", {}).get("nodeInfo", {}).get("architecture", "")) or None

    async def _get(self, path: str) -> Manifest:
        now = time.monotonic()
        self._answers = {key: known for key, known in self._answers.items() if now < known[0]}
        if not (known := self._answers.get(path)):
            known = self._answers[path] = now + _FRESH_SECONDS, await self._api.find(path) or {}
        return known[1]
