"""The WitnessRun resource."""

from typing import Annotated, ClassVar, Literal

from pydantic import ConfigDict, Field

from witnessbox.api.base import (
    AS_OPAQUE,
    Command,
    Duration,
    Metadata,
    Model,
    Name,
    ObjectName,
    Opaque,
    Path,
    exactly_one_of,
    keyed_by,
    rules,
)
from witnessbox.api.check_leg import CheckLeg, CheckReference
from witnessbox.api.dod import ISOLATION_BUILTIN, Dod, DodResult
from witnessbox.api.evidence import Artifact, Artifacts, DeferralTerms, Requirements, TestCases
from witnessbox.api.open_values import OpenEnum, known_values
from witnessbox.api.sandbox_spec import (
    NEEDS_SOURCE_OR_SNAPSHOT,
    ClassChoice,
    CredentialNames,
    Egress,
    PlainEnvVar,
    Port,
    SandboxContents,
    SnapshotChoice,
)
from witnessbox.api.setup_cache import CachedStep, StepCache
from witnessbox.api.status import ProcessOutput, Status
from witnessbox.api.times import Time
from witnessbox.wire.messages.job import MAX_WITNESSES


class RunSandbox(SnapshotChoice, SandboxContents, ClassChoice):
    """A Sandbox's spec without the fields about its life."""

    model_config = ConfigDict(json_schema_extra=rules(NEEDS_SOURCE_OR_SNAPSHOT))


class Capsules(Model):
    path: Path
    """A capsule file, or a folder that is searched for .yaml and .yml files, relative to /work."""
    ids: list[Name] | None = Field(None, max_length=100)
    """Selects the capsules with these ids, in addition to those that `files` selects. With neither field, all are
    selected."""
    files: list[Name] | None = Field(None, max_length=100)
    """Selects the capsule files that match these globs, in addition to those that `ids` selects."""
    witness_names: list[Name] | None = Field(None, max_length=100)
    """Runs only the witnesses with these names, of the selected capsules. Default: all."""


class InlineWitness(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            exactly_one_of("command", "code", "builtin"),
            ("has(self.code) == has(self.language)", "code and language go together; set both or neither"),
            ("!(has(self.builtin) && has(self.timeout))", "a builtin has no timeout of its own; set the run's"),
            ("!has(self.builtin) || !(has(self.requires) || has(self.junit))", "a builtin takes no requires or junit"),
            ("!has(self.builtin) || !(has(self.env) || has(self.workingDir))", "a builtin takes no env or workingDir"),
        )
    )

    name: str = Field(min_length=1, max_length=128)
    """The name of the witness in the results. Unique in the run."""
    command: Command | None = None
    """Program and arguments, run without a shell."""
    code: str | None = Field(None, min_length=1, max_length=2**18)
    """A script, written to a temporary file and given to the language's interpreter."""
    language: Literal["python", "node", "bash", "shell"] | None = None
    """The language of `code`, and required with it. The interpreters are python3, node, bash and sh."""
    # Any text, because the CRD of version 0.1.0 admitted any. Planning refuses an unknown one.
    builtin: Annotated[str, known_values(ISOLATION_BUILTIN)] | None = None
    """SandboxIsolation runs the full isolation proof, which gives the DoD result P2 / SANDBOX_ISOLATION. The proof
    comes before any user code, and none starts if it fails. A builtin takes no other field but its name."""
    env: list[PlainEnvVar] | None = Field(None, max_length=64, json_schema_extra=keyed_by("name"))
    """Environment variables for this witness alone. They override the sandbox's."""
    working_dir: Path | None = None
    """The folder in which it starts: absolute, or relative to where commands start. Default: that folder."""
    timeout: Duration | None = None
    """How long the witness may run. Default: what is left of the run's timeout."""
    requires: Requirements | None = None
    """What the witness needs. If anything is missing, the witness is deferred and not started."""
    junit: Path | None = None
    """The path at which the witness writes a JUnit report. The report then counts towards its verdict."""


