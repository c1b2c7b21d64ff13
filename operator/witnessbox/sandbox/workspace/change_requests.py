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
from witnessbox.sandbox.workspace.patch_files import FrozenPatches
from witnessbox.sandbox.workspace.staging import Staging
from witnessbox.wire.messages.core import Cause, Done, Failed, Message
from witnessbox.wire.messages.fill import Source
from witnessbox.wire.messages.workspace import Applied, Apply, Freeze, Frozen, Reset
from witnessbox.wire.shared.pod_layout import SOURCE

_LISTED_PATHS = 20


class ChangeHandler:
    """Runs Freeze, Reset and Apply requests one at a time."""

    def __init__(self, staging: Staging, source: Source, pusher: GitPusher | None) -> None:
        self.lock = asyncio.Lock()
        self.patches = FrozenPatches(f"{staging.private}/frozen")
        self.staging = staging
        self.pusher = pusher
        self._source = source
        self._once = Once(remembered=8)

    async def answer(self, request: Freeze | Reset | Apply) -> Message:
        """Run the request in a thread. A request that is repeated gets the first answer, and does not run again."""
        handlers: dict[type, Callable[[Any], Message]] = {Freeze: self._freeze, Reset: self._reset, Apply: self._apply}

        async def run_locked() -> Message:
            async with self.lock:
                if self.staging.problem:
                    raise Failed(Cause.INVALID_WORKSPACE, self.staging.problem)
                try:
                    return await asyncio.to_thread(handlers[type(request)], request)
                except OSError as error:
                    cause = Cause.APPLY_FAILED if isinstance(request, Apply) else Cause.INVALID_WORKSPACE
                    raise Failed(cause, f"The file system refused: {error!s:.300}.") from error

        return await self._once.do(f"{type(request).__name__}/{request.once}", run_locked)

    def _freeze(self, request: Freeze) -> Frozen:
        message = commit_message.normalised(request.message)
        # The change that is in the Sandbox's status is kept, because it can still be approved.
        with self.patches.begin(request.keep) as output:
            output.write(commit_message.preamble(message))
            if not (files := self.staging.freeze(output)):
                output.truncate(0)
        with self.patches.opened(digest := self.patches.finish()) as text:
            packed, size = patch.pack(text), len(text)
        if not (packed or request.may_be_large):
            raise Failed(Cause.CHANGE_TOO_LARGE, "The change is too large for this operator. Split it, or upgrade.")
        paths = [path.encode(errors="backslashreplace").decode()[:200] for path, _ in files[:_LISTED_PATHS]]
        return Frozen(digest, dict(Counter(str(action) for _, action in files)), paths, packed, size)

    def _reset(self, request: Reset) -> Done:
        self.staging.reset(keep_ignored=request.keep_ignored)
        return Done()

    def _apply(self, request: Apply) -> Applied:
        """Apply the frozen patch to the source.

        It never reads /work, so the source gets exactly what was reviewed, whatever user code has done since. For an
        upload, only the baseline moves: the client writes to its own folder.
        """
        with self.patches.opened(request.digest) as text:
            files, message, commit = patch.parse(text), patch.message_of(text), None
        check_paths_allowed(files)
        if self.pusher:
            if request.proxy:
                self.pusher.use_proxy(request.proxy)
            message, before = commit_message.with_trailers(message, request.message), self.pusher.head
            commit = self.pusher.push(files, message, request.requester, request.approver)
            if commit != before:
                move_head(self.pusher, before, self.staging.repositories, SOURCE)
        elif self._source is Source.CLAIM:
            transaction.apply(SOURCE, files)
        elif self._source is not Source.UPLOAD:
            raise Failed(
                Cause.PATH_NOT_ALLOWED,
                "Only a claim, an upload and git with pushBranch take changes. Use `witnessbox diff -o patch`.",
            )
        try:
            self.staging.advance(files)
        # The source already has the change, so this request has succeeded. Fail the later requests instead.
        except (OSError, Failed) as error:
            self.staging.problem = (
                f"The last change was approved, and the pod could not make it its baseline: {error!s:.200} "
                "Go on in a new sandbox."
            )
        return Applied(commit)
