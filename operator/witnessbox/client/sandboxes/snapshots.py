"""Takes, lists and deletes SandboxSnapshots."""

import asyncio
import re
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import datetime

from witnessbox.api import names
from witnessbox.api.patterns import OBJECT_NAME
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_snapshot import SandboxSnapshot
from witnessbox.client.clean_up import to_the_end
from witnessbox.client.errors import ClusterError, NotFound, WaitTimeout, WitnessboxError, error_for, parse, translated
from witnessbox.client.specs import Duration, as_text, in_seconds
from witnessbox.client.transport.connection import Connection
from witnessbox.client.transport.follow import Follower
from witnessbox.client.transport.resource_handle import ResourceHandle
from witnessbox.kube.api import Manifest
from witnessbox.kube.kinds import ours
from witnessbox.kube.watch import pages

_SNAPSHOTS = ours(SandboxSnapshot.plural)
_LONGEST_SECONDS = 15 * 60  # For which the operator may be copying, with no change of status.


@dataclass(frozen=True)
class Snapshot:
    name: str
    sandbox_name: str
    digest: str | None
    """None while it is being taken, and if that has failed."""
    size: int | None
    expires_at: datetime | None
    reason: str | None
    """Saved, or why it is not."""

    @classmethod
    def _of(cls, resource: SandboxSnapshot) -> "Snapshot":
        status, name = resource.status, resource.metadata.name
        reason = status.ready.reason if status.ready else None
        return cls(name, resource.spec.sandbox_name, status.digest, status.size, status.expires_at, reason)


class AsyncSnapshots:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def get(self, name: str, *, wait: Duration = "20m") -> Snapshot:
        """Find a snapshot, and wait until it has been taken. Raises the cause if that has failed."""
        return await _outcome(self._connection, await self._find(name), in_seconds(wait))

    async def list(self, selector: str = "") -> list[Snapshot]:
        """List the namespace's snapshots, including unfinished and failed ones. The selector matches labels."""
        api, path = self._connection.api, _SNAPSHOTS.path(self._connection.namespace)
        with translated(api.server):
            found = [item async for page in pages(api, path, {"labelSelector": selector}) for item in page["items"]]
        return [Snapshot._of(parse(SandboxSnapshot, item)) for item in found]

    async def delete(self, name: str) -> None:
        """Delete a snapshot. The sandboxes that have started from it go on."""
        await _delete(self._connection, await self._find(name))

    async def _find(self, name: str) -> Manifest:
        api, where = self._connection.api, self._connection.namespace
        with translated(api.server):
            found = await api.find(_SNAPSHOTS.path(where, name)) if re.fullmatch(OBJECT_NAME, name) else None
        if found is None:
            message = f"There is no SandboxSnapshot {name!r} in {where}. `kubectl get sandboxsnapshots` lists them."
            raise NotFound(message, Reason.SNAPSHOT_NOT_FOUND)
        return found


async def take(sandbox: ResourceHandle[Sandbox], name: str | None, ttl: Duration | None, seconds: float) -> Snapshot:
    """A snapshot that fails is deleted, so that its name can be used again."""
    connection = sandbox.connection
    await sandbox.refresh()  # The snapshot names the Sandbox, and that name may belong to another by now.
    naming = {"generateName": f"{sandbox.name[:50].rstrip('.')}-"} if name is None else {"name": name}
    manifest = {
        "apiVersion": names.API_VERSION,
        "kind": SandboxSnapshot.kind,
        "metadata": {**naming, "labels": {names.SANDBOX_LABEL: sandbox.uid}},
        "spec": {"sandboxName": sandbox.name, **({} if ttl is None else {"ttl": as_text(ttl)})},
    }
    with translated(connection.api.server):
        created = await connection.api.create(_SNAPSHOTS.path(connection.namespace), manifest)
    try:
        return await _outcome(connection, created, seconds, sandbox.resource.status.gateway)
    except BaseException:
        with suppress(WitnessboxError):
            await to_the_end(_delete(connection, created))
        raise


async def _outcome(connection: Connection, manifest: Manifest, seconds: float, gateway: str | None = None) -> Snapshot:
    snapshot = parse(SandboxSnapshot, manifest)
    name, path = snapshot.metadata.name, _SNAPSHOTS.path(connection.namespace)
    follower = Follower(connection, path, manifest, lambda: _LONGEST_SECONDS if snapshot.status.ready else 0, gateway)
    try:
        async with (
            asyncio.timeout(seconds),
            aclosing(follower.versions(snapshot.metadata.resource_version)) as versions,
        ):
            while not snapshot.status.ended:
                if (version := await anext(versions, None)) is None:
                    raise ClusterError(f"The snapshot {name} was deleted before it was taken.", Reason.DELETED)
                snapshot = parse(SandboxSnapshot, version)
    except TimeoutError:
        cause = snapshot.status.ready.message if snapshot.status.ready else "No operator has seen it."
        raise WaitTimeout(f"The snapshot {name} was not taken in {seconds:g} s. {cause}") from None
    if snapshot.status.digest is None and (ready := snapshot.status.ready):
        raise error_for(f"The snapshot could not be taken. {ready.message}", ready.reason)
    return Snapshot._of(snapshot)


async def _delete(connection: Connection, manifest: Manifest) -> None:
    metadata = manifest["metadata"]
    with translated(connection.api.server):
        await connection.api.delete(_SNAPSHOTS.path(connection.namespace, metadata["name"]), metadata["uid"])
