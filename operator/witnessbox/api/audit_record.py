"""The AuditRecord resource. Its times are text, so that reading and writing a record never changes its digest."""

from typing import Any, ClassVar

from pydantic import ConfigDict, Field

from witnessbox.api.audit_event import AuditEvent
from witnessbox.api.base import Integer, Metadata, Model, Opaque, rules
from witnessbox.api.change import ConsumedApproval
from witnessbox.api.check_leg import CheckLeg
from witnessbox.api.dod import DodResult, IsolationProof
from witnessbox.api.evidence import Artifact, Deferral, Replay
from witnessbox.api.instance import EarlierInstance
from witnessbox.api.scope import Scope
from witnessbox.api.setup_cache import CachedStep
from witnessbox.api.status import Guards
from witnessbox.api.stored import StoredEvents, StoredOutput


class RecordOwner(Model):
    kind: str
    """Sandbox or WitnessRun."""
    namespace: str
    """The resource's namespace."""
    name: str
    """The resource's name. A later resource may reuse it, so sandboxId is what identifies it."""


class RecordedMetadata(Model):
    labels: dict[str, str] | None = None
    """The resource's labels, up to 4 KiB."""
    annotations: dict[str, str] | None = None
    """The resource's annotations, up to 16 KiB, without those that hold a copy of its manifest."""
    omitted: Integer | None = None
    """How many labels and annotations did not fit. The longest are left out first."""


class Child(Model):
    kind: str
    """Pod, NetworkPolicy or ResourceQuota. The latter two are shared by the namespace, and are not deleted."""
    name: str
    """The object's name."""
    uid: str | None = None
    """The pod's uid. Set once the pod has been proven."""
    deleted_at: str | None = None
    """When the operator saw that the pod was gone."""


class EventSource(Model):
    name: str
    """operator, supervisor, or gateway/POD/PROCESS for one process of one gateway. A later instance adds #ORDINAL."""
    last_sequence: Integer = 0
    """The sequence number of the last event that the record has taken from this source."""
    stored_sequence: Integer | None = None
    """Its events up to this number are in the store, or are counted in storedEvents.missing."""
    sealed: bool = False
    """True once the source has said that it has no more events."""


class RecordedResult(Model):
    name: str
    """The name of the setup step or witness."""
    capsule: str | None = None
    """The id of the witness's capsule. Unset for an inline witness."""
    digest: str | None = None
    """SHA-256 of its code, command and inputs."""
    verdict: str | None = None
    """PASS, FAIL, SKIP, TIMEOUT or ERROR."""
    reason: str | None = None
    """Why it did not pass, as one word from the table of reasons."""
    exit_code: Integer | None = None
    """Its exit code. Its output is in the store."""


class RecordedEnd(Model):
    phase: str
    """Succeeded, Failed or Expired."""
    verdict: str | None = None
    """The verdict of a WitnessRun. Unset for a Sandbox."""
    reason: str
    """Why it ended, as one word from the table of reasons."""
    exit_code: Integer | None = None
    """The exit code of a Sandbox's command."""
    at: str | None = None
    """When it ended."""


class WatchedPeriod(Model):
    start: str
    """The time of its first attempt, by the pod's clock."""
    end: str
    """The time of its last attempt."""


class RecordedWatch(Model):
    interval_ms: Integer
    """How often the supervisor tried the canary."""
    periods: list[WatchedPeriod] = Field(default_factory=list)
    """When each attempt found the canary out of reach, while the same gateway's proxy port answered. Nothing is claimed
    for other times. Of over 64 periods, some are left out."""
    lost_at: str | None = None
    """When the pod was seen to be no longer isolated, and its user code was killed."""


class AuditRecordSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(("!has(oldSelf.closedAt) || self == oldSelf", "a closed AuditRecord cannot be changed"))
    )

    sandbox_id: str
    """The uid of the Sandbox or WitnessRun."""
    owner: RecordOwner
    """The Sandbox or WitnessRun that this record is about."""
    requester: str | None = None
    """The user who asked for it, as the admission policy verified. Unset if it has no verified requester."""
    metadata: RecordedMetadata | None = None
    """The resource's labels and annotations when the record was created, without Witnessbox's own. They are the
    tenant's words, and nothing verifies them."""
    opened_at: str
    """When the record was created."""
    expires_at: str | None = None
    """When the sandbox's ttl or timeout ends."""
    criteria: list[str] = Field(default_factory=list)
    """The Definition of Done criteria that the run decides, each as PHASE/CRITERION."""
    subject: str | None = None
    """What those criteria are about, such as a commit."""
    check: CheckLeg | None = None
    """The WitnessCheck and the leg that the run ran. Its subject is then the commit that the pod cloned."""
    plan: Opaque | None = None
    """The spec with its class's defaults. Digests identify the image and the workspace, and replace code and the values
    of variables. Unset if the spec was refused."""
    wet_run: bool | None = None
    """True if CODEX_WET_RUN=1 was set, in the sandbox or by one of its clients. All guards still apply."""
    changed: dict[str, str] = Field(default_factory=dict)
    """The latest value of each thing that changed while the sandbox lived. The keys are the reasons of the CHANGED
    events."""
    approvals: list[ConsumedApproval] = Field(default_factory=list)
    """The approvals that were consumed, and what became of each change."""
    guards: Guards | None = None
    """Which guards held, as observed from inside the pod."""
    isolation_watch: RecordedWatch | None = None
    """When the pod was watched while user code could run. It is updated with new events, and at the end. Unset if the
    pod was not watched."""
    scope: Scope | None = None
    """Where the sandbox ran, and what the result does not claim."""
    children: list[Child] = Field(default_factory=list)
    """The Kubernetes objects that were created for the sandbox. Its last pod comes first."""
    earlier_instances: list[EarlierInstance] | None = None
    """The lives of a Sandbox that a suspension or a restart has ended. The other fields are about the last life."""
    setup_cache: list[CachedStep] | None = None
    """For each setup step that has `cache`, the cached result that the run used or stored."""
    sources: list[EventSource] = Field(default_factory=list)
    """Every process that could have reported an event."""
    events: list[AuditEvent] = Field(default_factory=list)
    """The events, in the order in which they were stored."""
    counts: dict[str, Integer] = Field(default_factory=dict)
    """The exact number of occurrences, by action."""
    omitted: Integer = 0
    """How many occurrences did not fit into `events`. They are still in `counts`, the store and the log stream."""
    stored_events: StoredEvents | None = None
    """The chain in the store that has every event, and how many did not reach it."""
    isolation_proof: IsolationProof | None = None
    """The connections that `builtin: SandboxIsolation` attempted, and their results."""
    results: list[RecordedResult] = Field(default_factory=list)
    """The results of the setup steps, and then those of the witnesses."""
    deferrals: list[Deferral] = Field(default_factory=list)
    """One entry for each witness that was deferred, in whole or in part."""
    replay_spec: Opaque | None = None
    """The run's spec, with digests in place of code and values, for `witnessbox rerun` and `replay`. A record
    of version 0.1.0 has it only if there are deferrals."""
    replay: Replay | None = None
    """The run that this one replayed, and the deferrals that it closed."""
    artifacts: list[Artifact] = Field(default_factory=list)
    """The artifacts that the run offered, with their digests."""
    stored_output: StoredOutput | None = None
    """What the store got of the log and the artifacts, with their digests, and why anything is missing."""
    end: RecordedEnd | None = None
    """How the Sandbox or WitnessRun ended."""
    dod_results: list[DodResult] = Field(default_factory=list)
    """The result for each of `criteria`."""
    gaps: list[str] = Field(default_factory=list)
    """The reasons why events may be missing. Empty if none are."""
    complete: bool | None = None
    """Set at the end. True if the last event of every source was received."""
    closed_at: str | None = None
    """When the record was closed, which happens once the pod is gone. After that the spec cannot be changed."""

    @property
    def workspace(self) -> dict[str, Any]:
        """The workspace of its plan, with the digest and the commit of what arrived."""
        match self.plan:
            case {"sandbox": {"workspace": dict(workspace)}}:
                return dict(workspace)
        return {}


class AuditRecordStatus(Model):
    digest: str | None = Field(None, max_length=64)
    """SHA-256 of the closed spec as canonical JSON (RFC 8785). It shows whether the spec was changed, but not who wrote
    it."""


class AuditRecord(Model):
    """What one Sandbox or WitnessRun did. The operator alone writes it, and it outlives its sandbox."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "!has(oldSelf.status.digest) || self.status == oldSelf.status",
                "the digest of an AuditRecord cannot be changed",
            )
        )
    )

    kind: ClassVar[str] = "AuditRecord"
    plural: ClassVar[str] = "auditrecords"

    metadata: Metadata
    spec: AuditRecordSpec
    """The record."""
    status: AuditRecordStatus = Field(default_factory=AuditRecordStatus)
    """The record's digest, once it is closed."""
