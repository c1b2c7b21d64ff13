"""What the operator asks of the workspace sidecar about staged edits. `once` is a request's idempotency key."""

from dataclasses import field

from witnessbox.wire.messages.core import HINT, Message, Proxy


class Freeze(Message):
    """Answered by Frozen. `keep` is the digest of the change that is in status, and so may still be approved."""

    once: str
    keep: str = ""
    message: str = ""  # The author's commit message, which becomes part of the patch.
    may_be_large: bool = field(default=False, metadata=HINT)  # The operator can store a patch that fits no ConfigMap.


class Frozen(Message):
    digest: str
    counts: dict[str, int]  # Files by action. Empty if nothing is staged.
    paths: list[str]  # The first few.
    data: bytes  # The patch, packed. Empty if it is large, and must be read in pieces.
    size: int = field(default=0, metadata=HINT)


class ReadChange(Message):
    """Answered by a Chunk with the packed patch or, given an offset, with a piece of its text."""

    digest: str
    offset: int | None = None


class PutPatch(Message):
    """A piece of the text of a large patch, which the next Fill applies."""

    offset: int
    data: bytes


class Reset(Message):
    once: str
    keep_ignored: bool = False


class Apply(Message):
    once: str
    digest: str
    message: str  # Its last paragraph is the trailers. The author's message, if the patch has one, replaces the rest.
    requester: str
    approver: str
    proxy: Proxy | None = field(default=None, metadata=HINT)  # Each instance has its own, and the sidecar outlives one.


class Applied(Message):
    commit: str | None = None
