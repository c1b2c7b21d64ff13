"""Handles the operator's requests about staged edits: freeze them, discard them, or apply a frozen change."""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import Any

from witnessbox.changes import commit_message, patch, transaction
from witnessbox.changes.paths import check_paths_allowed
from witnessbox.sandbox.idempotency import Once
from witnessbox.sandbox.workspace.git_head import move_head
from witnessbox.sandbox.workspace.git_push import GitPusher
from witnessbox.sandbox.workspace.staging import Staging
from witnessbox.wire.messages.core import Cause, Done, Failed, Message, Source
from witnessbox.wire.messages.workspace import Applied, Apply, Freeze, Frozen, Reset
from witnessbox.wire.shared.pod_layout import SOURCE

_LISTED_PATHS = 20


class ChangeHandler:
    """Runs Freeze, Reset and Apply requests one at a time, and keeps the frozen patches in memory."""

    def __init__(self, staging: Staging, source: Source, pusher: GitPusher | None) -> None:
        self.lock = asyncio.Lock()
        self._staging = staging
        self._source = source
        self._pusher = pusher
        self._once = Once(remembered=8)
        self._frozen: dict[str, bytes] = {}  # Compressed patches, by digest.
        self._baseline_error: str | None = None

    async def answer(self, request: Freeze | Reset | Apply) -> Message:
        """Run the request in a thread. A request that is repeated gets the first answer, and does not run again."""
        handlers: dict[type, Callable[[Any], Message]] = {Freeze: self._freeze, Reset: self._reset, Apply: self._apply}

        async def run_locked() -> Message:
            async with self.lock:
                if self._baseline_error:
                    raise Failed(Cause.INVALID_WORKSPACE, self._baseline_error)
                try:
                    return await asyncio.to_thread(handlers[type(request)], request)
                except OSError as error:
                    cause = Cause.APPLY_FAILED if isinstance(request, Apply) else Cause.INVALID_WORKSPACE
                    raise Failed(cause, f"The file system refused: {error!s:.300}.") from error

        return await self._once.do(f"{type(request).__name__}/{request.once}", run_locked)

    def packed(self, digest: str) -> bytes:
        """Return the frozen patch with this digest, compressed."""
        if digest not in self._frozen:
            raise Failed(Cause.APPLY_FAILED, "The pod no longer holds that change. Freeze it again.")
        return self._frozen[digest]

    def _freeze(self, request: Freeze) -> Frozen:
        message = commit_message.normalised(request.message)
        text = (edits := self._staging.freeze()) and commit_message.preamble(message) + edits
        packed, digest, files = patch.pack(text), patch.digest_of(text), patch.parse(text)
        # Also keep the change that is in the Sandbox's status, because it can still be approved.
        self._frozen = {digest: packed, **{kept: self._frozen[kept] for kept in self._frozen if kept == request.keep}}
        paths = [file.path.encode(errors="backslashreplace").decode()[:200] for file in files[:_LISTED_PATHS]]
        return Frozen(digest, dict(Counter(str(file.action) for file in files)), paths, packed)

    def _reset(self, request: Reset) -> Done:
        self._staging.reset(keep_ignored=request.keep_ignored)
        return Done()

    def _apply(self, request: Apply) -> Applied:
        """Apply the frozen patch to the source.

        It never reads /work, so the source gets exactly what was reviewed, whatever user code has done since. For an
        upload, only the baseline moves: the client writes to its own folder.
        """
        text, commit = patch.unpack(self.packed(request.digest)), None
        files = patch.parse(text)
        check_paths_allowed(files)
        if self._pusher:
            message = commit_message.with_trailers(commit_message.split(text)[0], request.message)
            before = self._pusher.head
            commit = self._pusher.push(files, message, request.requester, request.approver)
            if commit != before:
                move_head(self._pusher, before, self._staging.repositories, SOURCE)
        elif self._source is Source.CLAIM:
            transaction.apply(SOURCE, files)
        elif self._source is not Source.UPLOAD:
            raise Failed(
                Cause.PATH_NOT_ALLOWED,
                "Only a claim, an upload and git with pushBranch take changes. Use `witnessbox diff -o patch`.",
            )
        try:
            self._staging.advance(files)
        # The source already has the change, so this request has succeeded. Fail the later requests instead.
        except (OSError, Failed) as error:
            self._baseline_error = (
                f"The last change was approved, and the pod could not make it its baseline: {error!s:.200} "
                "Go on in a new sandbox."
            )
        return Applied(commit)
