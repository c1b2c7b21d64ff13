"""Keeps each warm pool at its size, with pods of its class's present shape."""

import logging
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.metrics_core import Metric
from pydantic import ValidationError

from witnessbox.api import names
from witnessbox.api.base import Metadata
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox_class import SandboxClass, WarmPool
from witnessbox.builders.placement import avoiding
from witnessbox.builders.warm_pod import build_warm_pod, in_pod, shape_of
from witnessbox.controller import metrics
from witnessbox.controller.cluster.admission_policy import AdmissionPolicy
from witnessbox.controller.cluster.node_health import NodeHealth
from witnessbox.controller.cluster.planner import UserIds
from witnessbox.controller.cluster.waitlist import Waitlist
from witnessbox.controller.pod.manager import PodManager
from witnessbox.controller.pool.pods import Blueprint, WarmPod, WarmPods
from witnessbox.controller.pool.pool import Pool, pod_to_give_up, refill_order
from witnessbox.controller.runtime.cache import Cache
from witnessbox.controller.runtime.workqueue import WorkQueue
from witnessbox.controller.settings import Settings
from witnessbox.kube.api import Api, Manifest
from witnessbox.kube.kinds import NAMESPACES, PODS
from witnessbox.policy.errors import ReconcileError, Requeue, TerminalError
from witnessbox.policy.isolation.image_drift import LatestImages
from witnessbox.policy.lifecycle import pod_status
from witnessbox.policy.lifecycle.quota import QuotaWait
from witnessbox.policy.planning import warm_pools
from witnessbox.policy.planning.limit_ranges import tightest_bounds
from witnessbox.serving.keys import Keyring

log = logging.getLogger(__name__)

_NAMESPACE_RETRY_SECONDS = 5
_WARNING_SECONDS = 60
_REFILL_SECONDS = 0.5  # Starting a pod would slow down the work that has just adopted one.
_RESTORE_SECONDS = 15  # For the same reason, the refill waits up to this long while a snapshot is restored.
_POLICY_SECONDS = 0.5  # So that live sandboxes see a broken policy before a pool repairs it.
_GIVE_WAY_SECONDS = 2  # Long enough for a pod to go, and for work that waits for quota to take its place.
_REPLACE_SECONDS = 60  # A pod that failed its proof, or went to a bad node, may be followed by another that does.


