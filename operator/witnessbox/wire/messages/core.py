"""What all messages share: their base class, failures, and the types that several requests use."""

from dataclasses import field
from enum import StrEnum
from errno import errorcode

from witnessbox.wire.messages.struct import Struct

# The metadata of a field that an older listener may ignore without harm. Any other new field is a capability.
HINT = {"hint": True}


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


class Chunk(Message):
    data: bytes


class Proxy(Struct):
    url: str  # With the credential.
    ca_bundle: str = ""


class Rule(Struct):
    host: str  # Normalised: a name, an address, *.suffix or *.
    ports: list[int]
    # Only a gateway is told of these two. None allows any.
    methods: list[str] | None = None
    paths: list[str] | None = None

    @property
    def limits_requests(self) -> bool:
        return self.methods is not None or self.paths is not None
