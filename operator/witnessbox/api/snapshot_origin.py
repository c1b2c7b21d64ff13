"""Where a snapshot's files came from. It is part of the snapshot, so the digest covers it."""

from typing import Annotated

from pydantic import Field

from witnessbox.api.base import AS_OPAQUE, Integer, Model
from witnessbox.api.sandbox_spec import Workspace


class SnapshotOrigin(Model):
    sandbox_name: str
    """The Sandbox that it was taken of."""
    sandbox_uid: str = Field(alias="sandboxUID")
    """That Sandbox's uid, which is the sandboxId of its AuditRecord."""
    image: str | None = None
    """Its image. Unset for the built-in one."""
    writable_image_paths: list[str] | None = None
    """Its writableImagePaths."""
    working_dir: str
    """The folder in which its commands started."""
    workspace: Annotated[Workspace, AS_OPAQUE] | None = None
    """Its workspace, without inline files and without the name of a Secret."""
    workspace_digest: str | None = None
    """The digest of the workspace as it was first copied, before any edit."""
    commit: str | None = None
    """The commit that a diff is against: the one that was cloned, or else the last one that was pushed."""
    source_bytes: Integer = 0
    """How much of the writable folders came from the workspace and the image, and does not count as written."""
    lineage: list[str] | None = None
    """The digests of the snapshots that the Sandbox descends from, nearest first. At most 32."""


class StartingSnapshot(Model):
    name: str
    """The name of the SandboxSnapshot."""
    digest: str
    """Its digest."""
    origin: SnapshotOrigin
    """Where its files came from."""
