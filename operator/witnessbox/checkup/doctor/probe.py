"""Creates one real Sandbox, uploads a workspace, runs a command and deletes it. The checks read how far it got."""

import asyncio
import io
import shlex
import tarfile
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from witnessbox.api.audit_record import AuditRecord
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox, SandboxStatus
from witnessbox.api.sandbox_class import Limits, SandboxClassSpec
from witnessbox.api.status import ConditionType, FrozenPlan
from witnessbox.checkup.manifests import resource
from witnessbox.checkup.waiting import poll
from witnessbox.client.errors import ClusterError, SandboxEnded, WitnessboxError, error_for, translated
from witnessbox.client.models import CommandResult
from witnessbox.client.sandboxes.sandbox import AsyncSandbox
from witnessbox.client.transport.connection import Connection
from witnessbox.client.transport.resource_handle import ResourceHandle
from witnessbox.client.workspace.upload import upload_archive, waits_for_upload
from witnessbox.kube.api import Manifest
from witnessbox.kube.kinds import PODS, ours
from witnessbox.wire.shared.pod_layout import WORK

T = TypeVar("T")

_RESPONSE_SECONDS = 20  # The limit for steps that a healthy server completes at once.
# A Sandbox normally waits until these clear. The doctor reports them at once.
_BLOCKING_REASONS = (
    Reason.ADMISSION_POLICY_MISSING,
    Reason.AUDIT_UNAVAILABLE,
    Reason.GATEWAY_UNAVAILABLE,
    Reason.IMAGE_PULL_FAILED,
    Reason.QUOTA_EXCEEDED,
)
_FOLDER = "witnessbox-doctor"
_FILE = f"{_FOLDER}/uploaded.txt"
_CONTENT = b"Uploaded by witnessbox doctor.\n"


def further_image(plan: FrozenPlan) -> str | None:
    """An image for a second probe, if the first ran in the runner image and the class lists another by its full name.

    A pod with any other image has an init container, which a LimitRange or a webhook may treat differently.
    """
    if plan.image != plan.runner_image:
        return None
    listed = (SandboxClassSpec.model_validate(plan.sandbox_class).limits or Limits()).images or ()
    return next((each for each in listed if each != plan.image and set(each).isdisjoint("*?[")), None)


