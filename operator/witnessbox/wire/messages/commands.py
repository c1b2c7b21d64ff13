"""What a client asks of a live Sandbox's supervisor: commands, files and ports.

A client's connection carries one request after another. A request that must not run twice has a random idempotency
key in `once`. A client that lost its connection sends the request again with the same key, and with `resent_after`: the
seconds since its first attempt. From those the supervisor can tell a request that never arrived from one that it has
forgotten.
"""

from dataclasses import field
from enum import StrEnum

from witnessbox.wire.messages.core import HINT, Failure, Message
from witnessbox.wire.messages.struct import Struct

# How long a connection takes new requests. A token is checked only on connecting, so this also bounds how long a
# withdrawn token still works.
CONNECTION_SECONDS = 60
READ_SECONDS = 20
HEARTBEAT_SECONDS = 3
PIECE_BYTES = 2**18
ANY_DEPTH = 1000  # For a Get. The pod has its own, lower limit.
MAX_RECORD_BYTES = 8192
RESULT_LOST = "The command ran, and the sandbox no longer has its result. Check its effect before you repeat it."
AUDIT_BUDGET_USED = (
    "The store has no room for this namespace's audit, so nothing more may run in it. `witnessbox doctor` tells why. "
    "Ask an administrator to raise the chart's audit.namespaceBudget, or to enlarge the store's volume."
)


class Heartbeat(Message):
    """A sign of life. The pod sends one every HEARTBEAT_SECONDS, between other messages, after a client's Hello."""


class Window(Struct):
    rows: int
    columns: int


class Launch(Message):
    """Start `argv`, or else the shell line `line`. Answered by Done once it runs. `id` is also its idempotency key."""

    id: str
    argv: list[str]
    line: str = ""
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = "."
    timeout: float | None = None
    has_stdin: bool = False
    terminal: Window | None = None
    is_background: bool = False
    is_followed: bool = False  # The client is about to read, so no output may be dropped meanwhile.
    is_first_read: bool = False  # Answer with Printed instead, so that a short command takes one round trip.
    resent_after: float | None = None
    merges_stderr: bool = False

    @property
    def once(self) -> str:
        return self.id


class Read(Message):
    """Acknowledge the output before `position`. Answered by Printed when there is more, or after READ_SECONDS."""

    id: str
    position: int
    may_wait: bool = True


class Exit(Struct):
    code: int
    timed_out: bool = False
    halt: Failure | None = None  # What ended the whole sandbox, if that is what ended the command.
    limit: Failure | None = field(default=None, metadata=HINT)  # The limit that was hit just before it failed.


class Printed(Message):
    """Pieces of output, joined in `data`. A `position` past the one asked for means that some were dropped."""

    position: int
    sizes: list[int]
    is_stderr: list[bool]
    data: bytes
    exit: Exit | None = None  # Set if these are the last pieces.


class Feed(Message):
    """Write to a command's stdin. Answered by Done when the pipe has taken the data, or is closed."""

    id: str
    once: str
    data: bytes
    is_last: bool = False
    resent_after: float | None = None


class Signal(Message):
    id: str
    number: int
    once: str = field(default="", metadata=HINT)  # Empty if the signal may arrive twice.
    resent_after: float | None = None


class Resize(Message):
    id: str
    window: Window


class ListCommands(Message):
    pass


class Launched(Struct):
    id: str
    command: str
    exit_code: int | None = None


class CommandList(Message):
    commands: list[Launched]


class EntryKind(StrEnum):
    FILE = "file"
    FOLDER = "folder"
    LINK = "link"
    OTHER = "other"


class Entry(Message):
    """One file, folder or link. If contents are being sent, a file's Chunks and a Done follow it."""

    path: str
    kind: EntryKind
    size: int = 0
    mode: int | None = None
    modified: float = 0.0
    target: str = ""


class Put(Message):
    """Write files. Answered by Done. The client then sends Entries and a Done, which is answered too."""


class Get(Message):
    """Answered by the Entry of `path` itself, those up to `depth` folders below it, and Done. Paths are relative."""

    path: str
    depth: int
    with_contents: bool


class Remove(Message):
    path: str
    once: str
    recursive: bool = False
    resent_after: float | None = None


class AppendRecord(Message):
    path: str
    once: str
    data: bytes
    resent_after: float | None = None


class ReadUsage(Message):
    """Answered by Used."""


class Used(Message):
    """None stands for what the runtime does not tell."""

    memory_bytes: int | None
    memory_limit: int | None
    disk_bytes: int
    disk_limit: int
    processes: int
    process_limit: int
    cpu_seconds: float | None
    cpu_limit: float | None  # In cores.


class Connect(Message):
    """Connect to a loopback port in the pod. Answered by Done. Then Chunks flow both ways, each way until a Done."""

    port: int


class ConnectBack(Message):
    """Connect to one of the pod's own addresses, for the proxy. After Done and one byte, plain bytes flow both ways."""

    host: str
    port: int


KeyedRequest = Launch | Feed | Signal | Remove | AppendRecord  # Those that must not run twice.
REQUESTS = (Launch, Read, Feed, Signal, Resize, ListCommands, Put, Get, Remove, AppendRecord, Connect, ReadUsage)
