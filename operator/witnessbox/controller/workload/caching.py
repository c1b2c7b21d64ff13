"""The actions for a run's cached setup steps. If the cache cannot be read or written, the steps are just run."""

import asyncio
import time
from dataclasses import dataclass

from witnessbox.api.reasons import Reason
from witnessbox.api.setup_cache import CachedStep
from witnessbox.api.witness_run import WitnessRun
from witnessbox.controller import metrics
from witnessbox.controller.cluster.store_client import OwnerSpace
from witnessbox.controller.pod.client import PodClient
from witnessbox.controller.snapshot.vault import Vault
from witnessbox.controller.workload.context import Context
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle import pod_status, transitions
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.policy.snapshots import setup_cache
from witnessbox.policy.snapshots.manifest import SnapshotManifest
from witnessbox.policy.store import layout
from witnessbox.policy.store.protocol import StoreError
from witnessbox.wire.messages.core import Done, Failed
from witnessbox.wire.messages.snapshot import Hidden, Pause, ShowWorkspace
from witnessbox.wire.shared.pod_layout import Listener

_MOVE_SECONDS = 240
_STORE_SECONDS, _RETRY_SECONDS = 20, 1  # How long a run waits for a store that has stopped, or is busy.
_UNKNOWN_IMAGE = "The node does not say which image, or which processor, the pod has."
_NO_ROOM = "The namespace has used half of its store.namespaceQuota, and the rest is kept for logs and snapshots."


async def use_cache(context: Context) -> None:
    run, instance, pod = context.owner, context.instance, context.live_pod
    assert isinstance(run, WitnessRun)
    assert instance.client
    cache = _Cache(context.services.vault, context.state.trail.space, instance.client, context.plan)
    entries = [each.model_copy() for each in run.status.setup_cache or ()]
    task = setup_cache.next_task(run, context.workload.setup_steps_passed, instance.shown_step)
    architecture = await context.services.cluster_info.architecture(pod["spec"]["nodeName"])
    # A new operator knows the steps that have passed from status alone, and must not take one for still to come.
    await context.writer.save()

    async def work(_: object) -> list[CachedStep]:
        match task:
            case setup_cache.Save(step):
                await cache.save(entries[step])
            case setup_cache.Show(step):
                await cache.show(step)
            case _:
                return await cache.look_up(pod_status.image_digest(pod), architecture)
        return entries

    instance.caching = instance.begin(work, instead_of=instance.caching)
    await instance.caching.settle()


async def note_cache(context: Context) -> None:
    run, instance = context.owner, context.instance
    assert isinstance(run, WitnessRun)
    entries = instance.caching and instance.caching.result
    assert entries
    task = setup_cache.next_task(run, context.workload.setup_steps_passed, instance.shown_step)
    transitions.set_setup_cache(run, entries)
    await context.writer.save()
    instance.caching = None
    if isinstance(task, setup_cache.Show):
        instance.shown_step = task.step
    for entry in entries if isinstance(task, setup_cache.LookUp) else ():
        metrics.CACHED_STEPS.inc(context.ref.namespace, "hit" if entry.reused else "miss")


@dataclass(frozen=True)
class _Cache:
    vault: Vault
    space: OwnerSpace
    client: PodClient
    plan: Plan

    async def look_up(self, image: str | None, architecture: str | None) -> list[CachedStep]:
        steps = SpecView.of(self.plan.owner).cached_steps
        files = [""] * len(steps)
        if self.plan.workspace:
            hiding = setup_cache.hiding(self.plan)
            files = (await self.client.ask(hiding, Hidden, Listener.WORKSPACE, _MOVE_SECONDS)).digests
        keys = setup_cache.keys(self.plan, image or "", architecture or "", files)
        entries = [
            CachedStep(name=step.name or f"setup[{index}]", key=key, reused=False)
            for index, (step, key) in enumerate(zip(steps, keys, strict=True))
        ]
        problem = None if image and architecture else _UNKNOWN_IMAGE
        try:
            hit = None if problem else await self._latest_hit(entries)
        except StoreError as error:
            hit, problem = None, error.message
        for entry in entries:
            entry.problem = problem
        if hit:
            index, digest, manifest = hit
            await self._restore(entries[index].key, manifest)
            for entry in entries[: index + 1]:  # The result of a step holds what those before it have left.
                entry.reused, entry.digest = True, digest
        return entries

    async def save(self, entry: CachedStep) -> None:
        holder, store = self.plan.owner.metadata.uid, self.vault.store
        try:
            usage = await store.usage(space := await self.space.get())
            if 2 * usage.output_bytes > usage.output_quota:
                entry.problem = _NO_ROOM
            elif saved := await self.vault.save(
                space, holder, self.client, self.plan, None, Pause(), patience=_STORE_SECONDS
            ):
                await store.put(space, layout.cache_key(entry.key), saved.digest.encode())
                entry.digest = saved.digest
        except Failed as error:
            entry.problem = TerminalError.of(error.failure).message
        except (StoreError, TerminalError) as error:
            entry.problem = error.message
        finally:
            self.vault.unpin(holder)

    async def show(self, step: int) -> None:
        if self.plan.workspace:
            await self.client.ask(ShowWorkspace(step), Done, Listener.WORKSPACE, _MOVE_SECONDS)

    async def _latest_hit(self, entries: list[CachedStep]) -> tuple[int, str, SnapshotManifest] | None:
        store = self.vault.store
        if store.is_down:
            raise StoreError.unreachable()
        space = await self.space.get()
        for index in reversed(range(len(entries))):
            try:
                if digest := await store.get(space, key := layout.cache_key(entries[index].key)):
                    manifest = await self.vault.manifest(space, digest.decode())
                    if not await store.missing(space, list(map(layout.snapshot_key, manifest.packs))):
                        await self._renew(key, digest)
                        return index, digest.decode(), manifest
            except StoreError as error:
                if error.reason not in (Reason.NOT_STORED, Reason.OBJECT_DAMAGED):
                    raise
        return None

    async def _renew(self, key: str, digest: bytes) -> None:
        try:
            await self.vault.store.put(await self.space.get(), key, digest)
        except StoreError as error:
            if error.reason not in (Reason.STORE_QUOTA_EXCEEDED, Reason.STORE_FULL):  # It can still be read.
                raise

    async def _restore(self, key: str, manifest: SnapshotManifest) -> None:
        """Once this has begun, the pod's own files are gone, and the steps can no longer be run instead."""
        space, give_up_at = await self.space.get(), time.monotonic() + _STORE_SECONDS
        while True:
            try:
                return await self.vault.restore(space, manifest, self.client, self.plan)
            except StoreError as error:
                if error.reason is not Reason.STORE_UNAVAILABLE:
                    await self.vault.store.delete(space, [layout.cache_key(key)])
                    message = f"A cached setup step is damaged, and was dropped. Run it again. {error.message}"
                    raise TerminalError(error.reason, message) from error
                if time.monotonic() > give_up_at:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)
