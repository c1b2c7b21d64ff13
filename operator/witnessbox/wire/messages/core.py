"""The handshake, and the operator's requests that fill a pod's workspace and run its witnesses.

Each of these requests is idempotent, so an operator that lost its connection or was restarted sends it again.
"""

from dataclasses import field
from enum import StrEnum
from errno import errorcode

from witnessbox.wire.messages.evidence import Case, Cases, Collected, Requires
from witnessbox.wire.messages.struct import Struct

PROTOCOL_VERSION = 1
MAX_WITNESSES = 500
# The metadata of a field that an older listener may ignore without harm. Any other new field is a capability.
HINT = {"hint": True}


class Role(StrEnum):
    OPERATOR = "operator"
    CLIENT = "client"  # The gateway, on behalf of someone who showed the resource's token.


class Guard(StrEnum):
    NETWORK = "network"
    FILESYSTEM = "filesystem"
    PRIVILEGES = "privileges"
    PROCESSES = "processes"
    SUPERVISOR = "supervisor"
    NODE = "node"
    LANDLOCK = "landlock"
    CONNECTION_LOG = "connectionLog"


class Cause(StrEnum):
    """Why the pod could not do something. Each is also a reason in status."""

    INVALID_CAPSULE = "InvalidCapsule"
    NOTHING_SELECTED = "NothingSelected"
    INVALID_WORKSPACE = "InvalidWorkspace"
    UPLOAD_INTERRUPTED = "UploadInterrupted"
    CLONE_FAILED = "CloneFailed"
    SETUP_FAILED = "SetupFailed"
    INVALID_ENVIRONMENT = "InvalidEnvironment"
    CANNOT_START = "CannotStart"
    RESULT_UNREADABLE = "ResultUnreadable"
    TIMEOUT = "Timeout"
    OUT_OF_MEMORY = "OutOfMemory"
    SCRATCH_FULL = "ScratchFull"
    STOPPED = "Stopped"
    ACCESS_DENIED = "AccessDenied"
    COMMAND_DENIED = "CommandDenied"
    PATH_NOT_ALLOWED = "PathNotAllowed"
    TARGET_CHANGED = "TargetChanged"
    CHANGE_TOO_LARGE = "ChangeTooLarge"
    INVALID_CHANGE = "InvalidChange"
    APPLY_FAILED = "ApplyFailed"
    INVALID_RECORD = "InvalidRecord"
    NOT_FOUND = "NotFound"
    FILE_ERROR = "FileError"
    TOO_MANY_COMMANDS = "TooManyCommands"
    CONNECTION_REFUSED = "ConnectionRefused"
    INTERNAL_ERROR = "InternalError"
    UNSUPPORTED = "Unsupported"
    OUTCOME_UNKNOWN = "OutcomeUnknown"
    ISOLATION_LOST = "IsolationLost"
    AUDIT_UNAVAILABLE = "AuditUnavailable"
    SUSPENDED = "Suspended"
    SNAPSHOT_FAILED = "SnapshotFailed"


class Source(StrEnum):
    FILES = "files"
    CONFIG_MAP = "configMap"
    CLAIM = "persistentVolumeClaim"
    UPLOAD = "upload"
    GIT = "git"


class Action(StrEnum):
    """What an audit event says happened."""

    BLOCKED = "BLOCKED"
    ALLOWED = "ALLOWED"
    DENIED = "DENIED"
    EXECUTED = "EXECUTED"
    APPROVED = "APPROVED"
    APPLIED = "APPLIED"
    CREATED = "CREATED"
    CHANGED = "CHANGED"
    DELETED = "DELETED"


class ProxyScope(StrEnum):
    """Who in a pod holds a proxy credential."""

    SANDBOX = "sandbox"
    WORKSPACE = "workspace"


class Message(Struct):
    """The base class of everything that is sent as a frame. A field named `data` travels as raw bytes."""


class Done(Message):
    pass


class Failure(Message):
    cause: Cause
    message: str
    errno: str = field(default="", metadata=HINT)  # A name such as EACCES, as the numbers differ between systems.


class Unknown(Message):
    """What a reader gets in place of a message of a newer version that it cannot understand. It is never sent."""

    capability: str


class Failed(Exception):
    """A Failure as an exception. A handler raises it to send one, and a caller gets it on receiving one."""

    def __init__(self, cause: Cause, message: str, errno: int | None = None) -> None:
        super().__init__(message)
        self.failure = Failure(cause, message, errorcode.get(errno or 0, ""))

    @classmethod
    def of(cls, failure: Failure) -> "Failed":
        error = cls(failure.cause, failure.message)
        error.failure = failure
        return error


# The handshake.


class Hello(Message):
    """A listener's first message. A client, whose handshake the gateway makes, sends one to get the pod's Welcome."""

    version: int
    pod_uid: str
    nonce: str
    has_key: bool


class Credentials(Message):
    role: Role
    nonce: str
    proof: str
    key: str | None = None
    reads_capabilities: bool = field(default=False, metadata=HINT)  # An older caller refuses a Welcome over 1 KiB.


class Welcome(Message):
    proof: str
    capabilities: list[str] = field(default_factory=list, metadata=HINT)


# The workspace.


class Proxy(Struct):
    url: str  # With the credential.
    ca_bundle: str = ""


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


class Chunk(Message):
    data: bytes


# The work.


class Rule(Struct):
    host: str  # Normalised: a name, an address, *.suffix or *.
    ports: list[int]
    # Only a gateway is told of these two. None allows any.
    methods: list[str] | None = None
    paths: list[str] | None = None

    @property
    def limits_requests(self) -> bool:
        return self.methods is not None or self.paths is not None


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


# What the supervisor tells those who follow or watch.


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
