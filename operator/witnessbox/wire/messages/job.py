"""The requests that start a pod's work, and that follow it."""

from dataclasses import field

from witnessbox.wire.messages.core import HINT, Failure, Message, Proxy, Rule
from witnessbox.wire.messages.evidence import Case, Cases, Requires
from witnessbox.wire.messages.struct import Struct

MAX_WITNESSES = 500


class Witness(Struct):
    name: str
    capsule: str | None = None
    command: list[str] | None = None
    language: str | None = None
    code: str | None = None
    entrypoint: str | None = None
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    stdin: str = ""
    workdir: str = "."
    timeout: float | None = None
    is_builtin: bool = False  # The operator ran it before any user code, and it passed.
    defect: str | None = None  # Why it cannot start, where that is known beforehand.
    wishes: str | None = None  # A note on settings that its capsule asks for, and the sandbox may lack.
    requires: Requires | None = None
    junit: str | None = None
    # The rest is only for a setup step.
    is_background: bool = False
    ready_port: int | None = None
    egress: list[Rule] = field(default_factory=list, metadata=HINT)
    placeholders: dict[str, str] = field(default_factory=dict)  # By variable. They are no part of the step's digest.


class CapsuleQuery(Struct):
    path: str
    ids: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    witness_names: list[str] = field(default_factory=list)


class LoadedCapsules(Message):
    ids: list[str]
    witnesses: list[Witness]


class JunitRead(Message):
    cases: Cases
    deferral: str
    listed: list[Case] = field(default_factory=list, metadata=HINT)


class Start(Message):
    """Begin the work, unless it has begun. A Sandbox's command is its only witness.

    Each setup step is a stage, and the witnesses are the last. A stage waits until a Start has cleared it, which the
    operator does once the egress of the stage before has closed.
    """

    is_run: bool
    workdir: str
    proxy: Proxy
    env: dict[str, str]
    env_files: dict[str, str]
    witnesses: list[Witness]
    capsules: CapsuleQuery | None = None
    setup: list[Witness] = field(default_factory=list)
    cleared_stages: int = 0
    egress: list[Rule] = field(default_factory=list)  # This and the next two are only for `requires`.
    devices: list[str] = field(default_factory=list)
    credentials: list[str] = field(default_factory=list)
    only_digests: list[str] | None = None  # A replay runs no other witness.
    artifacts: list[str] = field(default_factory=list)
    # Seconds between attempts on the canary. If an older supervisor ignores it, the record has no watched period.
    watch_interval: float | None = field(default=None, metadata=HINT)
    # The variables whose values are masked in output. A supervisor that ignores this also serves no log.
    secret_names: list[str] = field(default_factory=list, metadata=HINT)
    records_command_lines: bool = False
    # Set if the files come from an earlier supervisor. So many of their bytes were not written by user code.
    source_bytes: int | None = None
    lost_to: Failure | None = None  # What killed the processes of the earlier supervisor, after a restart.
    reused_steps: int = 0  # The first setup steps, which are not run because their files came from the cache.


class Recover(Message):
    """Collect and serve a run's artifacts after its container was restarted. Answered by Ended."""

    artifacts: list[str]


class Allow(Message):
    """From now on, start only commands that are in this list. None allows any."""

    generation: int  # The spec's generation, so that a delayed message cannot undo a later one.
    commands: list[str] | None
    egress: list[Rule] = field(default_factory=list, metadata=HINT)  # The names that the pod's name server answers.
    # For user code to trust. Where this is ignored, TLS fails to the hosts whose connections the gateway decrypts.
    proxy_ca: str = field(default="", metadata=HINT)


class SetDeadline(Message):
    # Relative, because the clocks of two nodes differ.
    seconds_left: float


class Follow(Message):
    """Send Planned, each Outcome and Ended, from the beginning."""

    with_unfinished: bool = field(default=False, metadata=HINT)  # Also send Unfinished while a step runs.


class Watch(Message):
    """Send Began, Output, Skipped and Outcome as they happen, starting with the recent past, and then Ended."""


class ReadLog(Message):
    """Answered by a LogPiece once the log reaches past `offset`, and `linger` seconds have passed to gather more."""

    offset: int
    linger: float


class LogPiece(Message):
    data: bytes
    digest: str | None = None  # Of the whole log. Set in its last piece.
    cut_bytes: int = 0
