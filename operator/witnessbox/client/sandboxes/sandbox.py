"""A live Sandbox, for the SDK."""

import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import datetime
from typing import Any, Self

from witnessbox.api.audit_event import AuditEvent
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox, SandboxStatus
from witnessbox.api.status import ConditionType
from witnessbox.client.errors import InputRefused
from witnessbox.client.models import Usage
from witnessbox.client.sandboxes import changes, lives, snapshots
from witnessbox.client.sandboxes.changes import Approval, Change
from witnessbox.client.sandboxes.commands import AsyncCommands
from witnessbox.client.sandboxes.files import AsyncFiles
from witnessbox.client.sandboxes.logs import read_logs
from witnessbox.client.sandboxes.port_forward import AsyncPortForward
from witnessbox.client.sandboxes.snapshots import Snapshot
from witnessbox.client.specs import Duration, Hosts, LocalPath, as_text, in_seconds, spec_fields
from witnessbox.client.transport.resource_handle import ResourceHandle, request_stays
from witnessbox.client.transport.tunnel import TunnelPool
from witnessbox.wire.messages.commands import ReadUsage, Used

_SETTLED = (Reason.RUNNING, Reason.SUSPENDED, Reason.IDLE)


class AsyncSandbox:
    """A live Sandbox. As a context manager, it deletes the Sandbox at the end only if this client created it."""

    def __init__(self, handle: ResourceHandle[Sandbox], *, is_own: bool = False) -> None:
        self._handle = handle
        self._is_own = is_own
        self._tunnels = TunnelPool(handle)
        self.name: str = handle.name
        self.namespace = handle.connection.namespace
        self.commands = AsyncCommands(self._tunnels)
        self.files = AsyncFiles(self._tunnels)

    def __repr__(self) -> str:
        return f"<Sandbox {self.namespace}/{self.name}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await (self.delete() if self._is_own else self._tunnels.close())

    @property
    def status(self) -> SandboxStatus:
        """Its status as last seen, with the fields in snake case."""
        return self._handle.resource.status

    @property
    def manifest(self) -> dict[str, Any]:
        """The whole resource, as last seen."""
        return self._handle.manifest

    @property
    def token(self) -> str | None:
        """The secret that opens this sandbox. After `connect` without a token, it is None until first use."""
        return self._handle.token

    async def refresh(self) -> SandboxStatus:
        """Read its status again."""
        await self._handle.refresh()
        return self.status

    async def wait(self, *, timeout: Duration | None = None) -> SandboxStatus:  # noqa: ASYNC109
        """Wait until its own command or its ttl ends. Raises WaitTimeout after `timeout`, and the sandbox goes on."""
        await self._handle.until_ended(None if timeout is None else in_seconds(timeout))
        return self.status

    async def usage(self) -> Usage:
        """What it uses now of memory, disk, processes and processor time, and its limits."""
        return Usage(**vars(await self._tunnels.ask(ReadUsage(), Used)))

    async def extend(self, by: Duration) -> datetime:
        """Add to its ttl, up to the class's limit. Returns when it now expires."""
        from witnessbox.policy.planning.plan import Plan

        handle = self._handle
        while True:
            resource = await handle.until(lambda resource: resource.status.plan and not resource.status.ended)
            assert resource.status.plan
            plan = Plan.of(resource, resource.status.plan)
            if (ttl := plan.wanted_life + in_seconds(by)) > plan.longest_life:
                room = max(plan.longest_life - plan.wanted_life, 0)
                message = f"The class's limits.ttl leaves room for {room:g} s more. Ask for less, or use another class."
                raise InputRefused(message, Reason.LIMIT_EXCEEDED)
            if await handle.patch({"spec": {"ttl": as_text(ttl)}}, if_unchanged=True):
                return (await self._await_edit()).expires_at or plan.expires_at

    async def update(
        self,
        *,
        egress: Hosts | None = None,
        allowed_commands: Sequence[str] | None = None,
        credentials: Sequence[str] | None = None,
    ) -> None:
        """Replace these lists, and wait until that is in force. Without allow_surface_expansion they only shrink."""
        fields = spec_fields(egress=egress, allowed_commands=allowed_commands, credentials=credentials)
        await self._handle.patch({"spec": fields})
        if withheld := (await self._await_edit()).withheld:
            message = f"The rest is in force, but the sandbox may not have {', '.join(withheld)}. See its class."
            raise InputRefused(message, Reason.LIMIT_EXCEEDED)

    async def snapshot(
        self, name: str | None = None, *, ttl: Duration | None = None, wait: Duration = "20m"
    ) -> Snapshot:
        """Save its files as a SandboxSnapshot, which outlives it. User code is stopped meanwhile, and then goes on."""
        return await snapshots.take(self._handle, name, ttl, in_seconds(wait))

    async def fork(self, count: int = 1, *, wait: Duration = "20m") -> "list[AsyncSandbox]":
        """Start new Sandboxes with its spec and its present files, but not its processes. It goes on."""
        return [AsyncSandbox(each, is_own=True) for each in await lives.fork(self._handle, count, in_seconds(wait))]

    async def suspend(self, *, wait: Duration = "20m") -> None:
        """Save its files and remove its pod, with all processes. Its ttl stands still. If that fails, it goes on."""
        await lives.suspend(self._handle, in_seconds(wait))
        await self._tunnels.close()

    async def resume(self, *, wait: Duration = "20m") -> None:
        """Bring a suspended sandbox back, in a new pod that is proven and has its files. One that runs is left so."""
        await lives.resume(self._handle, in_seconds(wait))

    async def delete(self, *, wait: Duration | None = None) -> None:
        """End it and remove it, with its frozen changes. Its AuditRecord stays.

        With `wait`, return only once its pod is gone and its record is closed. That raises WaitTimeout after so long,
        or ClusterError as soon as its node is known to be down. The deletion goes on in both cases.
        """
        seconds = None if wait is None else in_seconds(wait)
        await self._handle.delete()
        await self._tunnels.close()
        if seconds is not None:
            await self._handle.until_removed(seconds)

    async def port_forward(self, port: int, *, local_port: int = 0, address: str = "127.0.0.1") -> AsyncPortForward:
        """Forward a local port, by default any free one, to a server in the sandbox."""
        return await AsyncPortForward(self._tunnels, port)._listen(address, local_port)

    async def logs(self, *, follow: bool = False) -> AsyncGenerator[str]:
        """Yield the output of the spec's `command`. Once the pod is gone, yield the part that status kept."""
        async with aclosing(read_logs(self._handle, follow=follow)) as texts:
            async for text in texts:
                yield text

    async def events(self) -> list[AuditEvent]:
        """Its audit events so far, also after it is gone. An event takes about a second to be stored."""
        return await self._handle.events()

    async def diff(self, digest: str | None = None, *, message: str | None = None) -> Change:
        """Freeze the staged edits into a change. With a digest, only read that change, which needs no write access.

        `message` is the commit's message, and the change's digest covers it. Default: that of the frozen change.
        """
        if digest is None:
            return await changes.freeze(self._handle, message)
        if message is not None:
            raise InputRefused("A frozen change cannot get another message. Leave the digest out to freeze it anew.")
        await self._handle.refresh()
        return await changes.read(self._handle, digest)

    async def reset(self, *, keep_ignored: bool = False) -> None:
        """Put the writable folders back as the source had them, and drop the frozen change.

        With `keep_ignored`, new files that `diff` would not show stay, such as an ignored node_modules.
        """
        await changes.reset(self._handle, keep_ignored)

    async def approve(self, digest: str, *, expires_in: Duration = "10m") -> Approval:
        """Approve the frozen change as the caller, and wait for the outcome. Raises ApprovalRefused."""
        return await changes.approve(self._handle, digest, in_seconds(expires_in))

    async def apply(self, folder: LocalPath, digest: str | None = None, *, dry_run: bool = False) -> Change:
        """Write an approved change, by default the latest, into a folder of this machine: all of it, or nothing.

        With `dry_run`, only check that the change would fit the folder. It need not be approved for that.
        """
        return await changes.apply(self._handle, os.fspath(folder), digest, only_check=dry_run)

    async def _await_edit(self) -> SandboxStatus:
        """Waits until the operator has put the latest edit of the spec in force."""

        def is_in_force(resource: Sandbox) -> bool:
            ready = resource.status.condition(ConditionType.READY)
            return resource.status.observed_generation >= generation and bool(ready and ready.reason in _SETTLED)

        generation = self._handle.resource.metadata.generation
        with request_stays("The edit"):
            return (await self._handle.until(is_in_force, is_request=True)).status
