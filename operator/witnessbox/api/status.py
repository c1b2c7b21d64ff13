"""The status fields that Sandbox and WitnessRun share. The conditions follow the kstatus conventions."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from witnessbox.api.audit_event import AuditEvent
from witnessbox.api.base import Integer, Model, Opaque, keyed_by
from witnessbox.api.evidence import Replay
from witnessbox.api.open_values import OpenEnum, known_values
from witnessbox.api.sandbox_spec import Resources
from witnessbox.api.scope import Scope
from witnessbox.api.snapshot_origin import StartingSnapshot
from witnessbox.api.times import Time


class Phase(OpenEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    EXPIRED = "Expired"

    @property
    def is_final(self) -> bool:
        """False for an unknown phase. `Status.ended` can tell for those too."""
        return self in (Phase.SUCCEEDED, Phase.FAILED, Phase.EXPIRED)


class ConditionType(StrEnum):
    READY = "Ready"
    RECONCILING = "Reconciling"
    STALLED = "Stalled"
    ISOLATED = "Isolated"
    FINISHED = "Finished"
    POD_REMOVED = "PodRemoved"
    SUSPENDED = "Suspended"


class StartMode(OpenEnum):
    WARM = "Warm"
    COLD = "Cold"


class StartReason(OpenEnum):
    TAKEN_FROM_POOL = "TakenFromPool"
    NO_POOL = "NoPool"
    POOL_EMPTY = "PoolEmpty"
    POD_DIFFERS = "PodDiffers"


class PodStart(Model):
    mode: StartMode
    """Warm if it adopted a pod from a warm pool, and Cold if a pod was created for it."""
    reason: StartReason
    """Why the start was warm or cold."""
    message: str
    """The reason in a sentence, with how the pod differs from the pool's, or why the pool was empty."""


class Condition(Model):
    type: str
    """Ready, Reconciling, Stalled, Isolated, PodRemoved, and Suspended on a Sandbox or Finished on a run."""
    status: Annotated[str, known_values("True", "False", "Unknown")]
    """Whether the condition holds."""
    reason: str
    """The cause, as one word from the table of reasons."""
    message: str
    """The cause and what to do about it, in a sentence."""
    last_transition_time: Time
    """When `status` last changed."""
    observed_generation: Integer
    """The generation of the spec that this is about."""


class Guards(Model):
    held: list[str]
    """Guards that were observed to hold."""
    absent: list[str]
    """Guards that did not hold. The Isolated condition says why."""
    supervisor_breaches: list[str] | None = None
    """What user code could do to the supervisor. Unset if the guard `supervisor` held."""


class OpenHost(Model):
    host: str
    """The host or wildcard pattern, normalised."""
    ports: list[Integer]
    """The TCP ports that are open on it."""
    methods: list[str] | None = None
    """The HTTP methods that are allowed. Unset: any."""
    paths: list[str] | None = None
    """The paths that are allowed. Unset: any."""


class WorkspaceCopy(Model):
    digest: str
    """SHA-256 over the paths, contents and executable bits of the workspace's files, without .git."""
    commit: str | None = None
    """The commit that a git workspace holds."""
    change: str | None = None
    """For a check that an approval requires: the digest of the patch that was applied to that commit."""
    trusted_commit: str | None = None
    """For a check: the commit from which its trustedPaths were taken."""
    absent_trusted_paths: list[str] | None = None
    """Those of a check's trustedPaths that this commit lacks, and that the workspace therefore lacks too."""
    differences: list[str] | None = None
    """How a git workspace differs from a clone on a developer's machine: submodules, LFS files or line endings."""


class AuditSummary(Model):
    record: str
    """The name of the AuditRecord."""
    blocked: Integer = 0
    """How many connections were blocked."""
    allowed: Integer = 0
    """How many connections were allowed."""
    latest: list[AuditEvent] | None = None
    """Up to five of the latest connections. Blocked ones are preferred to allowed ones."""
    complete: bool | None = None
    """Set at the end. False if events may be missing."""


class LimitRangeBound(Model):
    name: str
    """The LimitRange that sets the bound."""
    type: str
    """Container or Pod."""
    resource: str
    """cpu, memory or ephemeral-storage."""
    field: str
    """min, max, maxLimitRequestRatio or default."""
    value: str
    """The quantity, as the LimitRange has it."""


