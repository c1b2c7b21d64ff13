"""One operator process: it wires the parts together, stands by until it holds the Lease, and then leads."""

import asyncio
from collections.abc import Coroutine, Iterable, Iterator
from contextlib import aclosing
from datetime import datetime
from typing import Any

from witnessbox.api import names
from witnessbox.api.instance import SuspensionStage
from witnessbox.api.owner import OWNER_KINDS
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_class import SandboxClass
from witnessbox.api.status import Phase
from witnessbox.controller import metrics, uninstall
from witnessbox.controller.approval.reconciler import ApprovalReconciler
from witnessbox.controller.approval.required_checks import RequiredChecks
from witnessbox.controller.archive.archiver import Archiver
from witnessbox.controller.archive.signing_keys import SigningKeys
from witnessbox.controller.archive.tokens import TokenIssuer
from witnessbox.controller.audit.retention import RecordRetention
from witnessbox.controller.audit.trail import audit_queue
from witnessbox.controller.check.reconciler import CheckReconciler
from witnessbox.controller.check.run_creator import RunCreator
from witnessbox.controller.cluster import secondary_install
from witnessbox.controller.cluster.admission_policy import AdmissionPolicy
from witnessbox.controller.cluster.cluster_info import ClusterInfo
from witnessbox.controller.cluster.gateway_endpoints import Gateways
from witnessbox.controller.cluster.namespaces import Namespaces
from witnessbox.controller.cluster.node_health import NodeHealth
from witnessbox.controller.cluster.planner import Planner, UserIds
from witnessbox.controller.cluster.starting_pods import StartingPods
from witnessbox.controller.cluster.store_client import StoreClient
from witnessbox.controller.cluster.waitlist import Waitlist
from witnessbox.controller.kopf_handlers import KopfHandlers
from witnessbox.controller.pod.controls import NodeControls
from witnessbox.controller.pod.grants import grant_queue
from witnessbox.controller.pod.manager import PodManager
from witnessbox.controller.pool.adoption import Adoption
from witnessbox.controller.pool.pods import WarmPods
from witnessbox.controller.pool.reconciler import PoolReconciler
from witnessbox.controller.runtime.cache import Cache
from witnessbox.controller.runtime.events import Events
from witnessbox.controller.runtime.leader_election import LeaderElection
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.controller.runtime.workqueue import WorkQueue
from witnessbox.controller.settings import Settings
from witnessbox.controller.snapshot.reconciler import SnapshotReconciler
from witnessbox.controller.snapshot.sweeper import Sweeper
from witnessbox.controller.snapshot.vault import Vault
from witnessbox.controller.workload.event_router import EventRouter
from witnessbox.controller.workload.reconciler import Reconciler
from witnessbox.controller.workload.services import Services
from witnessbox.controller.workload.ttl_after_finished import RetiredResources
from witnessbox.kube.api import Api
from witnessbox.kube.kinds import ours
from witnessbox.serving.keys import Keyring
from witnessbox.serving.startup import eventually
from witnessbox.serving.store_access import StoreConnection


