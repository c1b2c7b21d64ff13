"""Copies a pod's log to the store while it runs, and its artifacts once it has ended."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

from witnessbox.api.evidence import Artifact
from witnessbox.api.reasons import Reason
from witnessbox.api.stored import StoredOutput, StoredStream
from witnessbox.controller import metrics
from witnessbox.controller.cluster.store_client import OwnerSpace
from witnessbox.controller.pod.client import PodClient
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.policy.store import layout
from witnessbox.policy.store.protocol import CHUNK_BYTES, StoreError
from witnessbox.wire.messages.commands import ANY_DEPTH, Entry, EntryKind, Get
from witnessbox.wire.messages.core import Done, Failed, Failure
from witnessbox.wire.messages.job import LogPiece, ReadLog
from witnessbox.wire.shared.text_size import cut
from witnessbox.wire.transport.codec import ProtocolError, decode

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 20  # Without progress, after the end. It covers a restart of the store, but no long outage.
_LAST_PIECE_SECONDS = 1
_LONGEST_SECONDS = 15 * 60
_RETRY_SECONDS = 0.5
_MESSAGE_BYTES = 400
_SETTLE_SECONDS = 0.5
_FIRST_LINGER, _LONGEST_LINGER = 0.5, 5  # A long job sends larger pieces, as each takes a block of the quota.
_POD_IS_GONE = (Reason.POD_LOST, "The pod was gone before all of it was copied to the store.")


class OutputUpload:
    """The pod keeps all of its output, so a new operator goes on where the store's copy ends."""

    def __init__(self, ref: ObjectRef, space: OwnerSpace, wake: Callable[[], None], ordinal: int = 0) -> None:
        self.result: StoredOutput | None = None
        self._ref = ref
        self._space = space
        self._log = layout.log_stream(ref.child_name, ordinal)
        self._wake = wake
        self._output = StoredOutput()
        self._task: asyncio.Task[None] | None = None
        self._artifacts: asyncio.Future[list[Artifact]] = asyncio.get_running_loop().create_future()
        self._problem: tuple[Reason, str] = _POD_IS_GONE
        self._patience = self._give_up_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def has_begun(self) -> bool:
        return self._task is not None

    @property
    def is_finishing(self) -> bool:
        return self._artifacts.done()

    def begin(self, client: PodClient, *, is_resumed: bool) -> None:
        self._task = self._task or asyncio.create_task(self._run(client, is_resumed))

    async def finish(self, artifacts: list[Artifact], *, may_wait: bool) -> None:
        """Starts the time limit, and gives the upload a moment to end. Without `may_wait`, the pod must go at once."""
        if not self.is_finishing:
            self._output.artifacts = [StoredStream() for _ in artifacts]
            self._artifacts.set_result(artifacts)
            patience = _PATIENCE_SECONDS - self._space.store.seconds_down if may_wait else 0
            self._patience = max(patience, _LAST_PIECE_SECONDS)
            self._give_up_at = time.monotonic() + (_LONGEST_SECONDS if may_wait else _LAST_PIECE_SECONDS)
            self._note_progress()
        if self._task:
            await asyncio.wait([self._task], timeout=_SETTLE_SECONDS)
        else:
            self._end()

    async def finish_now(self) -> StoredOutput:
        """As `finish`, for a pod that must go at once. Returns after about a second at most."""
        await self.finish([], may_wait=False)
        if self._task:
            await asyncio.wait([self._task], timeout=_LAST_PIECE_SECONDS)
        self._end()
        assert self.result
        return self.result

    def cancel(self) -> None:
        for each in (self._task, self._timer):
            if each:
                each.cancel()

    async def _run(self, client: PodClient, is_resumed: bool) -> None:
        try:
            await self._persist(self._output.log, partial(self._copy_log, client, is_resumed))
            for index, artifact in enumerate(await asyncio.shield(self._artifacts)):
                if artifact.digest:
                    await self._persist(
                        self._output.artifacts[index], partial(self._copy_artifact, client, index, artifact)
                    )
        except Exception as error:
            log.exception("The output of %s could not be copied", self._ref)
            self._problem = Reason.INTERNAL_ERROR, f"The operator failed: {error!r:.200}. Please report this."
            await asyncio.shield(self._artifacts)
        self._end()

    async def _persist(self, stream: StoredStream, copy: Callable[[StoredStream], Awaitable[None]]) -> None:
        """Tries until the stream is stored or is refused for good. Only the time limit ends the other attempts."""
        while not (stream.digest or stream.reason):
            try:
                await copy(stream)
                continue
            except StoreError as error:
                self._problem = error.reason, error.message
                if error.reason is not Reason.STORE_UNAVAILABLE:
                    stream.reason, stream.message = self._problem
            except Failed as error:
                stream.reason, stream.message = error.failure.cause, cut(error.failure.message, _MESSAGE_BYTES)
            except OSError:
                self._problem = _POD_IS_GONE
            if not stream.reason:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _copy_log(self, client: PodClient, is_resumed: bool, stream: StoredStream) -> None:
        name, space, linger = self._log, await self._space.get(), _FIRST_LINGER
        if is_resumed and not stream.size:
            chunks = layout.chunks_from(0, await self._space.store.keys(space, name))
            stream.size = max((end for _, _, end in chunks), default=0)
        while not stream.digest:
            piece = await client.ask(ReadLog(stream.size, linger), LogPiece, seconds=None)
            if not (piece.data or piece.digest):
                raise ProtocolError("an empty piece of the log is not its last")
            if piece.data:
                await self._put(layout.chunk_key(name, stream.size, piece.data), piece.data)
            stream.size += len(piece.data)
            stream.digest, stream.cut_bytes = piece.digest and piece.digest[:64], piece.cut_bytes or None
            linger = min(linger + 0.02, _LONGEST_LINGER)

    async def _copy_artifact(self, client: PodClient, index: int, artifact: Artifact, stream: StoredStream) -> None:
        name, space = layout.artifact_stream(self._ref.child_name, index), await self._space.get()
        stored, size, digest = set(await self._space.store.keys(space, name)), 0, hashlib.sha256()
        try:
            async with aclosing(_chunks_of(client, artifact)) as chunks:
                async for chunk in chunks:
                    if (key := layout.chunk_key(name, size, chunk)) not in stored:
                        await self._put(key, chunk)
                    size += len(chunk)
                    digest.update(chunk)
        except StoreError as error:
            if error.reason is not Reason.STORE_UNAVAILABLE:
                with suppress(StoreError):  # A part is of no use, and would take the room of the next runs' logs.
                    await self._space.store.discard(space, name)
            raise
        stream.size, stream.digest = size, digest.hexdigest()

    async def _put(self, key: str, content: bytes) -> None:
        unreachable = StoreError.unreachable()
        self._problem = unreachable.reason, unreachable.message  # In case the time is up during the request.
        await self._space.store.put(await self._space.get(), key, content)
        self._problem = _POD_IS_GONE
        self._note_progress()

    def _note_progress(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self.is_finishing:
            seconds = min(self._patience, self._give_up_at - time.monotonic())
            self._timer = asyncio.get_running_loop().call_later(seconds, self._end)

    def _end(self) -> None:
        self.cancel()
        if self.result is None:
            offered = zip(self._output.artifacts, self._artifacts.result(), strict=True)
            for stream in (self._output.log, *(stream for stream, artifact in offered if artifact.digest)):
                if not stream.digest:
                    stream.reason, stream.message = (stream.reason, stream.message) if stream.reason else self._problem
                    metrics.OUTPUT_LOSSES.inc(self._ref.namespace)
            self.result = self._output
            self._wake()


async def _chunks_of(client: PodClient, artifact: Artifact) -> AsyncGenerator[bytes]:
    """Yields the pod's frames for an artifact, joined into chunks. They are the same at every attempt."""
    chunk, is_in_file, has_ended = bytearray(), False, False
    async with client.open() as channel:
        await channel.send(Get(artifact.path, ANY_DEPTH, with_contents=True))
        while not has_ended:
            message = decode(frame := await channel.receive_frame(CHUNK_BYTES // 2))
            if isinstance(message, Failure):
                raise Failed.of(message)
            if isinstance(message, Entry):
                is_in_file = message.kind is EntryKind.FILE
            elif isinstance(message, Done):  # One ends each file, and one more ends the artifact.
                has_ended, is_in_file = not is_in_file, False
            chunk += frame
            if has_ended or len(chunk) >= CHUNK_BYTES // 2:
                yield bytes(chunk)
                chunk.clear()
