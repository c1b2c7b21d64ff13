"""Which folders of a pod go into a snapshot, which container copies each, and how much a pod has room for."""

import posixpath

from witnessbox.api.reasons import Reason
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.snapshots.manifest import SnapshotManifest
from witnessbox.wire.messages.snapshot import Tree
from witnessbox.wire.shared import pod_layout
from witnessbox.wire.shared.pod_layout import Listener

Trees = dict[Listener, list[Tree]]


def trees_of(plan: Plan) -> Trees:
    own = [Tree("scratch", pod_layout.SCRATCH)]
    for folder in plan.image_copies:
        inner = [posixpath.relpath(each, folder) for each in plan.image_paths if each.startswith(f"{folder}/")]
        own.append(Tree(f"image {folder}", folder, inner))
    sidecars = []
    if plan.workspace:
        sidecars.append(Tree("work", plan.work_in_sidecar, [each for each in plan.writable_paths if each != "."]))
    if plan.staged_paths or plan.staged_image_copies:
        sidecars.append(Tree("baseline", pod_layout.BASELINE))
    if plan.pushes:
        sidecars.append(Tree("clone", pod_layout.SOURCE))
    return {Listener.SUPERVISOR: own, **({Listener.WORKSPACE: sidecars} if sidecars else {})}


def trees_to_restore(plan: Plan, manifest: SnapshotManifest) -> Trees:
    """Raises TerminalError if one would not fit its volume, for which the kubelet would evict the pod."""
    shares = {"scratch": 0, "clone": 0, "baseline": bool(plan.workspace) + bool(plan.image_paths)}
    found: Trees = {}
    for listener, trees in trees_of(plan).items():
        for tree in (each for each in trees if each.name in manifest.trees):
            size = manifest.trees[tree.name].size
            if size > pod_layout.most_disk_bytes(plan.scratch_bytes) + shares.get(tree.name, 1) * plan.scratch_bytes:
                message = f"The snapshot's {size:,} bytes in {tree.name} do not fit. Raise resources.scratchSize."
                raise TerminalError(Reason.INVALID_WORKSPACE, message)
            found.setdefault(listener, []).append(tree)
    return found


def snapshot_to_open(plan: Plan) -> str | None:
    """Returns the digest of the snapshot that the present instance starts with. A restart finds its files in place."""
    status = plan.owner.status
    if status.suspension:
        return status.suspension.snapshot
    return plan.frozen.snapshot.digest if plan.frozen.snapshot and status.instance is None else None
