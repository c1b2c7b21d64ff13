"""The pods that wait in pools: proves each one, and keeps its proof fresh."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from witnessbox.api import names
from witnessbox.api.base import seconds
from witnessbox.api.reasons import Reason
from witnessbox.controller.cluster.gateway_endpoints import Gateways
from witnessbox.controller.cluster.namespaces import Namespaces
from witnessbox.controller.cluster.node_health import NodeHealth
from witnessbox.controller.pod.client import PodClient
from witnessbox.controller.pod.controls import NodeControls
from witnessbox.controller.pod.prover import Prover
from witnessbox.controller.runtime.cache import Cache, user_id_of
from witnessbox.controller.runtime.workqueue import WorkQueue
from witnessbox.controller.settings import Settings
from witnessbox.kube.api import Manifest
from witnessbox.policy.errors import ReconcileError, Requeue, TerminalError
from witnessbox.policy.isolation.pod_drift import check_admitted
from witnessbox.policy.lifecycle import pod_requests, pod_status
from witnessbox.policy.lifecycle.proof import Proof
from witnessbox.policy.planning.plan import Plan
from witnessbox.serving.keys import Keys
from witnessbox.wire.messages.core import Failed, Guard

_RENEWAL_SECONDS = 300
_ANSWER_SECONDS = 3
_SILENCE_SECONDS = 4  # A proven pod that has not answered for this long is replaced.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 5


@dataclass(frozen=True)
class Blueprint:
    """What a pool asked for."""

    template: Plan  # The pool's.
    plan: Plan
    pod: Manifest
    keys: Keys


@dataclass(eq=False)
class WarmPod:
    manifest: Manifest  # The cache's latest.
    blueprint: Blueprint | None = None  # None until a pool has recognised the pod as its own.
    proof: Proof | None = None
    problem: ReconcileError | None = None
    problem_since: float = 0.0
    is_reserved: bool = False  # An adoption or a deletion is under way.
    # It must never be used: a tenant could have entered it, its image is outdated, or it or its node has failed.
    is_tainted: bool = False

    def __str__(self) -> str:
        return f"the warm pod {self.namespace}/{self.name}"

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"]["namespace"])

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def node(self) -> str:
        """Empty until the pod is scheduled."""
        return str(self.manifest["spec"].get("nodeName", ""))

    @property
    def age(self) -> float:
        created_at = datetime.fromisoformat(self.manifest["metadata"]["creationTimestamp"])
        return (datetime.now(UTC) - created_at).total_seconds()

    @property
    def shape(self) -> str:
        return str(self.manifest["metadata"]["labels"].get(names.POOL_LABEL))

    @property
    def user_id(self) -> int:
        return user_id_of(self.manifest)

    @property
    def is_waiting(self) -> bool:
        return not (self.is_reserved or self.manifest["metadata"].get("deletionTimestamp"))

    @property
    def is_ready(self) -> bool:
        is_proven = bool(self.proof) and not self.problem
        return self.is_waiting and is_proven and not (self.is_tainted or pod_status.termination(self.manifest))

    def set_problem(self, problem: ReconcileError | None) -> None:
        if problem and not (self.problem and self.problem.reason is problem.reason):
            self.problem_since = time.monotonic()
        self.problem = problem


class WarmPods:
    def __init__(
        self,
        cache: Cache,
        namespaces: Namespaces,
        nodes: NodeHealth,
        gateways: Gateways,
        controls: NodeControls,
        settings: Settings,
    ) -> None:
        self.listeners: list[Callable[[str], None]] = []  # Told the namespace in which a pod has changed.
        self.proofs: WorkQueue[WarmPod] = WorkQueue("pool proofs", self._prove, lambda pod: pod.namespace)
        self._namespaces = namespaces
        self._nodes = nodes
        self._gateways = gateways
        self._controls = controls
        self._settings = settings
        self._by_namespace: dict[str, dict[str, WarmPod]] = {}
        cache.pods.listeners.append(self._on_pod)
        cache.policies.listeners.append(self._on_policy)
        nodes.listeners.append(self._on_node)

    def namespaces(self) -> set[str]:
        return set(self._by_namespace)

    def all(self) -> list[WarmPod]:
        return [pod for pods in self._by_namespace.values() for pod in pods.values()]

    def of(self, namespace: str) -> list[WarmPod]:
        """Returns the namespace's pods, oldest first."""
        return list(self._by_namespace.get(namespace, {}).values())

    async def answers(self, pod: WarmPod) -> bool:
        """Greets a proven pod's supervisor. If that is silent, every pod on its node must be proven again."""
        assert pod.blueprint
        client = PodClient.before_start(pod.manifest, pod.blueprint.keys)
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                await client.greet()
        except OSError:
            self._distrust(pod.node)
            return False
        return True

    def _distrust(self, node: str) -> None:
        self._nodes.suspect(node)
        for pod in self.all():
            if pod.node == node and pod.proof and not pod.problem:
                pod.set_problem(Requeue(Reason.POD_UNREACHABLE, f"A pod on the node {node} did not answer."))
                self.proofs.add(pod)

    def _on_node(self, node: str) -> None:
        if self._nodes.fault(node):
            for pod in (each for each in self.all() if each.node == node):
                pod.is_tainted = True
                self._announce(pod.namespace)

    def _on_pod(self, old: Manifest | None, new: Manifest, is_gone: bool) -> None:
        namespace, name = new["metadata"]["namespace"], new["metadata"]["name"]
        if not is_gone and new["metadata"]["labels"][names.SANDBOX_LABEL] == names.NOT_ADOPTED:
            pod = self._by_namespace.setdefault(namespace, {}).setdefault(name, WarmPod(new))
            pod.manifest = new
            if old and not pod_status.has_news(old, new):
                return
            if not pod.is_ready:
                self.proofs.add(pod)
        elif left := self._by_namespace.get(namespace, {}).pop(name, None):  # It was deleted or adopted.
            left.is_reserved = True
            self.proofs.add(left)  # This ends the renewal's timer.
            if not self._by_namespace[namespace]:
                del self._by_namespace[namespace]
        else:
            return
        self._announce(namespace)

    def _on_policy(self, _old: Manifest | None, policy: Manifest, _is_gone: bool) -> None:
        for pod in self.of(policy["metadata"]["namespace"]):
            self.proofs.add(pod)

    def _announce(self, namespace: str) -> None:
        for listener in self.listeners:
            listener(namespace)

    async def _prove(self, pod: WarmPod) -> float | None:
        if pod.blueprint is None or not pod.is_waiting or isinstance(pod.problem, TerminalError):
            return None
        problem: ReconcileError | None = None
        try:
            pod.proof = await self._new_proof(pod, pod.blueprint)
            self._nodes.clear(pod.node)
        except ReconcileError as error:
            problem = error.with_traceback(None)
        except Failed as error:
            problem = TerminalError.of(error.failure)
        except OSError as error:
            problem = self._on_silence(pod, error)
        pod.set_problem(problem)
        if isinstance(problem, TerminalError) or pod.is_tainted:
            self._announce(pod.namespace)
        if problem:
            return min(max(time.monotonic() - pod.problem_since, _FIRST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
        return _RENEWAL_SECONDS

    def _on_silence(self, pod: WarmPod, error: OSError) -> Requeue:
        """A new pod may not listen yet, so only the silence of a proven one counts against it and its node."""
        was_silent = pod.problem and pod.problem.reason is Reason.POD_UNREACHABLE
        if pod.proof and was_silent:
            pod.is_tainted |= time.monotonic() - pod.problem_since > _SILENCE_SECONDS
        elif pod.proof and pod.is_waiting:  # A pod that was deleted meanwhile is silent for a good reason.
            self._distrust(pod.node)
        detail = str(error) or "no answer"
        return Requeue(Reason.POD_UNREACHABLE, f"The operator cannot reach its pod on the node {pod.node}: {detail}.")

    async def _new_proof(self, pod: WarmPod, blueprint: Blueprint) -> Proof:
        """Raises what keeps the pod from being ready."""
        manifest, required = pod.manifest, blueprint.plan.required_guards
        if termination := pod_status.termination(manifest):
            raise termination
        if fault := self._nodes.fault(pod.node):
            raise Requeue(Reason.NODE_NOT_READY, f"Its pod's {fault}.")
        check_admitted(blueprint.pod, manifest)
        if not pod_status.has_started(manifest):
            pending = pod_status.pending_reason(manifest, datetime.now(UTC), seconds(self._settings.image_pull_timeout))
            raise pending or Requeue(Reason.STARTING, pod_status.STARTING)
        conflict = self._namespaces.conflict(pod.namespace, manifest["metadata"]["labels"], is_prepared=True)
        if conflict and Guard.NETWORK in required:
            raise Requeue(conflict.reason, conflict.message)
        client = PodClient.before_start(manifest, blueprint.keys)
        prover = Prover(client, manifest["status"]["hostIP"], required, self._gateways, self._controls)
        # A pod that can be adopted is never sent limits again, because those could overtake its owner's own.
        limits = pod.proof.limits if pod.proof else pod_requests.confine(blueprint.plan, client.address)
        earlier = pod.proof.without_network() if pod.proof else None
        proof = await prover.prove_once(limits, self._namespaces.policies_revision(pod.namespace), earlier)
        if proof.network and proof.network.fault and Guard.NETWORK in required:
            raise proof.network.fault  # Unlike the failures below, this may pass.
        if failure := proof.failure(required):
            raise failure
        return proof
