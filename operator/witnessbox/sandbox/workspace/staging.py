"""Tracks the edits to the writable folders of a workspace and of the image, by comparing them with a baseline."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from witnessbox.changes import transaction
from witnessbox.changes.nofollow import closing_fd, opened_folder
from witnessbox.changes.patch import FileChange, folders_above
from witnessbox.sandbox.workspace.diff_scan import DiffScan
from witnessbox.sandbox.workspace.folder_rules import FolderRules
from witnessbox.sandbox.workspace.limits import Deadline
from witnessbox.sandbox.workspace.patch_writer import Comparison, write_patch
from witnessbox.sandbox.workspace.reset import BaselineRestorer, copy_folder
from witnessbox.wire.messages.core import Cause, Failed
from witnessbox.wire.shared.pod_layout import IMAGE_VOLUME

_BASELINE = "baseline"
_FREEZE_SECONDS = 120
_RESET_SECONDS = 240


class _Tree:
    """A volume, the folders in it that user code may write to, and their baseline."""

    def __init__(self, top: str, baseline: str, writable_paths: Sequence[str]) -> None:
        self.top = top
        self.baseline = baseline
        self.roots = ["" if path == "." else path for path in map(os.path.normpath, writable_paths)]
        # The original modes of the folders. The baseline's folders must stay writable for `advance`, so the modes are
        # kept here.
        self.folder_modes: dict[str, int] = {}
        self._root_modes: dict[str, int] = {}

    @property
    def has_writable_git(self) -> bool:
        return "" in self.roots or ".git" in self.roots

    def make_roots(self) -> None:
        for root in ("", *self.roots):
            os.makedirs(os.path.join(self.baseline, root), exist_ok=True)

    def save_baseline(self) -> None:
        self.make_roots()
        with self.opened() as (baseline, work):
            for root in self.roots:
                with opened_folder(work, root) as source, opened_folder(baseline, root) as copy:
                    self.folder_modes |= copy_folder(source, copy, root)
                    if (details := os.fstat(source)).st_uid == os.getuid():
                        self._root_modes[root] = stat.S_IMODE(details.st_mode)

    def reset(self, deadline: Deadline, keep_ignored: bool) -> None:
        for root, mode in self._root_modes.items():  # They are mount points, so user code cannot make one a link.
            os.chmod(os.path.join(self.top, root), mode)
        restorer = BaselineRestorer(self.folder_modes, deadline)
        with self.opened() as (baseline, work):
            # If .git is writable, its exclude file counts as the reset will leave it.
            top = FolderRules.of_repository(baseline if self.has_writable_git else work) if keep_ignored else None
            for root in self.roots:
                keep = top.down_to(work, root) if top and ".git" not in root.split("/") else None
                with opened_folder(baseline, root) as source, opened_folder(work, root) as copy:
                    restorer.restore(source, copy, root, keep)

    @contextmanager
    def opened(self) -> Iterator[tuple[int, int]]:
        """Open the baseline and the top folder."""
        with (
            closing_fd(os.open(self.baseline, os.O_RDONLY | os.O_DIRECTORY)) as baseline,
            closing_fd(os.open(self.top, os.O_RDONLY | os.O_DIRECTORY)) as work,
        ):
            yield baseline, work


class Staging:
    """The writable folders and their baseline. That is kept in `private`, which user code cannot see."""

    def __init__(self, work: str, private: str, writable_paths: list[str], image_copies: Sequence[str] = ()) -> None:
        self._private = private
        self._workspace = _Tree(work, os.path.join(private, _BASELINE), writable_paths)
        image = _Tree(IMAGE_VOLUME, os.path.join(private, "image"), image_copies)
        self._trees = [tree for tree in (self._workspace, image) if tree.roots]

    @property
    def repositories(self) -> list[str]:
        """The folders that hold a copy of the workspace's .git."""
        return [self._workspace.top, *([self._workspace.baseline] if self._workspace.has_writable_git else ())]

    def save_baseline(self) -> None:
        """Copy the writable folders into the baseline. Call this before any user code runs."""
        with _explained("copied", "Leave it out, or raise resources.scratchSize"):
            for tree in self._trees:
                tree.save_baseline()

    def freeze(self) -> bytes:
        """Return the patch from the baseline to the current files. User code may be editing them meanwhile."""
        deadline, comparisons = Deadline(_FREEZE_SECONDS), []
        with _explained("read", "Make it readable (chmod u+rX), remove it, or run `reset`"), ExitStack() as stack:
            for tree in self._trees:
                baseline, work = stack.enter_context(tree.opened())
                comparisons.append(Comparison(baseline, work, DiffScan(deadline).run(baseline, work, tree.roots)))
            return write_patch(comparisons, self._private, deadline)

    def reset(self, *, keep_ignored: bool = False) -> None:
        """Discard the edits. With `keep_ignored`, leave the new files that a diff would not show."""
        deadline = Deadline(_RESET_SECONDS)
        with _explained("reset", "Stop the commands that write there, and try again"):
            for tree in self._trees:
                tree.reset(deadline, keep_ignored)

    def advance(self, changes: Sequence[FileChange]) -> None:
        """Apply an approved change to the baseline, so that the next patch and the next reset start from it."""
        # Apply it from the baseline's parent folder, so that no file of the workspace can be mistaken for the journal.
        transaction.apply(self._private, [replace(change, path=f"{_BASELINE}/{change.path}") for change in changes])
        self._workspace.make_roots()
        for path in {folder for change in changes for folder in (*folders_above(change.path), change.path)}:
            if not os.path.isdir(os.path.join(self._workspace.baseline, path)):
                self._workspace.folder_modes.pop(path, None)


@contextmanager
def _explained(verb: str, advice: str) -> Iterator[None]:
    """Turn an OSError into a message with this verb and this advice."""
    try:
        yield
    except OSError as error:
        path = error.filename if isinstance(error.filename, str) and not os.path.isabs(error.filename) else "."
        raise Failed(Cause.INVALID_WORKSPACE, f"{path!r:.200} cannot be {verb}: {error.strerror}. {advice}.") from error
