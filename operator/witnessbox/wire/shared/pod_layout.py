"""Paths and ports inside a sandbox pod, on which the pod's builder and its programs agree."""

from collections.abc import Collection, Iterable
from enum import StrEnum

RUNTIME = "/.witnessbox"
# The bundle brings its own loader and interpreter, so it starts in any Linux image.
LAUNCHER = (
    f"{RUNTIME}/lib/ld.so",
    "--library-path",
    f"{RUNTIME}/lib",
    f"{RUNTIME}/bin/python3",
    "-I",
    "-S",
    "-m",
    "witnessbox.sandbox",
)
# The kubelet makes this file world-writable, so it goes in a folder that nobody can enter.
TERMINATION_LOG = f"{RUNTIME}/sealed/termination-log"
RUNTIME_COPY = "/.witnessbox-copy"
RUNTIME_BYTES = 128 * 2**20  # The size of the volume that takes the copy.
ENV_FILES = "/.witnessbox-env"
SOURCE = "/.witnessbox-source"
BASELINE = "/.witnessbox-baseline"
WORK = "/work"
SCRATCH = "/scratch"
HOME = f"{SCRATCH}/home"
TMP_FOLDERS = ("/tmp", "/var/tmp")
SHARED_MEMORY = "/dev/shm"
USER = "sandbox"
ACCOUNT_FILES = ("/etc/passwd", "/etc/group")

# A volume's top folder belongs to root. So a helper mounts each volume whole, at these paths, and makes folders in it
# under the pod's uid. The sandbox then mounts those folders.
SCRATCH_VOLUME = "/.witnessbox-scratch"
WORK_VOLUME = "/.witnessbox-work"
IMAGE_VOLUME = "/.witnessbox-image"
WORK_TREE = "tree"  # The folder of the work volume that becomes /work.
PREPARE_LOG = "/dev/termination-log"
PREPARE_REFUSED = 65  # The exit code with which the helper says that PREPARE_LOG has a message for the user.
# What a volume or a writable folder of the image may not overlap.
RESERVED_FOLDERS = (
    *("/dev", "/proc", "/sys", "/etc/hosts", "/etc/resolv.conf", *ACCOUNT_FILES),
    *(RUNTIME, ENV_FILES, SCRATCH_VOLUME, WORK_VOLUME, IMAGE_VOLUME, WORK, SCRATCH, *TMP_FOLDERS),
)

MAX_WORKSPACE_ENTRIES = 200_000
GIT_CREDENTIAL = "/.witnessbox-credential"
NAME_SERVER = "127.0.0.53"  # The supervisor's, which passes no query on.
ECHO_HOST = "echo.witnessbox.internal"  # The proxy itself serves this host on port 80, to any sandbox.
# The canary answers, and counts, a connection that begins with this greeting and a sandbox's id.
CANARY_GREETING = b"witnessbox "
CANARY_ANSWER = b"ok\n"
# The proxy port answers this with one line: the addresses of its own pod, with commas between them.
ADDRESSES_REQUEST = b"witnessbox addresses\r\n\r\n"

USAGE_PORT = 61702  # On loopback, the supervisor tells user code its limits and its usage.
POD_UID_VARIABLE = "WITNESSBOX_POD_UID"


class Listener(StrEnum):
    SUPERVISOR = "supervisor"
    WORKSPACE = "workspace"

    @property
    def port(self) -> int:
        # Above the ephemeral range, and far from the ports that users' own servers choose.
        return 61700 if self is Listener.SUPERVISOR else 61701


def in_workspace(relative: str) -> str:
    return WORK if relative == "." else f"{WORK}/{relative}"


def most_disk_bytes(scratch_bytes: int) -> int:
    """Return how much user code may write before its sandbox is ended. It passes scratchSize between two checks."""
    return scratch_bytes + max(scratch_bytes, 256 * 2**20)


def flat_name(path: str) -> str:
    """Return the name of the volume, or of the entry in the scratch volume, that is mounted at this path."""
    return path.strip("/").replace("/", "-")


def contains(folder: str, path: str) -> bool:
    """Return whether the path is that folder, or lies inside it. Both must be absolute and normalised."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def without_nested(folders: Collection[str]) -> list[str]:
    """Return the normalised folders that do not lie inside another of them."""
    return [folder for folder in folders if not any(folder.startswith(f"{other}/") for other in folders)]


def first_overlap(path: str, others: Iterable[str]) -> str | None:
    return next((other for other in others if contains(other, path) or contains(path, other)), None)