class PoolReconciler:
    """Its key is a namespace, as the pools of a namespace share one quota."""

    def __init__(
        self,
        *,
        api: Api,
        cache: Cache,
        keyring: Keyring,
        admission: AdmissionPolicy,
        user_ids: UserIds,
        waitlist: Waitlist,
        pod_manager: PodManager,
        warm_pods: WarmPods,
        nodes: NodeHealth,
        settings: Settings,
        is_restoring: Callable[[str], bool],
    ) -> None:
        self.queue: WorkQueue[str] = WorkQueue("pools", self._reconcile, lambda namespace: namespace)
        self._api = api
        self._cache = cache
        self._keyring = keyring
        self._admission = admission
        self._user_ids = user_ids
        self._waitlist = waitlist
        self._pod_manager = pod_manager
        self._pods = warm_pods
        self._nodes = nodes
        self._settings = settings
        self._is_restoring = is_restoring
        self._images = LatestImages()
        self._pools: dict[str, list[Pool]] = {}
        self._paused_until: dict[str, float] = {}  # No pod is made or given up in the namespace before then.
        warm_pods.listeners.append(self.wake)
        waitlist.listeners.append(self.wake)
        cache.classes.listeners.append(lambda *_: self.wake_all())
        cache.pods.listeners.append(self._on_pod)
        cache.policies.listeners.append(self._on_policy)
        cache.quotas.listeners.append(self._on_quota)
        cache.limit_ranges.listeners.append(lambda _old, new, _is_gone: self.wake(new["metadata"]["namespace"]))
        metrics.Computed(self._gauges)

    def of(self, namespace: str, class_name: str) -> list[Pool]:
        return [each for each in self._pools.get(namespace, ()) if each.sandbox_class.metadata.name == class_name]

    def wake(self, namespace: str) -> None:
        if namespace in self._pools or self._pods.of(namespace):
            self.queue.add(namespace)

    def wake_all(self) -> None:
        wanted = (namespace for each in self._cache.classes for namespace in _pool_namespaces(each))
        for namespace in {*wanted, *self._pools, *self._pods.namespaces()}:
            self.queue.add(namespace)

    def note_demand(self, namespace: str, pool: Pool) -> None:
        pool.demand.note(now := time.monotonic())
        if pool.sizing.size(pool.demand, now) > pool.size:
            self.delay_refill(namespace)
            self.wake(namespace)

    def delay_refill(self, namespace: str) -> None:
        self._pause(namespace, _REFILL_SECONDS)

    def unreserve(self, pod: WarmPod) -> None:
        """Puts a pod back after a failed adoption or deletion, unless it has left the pool meanwhile."""
        if pod in self._pods.of(pod.namespace):
            pod.is_reserved = False
            self._pods.proofs.add(pod)
        self.wake(pod.namespace)

    def taint_all(self) -> None:
        for pod in self._pods.all():
            pod.is_tainted = True
        self.wake_all()

    def _on_pod(self, _old: Manifest | None, pod: Manifest, _is_gone: bool) -> None:
        if self._images.note(pod):
            for each in self._pods.all():
                each.is_tainted |= self._images.is_outdated(each.manifest)
            self.wake_all()

    def _on_policy(self, _old: Manifest | None, policy: Manifest, _is_gone: bool) -> None:
        self._paused_until.pop(namespace := policy["metadata"]["namespace"], None)  # Each change gets the whole pause.
        self._pause(namespace, _POLICY_SECONDS)
        self.wake(namespace)

    def _on_quota(self, _old: Manifest | None, quota: Manifest, _is_gone: bool) -> None:
        namespace = quota["metadata"]["namespace"]
        if _wait_for_quota(self._pools.get(namespace, ())):
            self.wake(namespace)

    def _pause(self, namespace: str, seconds: float) -> None:
        """A pause that is running is not extended, or steady use would keep a pool from ever refilling."""
        if namespace in self._pools:
            self._paused_until.setdefault(namespace, time.monotonic() + seconds)

    async def _reconcile(self, namespace: str) -> float | None:
        await self._cache.synced.wait()
        if (pause := self._paused_until.get(namespace, 0) - time.monotonic()) > 0:
            return pause
        if pause > -_RESTORE_SECONDS and self._is_restoring(namespace):
            return _REFILL_SECONDS
        self._paused_until.pop(namespace, None)
        entries = self._entries(namespace)
        found = await self._api.find(NAMESPACES.path(name=namespace)) if entries else None
        home = Metadata.model_validate(found["metadata"]) if found else None
        self._pools[namespace] = wanted = self._plan(entries, home) if home and not home.deletion_timestamp else []
        for pod in self._sort_into_pools(namespace, wanted):
            await self._discard(pod)
        if not (home and wanted):
            del self._pools[namespace]
            self._paused_until.pop(namespace, None)
            return _NAMESPACE_RETRY_SECONDS if entries else None
        if self._waitlist.needs_room(namespace):
            return await self._give_way(namespace, wanted)
        return await self._fill(wanted, home)

    def _entries(self, namespace: str) -> list[tuple[SandboxClass, WarmPool]]:
        if self._settings.uninstalling or namespace not in (self._settings.namespaces or [namespace]):
            return []
        listing = (each for each in self._cache.classes if namespace in _pool_namespaces(each))
        classes = (each for each in map(_parse_class, listing) if each and not each.metadata.deletion_timestamp)
        return [(each, pool) for each in classes for pool in each.spec.warm_pools or () if pool.namespace == namespace]

    def _plan(self, entries: list[tuple[SandboxClass, WarmPool]], home: Metadata) -> list[Pool]:
        """Entries of a class that come to the same pod, or to the same refusal, are one pool."""
        planned: dict[tuple[str, str], Pool] = {}
        image, bounds = self._settings.runner_image, tightest_bounds(self._cache.limit_ranges.in_namespace(home.name))
        for sandbox_class, entry in entries:
            pool = Pool(sandbox_class, self._keyring.current)
            try:
                pool.plan = warm_pools.template(sandbox_class, entry, home, image, pool.keys.id, bounds)
                pool.shape = shape_of(pool.plan)
            except TerminalError as refusal:
                pool.error = refusal.with_traceback(None)
            planned.setdefault((sandbox_class.metadata.name, pool.trouble or pool.shape), pool).entries.append(entry)
        earlier = {each.shape: each for each in self._pools.get(home.name, ())}
        for pool in planned.values():
            if same := earlier.get(pool.shape):
                pool.demand, pool.quiet_until = same.demand, same.quiet_until
                if (same.plan, same.keys) == (pool.plan, pool.keys):
                    pool.plan = same.plan  # By this, its pods' blueprints are known to be up to date.
            pool.size = pool.sizing.size(pool.demand, time.monotonic())
        return list(planned.values())

    def _sort_into_pools(self, namespace: str, wanted: list[Pool]) -> list[WarmPod]:
        """Puts each pod into its pool, and returns those that must go."""
        by_shape, surplus = {pool.shape: pool for pool in wanted}, []
        waiting = [each for each in self._pods.of(namespace) if each.is_waiting]
        for pod in sorted(waiting, key=lambda each: not each.is_ready):
            pool = by_shape.get(pod.shape)
            if pool is None or len(pool.pods) >= pool.size or self._is_unusable(pod, pool):
                surplus.append(pod)
                continue
            pool.pods.append(pod)
            if pod.blueprint is None:
                self._pods.proofs.add(pod)
            if pod.blueprint is None or pod.blueprint.template is not pool.plan:
                pod.blueprint = self._blueprint(pool, pod.name, pod.user_id)
        return surplus

    def _is_unusable(self, pod: WarmPod, pool: Pool) -> bool:
        pod.is_tainted |= self._admission.is_out_of_force or self._images.is_outdated(pod.manifest)
        if pod.is_tainted or pool.is_too_old(pod) or (pod.proof and pod_status.termination(pod.manifest)):
            return True
        if self._nodes.fault(pod.node):  # It was scheduled there in spite of the fault, or this leader is new.
            return pod.age > _REPLACE_SECONDS
        return isinstance(pod.problem, TerminalError) and time.monotonic() - pod.problem_since > _REPLACE_SECONDS

    async def _give_way(self, namespace: str, pools: list[Pool]) -> float | None:
        """Gives up one pod for work that waits for quota. The pools refill once nothing waits."""
        for pool in pools:
            pool.held_back = "It gives way to work that waits for the namespace's quota."
        if (pod := pod_to_give_up(pools)) is None:
            return None
        if self._waitlist.is_quota_still_full(namespace):
            self._pause(namespace, _GIVE_WAY_SECONDS)
            await self._discard(pod)
        return _GIVE_WAY_SECONDS

    async def _fill(self, pools: list[Pool], home: Metadata) -> float:
        revision, planned = self._cache.quotas.revision(home.name), [pool for pool in pools if pool.plan]
        for pool in planned:
            with _noting_error(pool):
                if problem := self._admission.problem:
                    raise Requeue(Reason.ADMISSION_POLICY_MISSING, f"It needs the admission policy, and {problem}.")
                if pool.trouble:  # Its pods may be waiting for our own policy.
                    await self._pod_manager.prepare_namespace(home.name)
        for pool in refill_order(planned):
            if self._waitlist.is_busy(home.name):
                pool.held_back = "It refills once the nodes are less busy starting this namespace's pods."
                continue
            with _noting_error(pool):
                await self._add_pod(pool, home)
        if _wait_for_quota(pools) and self._cache.quotas.revision(home.name) != revision:
            return 0
        for pool in pools:
            log_trouble(pool, home.name, time.monotonic())
        return min(_REFILL_SECONDS if pool.held_back else pool.seconds_to_next_look for pool in pools)

    async def _add_pod(self, pool: Pool, home: Metadata) -> None:
        name = f"{names.WARM_POD_PREFIX}{secrets.token_hex(6)}"
        try:
            wanted = self._blueprint(pool, name, self._user_ids.reserve(name, home.annotations)).pod
            await self._pod_manager.create(avoiding(wanted, self._nodes.suspects()))
        finally:
            self._user_ids.release(name)

    def _blueprint(self, pool: Pool, name: str, user_id: int) -> Blueprint:
        assert pool.plan
        plan = in_pod(pool.plan, name, user_id)
        hashes = pool.keys.hashes(plan.owner.metadata.namespace, name)
        pod = build_warm_pod(
            plan, pool.sandbox_class, hashes, self._settings.priority_class, self._settings.runner_pull_policy
        )
        return Blueprint(pool.plan, plan, pod, pool.keys)

    async def _discard(self, pod: WarmPod) -> None:
        """Deletes a pod only in the version that was last seen, and so never one that has been adopted."""
        if not pod.is_waiting:
            return
        metadata, pod.is_reserved, is_deleted = pod.manifest["metadata"], True, False
        try:
            path = PODS.path(pod.namespace, pod.name)
            is_deleted = await self._api.delete(path, metadata["uid"], metadata["resourceVersion"])
        finally:
            if not is_deleted:
                self.unreserve(pod)

    def _gauges(self) -> Iterable[Metric]:
        labels = ["tenant", "class"]
        wanted = GaugeMetricFamily("witnessbox_warm_pods_wanted", "The size of the warm pools.", labels=labels)
        ready = GaugeMetricFamily("witnessbox_warm_pods_ready", "Their pods that can be taken.", labels=labels)
        keys = {
            (namespace, each.sandbox_class.metadata.name) for namespace, pools in self._pools.items() for each in pools
        }
        for namespace, name in keys:
            same = self.of(namespace, name)
            wanted.add_metric([namespace, name], sum(pool.size for pool in same))
            ready.add_metric([namespace, name], sum(pool.offers(pod) for pool in same for pod in pool.pods))
        return [wanted, ready]


@contextmanager
def _noting_error(pool: Pool) -> Iterator[None]:
    try:
        yield
    except ReconcileError as error:
        pool.error = error.with_traceback(None)


def log_trouble(pool: Pool, namespace: str, now: float) -> None:
    """Logs at most once a minute, as a pool may try again every second."""
    if pool.trouble and now >= pool.quiet_until:
        log.warning("The pool of %s in %s is not full: %s", pool.sandbox_class.metadata.name, namespace, pool.trouble)
        pool.quiet_until = now + _WARNING_SECONDS


def _wait_for_quota(pools: Iterable[Pool]) -> bool:
    return any(isinstance(pool.error, QuotaWait) for pool in pools)


def _pool_namespaces(sandbox_class: Manifest) -> list[str]:
    return [entry["namespace"] for entry in sandbox_class.get("spec", {}).get("warmPools", ())]


def _parse_class(manifest: Manifest) -> SandboxClass | None:
    try:
        return SandboxClass.model_validate(manifest)
    except ValidationError as error:  # A later version's CRD may admit more. That must not stop the other classes.
        log.warning("The class %s cannot be read, and gets no pool: %s", manifest["metadata"]["name"], error)
        return None