class SetupStep(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            ("!has(self.readyPort) || (has(self.background) && self.background)", "readyPort needs background: true")
        )
    )

    name: str | None = Field(None, min_length=1, max_length=128)
    """The name of the step in results and logs. Default: setup[0], setup[1] and so on."""
    command: Command
    """Program and arguments, run without a shell."""
    timeout: Duration | None = None
    """How long the step may run or, in the background, take to become ready. Default: what is left of the run's
    timeout."""
    egress: Egress | None = None
    """Hosts that only this step may reach, in addition to the sandbox's. They are closed before anything else starts.
    Default: none."""
    credentials: CredentialNames | None = None
    """Credentials of the class that only this step has, in addition to the sandbox's. Their placeholders are useless
    afterwards. Default: none."""
    background: bool | None = None
    """Makes the command a server, such as a database, that lives until the last witness has ended. It must stay in the
    foreground. If it exits earlier, the run is ERROR. Default: false."""
    ready_port: Port | None = None
    """The next step starts once the background step accepts connections on this local TCP port. Unset: at once."""
    cache: StepCache | None = None
    """Lets later runs reuse the files that the step leaves, while all that it depends on stays the same. Such steps
    come first, and see only `files` of the workspace. Default: the step always runs."""


class RunTemplate(Model):
    """The fields that a WitnessRun and the template of a WitnessCheck have in common."""

    sandbox: RunSandbox | None = None
    """The fresh sandbox that the witnesses run in: a Sandbox's spec without command, ttl, allowSurfaceExpansion,
    suspended, idleTimeout and snapshotOnEnd."""
    setup: list[SetupStep] | None = Field(None, max_length=16)
    """Commands that prepare the writable folders or start servers, in order. If one fails, the run is ERROR."""
    capsules: Capsules | None = None
    """Witnesses to take from capsule files in the workspace. They run first, in the order of their paths."""
    witnesses: list[InlineWitness] | None = Field(
        None, min_length=1, max_length=MAX_WITNESSES, json_schema_extra=keyed_by("name")
    )
    """Inline witnesses, which run in order. Each has exactly one of command, code and builtin. A run needs this field,
    `capsules`, or both, unless it names a check."""
    artifacts: Artifacts | None = None
    """Files that can be fetched from the pod after the last witness."""
    deferral: DeferralTerms | None = None
    """If witnesses are deferred: who replays them, in which class and by when."""
    timeout: Duration | None = None
    """How long after its creation the run must have ended, including time spent waiting. Default: 30m."""
    ttl_after_finished: Duration | None = None
    """How long after its end the resource is deleted. Unset: it stays, because a GitOps tool would create a deleted run
    again."""


_FROM_THE_CHECK = ("sandbox", "setup", "capsules", "witnesses", "dod", "artifacts", "deferral", "replayOf", "timeout")


class WitnessRunSpec(RunTemplate):
    model_config = ConfigDict(
        json_schema_extra=rules(
            ("self == oldSelf", "a WitnessRun cannot be changed; create a new one under another name"),
            (
                "has(self.capsules) || has(self.witnesses) || has(self.check)",
                "there is nothing to run; set capsules or witnesses, or name a check",
            ),
            (
                "!(has(self.replayOf) && has(self.dod))",
                "a replay runs too few witnesses to decide a criterion; drop dod",
            ),
            (
                f"!has(self.check) || !({' || '.join(f'has(self.{field})' for field in _FROM_THE_CHECK)})",
                "the check says what is run; beside check, set only ttlAfterFinished and dryRun",
            ),
        )
    )

    check: CheckReference | None = None
    """Runs one leg of a WitnessCheck, which supplies all other fields but ttlAfterFinished and dryRun."""
    dod: Dod | None = None
    """Records the verdict as the result of a Definition of Done criterion, for `witnessbox verify-dod`."""
    replay_of: ObjectName | None = None
    """The name of an earlier run, or of its AuditRecord. Only the witnesses that it deferred are run, and each PASS
    closes a deferral. Cannot be combined with `dod`."""
    dry_run: bool | None = None
    """If true, the run is planned and the API server checks its pod, but nothing starts. Default: false."""


