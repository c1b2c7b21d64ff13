"""What a tenant wrote, in one shape for both kinds."""

from collections.abc import Sequence
from dataclasses import dataclass

from witnessbox.api.names import DEFAULT_CLASS
from witnessbox.api.owner import Owner
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_spec import Contents
from witnessbox.api.witness_run import RunSandbox, SetupStep


@dataclass(frozen=True)
class Request:
    class_name: str
    contents: Contents
    field: str  # Where `contents` stands in the resource, for messages.
    life: str | None
    life_field: str
    setup: Sequence[SetupStep] = ()

    @classmethod
    def of(cls, owner: Owner) -> "Request":
        if isinstance(owner, Sandbox):
            return cls(owner.spec.sandbox_class_name or DEFAULT_CLASS, owner.spec, "spec", owner.spec.ttl, "spec.ttl")
        sandbox = owner.spec.sandbox or RunSandbox()
        class_name = sandbox.sandbox_class_name or DEFAULT_CLASS
        return cls(class_name, sandbox, "spec.sandbox", owner.spec.timeout, "spec.timeout", owner.spec.setup or ())
