"""The requests that fill a pod's workspace."""

from dataclasses import field
from enum import StrEnum

from witnessbox.wire.messages.core import HINT, Message, Proxy
from witnessbox.wire.messages.struct import Struct


class Source(StrEnum):
    FILES = "files"
    CONFIG_MAP = "configMap"
    CLAIM = "persistentVolumeClaim"
    UPLOAD = "upload"
    GIT = "git"


class Clone(Struct):
    url: str
    ref: str
    proxy: Proxy
    push_branch: str | None = None
    depth: int = 1  # 0 stands for the whole history.
    with_tags: bool = False
    refs: list[str] = field(default_factory=list)
    with_submodules: bool = False


class Trusted(Struct):
    """Paths that are taken from another ref of the repository."""

    ref: str
    paths: list[str]  # Normalised, and none is inside another.


class Fill(Message):
    """Copy the source into /work. Answered by Filled when that is done, so for an upload only after it arrived."""

    source: Source
    max_bytes: int
    files: dict[str, str] = field(default_factory=dict)
    clone: Clone | None = None
    staged_paths: list[str] = field(default_factory=list)  # Their edits can become a change.
    writable_paths: list[str] = field(default_factory=list, metadata=HINT)  # To check that their mounts are shared.
    trusted: Trusted | None = None
    data: bytes = b""  # A packed patch to apply to the commit.
    folder: str = "/work"  # Where the sidecar sees what user code sees as /work.
    image_copies: list[str] = field(default_factory=list)  # Folders of the image volume whose edits are staged too.
    is_restored: bool = False  # The files and the baseline have come from a snapshot, so the source is not read.


class Filled(Message):
    digest: str
    commit: str | None = None
    change: str | None = None  # The digest of the patch that was applied.
    trusted_commit: str | None = None
    absent_trusted_paths: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list, metadata=HINT)
    baseline_bytes: int = field(default=0, metadata=HINT)  # The disk that the writable folders take at the start.


class Upload(Message):
    """Followed by the Chunks of a tar archive, plain or gzipped, and then Done."""
