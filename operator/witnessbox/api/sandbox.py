"""The Sandbox resource."""

from typing import ClassVar

from pydantic import ConfigDict, Field

from witnessbox.api.base import Metadata, Model, rules
from witnessbox.api.sandbox_spec import DEFAULT_PORTS, ClassChoice, Contents, Lifetime
from witnessbox.api.status import Output, Status

_IMMUTABLE = ("sandboxClassName", "image", "command", "env", "resources", "workspace", "volumes")


def _unchanged(field: str) -> tuple[str, str]:
    # On the spec, because a rule on the field itself is skipped when the field is added or removed.
    rule = f"has(self.{field}) ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !has(oldSelf.{field})"
    return rule, f"{field} cannot be changed; create a new Sandbox"


def _ports(rule: str) -> str:
    return f"(has({rule}.ports) ? {rule}.ports : {DEFAULT_PORTS})"


_ONLY_SHRINKS = (
    f"!has(self.egress) || self.egress.all(new, has(oldSelf.egress) && oldSelf.egress.exists(old, "
    "(old.host == new.host || (old.host.startsWith('*') && new.host.endsWith(old.host.substring(1)))) && "
    f"{_ports('new')}.all(port, port in {_ports('old')})))",
    "egress can only shrink; create a new Sandbox to allow more",
)
_NO_UPLOAD = (
    "!has(self.workspace) || !has(self.workspace.upload)",
    "only a WitnessRun can take an upload; choose another source for the workspace",
)


class SandboxSpec(Lifetime, Contents, ClassChoice):
    model_config = ConfigDict(json_schema_extra=rules(*map(_unchanged, _IMMUTABLE), _ONLY_SHRINKS, _NO_UPLOAD))


class SandboxStatus(Status):
    result: Output | None = None
    """How `command` ended. It outlasts the pod and its log."""


class Sandbox(Model):
    """A locked-down pod whose isolation is proven before its command starts, and which ends at its ttl."""

    kind: ClassVar[str] = "Sandbox"
    plural: ClassVar[str] = "sandboxes"

    metadata: Metadata
    spec: SandboxSpec = Field(default_factory=SandboxSpec)
    """What to run. Every field is optional, and only ttl and egress can be changed."""
    status: SandboxStatus = Field(default_factory=SandboxStatus)
    """What the operator observed."""
