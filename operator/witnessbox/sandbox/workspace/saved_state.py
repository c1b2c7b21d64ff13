"""What the sidecar knows of the staged edits, as a file that goes into a snapshot with the baseline."""

import json
import os
from typing import Any

from witnessbox.sandbox.workspace.change_requests import ChangeHandler
from witnessbox.sandbox.workspace.git_push import GitPusher
from witnessbox.sandbox.workspace.staging import Staging
from witnessbox.wire.messages.fill import Fill
from witnessbox.wire.shared.pod_layout import BASELINE, SOURCE

_FILE = f"{BASELINE}/state.json"


def save(changes: ChangeHandler) -> None:
    pusher = changes.pusher
    state = {"staging": changes.staging.state(), "push": pusher and [pusher.head, pusher.trees_sent]}
    with open(_FILE, "w") as file:
        json.dump(state, file)


def load(request: Fill) -> tuple[ChangeHandler, int]:
    """Take up a snapshot's baseline, and add any folder that has become writable. Also return the baseline's bytes."""
    state: dict[str, Any] = {"staging": None, "push": None}
    if os.path.exists(_FILE):  # A sandbox that had nothing writable has saved none.
        with open(_FILE) as file:
            state = json.load(file)
    staging = Staging(request.folder, BASELINE, request.staged_paths, request.image_copies)
    size, clone = staging.save_baseline(state["staging"]), request.clone
    pusher = GitPusher(clone, SOURCE, *state["push"]) if clone and clone.push_branch and state["push"] else None
    return ChangeHandler(staging, request.source, pusher), size
