"""Every message of the pod protocol.

A connection carries a handshake and then one request. Each request can be repeated safely, so a caller that lost its
connection or was restarted simply asks again.
"""

from dataclasses import dataclass, field
from enum import StrEnum

PROTOCOL_VERSION = 1
MAX_WITNESSES = 500


class Role(StrEnum):
    OPERATOR = "operator"
    CLIENT = "client"  # The gateway, on behalf of someone who showed the resource's token.


class Guard(StrEnum):
    NETWORK = "network"
    FILESYSTEM = "filesystem"
    PRIVILEGES = "privileges"
    PROCESSES = "processes"
    SUPERVISOR = "supervisor"


class Cause(StrEnum):
    """Why the pod could not do something. Each is also a reason in status."""

    INVALID_CAPSULE = "InvalidCapsule"
    NOTHING_SELECTED = "NothingSelected"
    INVALID_WORKSPACE = "InvalidWorkspace"
    UPLOAD_INTERRUPTED = "UploadInterrupted"
    INVALID_ENVIRONMENT = "InvalidEnvironment"
    CANNOT_START = "CannotStart"
    RESULT_UNREADABLE = "ResultUnreadable"
    TIMEOUT = "Timeout"
    OUT_OF_MEMORY = "OutOfMemory"
    SCRATCH_FULL = "ScratchFull"
    DELETED = "Deleted"
    ACCESS_DENIED = "AccessDenied"
    INTERNAL_ERROR = "InternalError"


class Source(StrEnum):
    FILES = "files"
    CONFIG_MAP = "configMap"
    CLAIM = "persistentVolumeClaim"
    UPLOAD = "upload"


class Message:
    """Base of all that travels as a frame. A field named `data` travels as raw bytes."""


@dataclass
class Done(Message):
    pass


@dataclass
class Failure(Message):
    cause: Cause
    message: str


class Failed(Exception):
    """A Failure on its way to or from the wire."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.failure = Failure(cause, message)


# The handshake.


@dataclass
class Hello(Message):
    version: int
    pod_uid: str
    nonce: str
    has_key: bool


@dataclass
class Credentials(Message):
    role: Role
    nonce: str
    proof: str
    key: str | None = None


@dataclass
class Welcome(Message):
    proof: str


# The proof.


@dataclass
class Confine(Message):
    """Take these limits on, and report which guards hold. Answered by GuardReport."""

    uid: int
    pids: int
    scratch_bytes: int
    file_bytes: int
    writable_paths: list[str]


@dataclass
class Observation:
    guard: Guard
    breaches: list[str]


@dataclass
class GuardReport(Message):
    observations: list[Observation]


@dataclass
class ProbeNetwork(Message):
    """Try both ports of one gateway pod. Answered by NetworkReport."""

    address: str
    proxy_port: int
    canary_port: int


@dataclass
class NetworkReport(Message):
    proxy_reached: bool
    canary_reached: bool


# The workspace.


@dataclass
class Fill(Message):
    """Make the private copy. Answered when it is whole, which for an upload is after the client sent it."""

    source: Source
    max_bytes: int
    files: dict[str, str] = field(default_factory=dict)


@dataclass
class Upload(Message):
    """Followed by the Chunks of a tar archive, plain or gzipped, and then Done."""


@dataclass
class Chunk(Message):
    data: bytes


# The work.


@dataclass
class Witness:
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
    defect: str | None = None  # Why it cannot start, where that is known beforehand.
    wishes: str | None = None  # What its capsule asked for and may not have been given.


@dataclass
class CapsuleQuery:
    path: str
    ids: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    witness_names: list[str] = field(default_factory=list)


@dataclass
class LoadedCapsules(Message):
    ids: list[str]
    witnesses: list[Witness]


@dataclass
class Start(Message):
    """Begin the work, unless it has begun. A Sandbox's command is its only witness."""

    is_run: bool
    workdir: str
    proxy_url: str
    env: dict[str, str]
    env_files: dict[str, str]
    witnesses: list[Witness]
    capsules: CapsuleQuery | None = None


@dataclass
class SetDeadline(Message):
    # Relative, because the clocks of two nodes differ.
    seconds_left: float


@dataclass
class Stop(Message):
    """Kill all user code. Answered when it is gone."""


@dataclass
class Follow(Message):
    """Send Planned, each Outcome and Ended, from the beginning."""


@dataclass
class Watch(Message):
    """Send Began, Output, Skipped and Outcome as they happen, starting with the recent past, and then Ended."""


# What the supervisor tells those who follow or watch.


@dataclass
class WitnessId:
    name: str
    capsule: str | None


@dataclass
class Planned(Message):
    capsules: list[str]
    witnesses: list[WitnessId]


@dataclass
class Began(Message):
    index: int
    witness: WitnessId


@dataclass
class Output(Message):
    index: int
    is_stderr: bool
    data: bytes


@dataclass
class Skipped(Message):
    """The watcher fell behind, and misses some output."""


@dataclass
class Outcome(Message):
    """What was seen of one witness. The verdict is the operator's to draw."""

    index: int
    exit_code: int | None = None
    failure: Failure | None = None
    declared_status: str | None = None
    deferred: bool = False
    stdout: str = ""
    stderr: str = ""
    stdout_bytes: int = 0
    stderr_bytes: int = 0
    seconds: float = 0.0
    wishes: str | None = None


@dataclass
class Ended(Message):
    failure: Failure | None = None
