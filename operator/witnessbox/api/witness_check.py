"""The WitnessCheck resource."""

from typing import ClassVar

from pydantic import ConfigDict, Field

from witnessbox.api.base import Integer, Metadata, Model, Path, keyed_by, rules
from witnessbox.api.check_leg import DEFAULT_LEG, LegName, Result
from witnessbox.api.dod import Criterion
from witnessbox.api.sandbox_spec import Image, PlainEnvVar
from witnessbox.api.status import Condition
from witnessbox.api.times import Time
from witnessbox.api.witness_run import RunTemplate

_EDITABLE = "anyone with the edit role can change"


class CheckTemplate(RunTemplate):
    model_config = ConfigDict(
        json_schema_extra=rules(
            ("has(self.capsules) || has(self.witnesses)", "there is nothing to run; set capsules or witnesses"),
            (
                "has(self.sandbox) && has(self.sandbox.workspace) && has(self.sandbox.workspace.git)",
                "a check tests a commit; set sandbox.workspace.git",
            ),
            (
                "!has(self.sandbox) || !has(self.sandbox.volumes) || size(self.sandbox.volumes) == 0",
                f"{_EDITABLE} a volume; put its files in the image or in trustedPaths",
            ),
            (
                "!has(self.sandbox) || !has(self.sandbox.fromSnapshot)",
                f"{_EDITABLE} a snapshot; put its files in the image, or cache a setup step",
            ),
            (
                "!has(self.sandbox) || !has(self.sandbox.env) || self.sandbox.env.all(each, !has(each.valueFrom))",
                f"{_EDITABLE} a Secret or a ConfigMap; give each variable its value in place of valueFrom",
            ),
        )
    )


class Leg(Model):
    name: LegName
    """The leg's name, in lower-case letters, digits, dots and hyphens. Unique in the list."""
    image: Image | None = None
    """Replaces the template's image. Default: that image."""
    env: list[PlainEnvVar] | None = Field(None, max_length=64, json_schema_extra=keyed_by("name"))
    """Variables that are added to the template's sandbox.env, and override those of the same name. Default: none."""


class WitnessCheckSpec(Model):
    template: CheckTemplate
    """What each run does: a WitnessRun's spec without check, dod, replayOf and dryRun. Its workspace must be git,
    and a short ref there means a branch, so write a tag as refs/tags/v1. It cannot have volumes, valueFrom or
    fromSnapshot, and its artifacts.holdFor is 0s by default."""
    dod: Criterion
    """The criterion that the check decides. No other run in the namespace can decide it."""
    trusted_paths: list[Path] | None = Field(None, max_length=64)
    """Files and folders, relative to /work, that are taken from the template's ref and not from the commit under
    test. One that this ref lacks is removed. They are not globs. Default: none."""
    matrix: list[Leg] | None = Field(None, min_length=1, max_length=16, json_schema_extra=keyed_by("name"))
    """The legs, each of which is a run of its own and must pass. Default: one leg, named default."""
    schedule: str | None = Field(None, min_length=1, max_length=128)
    """When to run every leg on the template's ref: five cron fields in UTC, such as "0 3 * * *", or @hourly, @daily,
    @weekly, @monthly or @yearly. Unset: never."""

    @property
    def legs(self) -> dict[str, Leg]:
        return {leg.name: leg for leg in self.matrix or [Leg(name=DEFAULT_LEG)]}


class LegResult(Model):
    leg: str
    """The leg's name."""
    result: Result
    """PASS only for a run that passed with no deferral."""
    ref: str
    """The ref that was asked for."""
    commit: str | None = None
    """The commit that the pod cloned. Unset if it got none."""
    run: str
    """The name of the WitnessRun."""
    verified_at: str
    """When the result was decided."""


class WitnessCheckStatus(Model):
    observed_generation: Integer = -1
    """The generation of the spec that the operator last acted on."""
    conditions: list[Condition] | None = Field(None, json_schema_extra=keyed_by("type"))
    """Ready, Reconciling and Stalled. Ready says that the check can run, and nothing about its results."""
    digest: str | None = None
    """SHA-256 of the spec without its schedule. Only results with this digest count."""
    results: list[LegResult] | None = None
    """The latest result of each leg, on any ref."""
    base_results: list[LegResult] | None = None
    """The latest result of each leg on the template's own ref, such as a scheduled run gives."""
    passing: str | None = None
    """How many legs have PASS in `results`, such as 1/2."""
    last_schedule_time: Time | None = None
    """The latest time in the schedule for which runs were created."""


class WitnessCheck(Model):
    """An administrator's definition of a check. Whoever runs it chooses the commit, and nothing else."""

    kind: ClassVar[str] = "WitnessCheck"
    plural: ClassVar[str] = "witnesschecks"

    metadata: Metadata
    spec: WitnessCheckSpec
    """What is run. After any change but to the schedule, earlier results no longer count."""
    status: WitnessCheckStatus = Field(default_factory=WitnessCheckStatus)
    """Whether the check can run, and its latest results."""
