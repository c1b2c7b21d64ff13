"""Finds capsules in the workspace, and selects their witnesses. This runs as a short-lived child process.

All code is read here, before any witness runs, so that one witness cannot change the code of a later one.
"""

import json
import os
import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase

from witnessbox.sandbox.witnesses.capsule_file import CapsuleFile, resolve
from witnessbox.wire.messages.core import Cause, Failed, Message
from witnessbox.wire.messages.job import MAX_WITNESSES, CapsuleQuery, LoadedCapsules, Witness
from witnessbox.wire.shared.pod_layout import WORK
from witnessbox.wire.shared.text_size import stored_size
from witnessbox.wire.transport.codec import encode

MAX_CAPSULE_FILES = 2000
MAX_FROZEN_CHARACTERS = 16 * 2**20
# Every id and name goes into the resource's status, which must leave room for the spec and the output.
MAX_NAME_BYTES = 192 * 1024


def print_capsules(query: str) -> None:
    """Entry point: take a CapsuleQuery as JSON, and write LoadedCapsules or a Failure to stdout."""
    answer: Message
    try:
        answer = load(WORK, CapsuleQuery(**json.loads(query)))
    except Failed as error:
        answer = error.failure
    sys.stdout.buffer.write(encode(answer))


def load(root: str, query: CapsuleQuery) -> LoadedCapsules:
    """Return the witnesses that the query selects. Raise Failed if any of its filters matches nothing."""
    paths = _find_files(root, query.path)
    matched = {path for pattern in query.files for path in _matching(paths, pattern, query.path)}
    select_all = not query.ids and not query.files
    all_ids: list[str] = []
    ids: list[str] = []
    names: list[str] = []
    witnesses: list[Witness] = []
    characters = 0
    for path in paths:
        # A file that no pattern matches is read only to look for an id.
        capsule = CapsuleFile.read(root, path) if select_all or query.ids or path in matched else None
        if capsule is None:
            continue
        all_ids.append(capsule.id)
        if not (select_all or capsule.id in query.ids or path in matched):
            continue
        found = 0
        for witness in capsule.witnesses():
            names.append(witness.name)
            if not query.witness_names or witness.name in query.witness_names:
                witnesses.append(witness)
                found, characters = found + 1, characters + len(repr(witness))
                _check_size(len(witnesses), characters)
        if found or not query.witness_names:
            ids.append(capsule.id)

    _require(query.ids, all_ids, "capsule with the id")
    _require(query.witness_names, names, "witness named")
    if not ids:
        raise Failed(Cause.NOTHING_SELECTED, f"{query.path} holds no capsule. Capsules end in .yaml or .yml.")
    ids = list(dict.fromkeys(ids))
    _check_names([*ids, *(f"{witness.capsule}{witness.name}" for witness in witnesses)])
    return LoadedCapsules(ids, witnesses)


def _find_files(root: str, path: str) -> list[str]:
    top = resolve(root, path)
    if top and os.path.isfile(top):
        return [os.path.normpath(path)]
    if not top or not os.path.isdir(top) or os.path.commonpath([root, top]) != root:
        raise Failed(
            Cause.NOTHING_SELECTED,
            f"The workspace has no file or folder {path}. Check the path, and that no ignore file leaves it out.",
        )
    found = []
    for folder, folders, files in os.walk(top):
        here = os.path.join(path, os.path.relpath(folder, top))
        for name in (name for name in folders if os.path.islink(os.path.join(folder, name))):
            link = os.path.normpath(os.path.join(here, name))
            problem = "is a link to a folder, whose capsules would be left out. Copy it in, or name a folder without it"
            raise Failed(Cause.INVALID_CAPSULE, f"{link} {problem}.")
        found += [os.path.normpath(os.path.join(here, name)) for name in files if _is_yaml(name)]
        if len(found) > MAX_CAPSULE_FILES:
            raise Failed(
                Cause.INVALID_CAPSULE, f"{path} has more than {MAX_CAPSULE_FILES} YAML files. Name a smaller folder."
            )
    return sorted(found)


def _is_yaml(name: str) -> bool:
    # Skip the binary ._NAME files that macOS adds in archives and on other systems' disks.
    return name.lower().endswith((".yaml", ".yml")) and not name.startswith("._")


def _matching(paths: list[str], pattern: str, top: str) -> list[str]:
    """Return the paths that match. A pattern may be relative to the workspace or to `top`, or be a file's name."""
    patterns = {os.path.normpath(pattern), os.path.normpath(pattern).replace("**/", "")}
    matches = [
        path
        for path in paths
        for spelling in (path, os.path.relpath(path, top), os.path.basename(path))
        if any(fnmatchcase(spelling, candidate) for candidate in patterns)
    ]
    if not matches:
        raise Failed(Cause.NOTHING_SELECTED, f"No capsule file matches {pattern!r}. There are: {_listing(paths)}.")
    return matches


def _check_size(witnesses: int, characters: int) -> None:
    if witnesses > MAX_WITNESSES or characters > MAX_FROZEN_CHARACTERS:
        raise Failed(
            Cause.INVALID_CAPSULE,
            f"The capsules have more than {MAX_WITNESSES} witnesses or {MAX_FROZEN_CHARACTERS // 2**20} MiB of code "
            "and input. Split the run with filters.",
        )


def _check_names(names: list[str]) -> None:
    if sum(map(stored_size, names)) > MAX_NAME_BYTES:
        raise Failed(
            Cause.INVALID_CAPSULE,
            f"The capsules' ids and names take more than {MAX_NAME_BYTES // 1024} KiB. Split the run with filters.",
        )


def _require(wanted: list[str], existing: list[str], what: str) -> None:
    for name in wanted:
        if name not in existing:
            raise Failed(Cause.NOTHING_SELECTED, f"There is no {what} {name!r}. There are: {_listing(existing)}.")


def _listing(names: Iterable[str], most: int = 30) -> str:
    distinct = sorted(set(names))
    more = f", and {len(distinct) - most} more" if len(distinct) > most else ""
    return (", ".join(distinct[:most]) or "none") + more
