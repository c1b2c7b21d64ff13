"""The asynchronous client, and its collection of Sandboxes."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self, Unpack

from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.client import create
from witnessbox.client.audit.queries import AsyncRecords
from witnessbox.client.checks.checks import AsyncChecks
from witnessbox.client.errors import ClusterError, InputRefused, NotFound, translated
from witnessbox.client.runs.run import AsyncRuns
from witnessbox.client.sandboxes import lives
from witnessbox.client.sandboxes.changes import plain_digest
from witnessbox.client.sandboxes.sandbox import AsyncSandbox
from witnessbox.client.sandboxes.snapshots import AsyncSnapshots
from witnessbox.client.specs import Duration, LocalPath, SandboxFields, in_seconds, sandbox_manifest
from witnessbox.client.transport.connection import Connection
from witnessbox.client.transport.resource_handle import ResourceHandle
from witnessbox.kube.kinds import ours
from witnessbox.kube.watch import pages


class AsyncSandboxes:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def create(self, *, wait: Duration = "5m", **fields: Unpack[SandboxFields]) -> AsyncSandbox:
        """Create a Sandbox, and return once it is proven and has its workspace. If that fails, it is deleted."""
        return await self.submit(sandbox_manifest(fields), upload=fields.get("upload"), wait=wait)

    async def submit(
        self, manifest: Mapping[str, Any], *, upload: LocalPath | None = None, wait: Duration = "5m"
    ) -> AsyncSandbox:
        """Like `create`, from a whole manifest. `upload` is the folder for a workspace that asks for one."""
        seconds, folder = in_seconds(wait), await create.scan(upload)
        return AsyncSandbox(await lives.start(self._connection, dict(manifest), folder, seconds), is_own=True)

    async def connect(self, name: str, *, token: str | None = None) -> AsyncSandbox:
        """Find a Sandbox that exists. Without `token`, reaching its pod needs the right to patch it."""
        return AsyncSandbox(await ResourceHandle.find(self._connection, Sandbox, name, token))

    async def connect_by_change(self, digest: str) -> AsyncSandbox:
        """Find the one Sandbox that has frozen this change, or else the one in which it was approved."""
        digest, frozen_in, approved_in = plain_digest(digest), [], []
        for sandbox in await self.list():
            with suppress(ClusterError):  # A Sandbox that cannot be read must not hide the others.
                if sandbox.status.change and sandbox.status.change.digest == digest:
                    frozen_in.append(sandbox)
                if any(approval.digest == digest for approval in sandbox.status.approvals or ()):
                    approved_in.append(sandbox)
        if not (found := frozen_in or approved_in):
            where, way_out = self._connection.namespace, "Check the namespace, or ask its author for the latest."
            raise NotFound(f"No Sandbox in {where} has frozen {digest}. {way_out}", Reason.SANDBOX_NOT_FOUND)
        if len(found) > 1:
            raise InputRefused(f"{', '.join(each.name for each in found)} all have that change. Name one.")
        return found[0]

    async def list(self, selector: str = "") -> list[AsyncSandbox]:
        """List the namespace's Sandboxes, including ended ones. The selector matches labels, such as team=a."""
        api, path = self._connection.api, ours(Sandbox.plural).path(self._connection.namespace)
        with translated(api.server):
            found = [item async for page in pages(api, path, {"labelSelector": selector}) for item in page["items"]]
        return [AsyncSandbox(ResourceHandle(self._connection, Sandbox, item)) for item in found]


class AsyncClient:
    """A client for one namespace. It finds the cluster as kubectl does, or uses its pod's service account."""

    def __init__(
        self,
        namespace: str | None = None,
        *,
        context: str | None = None,
        kubeconfig: str | None = None,
        gateway_url: str | None = None,
    ) -> None:
        self._connection = Connection(namespace, context, kubeconfig, gateway_url)
        self.namespace = self._connection.namespace
        self.sandboxes = AsyncSandboxes(self._connection)
        self.snapshots = AsyncSnapshots(self._connection)
        self.runs = AsyncRuns(self._connection)
        self.checks = AsyncChecks(self._connection)
        self.records = AsyncRecords(self._connection)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close its connections. Sandboxes keep running."""
        await self._connection.close()


def connection_of(client: AsyncClient) -> Connection:
    """For `doctor` and `conformance`, which also inspect objects that the SDK has no methods for."""
    return client._connection
