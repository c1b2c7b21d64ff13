"""What a snapshot remembers of its Sandbox."""

from witnessbox.api.sandbox import Sandbox
from witnessbox.api.snapshot_origin import SnapshotOrigin
from witnessbox.policy.lifecycle import approvals
from witnessbox.policy.planning.plan import Plan

_MAX_LINEAGE = 32


def origin_of(sandbox: Sandbox, plan: Plan) -> SnapshotOrigin:
    frozen, copy = plan.frozen, sandbox.status.workspace
    workspace = plan.workspace and plan.workspace.model_copy(deep=True)
    if workspace:
        workspace.writable_paths = plan.writable_paths or None
        workspace.files = workspace.files and {}
        if workspace.git:
            workspace.git.secret_name = None
            workspace.git.push_branch = workspace.git.push_branch if plan.pushes else None
    lineage = [frozen.snapshot.digest, *(frozen.snapshot.origin.lineage or ())] if frozen.snapshot else []
    return SnapshotOrigin(
        sandbox_name=sandbox.metadata.name,
        sandbox_uid=sandbox.metadata.uid,
        # An upgrade replaces the built-in image, and no class would allow the earlier one.
        image=None if frozen.image == frozen.runner_image else frozen.image,
        writable_image_paths=plan.image_paths or None,
        working_dir=plan.working_dir,
        workspace=workspace,
        workspace_digest=copy.digest if copy else None,
        commit=approvals.head_of(sandbox),
        source_bytes=frozen.source_bytes or 0,
        lineage=lineage[:_MAX_LINEAGE] or None,
    )
