"""Rejects the paths and links that no change may write, whoever approves it."""

import re
from collections.abc import Iterable

from witnessbox.changes.patch import LINK, FileChange, path_text
from witnessbox.wire.messages.core import Cause, Failed

JOURNAL = ".witnessbox-apply"  # The folder that `journal` uses while a change is applied.
IMAGE_FILES = ".witnessbox-image"  # In a change that is also about a workspace, the paths of the image begin with this.

# Maps each spelling to the name that it stands for. git~1 is the short name of .git on Windows.
_RESERVED = {".git": ".git", "git~1": ".git", JOURNAL: JOURNAL}
_IGNORED_BY_HFS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_SEPARATOR = re.compile(r"[/\\]")


def objection(change: FileChange) -> str | None:
    """Return a message that says why this change may never be applied, or None if it may be."""
    if change.path.startswith(f"{IMAGE_FILES}/"):
        return (
            f"{change.path.removeprefix(IMAGE_FILES)!r:.200} belongs to the image, and only the workspace has a source "
            "to write to. Undo that edit, or hide new files there with a .gitignore, and run `diff` again."
        )
    problem = path_problem(change.path)
    if not problem and change.new_mode == LINK:
        problem = link_problem(path_text(change.new_bytes()), change.path.count("/"))
    return problem and f"{change.path!r:.200} {problem}. Take it out of the change, and run `diff` again."


def check_paths_allowed(changes: Iterable[FileChange]) -> None:
    """Raise Failed if there is an objection to any of the changes."""
    if message := next(filter(None, map(objection, changes)), None):
        raise Failed(Cause.PATH_NOT_ALLOWED, message)


def path_problem(path: str) -> str | None:
    """Return what is wrong with a path, as the rest of a sentence that starts with the path, or None."""
    names = _SEPARATOR.split(path)
    if not names[0] or ".." in names:
        return "leads out of the workspace"
    if "\0" in path or not {"", "."}.isdisjoint(path.split("/")):
        return "is not a plain relative path"
    if reserved := _find_reserved(names):
        return f"has a name that a file system may take for {reserved}"
    return None


def link_problem(target: str, depth: int) -> str | None:
    """Like `path_problem`, for the target of a link that is `depth` folders below the top of the workspace."""
    if not target or "\0" in target:
        return "is a link without a valid target"
    names = [name for name in _SEPARATOR.split(target) if name not in ("", ".")]
    levels_up = names.count("..")
    if _SEPARATOR.match(target) or levels_up > depth:
        return f"is a link to {target!r:.200}, outside the workspace"
    if ".." in names[levels_up:]:  # The name before a later ".." may itself be a link, so the real target is unknown.
        return f"is a link to {target!r:.200}, and '..' may only come at the start of a target"
    if reserved := _find_reserved(names):
        return f"is a link into {reserved}"
    return None


def _find_reserved(names: list[str]) -> str | None:
    """Return the reserved name that some file system would take one of these names for, or None.

    HFS+ ignores some invisible characters. NTFS ignores trailing dots and spaces, and a ":stream" suffix. Both ignore
    case.
    """
    plain = (_IGNORED_BY_HFS.sub("", name).partition(":")[0].rstrip(". ").upper().lower() for name in names)
    return next(filter(None, map(_RESERVED.get, plain)), None)
