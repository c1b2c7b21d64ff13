"""The SandboxSnapshot that a Sandbox's snapshotOnEnd asks for. It has no owner, so it outlives the Sandbox."""

from typing import Any

from witnessbox.api import names
from witnessbox.api.sandbox import Sandbox, SnapshotOnEnd
from witnessbox.api.sandbox_snapshot import SandboxSnapshot


def end_snapshot(sandbox: Sandbox) -> dict[str, Any]:
    return {
        "apiVersion": names.API_VERSION,
        "kind": SandboxSnapshot.kind,
        "metadata": {"name": sandbox.status.end_snapshot, "labels": {names.SANDBOX_LABEL: sandbox.metadata.uid}},
        "spec": {"sandboxName": sandbox.metadata.name, **(sandbox.spec.snapshot_on_end or SnapshotOnEnd()).to_json()},
    }
