"""Which files may be fetched from a run's pod, and how long the pod waits for that."""

import posixpath
from collections.abc import Sequence
from datetime import datetime

from witnessbox.api import names
from witnessbox.api.evidence import Artifact
from witnessbox.api.owner import Owner
from witnessbox.api.reasons import Reason
from witnessbox.api.witness_run import WitnessRun
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.planning.paths import workspace_path
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.policy.quoting import quoted
from witnessbox.wire.shared.pod_layout import SCRATCH, contains


def planned(owner: Owner, working_dir: str, folders: Sequence[str]) -> list[Artifact]:
    """The artifacts that the spec asks for. Raises TerminalError for one outside `folders`, or two that overlap."""
    found: dict[str, Artifact] = {}
    for index, path in enumerate(SpecView.of(owner).artifact_paths):
        field = f"spec.artifacts.paths[{index}]"
        whole = "/" + workspace_path(posixpath.join(working_dir, path).lstrip("/"), field)
        if not (root := next((folder for folder in folders if contains(folder, whole)), None)):
            message = (
                f"{field}: {quoted(path)} is not in {SCRATCH}, a workspace or writableImagePaths, and nothing else "
                "outlasts a witness."
            )
            raise TerminalError(Reason.INVALID_SPEC, f"{message} Write it to {SCRATCH}.")
        artifact = Artifact(path=whole, name=whole[len(root) + 1 :] or posixpath.basename(root))
        if other := next((name for name in found if _overlap(name, artifact.name)), None):
            message = f"{field}: {quoted(path)} would land in the same place as {found[other].path}. List only one."
            raise TerminalError(Reason.INVALID_SPEC, message)
        found[artifact.name] = artifact
    return list(found.values())


def held_until(run: WitnessRun) -> datetime | None:
    """Returns until when the pod of a run that has ended must stay, for its artifacts to be fetched."""
    is_over = run.metadata.deletion_timestamp or names.FETCHED_ANNOTATION in run.metadata.annotations
    return None if is_over else run.status.artifacts_held_until


def _overlap(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")
