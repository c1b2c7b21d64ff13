"""The sidecar's server. The sidecar is the only container that sees the source, and that can write to all of /work."""

import asyncio
import io
import os
import signal
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from typing import IO, Any

from witnessbox.changes import patch, transaction
from witnessbox.sandbox.directories import empty
from witnessbox.sandbox.server import TERMINATED, Routes, serve, unexpected
from witnessbox.sandbox.snapshot.requests import SnapshotHandler
from witnessbox.sandbox.workspace import check_tree, saved_state, sources
from witnessbox.sandbox.workspace.change_requests import ChangeHandler
from witnessbox.sandbox.workspace.checkout import Checkout
from witnessbox.sandbox.workspace.git_push import GitPusher
from witnessbox.sandbox.workspace.hiding import HiddenWorkspace
from witnessbox.sandbox.workspace.patch_files import mapped
from witnessbox.sandbox.workspace.staging import Staging
from witnessbox.sandbox.workspace.writer import WorkspaceWriter
from witnessbox.wire.messages import snapshot
from witnessbox.wire.messages.core import Cause, Chunk, Done, Failed, Failure, Message
from witnessbox.wire.messages.fill import Fill, Filled, Source, Upload
from witnessbox.wire.messages.greeting import Role
from witnessbox.wire.messages.workspace import Apply, Freeze, PutPatch, ReadChange, Reset
from witnessbox.wire.shared.pod_layout import BASELINE, SOURCE, Listener
from witnessbox.wire.transport.channel import Channel

_UPLOAD_IDLE_SECONDS = 120


class Sidecar:
    """Fills the workspace once, and then passes the requests about changes to a ChangeHandler."""

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self._fill_request: asyncio.Future[Fill] = loop.create_future()
        self._fill_result: asyncio.Future[Filled | Failure] = loop.create_future()
        self._upload_began = False
        self._changes: ChangeHandler | None = None
        self._snapshots = SnapshotHandler()
        self._large_patch: IO[bytes] | None = None
        self._hidden: HiddenWorkspace | None = None
        self._moving = asyncio.Lock()  # A new operator may repeat a request that is still at work in its thread.

    def routes(self) -> Routes:
        return {
            Role.OPERATOR: {
                Fill: self._fill,
                **dict.fromkeys((Freeze, Reset, Apply, ReadChange), self._handle_change_request),
                PutPatch: self._put_patch,
                snapshot.Capture: self._capture,
                snapshot.Restore: self._restore,
                snapshot.HideWorkspace: self._hide,
                snapshot.ShowWorkspace: self._show,
            },
            Role.CLIENT: {Upload: self._upload},
        }

    async def finish(self) -> None:
        """Wait for the request that is running, so that a change can finish within the pod's grace period."""
        if self._changes:
            await self._changes.lock.acquire()

    async def _handle_change_request(self, request: Freeze | Reset | Apply | ReadChange, _: Channel) -> Message:
        if self._changes is None:
            raise Failed(Cause.INVALID_WORKSPACE, "Nothing can be staged, as the workspace has no writablePaths.")
        if isinstance(request, ReadChange):
            return Chunk(self._changes.patches.read(request.digest, request.offset))
        return await self._changes.answer(request)

    async def _put_patch(self, request: PutPatch, _: Channel) -> Done:
        if not self._fill_request.done():
            self._large_patch = self._large_patch or tempfile.TemporaryFile(dir=SOURCE, buffering=0)  # noqa: SIM115
            os.pwrite(self._large_patch.fileno(), request.data, request.offset)
        return Done()

    async def _capture(self, request: snapshot.Capture, channel: Channel) -> Done:
        async with self._changes.lock if self._changes else nullcontext():
            if self._changes:
                saved_state.save(self._changes)
            return await self._snapshots.capture(request, channel)

    async def _restore(self, request: snapshot.Restore, channel: Channel) -> Done:
        async with self._moving:
            self._changes = None
        return await self._snapshots.restore(request, channel)

    async def _hide(self, request: snapshot.HideWorkspace, _: Channel) -> snapshot.Hidden:
        fill = self._fill_request.result()
        async with self._moving:
            arguments = fill.folder, request.folder, fill.writable_paths, request.patterns
            self._hidden = self._hidden or await asyncio.to_thread(HiddenWorkspace, *arguments)
        return snapshot.Hidden(self._hidden.digests)

    async def _show(self, request: snapshot.ShowWorkspace, _: Channel) -> Done:
        assert self._hidden
        async with self._moving:
            await asyncio.to_thread(self._hidden.show, request.step)
        return Done()

    async def _fill(self, request: Fill, _: Channel) -> Message:
        """Fill the workspace, unless an earlier request has started that, and return the result.

        If the source is an upload, this only waits. `_upload` does the work when the client sends its archive.
        """
        if request.is_restored:
            return await self._take_up_snapshot(request)
        if not self._fill_request.done():
            self._fill_request.set_result(request)
            if request.source is Source.FILES:
                await self._make_copy(lambda writer: sources.copy_files(request.files, writer))
            elif request.source is Source.CONFIG_MAP:
                # The top level of a ConfigMap volume has only links. The real files are in ..data.
                await self._make_copy(lambda writer: sources.copy_folder(f"{SOURCE}/..data", writer))
            elif request.source is Source.CLAIM:
                await self._make_copy(_copy_volume)
            elif request.source is Source.GIT:
                await self._make_copy(lambda writer: _copy_commit(request, self._large_patch, writer))
        return await self._fill_result

    async def _take_up_snapshot(self, request: Fill) -> Filled:
        filled = Filled(digest="")
        if request.staged_paths or request.image_copies:
            async with self._moving:
                self._changes, filled.baseline_bytes = await asyncio.to_thread(saved_state.load, request)
        return filled

    async def _upload(self, _: Upload, channel: Channel) -> Message:
        request = await self._fill_request
        if request.source is not Source.UPLOAD or self._upload_began:
            raise Failed(Cause.ACCESS_DENIED, "A workspace takes one upload, and only if its source is `upload`.")
        self._upload_began = True
        incoming = _IncomingArchive(channel)
        await self._make_copy(lambda writer: sources.copy_archive(io.BufferedReader(incoming), writer))
        return await self._fill_result

    async def _make_copy(self, read_source: Callable[[WorkspaceWriter], Checkout | None]) -> None:
        """Copy the source into /work, save the baseline, and publish the result to those who wait for it.

        `read_source` runs in a thread. It returns the checkout if the source is git.
        """
        request = self._fill_request.result()
        writer = WorkspaceWriter(request.folder, request.max_bytes)
        try:
            _check_mounts(request.folder, request.writable_paths)
            checkout = await asyncio.to_thread(read_source, writer)
            filled = _describe(writer.finish(), checkout)
            if request.staged_paths or request.image_copies:
                staging = Staging(request.folder, BASELINE, request.staged_paths, request.image_copies)
                filled.baseline_bytes = await asyncio.to_thread(staging.save_baseline)
                pusher = GitPusher(checkout.clone, SOURCE, checkout.commit) if checkout and _pushes(request) else None
                self._changes = ChangeHandler(staging, request.source, pusher)
        except OSError as error:
            self._fill_result.set_result(Failure(Cause.INVALID_WORKSPACE, _describe_copy_error(error, request.folder)))
        except Exception as error:
            self._fill_result.set_result(unexpected(error))
        else:
            self._fill_result.set_result(filled)


