"""What status and records say of a Sandbox that has had more than one life: it was suspended, or restarted."""

from pydantic import Field

from witnessbox.api.base import Integer, Model
from witnessbox.api.change import Answer
from witnessbox.api.open_values import OpenEnum
from witnessbox.api.stored import StoredStream
from witnessbox.api.times import Time

MAX_INSTANCES = 256  # Each takes room in the record.


class Instance(Model):
    ordinal: Integer
    """How many lives the Sandbox has had before this one."""
    reason: str
    """What ended the life before, and all of its processes: Suspended, Idle, OutOfMemory, or PodLost for a
    container that was killed without a word on why."""
    since: Time
    """When the operator began to start this one."""
    pod_uid: str | None = Field(None, alias="podUID")
    """After a restart, the pod that it stays in."""
    restarts: Integer = 0
    """How often the container in that pod has been restarted."""


class SuspensionStage(OpenEnum):
    STOPPING = "Stopping"
    STOPPED = "Stopped"
    RESUMING = "Resuming"
    APPLYING = "Applying"


class Suspension(Model):
    stage: SuspensionStage
    """Stopping while the pod goes, Stopped without one, and Resuming until the next one has the files. Applying if
    that one is there for an approval alone, and runs no user code."""
    reason: str
    """Suspended if the spec asks for it, and Idle after the idleTimeout."""
    since: Time
    """When the snapshot was stored."""
    snapshot: str
    """The digest of the snapshot that holds the files."""
    size: Integer
    """The bytes of that snapshot."""
    image_digest: str | None = None
    """The digest of the image that the last pod ran."""
    wake: str | None = None
    """The value of the annotation witnessbox.dev/wake at that time. Another value resumes an idle sandbox."""
    attempts: Integer | None = None
    """How many pods were lost while it was resuming."""
    failure: Answer | None = None
    """Why it could not be resumed. An edit to the spec, or a new value of witnessbox.dev/wake, tries again."""


class EarlierInstance(Model):
    ordinal: Integer
    """How many lives the Sandbox had had before this one."""
    pod: str | None = None
    """The name of its pod."""
    node: str | None = None
    """The node of that pod."""
    image_digest: str | None = None
    """The digest of the image that it ran."""
    guards_absent: list[str] | None = None
    """The guards that did not hold in it."""
    ended_at: str
    """When it ended."""
    reason: str
    """Why it ended, as one word from the table of reasons."""
    snapshot: str | None = None
    """The digest of the snapshot from which the next one got its files."""
    log: StoredStream | None = None
    """What the store got of the output of the Sandbox's command in it."""