@dataclass
class TrialRun:
    command: Sequence[str]
    """Empty to run none."""
    timeout_seconds: float
    image: str | None = None
    """None for the class's default."""
    name: str | None = None
    status: SandboxStatus | None = None
    """None if no operator reconciled the Sandbox."""
    pod: Manifest | None = None
    """None if there was none, or the caller may not read it."""
    record: Manifest | None = None
    has_gateway_failed: bool = False
    has_round_trip: bool = False
    result: CommandResult[str] | None = None
    is_gone: bool = False
    error: WitnessboxError | None = None

    @property
    def sandbox_class(self) -> SandboxClassSpec | None:
        plan = self.status and self.status.plan
        return SandboxClassSpec.model_validate(plan.sandbox_class) if plan else None

    def stopped_at(self, reason: Reason) -> bool:
        return self.error is not None and self.error.reason == reason

    async def run(self, connection: Connection, class_name: str) -> None:
        try:
            handle = await ResourceHandle.create(connection, Sandbox, resource(Sandbox.kind, self._spec(class_name)))
        except WitnessboxError as error:
            self.error = error
            return
        self.name, sandbox = handle.name, AsyncSandbox(handle)
        try:
            await self._start(handle)
            with suppress(WitnessboxError), translated(connection.api.server):
                await self._read_pod(connection)
            await self._use(sandbox)
        except WitnessboxError as error:
            self.error = error
        finally:
            await self._remove(handle, sandbox)
        with suppress(WitnessboxError), translated(connection.api.server):
            await self._read_record(connection)

    def _spec(self, class_name: str) -> Manifest:
        # A writable folder is a subPath mount, which some runtimes lack. It also keeps the probe from adopting a warm
        # pod, so the probe shows what the cluster does to a pod that is made now.
        workspace = {"upload": {}, "writablePaths": [_FOLDER]}
        return {"sandboxClassName": class_name, "workspace": workspace, **({"image": self.image} if self.image else {})}

    async def _start(self, handle: ResourceHandle[Sandbox]) -> None:
        with suppress(TimeoutError, SandboxEnded):
            async with asyncio.timeout(self._response_seconds):
                await handle.until(lambda each: each.status.conditions)
            async with asyncio.timeout(self.timeout_seconds):
                await handle.until(lambda each: waits_for_upload(each) or _is_decided(each))
            if waits_for_upload(handle.resource):
                self.status = handle.resource.status
                await self._through_gateway(upload_archive(handle, iter([_archive()])))
                async with asyncio.timeout(self.timeout_seconds):
                    await handle.until(_is_decided)
        if not (ready := handle.resource.status.condition(ConditionType.READY)):
            raise ClusterError(
                f"No operator took the Sandbox {self.name} in {self._response_seconds:g} s.", Reason.TIMEOUT
            )
        self.status = handle.resource.status
        if not self.status.pod_uid:
            raise error_for(ready.message, ready.reason)

    async def _use(self, sandbox: AsyncSandbox) -> None:
        await self._through_gateway(sandbox.commands.list())
        self.has_round_trip = True
        if await self._through_gateway(sandbox.files.read(f"{WORK}/{_FILE}", text=False)) != _CONTENT:
            raise ClusterError(f"{WORK}/{_FILE} is not as it was uploaded.", Reason.INVALID_WORKSPACE)
        if self.command:
            try:
                async with asyncio.timeout(self.timeout_seconds):
                    self.result = await sandbox.commands.run(self.command)
            except TimeoutError:
                message = f"{shlex.join(self.command)} did not end in {self.timeout_seconds:g} s."
                raise ClusterError(message, Reason.TIMEOUT) from None

    async def _through_gateway(self, request: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(self._response_seconds):
                return await request
        except TimeoutError:
            self.has_gateway_failed = True
            raise ClusterError(f"No answer came in {self._response_seconds:g} s.", Reason.GATEWAY_UNAVAILABLE) from None
        except WitnessboxError as error:
            self.has_gateway_failed = not isinstance(error, SandboxEnded)
            raise

    async def _read_pod(self, connection: Connection) -> None:
        if self.status and self.status.pod_name:
            self.pod = await connection.api.find(PODS.path(connection.namespace, self.status.pod_name))

    async def _remove(self, handle: ResourceHandle[Sandbox], sandbox: AsyncSandbox) -> None:
        """Deletes the Sandbox and waits until it is gone, which its finalizer allows only once the pod is gone."""
        api, task = handle.connection.api, asyncio.current_task()
        with suppress(WitnessboxError), translated(api.server):
            await sandbox.delete()
            if not (task and task.cancelling()):
                self.is_gone = not await poll(lambda: api.find(handle.path), lambda it: not it, self.timeout_seconds)

    async def _read_record(self, connection: Connection) -> None:
        if self.status and self.status.audit:
            self.record = await connection.api.find(
                ours(AuditRecord.plural).path(connection.namespace, self.status.audit.record)
            )

    @property
    def _response_seconds(self) -> float:
        return min(_RESPONSE_SECONDS, self.timeout_seconds)


def _is_decided(sandbox: Sandbox) -> bool:
    ready = sandbox.status.condition(ConditionType.READY)
    return bool(sandbox.status.pod_uid or (ready and ready.reason in _BLOCKING_REASONS))


def _archive() -> bytes:
    packed, member = io.BytesIO(), tarfile.TarInfo(_FILE)
    member.size = len(_CONTENT)
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(_CONTENT))
    return packed.getvalue()
