"""Takes each SandboxSnapshot, keeps its status, and deletes it at its ttl."""

import asyncio
import time
from datetime import UTC, datetime

from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_snapshot import SandboxSnapshot
from witnessbox.controller import metrics
from witnessbox.controller.cluster.store_client import OwnerSpace
from witnessbox.controller.pod.client import PodClient
from witnessbox.controller.runtime.cache import Cache, is_partial
from witnessbox.controller.runtime.events import Events
from witnessbox.controller.runtime.workqueue import WorkQueue
from witnessbox.controller.snapshot.vault import Vault
from witnessbox.kube.api import Api, Manifest
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle import snapshot_status
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.snapshots.manifest import Saved
from witnessbox.policy.snapshots.origin import origin_of
from witnessbox.policy.store.protocol import StoreError
from witnessbox.serving.keys import Keyring
from witnessbox.wire.messages.core import Failed
from witnessbox.wire.messages.snapshot import Pause

_RETRY_SECONDS = 1
_SETTLE_SECONDS = 1  # Most snapshots take less, and then need no status that says that they are being taken.
_KEEP_POD_SECONDS = 60  # Of a Sandbox that has ended, while it or the store does not answer. It covers a restart.

Outcome = Saved | Requeue | TerminalError


class SnapshotReconciler:
    def __init__(self, api: Api, cache: Cache, events: Events, keyring: Keyring, vault: Vault) -> None:
        self.queue: WorkQueue[tuple[str, str]] = WorkQueue("snapshots", self._reconcile, lambda key: key[0])
        self._api = api
        self._cache = cache
        self._events = events
        self._keyring = keyring
        self._vault = vault
        self._attempts: dict[str, asyncio.Task[Outcome]] = {}  # By the snapshot's uid.
        self._failing_since: dict[str, float] = {}
        cache.snapshots.listeners.append(self._on_snapshot)

    def cancel(self) -> None:
        for attempt in self._attempts.values():
            attempt.cancel()

    def _on_snapshot(self, old: Manifest | None, snapshot: Manifest, is_gone: bool) -> None:
        metadata = snapshot["metadata"]
        if is_gone:
            self._forget(metadata["uid"])
        elif old is None or old["metadata"]["generation"] != metadata["generation"]:
            self.queue.add((metadata["namespace"], metadata["name"]))

    def _forget(self, uid: str) -> None:
        if attempt := self._attempts.pop(uid, None):
            attempt.cancel()
        self._failing_since.pop(uid, None)
        self._vault.unpin(uid)

    async def _reconcile(self, key: tuple[str, str]) -> float | None:
        await self._cache.synced.wait()
        if (found := self._cache.snapshots.get(*key)) is None:
            return None
        snapshot, path = SandboxSnapshot.model_validate(found), self._cache.snapshots.kind.path(*key)
        metadata, expires_at = snapshot.metadata, snapshot_status.expiry_of(snapshot)
        if expires_at and expires_at <= datetime.now(UTC):
            await self._api.delete(path, metadata.uid, metadata.resource_version)
            return _RETRY_SECONDS  # In case it was changed meanwhile.
        before, had_ended = snapshot.status.to_json(), snapshot.status.ended
        if not had_ended:
            await self._advance(snapshot)
        snapshot_status.follow_spec(snapshot)
        if (status := snapshot.status.to_json()) != before:
            self._cache.snapshots.put(await self._api.replace_status(path, metadata.resource_version, status))
        if not snapshot.status.ended:
            return _RETRY_SECONDS
        self._forget(metadata.uid)
        if not had_ended and (ready := snapshot.status.ready):
            self._events.post(snapshot.kind, metadata, ready.reason, ready.message)
            metrics.SNAPSHOTS.inc(metadata.namespace, "saved" if snapshot.status.digest else "failed")
        return (expires_at - datetime.now(UTC)).total_seconds() if expires_at else None

    async def _advance(self, snapshot: SandboxSnapshot) -> None:
        metadata = snapshot.metadata
        if (attempt := self._attempts.get(metadata.uid)) is None:
            attempt = self._attempts[metadata.uid] = asyncio.create_task(self._attempt(snapshot))
            if not (await asyncio.wait([attempt], timeout=_SETTLE_SECONDS))[0]:
                attempt.add_done_callback(lambda _: self.queue.add((metadata.namespace, metadata.name)))
        if attempt.cancelled():  # The snapshot was deleted.
            return
        if attempt.done() and (attempt.exception() or isinstance(attempt.result(), Requeue)):
            del self._attempts[metadata.uid]
        outcome, now = attempt.result() if attempt.done() else snapshot_status.SAVING, datetime.now(UTC)
        if isinstance(outcome, Saved):
            snapshot_status.succeed(snapshot, outcome, self._vault.store.is_durable, now)
        else:
            snapshot_status.hold_up(snapshot, outcome, now)

    async def _attempt(self, snapshot: SandboxSnapshot) -> Outcome:
        try:
            sandbox = snapshot_status.source_of(snapshot, await self._sandbox(snapshot))
        except (Requeue, TerminalError) as error:
            return error
        try:
            return await self._take(snapshot, sandbox)
        except TerminalError as error:
            return error
        except Failed as error:
            return TerminalError.of(error.failure)
        except StoreError as error:
            if error.reason is not Reason.STORE_UNAVAILABLE:
                return TerminalError(error.reason, error.message)
            wait = Requeue(error.reason, error.message)
        except OSError:
            wait = Requeue(Reason.POD_UNREACHABLE, "The operator has no connection to the Sandbox's pod.")
        if not sandbox.status.ended:
            return wait
        since = self._failing_since.setdefault(snapshot.metadata.uid, time.monotonic())
        return TerminalError(wait.reason, wait.message) if time.monotonic() > since + _KEEP_POD_SECONDS else wait

    async def _take(self, snapshot: SandboxSnapshot, sandbox: Sandbox) -> Saved:
        status, metadata = sandbox.status, snapshot.metadata
        assert status.plan
        plan = Plan.of(sandbox, status.plan)
        if status.suspension and status.ended:  # Its finalizer keeps the sweep away, so the store need not even be up.
            return Saved(status.suspension.snapshot, status.suspension.size, origin_of(sandbox, plan))
        space = await OwnerSpace(self._vault.store, metadata.namespace).get()
        if status.suspension:
            return await self._vault.share(space, metadata.uid, status.suspension.snapshot)
        pod, keys = self._cache.pods.get(metadata.namespace, status.pod_name or ""), self._keyring.for_plan(status.plan)
        client = PodClient.after_start(status, pod, keys)
        if client is None and not status.ended:
            raise ConnectionError("the Sandbox's own reconcile will soon say what has become of its pod")
        if client is None:
            raise TerminalError(Reason.SNAPSHOT_FAILED, f"The pod of {sandbox.metadata.name} was lost, with its files.")
        saved = await self._vault.save(
            space, metadata.uid, client, plan, origin_of(sandbox, plan), Pause(), metadata.name
        )
        assert saved
        return saved

    async def _sandbox(self, snapshot: SandboxSnapshot) -> Sandbox | None:
        sandboxes, place = self._cache.owners[Sandbox], (snapshot.metadata.namespace, snapshot.spec.sandbox_name)
        if (found := sandboxes.get(*place)) is None or is_partial(found):
            found = await self._api.find(sandboxes.kind.path(*place))
        return Sandbox.model_validate(found) if found else None
