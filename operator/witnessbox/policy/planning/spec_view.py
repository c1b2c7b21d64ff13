"""One view of the spec for both a Sandbox and a WitnessRun, so that planning need not tell them apart."""

from collections.abc import Sequence
from typing import NamedTuple

from witnessbox.api.dod import Dod
from witnessbox.api.names import DEFAULT_CLASS, WET_RUN_ANNOTATION, WET_RUN_VARIABLE
from witnessbox.api.owner import Owner
from witnessbox.api.sandbox import Sandbox, SandboxSpec
from witnessbox.api.sandbox_class import Defaults, Limits, SandboxClassSpec
from witnessbox.api.sandbox_spec import EgressRule, SandboxContents
from witnessbox.api.witness_run import Capsules, InlineWitness, ResolvedCheck, RunSandbox, SetupStep, WitnessRun


class SpecView(NamedTuple):
    class_name: str
    contents: SandboxContents
    field: str  # The path of `contents` in the resource, for messages.
    lifetime: str | None  # A Sandbox's ttl, or a run's timeout.
    lifetime_field: str
    built_in_lifetime: str
    from_snapshot: str | None = None

    # What only a Sandbox has.
    command: list[str] | None = None
    takes_ttl_and_command: bool = False  # Whether the class's defaults for these two apply.
    stages_edits: bool = False  # Whether edits under writablePaths can become a change.
    allow_surface_expansion: bool = False

    # What only a run has.
    setup: Sequence[SetupStep] = ()
    witnesses: Sequence[InlineWitness] = ()
    capsules: Capsules | None = None
    dod: Dod | None = None
    artifact_paths: Sequence[str] = ()
    hold: str | None = None  # artifacts.holdFor
    replay_of: str | None = None
    check: ResolvedCheck | None = None

    @classmethod
    def of(cls, owner: Owner) -> "SpecView":
        return cls._of_sandbox(owner.spec) if isinstance(owner, Sandbox) else cls._of_run(owner)

    @classmethod
    def _of_sandbox(cls, spec: SandboxSpec) -> "SpecView":
        return cls(
            class_name=spec.sandbox_class_name or DEFAULT_CLASS,
            contents=spec,
            field="spec",
            lifetime=spec.ttl,
            lifetime_field="spec.ttl",
            built_in_lifetime="1h",
            from_snapshot=spec.from_snapshot,
            command=spec.command,
            takes_ttl_and_command=True,
            stages_edits=True,
            allow_surface_expansion=bool(spec.allow_surface_expansion),
        )

    @classmethod
    def _of_run(cls, run: WitnessRun) -> "SpecView":
        spec = run.effective_spec
        sandbox = spec.sandbox or RunSandbox()
        return cls(
            class_name=sandbox.sandbox_class_name or DEFAULT_CLASS,
            contents=sandbox,
            field="spec.sandbox",
            lifetime=spec.timeout,
            lifetime_field="spec.timeout",
            built_in_lifetime="30m",
            from_snapshot=sandbox.from_snapshot,
            setup=spec.setup or (),
            witnesses=spec.witnesses or (),
            capsules=spec.capsules,
            dod=spec.dod,
            artifact_paths=spec.artifacts.paths if spec.artifacts else (),
            hold=spec.artifacts.hold_for if spec.artifacts else None,
            replay_of=spec.replay_of,
            check=run.status.check,
        )

    @property
    def cached_steps(self) -> list[SetupStep]:
        return [step for step in self.setup if step.cache is not None]

    def egress(self, defaults: Defaults) -> list[EgressRule] | None:
        """The spec's egress, or else the class's default."""
        return defaults.egress if self.contents.egress is None else self.contents.egress

    def credentials(self, defaults: Defaults) -> list[str]:
        """The spec's credentials, or else the class's default."""
        return (defaults.credentials if self.contents.credentials is None else self.contents.credentials) or []

    def allowed_commands(self, sandbox_class: SandboxClassSpec) -> list[str] | None:
        """The spec's allowedCommands, or else the class's default, or else the class's limit."""
        sources = (self.contents, sandbox_class.defaults or Defaults(), sandbox_class.limits or Limits())
        return next((sorted(set(each.allowed_commands)) for each in sources if each.allowed_commands is not None), None)


def is_wet_run(owner: Owner) -> bool:
    """Whether CODEX_WET_RUN=1 is set by the spec, by the class's defaults or by a client."""
    frozen = owner.status.plan.sandbox_class if owner.status.plan else {}
    values = {each["name"]: each.get("value") for each in frozen.get("defaults", {}).get("env", ())}
    values |= {each.name: each.value for each in SpecView.of(owner).contents.env or ()}
    return "1" in (values.get(WET_RUN_VARIABLE), owner.metadata.annotations.get(WET_RUN_ANNOTATION))