class FrozenPlan(Model):
    image: str
    """The image that user code runs in."""
    runner_image: str
    """The image that the supervisor and the sidecar come from."""
    uid: Integer
    """The user and group id that the pod runs as, which no other sandbox has."""
    key_id: str | None = Field(None, alias="keyID")
    """The id of the operator's key from which the pod's keys are derived."""
    warm_pod: str | None = None
    """The name of the pod that it adopted from a warm pool."""
    resources: Resources
    """The resource limits in force."""
    prepared: bool | None = None
    """True if a helper gives the uid its name and its own folders. The class's subPathMounts decides that."""
    tmp_on_disk: bool | None = None
    """True if /tmp and /var/tmp count towards scratchSize. tmpSize is then the size of /dev/shm alone."""
    shared_quota: bool | None = None
    """True if the namespace has a ResourceQuota of its own for cpu or memory, so the pod has no helper that it can do
    without."""
    limit_ranges: list[LimitRangeBound] | None = None
    """The tightest bounds of the namespace's LimitRanges, into which the pod's containers were fitted."""
    egress: list[OpenHost] | None = None
    """The egress that the sandbox started with."""
    credentials: list[str] | None = None
    """The credentials that the sandbox started with."""
    allowed_commands: list[str] | None = None
    """The allowedCommands that the sandbox started with."""
    replay: Replay | None = None
    """The run and the deferred witnesses that spec.replayOf referred to."""
    snapshot: StartingSnapshot | None = None
    """The snapshot that fromSnapshot referred to."""
    source_bytes: Integer | None = None
    """How much of the writable folders came from the workspace and the image, and does not count as written."""
    sandbox_class: Opaque
    """A copy of the class's spec at the start, without the warmPools of other namespaces."""


class ProcessOutput(Model):
    exit_code: Integer | None = None
    """The exit code, or 128 plus the signal that killed it. Unset if it never exited by itself."""
    stdout: str | None = None
    """Its standard output, at most 32 KiB. Of longer output the start and the end are kept, with a line that says what
    was cut."""
    stderr: str | None = None
    """Its standard error, cut in the same way as stdout."""
    stdout_bytes: Integer | None = None
    """How many bytes it wrote to standard output."""
    stderr_bytes: Integer | None = None
    """How many bytes it wrote to standard error."""
    duration_ms: Integer | None = None
    """How long it ran, in milliseconds."""


class Status(Model):
    observed_generation: Integer = -1
    """The generation of the spec that the operator last acted on."""
    phase: Phase | None = None
    """Where the resource is in its lifecycle. Only a Sandbox can be Expired."""
    conditions: list[Condition] | None = Field(None, json_schema_extra=keyed_by("type"))
    """The kstatus conditions. Ready carries the reason and message of the present state."""
    guards: Guards | None = None
    """Which guards held, as observed from inside the pod before any user code started."""
    requester: str | None = None
    """The user who asked for it, as the admission policy verified. Unset if it was created without one."""
    scope: Scope | None = None
    """Where the sandbox ran, and what the result does not claim."""
    plan: FrozenPlan | None = None
    """The spec combined with its class, fixed at the start. Changing or deleting the class afterwards has no effect."""
    egress: list[OpenHost] | None = None
    """The hosts that user code may reach now."""
    egress_without_proxy: bool | None = None
    """Whether programs that ignore the proxy can reach those hosts too. False if the pod cannot use low ports."""
    credentials: list[str] | None = None
    """The credentials that user code may use now."""
    proxy_ca: str | None = Field(None, alias="proxyCA")
    """The certificate, in PEM, that user code trusts for the connections that the gateway decrypts. Unset if there are
    none."""
    allowed_commands: list[str] | None = None
    """The commands that may start now. Unset: any."""
    workspace: WorkspaceCopy | None = None
    """What was copied to /work."""
    audit: AuditSummary | None = None
    """A summary of the AuditRecord."""
    start: PodStart | None = None
    """Whether the sandbox started warm or cold, and why."""
    pod_name: str | None = None
    """The name of the pod. A Sandbox gets a new one when it is resumed, and a run never does."""
    pod_uid: str | None = Field(None, alias="podUID")
    """The pod's uid. Set once the pod has been proven, and before user code starts."""
    pod_ip: str | None = Field(None, alias="podIP")
    """The address at which the gateway reaches the pod."""
    gateway: str | None = None
    """The Service through which clients reach the pod, as NAMESPACE/NAME:PORT."""
    started_at: Time | None = None
    """When user code was allowed to start."""
    expires_at: Time | None = None
    """When the ttl or timeout ends."""
    finished_at: Time | None = None
    """When the resource reached its final phase."""

    @property
    def ended(self) -> bool:
        """Whether it is over, well or badly. In a phase from a later version, finishedAt decides."""
        if self.phase is None:
            return False
        return self.phase.is_final if self.phase.is_known else self.finished_at is not None

    def condition(self, kind: ConditionType) -> Condition | None:
        return next((condition for condition in self.conditions or () if condition.type == kind), None)
