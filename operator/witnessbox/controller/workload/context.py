"""What one reconcile of one resource knows. It is thrown away when that reconcile ends."""

from dataclasses import dataclass, field
from functools import cached_property

from witnessbox.api.owner import Owner
from witnessbox.api.sandbox import Sandbox
from witnessbox.controller.pod.instance import PodInstance
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.controller.workload.services import Services
from witnessbox.controller.workload.state import ReconcileState
from witnessbox.controller.workload.status_writer import StatusWriter
from witnessbox.kube.api import Manifest
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle.observed import Work
from witnessbox.policy.lifecycle.workload import Workload, workload_of
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.pod_name import pod_name
from witnessbox.serving.keys import Keys
from witnessbox.wire.messages.core import Proxy, ProxyScope


@dataclass
class Context:
    """The properties that assert are for actions, which `next_action` asks for only when the thing exists."""

    services: Services
    state: ReconcileState
    stored: StatusWriter | None  # None if the resource is gone.
    error: Requeue | TerminalError | None = None  # Raised by the previous action.
    are_policies_confirmed: bool = False
    removal: Work = Work.DUE
    pod: Manifest | None = None  # As last observed.
    looked_up: dict[str, Manifest | None] = field(default_factory=dict)  # Pods that the API server was asked for.
    read_back: tuple[Manifest, TerminalError | None] | None = None  # The pod that was last checked, and the result.
    quota_revision: int = 0  # At the start of an attempt to make the pod.

    @property
    def ref(self) -> ObjectRef:
        return self.state.ref

    @property
    def instance(self) -> PodInstance:
        return self.state.instance

    @property
    def writer(self) -> StatusWriter:
        assert self.stored
        return self.stored

    @property
    def owner(self) -> Owner:
        return self.writer.owner

    @property
    def workload(self) -> Workload:
        return workload_of(self.owner)

    @cached_property
    def plan(self) -> Plan:
        assert self.owner.status.plan
        return Plan.of(self.owner, self.owner.status.plan)

    @property
    def keys(self) -> Keys:
        keys = self.services.keyring.for_plan(self.plan.frozen)
        assert keys
        return keys

    @property
    def pod_name(self) -> str:
        status, ref = self.owner.status, self.ref
        named = status.pod_name or (status.plan and status.plan.warm_pod)
        return named or pod_name(ref.name, ref.uid, self.instance.id.ordinal)

    @property
    def sandbox(self) -> Sandbox:
        assert isinstance(self.owner, Sandbox)
        return self.owner

    @property
    def live_pod(self) -> Manifest:
        assert self.pod
        return self.pod

    @cached_property
    def wanted_pod(self) -> Manifest:
        """The pod that the plan calls for. It may be used only once warm or cold has been decided."""
        return self.services.pods.wanted(self.ref, self.plan, self.keys)

    def proxy(self, scope: ProxyScope) -> Proxy:
        return self.services.gateways.proxy(self.instance.id.sandbox_id, scope, self.keys)

    def forget_plan(self) -> None:
        """Has `plan` and `wanted_pod` built again, after a change to the plan in status."""
        for name in ("plan", "wanted_pod"):
            vars(self).pop(name, None)

    async def follow_instance(self) -> None:
        """Goes on with the instance that status names now, of whose pod nothing is known."""
        await self.state.follow_instance(self.owner.status.instance)
        self.removal, self.pod, self.read_back, self.are_policies_confirmed = Work.DUE, None, None, False
        self.forget_plan()
