"""Starts, forks, suspends and resumes Sandboxes."""

import asyncio
from contextlib import suppress

from witnessbox.api import names
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.status import Condition, ConditionType
from witnessbox.client import create
from witnessbox.client.errors import InputRefused, SandboxEnded, WaitTimeout, WitnessboxError, error_for
from witnessbox.client.sandboxes import snapshots
from witnessbox.client.transport.connection import Connection
from witnessbox.client.transport.resource_handle import ResourceHandle
from witnessbox.client.transport.waking import until_reachable, wake_request
from witnessbox.client.workspace.archive import Folder
from witnessbox.kube.api import Manifest

Handle = ResourceHandle[Sandbox]

_MOST_FORKS = 100
_ON_ITS_WAY = (Reason.RUNNING, Reason.SUSPENDING, Reason.RESUMING, Reason.STORE_UNAVAILABLE)


async def start(connection: Connection, manifest: Manifest, folder: Folder | None, seconds: float) -> Handle:
    """Creates a Sandbox, and returns once it is proven and has its files. If that fails, it is deleted."""
    handle = await ResourceHandle.create(connection, Sandbox, manifest)
    handle.will_dial = True
    async with create.deleted_on_failure(handle):
        try:
            if folder:
                await create.upload(handle, folder, seconds)
            async with asyncio.timeout(seconds):
                await handle.until(lambda sandbox: sandbox.status.started_at)
        except SandboxEnded as ended:
            raise error_for(str(ended), ended.reason) from None
        except TimeoutError:
            raise create.did_not_start(handle, seconds) from None
    return handle


async def fork(parent: Handle, count: int, seconds: float) -> list[Handle]:
    """Either all forks start, or none is left."""
    if not (isinstance(count, int) and 1 <= count <= _MOST_FORKS):
        raise InputRefused(f"{count!r} is not a number of forks. Ask for 1 to {_MOST_FORKS}.")
    # The ttl is for a client that dies before it can delete the snapshot.
    snapshot = await snapshots.take(parent, None, 2 * seconds + 60, seconds)
    manifest = _fork_of(parent.manifest, snapshot.name)
    starts = [asyncio.create_task(start(parent.connection, manifest, None, seconds)) for _ in range(count)]
    try:
        return await asyncio.gather(*starts)
    except BaseException:
        for each in starts:
            each.cancel()
        for started in await asyncio.gather(*starts, return_exceptions=True):
            if isinstance(started, ResourceHandle):
                with suppress(WitnessboxError):
                    await started.delete()
        raise
    finally:
        with suppress(WitnessboxError):
            await snapshots.AsyncSnapshots(parent.connection).delete(snapshot.name)


async def suspend(handle: Handle, seconds: float) -> None:
    def answer(sandbox: Sandbox) -> Condition | None:
        found = sandbox.status.condition(ConditionType.SUSPENDED)
        is_current = found and found.observed_generation >= generation and not sandbox.status.ended
        return found if found and is_current and found.reason not in _ON_ITS_WAY else None

    await handle.patch({"spec": {"suspended": True}})
    generation = handle.resource.metadata.generation
    try:
        async with asyncio.timeout(seconds):
            condition = answer(await handle.until(answer))
    except TimeoutError:
        raise _still_on_its_way(handle, "suspended", seconds) from None
    if condition and condition.status != "True":
        await handle.patch({"spec": {"suspended": None}})  # Or it would be suspended later, to the caller's surprise.
        raise error_for(f"{handle.name} was not suspended, and goes on. {condition.message}", condition.reason)


async def resume(handle: Handle, seconds: float) -> None:
    await handle.patch({"spec": {"suspended": None}, **wake_request()})
    generation = handle.resource.metadata.generation
    try:
        async with asyncio.timeout(seconds):
            # A suspension that is under way can no longer take effect, as the spec has changed since it was read.
            await handle.until(lambda sandbox: sandbox.status.observed_generation >= generation)
            await until_reachable(handle, has_asked=True)
    except TimeoutError:
        raise _still_on_its_way(handle, "resumed", seconds) from None


def _fork_of(parent: Manifest, snapshot: str) -> Manifest:
    spec = {key: value for key, value in parent["spec"].items() if key != "suspended"}
    # The keys with a domain are those of tools, such as Argo CD, that would take the fork for one of theirs.
    labels = {key: value for key, value in parent["metadata"].get("labels", {}).items() if "/" not in key}
    return {
        "apiVersion": names.API_VERSION,
        "kind": Sandbox.kind,
        "metadata": {"generateName": f"{parent['metadata']['name'][:50].rstrip('.')}-", "labels": labels},
        "spec": {**spec, "fromSnapshot": snapshot},
    }


def _still_on_its_way(handle: Handle, state: str, seconds: float) -> WaitTimeout:
    status = handle.resource.status
    conditions = (status.condition(each) for each in (ConditionType.SUSPENDED, ConditionType.READY))
    cause = " ".join(dict.fromkeys(each.message for each in conditions if each))
    return WaitTimeout(f"{handle.name} was not {state} in {seconds:g} s, and the request stands. {cause}")
