"""Reads the output of a Sandbox's own command: from its pod's log, or once that is gone from status or the store."""

import asyncio
import codecs
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from http import HTTPStatus

from witnessbox.api import names
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.status import ProcessOutput
from witnessbox.client.errors import SandboxEnded, WitnessboxError, translated
from witnessbox.client.transport.resource_handle import ResourceHandle
from witnessbox.kube.api import ApiError
from witnessbox.kube.kinds import PODS
from witnessbox.policy.pod_name import pod_name

_POD_IS_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.BAD_REQUEST)


async def read_logs(sandbox: ResourceHandle[Sandbox], *, follow: bool) -> AsyncGenerator[str]:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with suppress(SandboxEnded), translated(sandbox.connection.api.server):
        await sandbox.until(lambda resource: resource.status.pod_uid or resource.status.started_at)
        try:
            async with aclosing(_pod_log(sandbox, follow)) as chunks:
                async for chunk in chunks:
                    yield decoder.decode(chunk)
            return
        except ApiError as error:
            if error.status not in _POD_IS_GONE:
                raise
    if not sandbox.resource.status.suspension:
        await sandbox.until_ended()
    status = sandbox.resource.status
    has_earlier_output = bool(status.instance or status.suspension)
    if result := status.result or (ProcessOutput() if has_earlier_output else None):
        kept, has_stored = (result.stdout or "") + (result.stderr or ""), False
        if has_earlier_output or len(kept.encode()) != (result.stdout_bytes or 0) + (result.stderr_bytes or 0):
            try:
                async for data in _stored_log(sandbox):
                    has_stored = True
                    yield decoder.decode(data)
            except WitnessboxError:
                if has_stored:
                    raise
        if not has_stored:
            yield kept


async def _stored_log(sandbox: ResourceHandle[Sandbox]) -> AsyncGenerator[bytes]:
    from witnessbox.client.store.logs import read_log
    from witnessbox.client.store.progress import RecordProgress

    progress = RecordProgress(sandbox.connection, pod_name(sandbox.name, sandbox.uid))
    async for piece in read_log(progress, None, follow=False):
        if data := f"\n[... {piece.cut_bytes} bytes cut ...]\n".encode() if piece.cut_bytes else piece.data:
            yield data


async def _pod_log(sandbox: ResourceHandle[Sandbox], follow: bool) -> AsyncGenerator[bytes]:
    """Raises TimeoutError if the log goes silent when it should have ended. A running command may stay quiet."""
    connection = sandbox.connection
    name = sandbox.resource.status.pod_name or pod_name(sandbox.name, sandbox.uid)  # Unset while it resumes.
    path = f"{PODS.path(connection.namespace, name)}/log"
    chunks = connection.api.chunks(path, {"container": names.SANDBOX_CONTAINER, "follow": str(follow)})
    async with aclosing(chunks):
        while True:
            reading = asyncio.ensure_future(anext(chunks, None))
            try:
                while not (await asyncio.wait([reading], timeout=connection.outage_timeout))[0]:
                    if not follow or sandbox.resource.status.ended:
                        raise TimeoutError
                    await sandbox.refresh()  # Raises if the API server has gone silent as a whole.
            finally:
                reading.cancel()
                await asyncio.wait([reading])
            if (chunk := reading.result()) is None:
                return
            yield chunk
