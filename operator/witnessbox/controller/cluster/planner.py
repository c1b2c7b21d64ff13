"""Gathers what a plan needs from the cluster, and gives each pod a user id of its own."""

import asyncio
from collections.abc import Mapping

from witnessbox.api import names
from witnessbox.api.audit_record import AuditRecord
from witnessbox.api.evidence import Replay
from witnessbox.api.owner import Owner
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_class import SandboxClass
from witnessbox.api.sandbox_snapshot import SandboxSnapshot
from witnessbox.api.snapshot_origin import StartingSnapshot
from witnessbox.api.status import FrozenPlan, LimitRangeBound
from witnessbox.api.witness_run import ResolvedCheck, WitnessRun
from witnessbox.controller.runtime.cache import Cache
from witnessbox.controller.settings import Settings
from witnessbox.kube.api import Api
from witnessbox.kube.checks import checks_in
from witnessbox.kube.kinds import NAMESPACES, ours
from witnessbox.kube.records import newest_record
from witnessbox.policy.audit import deferrals
from witnessbox.policy.checks.definition import Check, refuse_if_reserved
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle import required_checks
from witnessbox.policy.lifecycle.quota import has_shared_quota
from witnessbox.policy.planning.class_limits import check_requester
from witnessbox.policy.planning.freezing import freeze
from witnessbox.policy.planning.inheritance import starting_snapshot
from witnessbox.policy.planning.limit_ranges import tightest_bounds
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.policy.planning.uids import choose_uid, parse_range
from witnessbox.wire.messages.gateway import Offer


class UserIds:
    """The user ids in use: those in the cache, and those that were chosen and have not been stored yet."""

    def __init__(self, cache: Cache, settings: Settings) -> None:
        self._cache = cache
        self._range = parse_range(settings.uid_range) or range(0)
        self._reserved: dict[str, int] = {}

    def __contains__(self, uid: object) -> bool:
        return uid in self._reserved.values() or (isinstance(uid, int) and self._cache.is_uid_in_use(uid))

    def reserve(self, holder: str, namespace_annotations: Mapping[str, str]) -> int:
        """Chooses a free id for a resource's uid or a warm pod's name. Raises Requeue if there is none."""
        self.release(holder)
        self._reserved[holder] = choose_uid(holder, namespace_annotations, self._range, self)
        return self._reserved[holder]

    def release(self, holder: str) -> None:
        """Ends a reservation, once the plan or the pod has been stored or has been given up."""
        self._reserved.pop(holder, None)


class Planner:
    def __init__(self, api: Api, cache: Cache, settings: Settings) -> None:
        self._api = api
        self._cache = cache
        self._runner_image = settings.runner_image

    async def draft(self, owner: Owner, key_id: str, offer: Offer | None) -> tuple[FrozenPlan, Mapping[str, str]]:
        """Returns a plan that lacks only its user id, and the namespace's annotations, which may limit that id.

        The class is read from the API server and not from the cache, so that an edit to it applies to the very next
        resource.
        """
        spec, home = SpecView.of(owner), NAMESPACES.path(name=owner.metadata.namespace)
        sandbox_class, namespace = await asyncio.gather(self._class_of(spec), self._api.get(home))
        check_requester(owner, sandbox_class)
        replay = await self._replay(owner.metadata.namespace, spec.replay_of) if spec.replay_of else None
        labels, bounds = namespace["metadata"].get("labels", {}), self.bounds_in(owner.metadata.namespace)
        is_shared = has_shared_quota(self._cache.quotas.in_namespace(owner.metadata.namespace))
        snapshot = await self._snapshot(owner.metadata.namespace, spec) if spec.from_snapshot else None
        image = self._runner_image
        frozen = freeze(
            owner, sandbox_class, labels, image, 0, bounds, has_shared_quota=is_shared, snapshot=snapshot, offer=offer
        )
        frozen.replay, frozen.key_id = replay, key_id
        return frozen, namespace["metadata"].get("annotations", {})

    async def check_of(self, run: WitnessRun) -> ResolvedCheck | None:
        """Returns what the run's check now says. Raises TerminalError also if the run claims a check's criterion."""
        namespace, reference = run.metadata.namespace, run.spec.check
        checks = await checks_in(self._api, namespace) if reference or run.spec.dod else []
        if run.spec.dod:
            refuse_if_reserved(run.spec.dod, checks)
        if reference is None:
            return None
        change = None
        if reference.change_of:
            change = required_checks.change_for(run, await self.sandbox(namespace, reference.change_of))
        return Check.named(reference.name, checks).resolve(run.spec, change)

    async def sandbox(self, namespace: str, name: str) -> Sandbox | None:
        found = await self._api.find(ours(Sandbox.plural).path(namespace, name))
        return Sandbox.model_validate(found) if found else None

    def bounds_in(self, namespace: str) -> list[LimitRangeBound]:
        return tightest_bounds(self._cache.limit_ranges.in_namespace(namespace))

    async def _replay(self, namespace: str, name: str) -> Replay | None:
        found = await newest_record(self._api, namespace, name, f"{names.LEDGER_LABEL}=defers")
        return deferrals.to_replay(name, AuditRecord.model_validate(found) if found else None)

    async def _snapshot(self, namespace: str, spec: SpecView) -> StartingSnapshot:
        found = await self._api.find(self._cache.snapshots.kind.path(namespace, spec.from_snapshot))
        return starting_snapshot(spec, namespace, SandboxSnapshot.model_validate(found) if found else None)

    async def _class_of(self, spec: SpecView) -> SandboxClass:
        found = await self._api.find(ours(SandboxClass.plural).path(name=spec.class_name))
        if found is None:
            raise TerminalError(
                Reason.CLASS_NOT_FOUND,
                f'{spec.field}.sandboxClassName: there is no class "{spec.class_name}". '
                "`kubectl get sandboxclasses` lists those that exist.",
            )
        return SandboxClass.model_validate(found)