class _IncomingArchive(io.RawIOBase):
    """Lets a thread read an upload as a file. It receives one chunk at a time, so its memory use is constant."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._loop = asyncio.get_running_loop()
        self._unread = memoryview(b"")
        self._complete = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._unread and not self._complete:
            message = asyncio.run_coroutine_threadsafe(self._receive(), self._loop).result()
            self._complete = not isinstance(message, Chunk)
            self._unread = memoryview(message.data if isinstance(message, Chunk) else b"")
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    async def _receive(self) -> Message:
        try:
            async with asyncio.timeout(_UPLOAD_IDLE_SECONDS):
                return await self._channel.receive(Message)
        except OSError as error:
            raise Failed(Cause.UPLOAD_INTERRUPTED, "The upload broke off before its end. Start a new run.") from error


def _check_mounts(work: str, writable_paths: list[str]) -> None:
    """Refuse a runtime in which user code would not see what the sidecar copies into the writable folders.

    Each is a subPath mount, whose folder the kubelet makes writable for all in the volume on the node. A runtime that
    keeps the volume inside a virtual machine gives the sidecar another volume, which lacks that folder.
    """
    for path in writable_paths:
        if not os.access(os.path.join(work, path), os.W_OK):
            raise Failed(
                Cause.INVALID_WORKSPACE,
                f"The class's runtime does not support the subPath mount that {path!r:.200} in writablePaths needs. "
                'Use writablePaths: ["."], or ask an administrator to have the runtime use the emptyDir volumes of the '
                "node (in Kata, disable_guest_empty_dir = true).",
            )


def _copy_commit(request: Fill, large_patch: IO[bytes] | None, writer: WorkspaceWriter) -> Checkout:
    """Check out the commit in a separate folder, and copy it into the workspace.

    The repository is untrusted. Copying it puts it through the same checks as any other source.
    """
    assert request.clone
    try:
        with mapped(large_patch) if large_patch else nullcontext(request.data and patch.unpack(request.data)) as text:
            checkout = check_tree.check_out(request.clone, request.trusted, text, SOURCE, request.max_bytes)
        sources.copy_folder(checkout.tree, writer)
    finally:
        if not _pushes(request):
            empty(SOURCE)
    return checkout


def _describe(digest: str, checkout: Checkout | None) -> Filled:
    if checkout is None:
        return Filled(digest)
    absent, differences = [*checkout.absent_trusted_paths], [*checkout.differences]
    return Filled(digest, checkout.commit, checkout.change, checkout.trusted_commit, absent, differences)


def _pushes(request: Fill) -> bool:
    """Return whether approved changes are pushed to git. If so, the checkout must be kept."""
    return bool(request.staged_paths and request.clone and request.clone.push_branch)


def _copy_volume(writer: WorkspaceWriter) -> None:
    with transaction.locked_for_reading(SOURCE):
        sources.copy_folder(SOURCE, writer)


def _describe_copy_error(error: OSError, work: str) -> str:
    path = str(error.filename).removeprefix(f"{SOURCE}/").removeprefix(f"{work}/")
    is_private = isinstance(error, PermissionError)
    advice = "Each sandbox has a uid of its own, so make it readable by all" if is_private else "Leave it out"
    return f"{path!r:.200} could not be copied into the workspace: {error.strerror}. {advice}."


def serve_workspace(key_hash: str) -> None:
    """Run the sidecar until SIGTERM."""

    async def run() -> None:
        sidecar, terminated = Sidecar(), asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminated.set)
        async with asyncio.TaskGroup() as group:
            group.create_task(serve(Listener.WORKSPACE, key_hash, sidecar.routes()))
            await terminated.wait()
            await sidecar.finish()
            os._exit(TERMINATED)

    asyncio.run(run())