class ResolvedCheck(CheckLeg):
    trusted_paths: list[str] = Field(default_factory=list)
    """The check's trustedPaths."""
    spec: Annotated[WitnessRunSpec, AS_OPAQUE]
    """The check's template with the leg and the ref filled in. Changing the check afterwards has no effect."""


class Verdict(OpenEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    SKIP = "SKIP"
    TIMEOUT = "TIMEOUT"
    ERROR = "ERROR"

    @property
    def is_bad(self) -> bool:
        """True for an unknown verdict too."""
        return self not in (Verdict.PASS, Verdict.SKIP)


class WitnessVerdict(Model):
    name: str
    """The witness's name."""
    capsule: str | None = None
    """The id of its capsule. Unset for an inline witness."""
    digest: str | None = None
    """SHA-256 of its code, command and inputs."""
    verdict: Verdict | None = None
    """The witness's verdict. Unset until it has run."""
    reason: str | None = None
    """Why it did not pass, or passed only in part, as one word from the table of reasons."""
    message: str | None = None
    """Why it did not pass, in a sentence."""
    deferral: str | None = None
    """Why the witness, or some of its test cases, was deferred."""
    cases: TestCases | None = None
    """The counts from its JUnit report."""


class DryRunResult(Model):
    plan: Opaque
    """The plan, as an AuditRecord would keep it."""
    pod: Opaque
    """The pod, as the API server would admit it."""


class WitnessResult(ProcessOutput, WitnessVerdict):
    """The verdict and the output of one witness or setup step."""


class WitnessRunStatus(Status):
    check: ResolvedCheck | None = None
    """What spec.check stood for when the run started."""
    verdict: Verdict | None = None
    """ERROR if the run was refused or its sandbox failed; else FAIL with any FAIL, TIMEOUT or ERROR; else PASS with
    any PASS; else SKIP. Never TIMEOUT, and unset on a dry run."""
    capsules: list[str] | None = None
    """The ids of the selected capsules, including those without a witness."""
    results: list[WitnessResult] | None = None
    """One result for each witness, in order."""
    setup: list[WitnessResult] | None = None
    """One result for each setup step, with the same fields as `results`."""
    setup_cache: list[CachedStep] | None = None
    """One entry for each setup step that has `cache`."""
    dod_results: list[DodResult] | None = None
    """The result for each Definition of Done criterion. All are written together with the verdict."""
    artifacts: list[Artifact] | None = None
    """One entry for each of spec.artifacts.paths."""
    artifacts_held_until: Time | None = None
    """Until when the pod waits for the artifacts to be fetched. Set only while it waits."""
    dry_run: DryRunResult | None = None
    """What a dry run would have started."""
    digest: str | None = None
    """The digest of the AuditRecord. Set once the pod is gone and the record is closed. An ERROR run has none."""

    @property
    def instance(self) -> None:
        """A run has one life."""

    @property
    def suspension(self) -> None:
        """A run is never suspended."""

    @property
    def steps(self) -> list[WitnessResult]:
        """The results of the setup steps and then of the witnesses, in the order in which the pod numbers them."""
        return [*(self.setup or ()), *(self.results or ())]


class WitnessRun(Model):
    """Runs witnesses once, in a fresh and proven sandbox, and records a verdict."""

    kind: ClassVar[str] = "WitnessRun"
    plural: ClassVar[str] = "witnessruns"

    metadata: Metadata
    spec: WitnessRunSpec
    """What to run. It cannot be changed."""
    status: WitnessRunStatus = Field(default_factory=WitnessRunStatus)
    """What the operator observed."""

    @property
    def effective_spec(self) -> WitnessRunSpec:
        """What is run: the spec itself, or what the check that it names has supplied."""
        return self.status.check.spec if self.status.check else self.spec
