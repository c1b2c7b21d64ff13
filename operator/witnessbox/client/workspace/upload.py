"""Sends a folder to a pod that waits for its workspace."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing, suppress
from typing import Any

from witnessbox.api.owner import Owner
from witnessbox.api.reasons import Reason
from witnessbox.api.status import ConditionType
from witnessbox.client.errors import SandboxEnded
from witnessbox.client.transport.resource_handle import ResourceHandle
from witnessbox.client.transport.tunnel import TunnelPool
from witnessbox.wire.messages.core import Chunk, Done
from witnessbox.wire.messages.fill import Upload
from witnessbox.wire.shared.pod_layout import Listener


def waits_for_upload(owner: Owner) -> bool:
    ready = owner.status.condition(ConditionType.READY)
    return ready is not None and ready.reason == Reason.WAITING_FOR_UPLOAD


async def upload_archive(handle: ResourceHandle[Any], archive: Iterator[bytes]) -> None:
    """Sends a tar archive to a pod that waits for it. The resource's status shows whether the pod accepted it."""
    with suppress(SandboxEnded, ConnectionError):
        async with aclosing(await TunnelPool(handle, Listener.WORKSPACE).open()) as tunnel:
            await tunnel.send(Upload())
            answer = asyncio.create_task(tunnel.receive())
            try:
                while not answer.done() and (piece := await asyncio.to_thread(next, archive, None)):
                    await tunnel.send(Chunk(piece))
                await tunnel.send(Done())
                await asyncio.wait([answer])
            finally:
                answer.cancel()
                await asyncio.gather(answer, return_exceptions=True)
