"""The SandboxSnapshot resource."""

from typing import ClassVar

from pydantic import ConfigDict, Field

from witnessbox.api.base import Duration, Integer, Metadata, Model, ObjectName, keyed_by, rules
from witnessbox.api.snapshot_origin import SnapshotOrigin
from witnessbox.api.status import Condition, ConditionType
from witnessbox.api.times import Time


class SandboxSnapshotSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            ("self.sandboxName == oldSelf.sandboxName", "sandboxName cannot be changed; create a new SandboxSnapshot")
        )
    )

    sandbox_name: ObjectName
    """The Sandbox to take it of, in the same namespace. It may be running or suspended, or still starting."""
    ttl: Duration | None = None
    """How long after its creation the snapshot is deleted. It can be changed. Unset: it stays until you delete it."""


class SandboxSnapshotStatus(Model):
    observed_generation: Integer = -1
    """The generation of the spec that the operator last acted on."""
    conditions: list[Condition] | None = Field(None, json_schema_extra=keyed_by("type"))
    """Ready, Reconciling and Stalled. One that is Stalled has failed, and is not tried again."""
    digest: str | None = None
    """SHA-256 over its origin and all of its files. Set once the store has them."""
    size: Integer | None = None
    """The bytes of its files, with the copies that a diff needs. The store holds them compressed, and only once."""
    origin: SnapshotOrigin | None = None
    """Where its files came from."""
    expires_at: Time | None = None
    """When it is deleted."""

    @property
    def ready(self) -> Condition | None:
        return self._condition(ConditionType.READY)

    @property
    def ended(self) -> bool:
        """Whether it has been taken, or has failed."""
        stalled = self._condition(ConditionType.STALLED)
        return self.digest is not None or bool(stalled and stalled.status == "True")

    def _condition(self, kind: ConditionType) -> Condition | None:
        return next((each for each in self.conditions or () if each.type == kind), None)


class SandboxSnapshot(Model):
    """The files of a Sandbox at one moment. It outlives the Sandbox, and new sandboxes and runs can start from it."""

    kind: ClassVar[str] = "SandboxSnapshot"
    plural: ClassVar[str] = "sandboxsnapshots"

    metadata: Metadata
    spec: SandboxSnapshotSpec
    """What to take it of, and how long to keep it."""
    status: SandboxSnapshotStatus = Field(default_factory=SandboxSnapshotStatus)
    """What the operator observed."""
