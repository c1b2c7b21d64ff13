"""What a spec with fromSnapshot takes from the snapshot, and what it may not ask for beside it."""

from collections.abc import Collection

from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox_class import Defaults
from witnessbox.api.sandbox_snapshot import SandboxSnapshot
from witnessbox.api.sandbox_spec import GitSource, Workspace
from witnessbox.api.snapshot_origin import SnapshotOrigin, StartingSnapshot
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.wire.shared.pod_layout import without_nested


def starting_snapshot(request: SpecView, namespace: str, found: SandboxSnapshot | None) -> StartingSnapshot:
    """Raises Requeue while the snapshot is being taken, and TerminalError if there will be none."""
    field, name = f"{request.field}.fromSnapshot", request.from_snapshot
    if found is None:
        raise TerminalError(
            Reason.SNAPSHOT_NOT_FOUND,
            f"{field}: there is no SandboxSnapshot {name} in {namespace}, and one of another namespace cannot be used. "
            "`kubectl get sandboxsnapshots` lists those that can.",
        )
    if found.status.digest and found.status.origin:
        return StartingSnapshot(name=found.metadata.name, digest=found.status.digest, origin=found.status.origin)
    said = found.status.ready.message if found.status.ready else ""
    if found.status.ended:
        raise TerminalError(Reason.SNAPSHOT_NOT_FOUND, f"{field}: {name} could not be taken. {said}")
    raise Requeue(Reason.WAITING_FOR_SNAPSHOT, f"The snapshot {name} is still being taken. {said}", retry_after=1)


def with_image_of(request: SpecView, origin: SnapshotOrigin, defaults: Defaults, runner_image: str) -> SpecView:
    """Returns the request as if its spec had named the snapshot's image and folders, so that the class judges them."""
    given, inherited = request.contents, origin.writable_image_paths or []
    image = given.image or origin.image or runner_image
    of_image = defaults if image == (defaults.image or image) else Defaults()
    is_default = set(inherited) == set(of_image.writable_image_paths or ())
    fields = {
        "image": image,
        "working_dir": given.working_dir or origin.working_dir,
        "writable_image_paths": given.writable_image_paths or (None if is_default else inherited),
    }
    return request._replace(contents=given.model_copy(update=fields))


def workspace_of(given: Workspace | None, origin: SnapshotOrigin) -> Workspace | None:
    """Only a spec that names the source itself gets a Secret, a branch to push to, or a claim to write to."""
    if (saved := origin.workspace) is None:
        return None
    writable = saved.writable_paths if given is None or given.writable_paths is None else given.writable_paths
    if given and given.source:
        return given.model_copy(update={"writable_paths": writable})
    if saved.git:
        return Workspace(git=GitSource(url=saved.git.url, ref=saved.git.ref), writable_paths=writable)
    return Workspace(upload=saved.upload, files=None if saved.upload is not None else {}, writable_paths=writable)


def check(request: SpecView, origin: SnapshotOrigin, image_copies: Collection[str]) -> None:
    """Raises TerminalError if the spec asks for a pod that the snapshot's files do not belong in."""
    given, saved, field = request.contents.workspace, origin.workspace, f"{request.field}.workspace"
    if given and saved is None:
        raise _refused(f"{field}: the snapshot gives the workspace, and this one has none. Leave the field out.")
    if given and saved and given.source and _source_of(given) != _source_of(saved):
        message = f"the snapshot's files came from {_source_of(saved)}. Name that source, or none."
        raise _refused(f"{field}: {message}")
    can_push = saved and saved.git and saved.git.push_branch
    if request.stages_edits and given and given.git and given.git.push_branch and not can_push:
        message = "the snapshot's Sandbox had none, so it kept no clone to push from. Leave the field out."
        raise _refused(f"{field}.git.pushBranch: {message}")
    if missing := [each for each in without_nested(origin.writable_image_paths or ()) if each not in image_copies]:
        raise _refused(
            f"{request.field}.writableImagePaths: the snapshot has the files of {missing[0]}. List that folder, and "
            "none above it, or leave the field out."
        )


def _source_of(workspace: Workspace) -> str:
    if workspace.git:
        return f"git {workspace.git.url}"
    claim = workspace.persistent_volume_claim
    return f"the claim {claim.claim_name}" if claim else str(workspace.source)


def _refused(message: str) -> TerminalError:
    return TerminalError(Reason.INVALID_SPEC, message)
