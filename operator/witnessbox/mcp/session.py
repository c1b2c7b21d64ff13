"""One client's sandbox: made at the first call, replaced by a restore, and deleted when the client leaves."""

import asyncio
import logging
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self

from witnessbox import AsyncClient, AsyncSandbox, InputRefused, NotFound, SandboxEnded, Snapshot, WitnessboxError

log = logging.getLogger(__name__)

_SNAPSHOT_TTL = "24h"  # For a server that is killed before it can delete its snapshots.
_CALLS_SECONDS = 10
# What a person can narrow on a live sandbox, by its names in the spec and in the SDK.
_NARROWABLE = {"egress": "egress", "credentials": "credentials", "allowedCommands": "allowed_commands"}


class Session:
    def __init__(self, client: AsyncClient, fields: Mapping[str, Any]) -> None:
        """`fields` are those of `client.sandboxes.create`."""
        self.client = client
        self._fields = fields
        self._opening: asyncio.Task[AsyncSandbox] | None = None
        self._latest: AsyncSandbox | None = None  # It may have ended.
        self._snapshots: list[str] = []
        self._calls: set[asyncio.Future[None]] = set()
        self._cleaning: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._opening:
            self._opening.cancel()  # A sandbox that is still starting is deleted by that.
            await asyncio.wait([self._opening])
        if self._calls:  # They have been cancelled, and may still have something to clean up.
            await asyncio.wait(self._calls, timeout=_CALLS_SECONDS)
        if self._latest:
            self.clean_up(_release(self._latest, keeps_change=True))
        deletions = [self.client.snapshots.delete(name) for name in self._snapshots]
        await asyncio.gather(*deletions, *self._cleaning, return_exceptions=True)

    @contextmanager
    def call(self) -> Iterator[None]:
        """Surrounds a tool's call, so that the session's end can wait for it."""
        self._calls.add(done := asyncio.get_running_loop().create_future())
        try:
            yield
        finally:
            self._calls.remove(done)
            done.set_result(None)

    async def sandbox(self) -> AsyncSandbox:
        """Calls that come while it starts share it, and a call that is cancelled does not stop the start."""
        if self._opening is None or (self._opening.done() and self._opening.exception()):
            self._opening = asyncio.create_task(self._open(None))
        return await asyncio.shield(self._opening)

    def clean_up(self, work: Coroutine[None, None, None]) -> None:
        """Runs work that a cancelled call cannot wait for. The session's end waits for it."""
        self._cleaning.add(task := asyncio.create_task(work))
        task.add_done_callback(self._cleaning.discard)

    async def forget_if_ended(self) -> bool:
        """Returns whether the sandbox has ended. The next call then starts a new one."""
        if self._latest and (opened := self._opening) and opened.done():
            with suppress(SandboxEnded):
                if not (await self._latest.refresh()).ended:
                    return False
            if self._opening is opened:
                self._opening = None
        return self._opening is None

    async def snapshot(self) -> Snapshot:
        snapshot = await (await self.sandbox()).snapshot(ttl=_SNAPSHOT_TTL)
        self._snapshots.append(snapshot.name)
        return snapshot

    async def restore(self, name: str) -> AsyncSandbox:
        """Any other snapshot of the namespace could hold what this client was not given."""
        if name not in self._snapshots:
            taken = ", ".join(self._snapshots) or "none yet"
            raise NotFound(f"You have taken no snapshot {name!r}. Name one of yours: {taken}.")
        while self._opening and not self._opening.done():
            await asyncio.wait([self._opening])
        before, self._opening = self._opening, asyncio.create_task(self._open(name))
        self._opening.add_done_callback(lambda done: self._keep_if_failed(done, before))
        return await asyncio.shield(self._opening)

    def _keep_if_failed(self, done: asyncio.Task[AsyncSandbox], before: asyncio.Task[AsyncSandbox] | None) -> None:
        if not done.cancelled() and done.exception():
            self._opening = before

    async def _open(self, snapshot: str | None) -> AsyncSandbox:
        """A person may have narrowed or suspended the sandbox before this one, and the model must not undo that."""
        spec: Mapping[str, Any] = {}
        if before := self._latest:
            with suppress(SandboxEnded):
                await before.refresh()
            if (spec := before.manifest["spec"]).get("suspended"):
                raise InputRefused(f"Someone has suspended {before.name}. Ask the user to resume it.", "Suspended")
        if before and snapshot:
            self._latest = await self.client.sandboxes.submit(_successor(before.manifest, snapshot))
        else:
            narrowed = {ours: spec[theirs] for theirs, ours in _NARROWABLE.items() if theirs in spec}
            self._latest = await self.client.sandboxes.create(**{**self._fields, **narrowed})
        if before:
            self.clean_up(_release(before, keeps_change=False))
        return self._latest


def _successor(manifest: Mapping[str, Any], snapshot: str) -> dict[str, Any]:
    spec = {**manifest["spec"], "fromSnapshot": snapshot}
    prefix = manifest["metadata"].get("generateName") or f"{manifest['metadata']['name'][:50]}-"
    return {"apiVersion": manifest["apiVersion"], "kind": "Sandbox", "metadata": {"generateName": prefix}, "spec": spec}


async def _release(sandbox: AsyncSandbox, *, keeps_change: bool) -> None:
    """Deletes it, unless an approved change has yet to be applied, or a frozen one is to be kept for its review."""
    try:
        status = await sandbox.refresh()
        awaited = [each.digest for each in status.approvals or () if each.phase in ("Applying", "Approved")]
        if keeps_change and status.change:
            awaited.append(status.change.digest)
        if awaited:
            log.warning("%s stays until its ttl. Review: witnessbox diff --digest %s", sandbox.name, awaited[-1])
        else:
            await sandbox.delete()
    except SandboxEnded:
        pass
    except WitnessboxError as error:
        log.warning("%s was not deleted, and ends at its ttl: %s", sandbox.name, error)
