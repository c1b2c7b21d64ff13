"""What the operator holds for a resource between reconciles. A restart loses it, and nothing depends on keeping it."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from witnessbox.api.instance import Instance
from witnessbox.controller.audit.trail import AuditTrail
from witnessbox.controller.pod.grants import GatewayRegistration
from witnessbox.controller.pod.instance import PodInstance
from witnessbox.controller.pod.output_upload import OutputUpload
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.controller.workload.services import Services
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle.instance_id import InstanceId
from witnessbox.serving import wet_runs


class ReconcileState:
    def __init__(self, ref: ObjectRef, services: Services, enqueue: Callable[[ObjectRef], None]) -> None:
        self.ref = ref
        self.lock = asyncio.Lock()  # Held by whoever reads the resource in order to write its status.
        self.first_seen = datetime.now(UTC)
        self.ended_at: datetime | None = None
        self.version: str | None = None  # The resourceVersion last reconciled. None after a failed reconcile.
        self.has_changed = False  # Something else changed since the running reconcile last observed.
        self.terminations: dict[str, TerminalError] = {}  # By pod name. A deleted pod takes its cause with it.
        self.deleted_pods: set[str] = set()
        self.awaited_snapshot: str | None = None  # The uid of the one for snapshotOnEnd, or "" if it is not waited for.
        self.log_subject = wet_runs.Subject()
        wet_runs.SUBJECT.set(self.log_subject)  # The trail and the registration pass it on to their own loops.
        self._enqueue = partial(enqueue, ref)
        self._grant_queue = services.grant_queue
        self.trail = AuditTrail(
            ref, services.api, services.gateways, services.store, services.archiver.add, services.audit_queue, self.wake
        )
        self.upload = OutputUpload(ref, self.trail.space, self.wake)
        self.instance = self._new_instance(ordinal=0)

    def wake(self) -> None:
        """Asks for a reconcile, unless the one that is running will still observe the change."""
        if self.lock.locked():
            self.has_changed = True
        else:
            self._enqueue()

    async def forget_pod(self) -> None:
        """Drops all that is known of a pod that never reached status, so that the next one is proven anew."""
        self.instance.cancel_tasks()
        await self.instance.registration.stop()
        self.instance = self._new_instance(self.instance.id.ordinal)

    async def follow_instance(self, named: Instance | None) -> None:
        """Drops all that is known of an instance other than the one that status names."""
        if (ordinal := named.ordinal if named else 0) != self.instance.id.ordinal:
            self.close()
            self.upload.cancel()
            await self.instance.registration.stop()
            self.trail.drop_instance(self.instance.id.ordinal)
            self.terminations.clear()
            self.instance = self._new_instance(ordinal)
            self.upload = OutputUpload(self.ref, self.trail.space, self.wake, ordinal)
        self.instance.restarts = named.restarts if named else 0

    def close(self) -> None:
        self.instance.cancel_tasks()
        self.trail.stop_listening()

    def _new_instance(self, ordinal: int) -> PodInstance:
        identity = InstanceId(self.ref.uid, ordinal)
        registration = GatewayRegistration(self.ref, identity.sandbox_id, self._grant_queue, self.wake)
        self.trail.add_instance(instance := PodInstance(identity, registration, self.wake))
        return instance
