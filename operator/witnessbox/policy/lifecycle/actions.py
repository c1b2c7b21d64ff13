"""What `next_action` can ask the operator to do."""

from dataclasses import dataclass
from enum import Enum, auto

from witnessbox.policy.errors import Requeue, TerminalError


class Step(Enum):
    """After any of these but the last, the operator observes again. Each can be repeated after a crash."""

    PLAN = auto()  # Add the finalizer, and apply the class.
    RESTORE_FINALIZER = auto()
    LOAD_RECORD = auto()
    CHOOSE_POD = auto()  # Adopt a warm pod, or store the plan for a cold start.
    OPEN_RECORD = auto()
    FIND_POD = auto()
    READ_POLICIES = auto()
    DRY_RUN = auto()
    CREATE_POD = auto()
    DIAGNOSE_POD = auto()  # Find out why the pod has not started.
    PROVE = auto()
    TRY_ESCAPES = auto()  # The attempts of the full isolation proof.
    JUDGE_ESCAPES = auto()
    FILL = auto()
    START = auto()  # The compare-and-swap that lets user code run in this pod, and in no other.
    UPDATE_RECORD = auto()
    GRANT_EGRESS = auto()
    RESTRICT_COMMANDS = auto()
    CLEAR_STEP = auto()  # Let the supervisor go on to the next setup step, or to the work itself.
    FOLLOW = auto()
    REQUEST_CHANGE = auto()
    STORE_CHANGE = auto()
    USE_CACHE = auto()  # Look up, save or prepare a cached setup step.
    NOTE_CACHE = auto()
    WATCH_IDLENESS = auto()
    SAVE_FILES = auto()  # Stop user code, and take the snapshot for a suspension.
    SUSPEND = auto()  # The compare-and-swap after which the snapshot is the sandbox.
    UNPAUSE = auto()  # Let user code go on, after a suspension that failed or is no longer wanted.
    RETIRE_INSTANCE = auto()  # Take its last events, and note its end in the record.
    DISCARD_POD = auto()
    NOTE_IN_RECORD = auto()  # Edits and approvals, while there is no pod.
    RESUME = auto()
    RESTART = auto()  # Go on as the next instance, in the container that replaces a killed one.
    RECOVER_ARTIFACTS = auto()  # From the container that replaces a run's.
    FINISH = auto()
    RECORD_END = auto()  # Into the record, and then into status.
    STORE_END = auto()  # Into status alone.
    STORE_OUTPUT = auto()  # The rest of the log, and the artifacts.
    ASK_FOR_SNAPSHOT = auto()  # For snapshotOnEnd.
    REMOVE_POD = auto()
    RELEASE = auto()  # Close the record, and remove the finalizer.


@dataclass(frozen=True)
class Fail:
    error: TerminalError


@dataclass(frozen=True)
class TimeOut:
    waiting_for: Requeue | None = None


@dataclass(frozen=True)
class GiveUpResuming:
    error: TerminalError | None = None  # None if the sandbox should be suspended after all.


# Each of these four ends the reconcile. The next one comes after `seconds`, or sooner if something changes.


@dataclass(frozen=True)
class Wait:
    """Say in status what the resource waits for."""

    cause: Requeue
    seconds: float | None = None


@dataclass(frozen=True)
class Serve:
    """Say in status that it runs, with its present spec in force."""

    seconds: float | None = None
    warning: str = ""


@dataclass(frozen=True)
class Sleep:
    """Say in status that it is suspended."""

    seconds: float | None = None


@dataclass(frozen=True)
class Idle:
    """Leave status as it is."""

    seconds: float


Action = Step | Fail | TimeOut | GiveUpResuming | Wait | Serve | Sleep | Idle
