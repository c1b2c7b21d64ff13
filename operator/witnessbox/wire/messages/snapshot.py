"""The operator's requests that copy a pod's files out and in, for a snapshot or a setup step's cache."""

from dataclasses import field

from witnessbox.wire.messages.core import Message
from witnessbox.wire.messages.struct import Struct


class Tree(Struct):
    """A folder with all that is below it."""

    name: str  # The same in every pod, while the path may differ.
    path: str
    mounts: list[str] = field(default_factory=list)  # Folders below it that are mounted, and so must never be removed.


class Pause(Message):
    """Stop user code. Answered by Paused. It goes on at an Unpause on this connection, or when that closes."""

    is_for_suspension: bool = False  # It then stays stopped until an Unpause on any connection.
    if_idle_for: float | None = None  # If the sandbox has been idle for fewer seconds, the answer is Idle.


class Paused(Message):
    # The inodes of the files that user code can change without changing their times. None if they are not known.
    mapped: list[int] | None


class Unpause(Message):
    snapshot: str = ""  # The subject of an audit event, if a snapshot was taken.


class ReadIdle(Message):
    pass


class Idle(Message):
    seconds: float  # Since the last call of a client, command or forwarded connection ended.


class Capture(Message):
    """Answered by the Packs of each tree, and then Done."""

    trees: list[Tree]
    mapped: list[int] | None = None
    skips_unchanged: bool = True  # A pack whose files have not changed since the last Capture comes without its data.


class Pack(Message):
    """A piece of a tree. Only the pod knows what is in it."""

    tree: str
    digest: str
    size: int
    data: bytes


class Restore(Message):
    """Replace the contents of the trees. Followed by a Chunk for each of their packs, and answered by Done."""

    trees: list[Tree]


class HideWorkspace(Message):
    """Move the workspace out of user code's sight, before steps that are cached. Answered by Hidden."""

    patterns: list[list[str]]  # For each such step, the files that it may see.
    folder: str  # Where the sidecar keeps the workspace meanwhile.


class Hidden(Message):
    digests: list[str]  # For each step, of the files that it may see.


class ShowWorkspace(Message):
    """Give a step its files. For the first step that is not cached, put the whole workspace back."""

    step: int
