"""Creates a WitnessRun, feeds it its workspace, and follows it."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

import aiohttp

from witnessbox.api import names
from witnessbox.api.witness_run import WitnessRun
from witnessbox.client.connection import Connection
from witnessbox.client.errors import ClusterError, translated
from witnessbox.client.tunnel import SandboxEnded, Tunnel, open_tunnel
from witnessbox.kube.api import Api, Manifest
from witnessbox.kube.kinds import ours
from witnessbox.kube.watch import Listed, watch
from witnessbox.wire import messages
from witnessbox.wire.handshake import fingerprint
from witnessbox.wire.layout import Listener

_RUNS = ours(WitnessRun.plural)
_WATCH_ATTEMPTS = 15  # About a minute, which outlasts a restart of the API server.


@dataclass(frozen=True)
class LiveOutput:
    index: int
    name: str
    capsule: str | None
    is_stderr: bool = False
    data: bytes = b""  # Empty when the witness has only just begun.


class Run:
    def __init__(self, api: Api, manifest: Manifest, token: str) -> None:
        self._api = api
        self.token = token
        self._take(manifest)

    @classmethod
    async def create(cls, connection: Connection, manifest: dict[str, Any]) -> "Run":
        token, metadata = secrets.token_urlsafe(32), manifest.get("metadata", {})
        annotations = {**(metadata.get("annotations") or {}), names.TOKEN_ANNOTATION: fingerprint(token)}
        manifest = {**manifest, "metadata": {**metadata, "annotations": annotations}}
        with translated(connection.api.server):
            return cls(connection.api, await connection.api.create(_RUNS.path(connection.namespace), manifest), token)

    async def changes(self, *, until_released: bool = False) -> AsyncIterator[WitnessRun]:
        """Yields each state up to its end; or on until its pod is gone and its record closed."""
        metadata = self.resource.metadata
        selector = {"fieldSelector": f"metadata.name={metadata.name}"}
        with translated(self._api.server):
            events = watch(self._api, _RUNS.path(metadata.namespace), selector, attempts=_WATCH_ATTEMPTS)
            async with aclosing(events):
                async for event in events:
                    if not isinstance(event, Listed) and event.manifest["metadata"]["uid"] == metadata.uid:
                        self._take(event.manifest)
                        yield self.resource
                    is_gone = metadata.uid not in event.uids if isinstance(event, Listed) else event.deleted
                    is_held = until_released and not is_gone and names.FINALIZER in self.resource.metadata.finalizers
                    if self.resource.status.ended and not is_held:
                        return
                    if is_gone:
                        raise ClusterError(f"The WitnessRun {metadata.name} was deleted before it ended.")

    async def upload(self, archive: Iterator[bytes]) -> None:
        """Send a tar archive, once the run waits for one. Whether the pod accepted it shows in the run's status."""
        with suppress(SandboxEnded, ConnectionError, aiohttp.ClientError):
            async with open_tunnel(self._api, self.resource, self.token, Listener.WORKSPACE) as tunnel:
                await tunnel.send(messages.Upload())
                answer = asyncio.create_task(tunnel.receive())
                try:
                    while not answer.done() and (piece := await asyncio.to_thread(next, archive, None)):
                        await tunnel.send(messages.Chunk(piece))
                    await tunnel.send(messages.Done())
                    await answer
                finally:
                    answer.cancel()

    async def live_output(self) -> AsyncIterator[LiveOutput]:
        """Best effort, once the run has a pod address. What counts is in status."""
        with suppress(ClusterError, ConnectionError, aiohttp.ClientError):
            async with open_tunnel(self._api, self.resource, self.token, Listener.SUPERVISOR) as tunnel:
                await tunnel.send(messages.Watch())
                async for output in _read_live(tunnel):
                    yield output

    async def delete(self) -> None:
        metadata = self.resource.metadata
        with translated(self._api.server):
            await self._api.delete(_RUNS.path(metadata.namespace, metadata.name), metadata.uid)

    def _take(self, manifest: Manifest) -> None:
        manifest["metadata"].pop("managedFields", None)
        self.manifest, self.resource = manifest, WitnessRun.model_validate(manifest)


async def _read_live(tunnel: Tunnel) -> AsyncIterator[LiveOutput]:
    began: messages.Began | None = None
    while (event := await tunnel.receive()) and not isinstance(event, messages.Ended):
        if isinstance(event, messages.Began):
            began = event
            yield LiveOutput(began.index, began.witness.name, began.witness.capsule)
        elif isinstance(event, messages.Output) and began and began.index == event.index:
            yield LiveOutput(began.index, began.witness.name, began.witness.capsule, event.is_stderr, event.data)