class Manager:
    """A standby holds all that a leader needs, and watches no tenant's resources."""

    def __init__(
        self,
        api: Api,
        keyring: Keyring,
        signing_keys: SigningKeys,
        gateway_address: str,
        settings: Settings,
        ready: asyncio.Event,
    ) -> None:
        self._api = api
        self._keyring = keyring
        self._signing_keys = signing_keys
        self._settings = settings
        self._ready = ready
        self._has_role = False  # It is known to be the leader or a standby.
        self._tasks: list[asyncio.Task[None]] = []
        # The Lease has a connection of its own, so that a renewal never waits behind other requests.
        self._lease_api = Api(api.credentials)
        self._election = LeaderElection(self._lease_api, settings.namespace, settings.pod_name)
        self._gateways = Gateways(api, keyring, settings.namespace, gateway_address, settings.ca_bundle())
        self._admission = AdmissionPolicy(api, settings.namespace, self._on_admission)
        self._cluster = ClusterInfo(api, settings)
        self._store_connection = StoreConnection(api, settings.namespace)
        self._store = StoreClient(api, self._store_connection, keyring, is_durable=settings.store_is_durable)
        self._archiver = Archiver(api, self._store, signing_keys, self._cluster, settings)
        self._tokens = TokenIssuer(api, self._store, keyring, self._gateways.service, settings)
        self._cache = Cache()
        self._nodes = NodeHealth()
        self._handlers = KopfHandlers(api, self._cache, settings)
        self._build_reconcilers()
        metrics.watch_phases(self._phases)
        metrics.watch_live(self._live)
        metrics.watch_suspended(self._suspended)
        metrics.watch_teardowns(self._teardowns)

    def _build_reconcilers(self) -> None:
        api, cache, settings = self._api, self._cache, self._settings
        workloads: WorkQueue[ObjectRef] = WorkQueue(
            "workloads",
            lambda ref: reconciler.reconcile(ref),
            lambda ref: ref.namespace,
            is_urgent=lambda ref: ref.uid in cache.pods_by_owner,  # Work that is under way goes before new work.
        )
        self._router = router = EventRouter(cache, workloads.add)
        self._nodes.listeners.append(router.on_node)
        self._store.on_audit_room.append(router.on_audit_room)
        events, namespaces, controls = Events(api), Namespaces(api, cache, settings), NodeControls()
        user_ids = UserIds(cache, settings)
        waitlist = Waitlist(cache, StartingPods(cache, self._nodes.cores), router.wake)
        pods = PodManager(api, cache, namespaces, settings)
        warm_pods = WarmPods(cache, namespaces, self._nodes, self._gateways, controls, settings)
        vault = Vault(self._store)
        self._pools = PoolReconciler(
            api=api,
            cache=cache,
            keyring=self._keyring,
            admission=self._admission,
            user_ids=user_ids,
            waitlist=waitlist,
            pod_manager=pods,
            warm_pods=warm_pods,
            nodes=self._nodes,
            settings=settings,
            is_restoring=vault.is_restoring,
        )
        self._sweeper = Sweeper(api, cache, vault)
        self._snapshots = SnapshotReconciler(api, cache, events, self._keyring, vault)
        services = Services(
            settings=settings,
            api=api,
            cache=cache,
            events=events,
            keyring=self._keyring,
            gateways=self._gateways,
            store=self._store,
            vault=vault,
            archiver=self._archiver,
            admission=self._admission,
            cluster_info=self._cluster,
            namespaces=namespaces,
            nodes=self._nodes,
            planner=Planner(api, cache, settings),
            user_ids=user_ids,
            waitlist=waitlist,
            pods=pods,
            controls=controls,
            adoption=Adoption(api, cache, self._pools, warm_pods, pods),
            audit_queue=audit_queue(lambda ref: reconciler.publish_audit(ref)),
            grant_queue=grant_queue(),
        )
        reconciler: Reconciler = Reconciler(services, router)
        self._retention = RecordRetention(
            api, self._store, self._archiver, self._tokens, settings, router.on_open_record
        )
        self._retired = RetiredResources(api, settings.namespaces, workloads.add)
        approvals = ApprovalReconciler(api, cache, events, self._admission)
        runs = RunCreator(api)
        checks = CheckReconciler(api, cache, events, self._retention, runs, settings.runner_image)
        self._queues: Iterable[WorkQueue[Any]] = (
            workloads,
            services.audit_queue,
            services.grant_queue,
            approvals.queue,
            RequiredChecks(api, cache, events, runs).queue,
            checks.queue,
            self._snapshots.queue,
            self._sweeper.queue,
            self._pools.queue,
            warm_pods.proofs,
            self._retention.pruning,
            self._archiver.queue,
            self._tokens.queue,
            self._retired.deletions,
            self._admission.checks,
        )

    async def run(self) -> None:
        api, settings = self._api, self._settings
        async with self._lease_api, aclosing(self._store_connection), asyncio.TaskGroup() as group:

            def start(*jobs: Coroutine[None, None, None]) -> None:
                self._tasks += map(group.create_task, jobs)

            try:
                gateways_known = asyncio.Event()
                start(self._gateways.follow(self._router.on_gateways, gateways_known.set), self._admission.follow())
                start(self._keyring.follow(api, settings.namespace, self._on_keys), self._store.follow())
                start(self._gateways.follow_offer(self._router.wake_all))
                if settings.is_secondary:
                    start(secondary_install.stop_at_overlap(api))
                await gateways_known.wait()  # A record that was sealed before that would miss their events.
                # Tried before the process counts as ready, so that an upgrade to a class that is refused fails.
                await eventually("apply the default class", lambda: _apply_default_class(api.dry_run(), settings))
                await self._election.acquire(self._take_role)
                await eventually("apply the default class", lambda: _apply_default_class(api, settings))
                self._take_role()
                start(self._handlers.check_watches(), self._nodes.follow(api), self._follow_finished_work())
                start(self._signing_keys.follow(self._archiver.resign_indexes), self._tokens.follow())
                if settings.uninstalling:
                    start(self._end_when_empty())
                await self._handlers.run(self._stop)
            finally:
                await self._stop()

    async def _follow_finished_work(self) -> None:
        await self._cache.synced.wait()  # These listings can be long, and would delay the live work.
        retired = map(self._retired.follow, OWNER_KINDS)
        stored = self._archiver.keep_indexes_signed(), self._sweeper.follow()
        await asyncio.gather(self._retention.follow(), *stored, *retired)

    async def _end_when_empty(self) -> None:
        await uninstall.await_last_sandbox(self._api, self._settings)
        self._handlers.must_stop.set()

    async def _stop(self) -> None:
        await self._archiver.drain()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*(queue.close() for queue in self._queues))
        self._snapshots.cancel()
        for state in self._router.states.values():
            state.close()
            state.upload.cancel()
        await self._election.release()

    def _take_role(self) -> None:
        if not self._has_role:
            self._has_role = True
            self._on_admission()

    def _on_admission(self) -> None:
        (self._ready.set if self._has_role and not self._admission.problem else self._ready.clear)()
        if self._admission.is_out_of_force:
            self._pools.taint_all()  # A tenant could have entered any of them.
        self._wake_all()

    def _on_keys(self) -> None:
        self._tokens.check_all()
        self._wake_all()

    def _wake_all(self) -> None:
        self._router.wake_all()
        self._pools.wake_all()

    def _phases(self) -> Iterator[tuple[str, str]]:
        """Yields the kind and the phase of each resource, live or retired."""
        for kind, owners in self._cache.owners.items():
            live = {each["metadata"]["uid"]: each.get("status", {}).get("phase") or Phase.PENDING for each in owners}
            yield from ((kind.kind, phase) for phase in (self._retired.phases[kind] | live).values())

    def _live(self) -> Iterator[tuple[str, str, str]]:
        """Yields the namespace, the kind and the phase of each resource that is not retired."""
        for kind, owners in self._cache.owners.items():
            for each in owners:
                yield each["metadata"]["namespace"], kind.kind, each.get("status", {}).get("phase") or Phase.PENDING

    def _suspended(self) -> Iterator[str]:
        """Yields the namespace of each Sandbox that is suspended."""
        for each in self._cache.owners[Sandbox]:
            if each.get("status", {}).get("suspension", {}).get("stage") == SuspensionStage.STOPPED:
                yield each["metadata"]["namespace"]

    def _teardowns(self) -> Iterator[tuple[str, datetime]]:
        """Yields the namespace and the start of each unfinished teardown."""
        return ((ref.namespace, state.ended_at) for ref, state in self._router.states.items() if state.ended_at)


async def _apply_default_class(api: Api, settings: Settings) -> None:
    """A chart cannot hold both a CRD that it upgrades and an object of that kind, so the operator brings this one."""
    if settings.default_class is not None:
        manifest = {
            "apiVersion": names.API_VERSION,
            "kind": SandboxClass.kind,
            "metadata": {"name": names.DEFAULT_CLASS, "labels": names.MANAGED_BY},
            "spec": settings.default_class,
        }
        await api.apply(ours(SandboxClass.plural).path(name=names.DEFAULT_CLASS), manifest)
