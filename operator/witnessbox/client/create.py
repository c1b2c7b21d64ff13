"""The steps that creating a Sandbox and creating a WitnessRun share: the upload, and cleaning up after a failure."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from witnessbox.api.reasons import Reason
from witnessbox.api.status import ConditionType
from witnessbox.client.clean_up import to_the_end
from witnessbox.client.errors import ClusterError, WitnessboxError
from witnessbox.client.specs import LocalPath
from witnessbox.client.transport.resource_handle import ResourceHandle
from witnessbox.client.workspace.archive import Folder
from witnessbox.client.workspace.upload import upload_archive, waits_for_upload


async def scan(source: LocalPath | None) -> Folder | None:
    return None if source is None else await asyncio.to_thread(Folder.scan, Path(source))


async def upload(handle: ResourceHandle[Any], folder: Folder, seconds: float | None) -> None:
    """Waits up to `seconds` until the pod asks for its workspace, and then sends the folder."""
    async with asyncio.timeout(seconds):
        await handle.until(waits_for_upload)
    await upload_archive(handle, folder.pack())


@asynccontextmanager
async def deleted_on_failure(handle: ResourceHandle[Any]) -> AsyncIterator[None]:
    """Deletes the resource if the block raises or is cancelled."""
    try:
        yield
    except BaseException:
        with suppress(WitnessboxError):  # If it cannot be deleted, it ends at its ttl or timeout.
            await to_the_end(handle.delete())
        raise


def did_not_start(handle: ResourceHandle[Any], seconds: float) -> ClusterError:
    ready = handle.resource.status.condition(ConditionType.READY)
    cause = ready.message if ready else "No operator has taken it. Check the operator's pod."
    message = f"{handle.name} did not start in {seconds:g} s, and was deleted. {cause}"
    return ClusterError(message, ready.reason if ready else Reason.TIMEOUT)
