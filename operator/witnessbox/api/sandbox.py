"""The Sandbox resource."""

from typing import ClassVar

from pydantic import ConfigDict, Field

from witnessbox.api.base import Duration, Integer, Metadata, Model, rules
from witnessbox.api.change import Answer, ConsumedApproval, FrozenChange
from witnessbox.api.instance import Instance, Suspension
from witnessbox.api.sandbox_spec import (
    DEFAULT_PORTS,
    NEEDS_SOURCE_OR_SNAPSHOT,
    ClassChoice,
    Lifetime,
    SandboxContents,
    SnapshotChoice,
)
from witnessbox.api.status import ProcessOutput, Status

_IMMUTABLE = (
    "sandboxClassName",
    "image",
    "writableImagePaths",
    "workingDir",
    "command",
    "env",
    "resources",
    "workspace",
    "volumes",
    "allowSurfaceExpansion",
    "fromSnapshot",
    "snapshotOnEnd",
)


def _unchanged(field: str) -> tuple[str, str]:
    """A check for `rules`: the field cannot be changed, added or removed."""
    # The rule is on the spec, because the API server skips a rule on the field when that is added or removed.
    rule = f"has(self.{field}) ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !has(oldSelf.{field})"
    return rule, f"{field} cannot be changed; create a new Sandbox"


def _ports(rule: str) -> str:
    return f"(has({rule}.ports) ? {rule}.ports : {DEFAULT_PORTS})"


_MAY_GROW = "(has(oldSelf.allowSurfaceExpansion) && oldSelf.allowSurfaceExpansion)"
_ADVICE = "create a new Sandbox to allow more, or one with allowSurfaceExpansion"
_EGRESS_SHRINKS = (
    f"{_MAY_GROW} || !has(self.egress) || self.egress.all(new, has(oldSelf.egress) && oldSelf.egress.exists(old, "
    "(old.host == new.host || (old.host.startsWith('*') && new.host.endsWith(old.host.substring(1)))) && "
    f"{_ports('new')}.all(port, port in {_ports('old')}) && "
    "(!has(old.methods) || (has(new.methods) && new.methods.all(method, method in old.methods))) && "
    # Comparing the paths would cost more than the API server permits. The operator withholds those that are wider.
    "(!has(old.paths) || has(new.paths))))",
    f"egress can only shrink; {_ADVICE}",
)
_CREDENTIALS_SHRINK = (
    "!has(self.credentials) || self.credentials.all(new, has(oldSelf.credentials) && new in oldSelf.credentials)",
    "credentials can only shrink; create a new Sandbox to get another",
)
_COMMANDS_SHRINK = (
    f"{_MAY_GROW} || !has(oldSelf.allowedCommands) || (has(self.allowedCommands) && self.allowedCommands.all(new, "
    "oldSelf.allowedCommands.exists(old, new == old || new.startsWith(old + ' '))))",
    f"allowedCommands can only shrink, and cannot be removed; {_ADVICE}",
)


class SnapshotOnEnd(Model):
    ttl: Duration | None = None
    """The ttl of that snapshot. Unset: it stays until you delete it."""


class SandboxSpec(Lifetime, SnapshotChoice, SandboxContents, ClassChoice):
    model_config = ConfigDict(
        json_schema_extra=rules(
            *map(_unchanged, _IMMUTABLE),
            _EGRESS_SHRINKS,
            _CREDENTIALS_SHRINK,
            _COMMANDS_SHRINK,
            NEEDS_SOURCE_OR_SNAPSHOT,
        )
    )

    allow_surface_expansion: bool | None = None
    """Lets you add to egress and allowedCommands while the sandbox lives, up to the class's limits. Default: false, so
    they can only shrink."""
    suspended: bool | None = None
    """True saves its files in the store and removes its pod. False brings a new pod with those files, in which
    `command` starts anew. It needs a durable store. Default: false."""
    idle_timeout: Duration | None = None
    """Suspends it after this long without a client's call, a running command or a forwarded connection. The next call
    resumes it. A sandbox with a `command` is never idle. Unset: never."""
    snapshot_on_end: SnapshotOnEnd | None = None
    """Set it, at least to {}, for a SandboxSnapshot when the sandbox ends, expires or is deleted. Default: none."""


class SandboxStatus(Status):
    result: ProcessOutput | None = None
    """How `command` ended. This stays after the pod and its log are gone."""
    withheld: list[str] | None = None
    """Hosts and commands that an edit to the spec asked for, and that were not granted."""
    plan_digest: str | None = None
    """SHA-256 of the plan as it is recorded, with the egress and commands now in force. A ChangeApproval must name
    it."""
    change: FrozenChange | None = None
    """The change that can be approved. A later freeze replaces it."""
    last_freeze: Answer | None = None
    """The answer to the latest request in the annotation witnessbox.dev/freeze."""
    last_reset: Answer | None = None
    """The answer to the latest request in the annotation witnessbox.dev/reset."""
    approvals: list[ConsumedApproval] | None = None
    """The approvals that were consumed, oldest first."""
    instance: Instance | None = None
    """Set once the sandbox has lost its processes, by a suspension or a restart."""
    suspension: Suspension | None = None
    """Set while the store holds its files, from the moment that it has them all until a new pod does."""
    suspended_seconds: Integer | None = None
    """How long its earlier suspensions have lasted in all."""
    end_snapshot: str | None = None
    """The name of the SandboxSnapshot that snapshotOnEnd asked for. Set at the end."""

    def new_patch_store(self, digest: str) -> str:
        """The name of the ConfigMap for a change that is frozen now. Clients of version 0.1.0 derive it in this way."""
        return f"{self.pod_name}-{digest[:16]}"

    def patch_store(self, digest: str) -> str:
        """The name of the ConfigMap that holds the change with this digest, which an earlier pod may have frozen."""
        changes = (self.change, *reversed(self.approvals or ()))
        named = (each.config_map for each in changes if each and each.digest == digest)
        return next(filter(None, named), self.new_patch_store(digest))


class Sandbox(Model):
    """A locked-down pod whose isolation is proven before any command starts, and which ends at its ttl."""

    kind: ClassVar[str] = "Sandbox"
    plural: ClassVar[str] = "sandboxes"

    metadata: Metadata
    spec: SandboxSpec = Field(default_factory=SandboxSpec)
    """What to run. Every field is optional, and only ttl, egress, credentials, allowedCommands, suspended and
    idleTimeout can be changed."""
    status: SandboxStatus = Field(default_factory=SandboxStatus)
    """What the operator observed."""
