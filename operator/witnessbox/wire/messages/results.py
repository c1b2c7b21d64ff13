"""What the supervisor tells those who follow or watch its work."""

from dataclasses import field

from witnessbox.wire.messages.core import Failure, Message
from witnessbox.wire.messages.evidence import Cases, Collected
from witnessbox.wire.messages.struct import Struct


class WitnessId(Struct):
    name: str
    capsule: str | None
    digest: str = ""


class Planned(Message):
    """What will run. An `index` in other messages counts the setup steps first, and then the witnesses."""

    capsules: list[str]
    witnesses: list[WitnessId]
    setup: list[WitnessId] = field(default_factory=list)


class Began(Message):
    index: int
    witness: WitnessId


class Output(Message):
    index: int
    is_stderr: bool
    data: bytes


class Skipped(Message):
    """The watcher fell behind, and misses some output."""


class Outcome(Message):
    """What the supervisor observed of one witness. The operator derives the verdict from it."""

    index: int
    exit_code: int | None = None
    failure: Failure | None = None
    declared_status: str | None = None
    deferral: str | None = None
    defers_all: bool = False  # The deferral covers the whole witness, and not only some of its cases.
    cases: Cases | None = None
    stdout: str = ""
    stderr: str = ""
    stdout_bytes: int = 0
    stderr_bytes: int = 0
    seconds: float = 0.0
    wishes: str | None = None
    is_serving: bool = False  # A background step that became ready, and so has no exit code.


class Unfinished(Message):
    """The output so far of the step that runs. The operator keeps the latest, in case the supervisor is killed."""

    so_far: Outcome


class Ended(Message):
    failure: Failure | None = None
    artifacts: list[Collected] = field(default_factory=list)
    background: list[Outcome] = field(default_factory=list)  # These replace the outcomes that said `is_serving`.
