"""Tracks the edits to the writable folders of a workspace and of the image, by comparing them with a baseline."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import IO, Any

from witnessbox.changes import transaction
from witnessbox.changes.nofollow import closing_fd, opened_folder
from witnessbox.changes.patch import Action, FileChange, folders_above
from witnessbox.sandbox.directories import disk_usage
from witnessbox.sandbox.workspace.diff_scan import DiffScan
from witnessbox.sandbox.workspace.folder_rules import FolderRules
from witnessbox.sandbox.workspace.limits import Deadline
from witnessbox.sandbox.workspace.patch_writer import Comparison, write_patch
from witnessbox.sandbox.workspace.reset import BaselineRestorer, copy_folder
from witnessbox.wire.messages.core import Cause, Failed
from witnessbox.wire.shared.pod_layout import IMAGE_VOLUME, without_nested

_BASELINE = "baseline"
_FREEZE_SECONDS = 240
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
        self.root_modes: dict[str, int] = {}

    @property
    def has_writable_git(self) -> bool:
        return "" in self.roots or ".git" in self.roots

    def make_roots(self) -> None:
        for root in ("", *self.roots):
            os.makedirs(os.path.join(self.baseline, root), exist_ok=True)

    def save_baseline(self, saved_roots: Sequence[str]) -> None:
        """Copy the roots, but for those that the baseline has from a snapshot. Their edits stay staged."""
        roots = {*self.roots, *saved_roots}
        self.roots = [""] if "" in roots else sorted(without_nested(roots))
        self.root_modes = {root: mode for root, mode in self.root_modes.items() if root in self.roots}
        self.make_roots()
        with self.opened() as (baseline, work):
            for root in set(self.roots) - set(saved_roots):
                with opened_folder(work, root) as source, opened_folder(baseline, root) as copy:
                    self.folder_modes |= copy_folder(source, copy, root, saved_roots)
                    if (details := os.fstat(source)).st_uid == os.getuid():
                        self.root_modes[root] = stat.S_IMODE(details.st_mode)

    def reset(self, deadline: Deadline, keep_ignored: bool) -> None:
        for root, mode in self.root_modes.items():  # Each is a mount point or read-only, so it cannot become a link.
            with suppress(PermissionError):  # In the pod that a snapshot came from, it may not have been root's.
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
        self.private = private
        self.problem: str | None = None  # Why the baseline can no longer be used.
        self._workspace = _Tree(work, os.path.join(private, _BASELINE), writable_paths)
        self._image = _Tree(IMAGE_VOLUME, os.path.join(private, "image"), image_copies)

    @property
    def _trees(self) -> list[_Tree]:
        return [tree for tree in (self._workspace, self._image) if tree.roots]

    @property
    def repositories(self) -> list[str]:
        """The folders that hold a copy of the workspace's .git."""
        return [self._workspace.top, *([self._workspace.baseline] if self._workspace.has_writable_git else ())]

    def state(self) -> dict[str, Any]:
        """Return what a snapshot needs besides the baseline's files, as JSON values."""
        trees = [[each.roots, each.folder_modes, each.root_modes] for each in (self._workspace, self._image)]
        return {"trees": trees, "problem": self.problem}

    def save_baseline(self, state: Mapping[str, Any] | None = None) -> int:
        """Copy the writable folders into the baseline, and return its bytes. Call this before any user code runs.

        `state` belongs to a baseline that has come from a snapshot.
        """
        saved = state["trees"] if state else [([], {}, {}), ([], {}, {})]
        self.problem = state["problem"] if state else None
        with _explained("copied", "Leave it out, or raise resources.scratchSize"):
            for tree, (roots, folder_modes, root_modes) in zip((self._workspace, self._image), saved, strict=True):
                tree.folder_modes, tree.root_modes = folder_modes, root_modes
                if tree.roots or roots:
                    tree.save_baseline(roots)
        return sum(disk_usage(tree.baseline for tree in self._trees))

    def freeze(self, output: IO[bytes]) -> list[tuple[str, Action]]:
        """Write the patch from the baseline to the current files. User code may be editing them meanwhile."""
        deadline, comparisons = Deadline(_FREEZE_SECONDS), []
        with _explained("read", "Make it readable (chmod u+rX), remove it, or run `reset`"), ExitStack() as stack:
            for tree in self._trees:
                baseline, work = stack.enter_context(tree.opened())
                comparisons.append(Comparison(baseline, work, DiffScan(deadline).run(baseline, work, tree.roots)))
            return write_patch(comparisons, output, self.private, deadline)

    def reset(self, *, keep_ignored: bool = False) -> None:
        """Discard the edits. With `keep_ignored`, leave the new files that a diff would not show."""
        deadline = Deadline(_RESET_SECONDS)
        with _explained("reset", "Stop the commands that write there, and try again"):
            for tree in self._trees:
                tree.reset(deadline, keep_ignored)

    def advance(self, changes: Sequence[FileChange]) -> None:
        """Apply an approved change to the baseline, so that the next patch and the next reset start from it."""
        # Apply it from the baseline's parent folder, so that no file of the workspace can be mistaken for the journal.
        transaction.apply(self.private, [replace(change, path=f"{_BASELINE}/{change.path}") for change in changes])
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
