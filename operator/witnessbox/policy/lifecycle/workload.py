"""The protocol behind which a Sandbox and a WitnessRun differ. The rest of the lifecycle treats them alike."""

from datetime import datetime
from typing import Protocol

from witnessbox.api.audit_record import AuditRecordSpec, RecordedEnd
from witnessbox.api.change import ConsumedApproval
from witnessbox.api.evidence import Artifact
from witnessbox.api.owner import Owner
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.status import Phase
from witnessbox.api.witness_run import Verdict, WitnessResult
from witnessbox.policy.audit.status_events import OperatorEvent
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle.changes import ChangeRequest
from witnessbox.policy.lifecycle.progress import Progress
from witnessbox.policy.lifecycle.run_workload import RunWorkload
from witnessbox.policy.lifecycle.sandbox_workload import SandboxWorkload
from witnessbox.policy.planning.plan import Plan
from witnessbox.wire.messages.job import Start


class Workload(Protocol):
    @property
    def is_dry_run(self) -> bool: ...

    @property
    def setup_steps_passed(self) -> int: ...

    @property
    def open_step(self) -> int | None:
        """The index of the setup step whose turn it is, if it is to run. Its own egress and credentials then hold."""

    @property
    def applying(self) -> ConsumedApproval | None:
        """The approval whose change is on its way to the source."""

    @property
    def artifacts_held_until(self) -> datetime | None:
        """Until when the pod must stay after the end, for its artifacts to be fetched."""

    @property
    def delete_at(self) -> datetime | None:
        """When the operator deletes the resource, after it has ended."""

    @property
    def verdict(self) -> Verdict | None: ...

    @property
    def results(self) -> list[WitnessResult]:
        """One for each witness, with no verdict if it has not ended."""

    @property
    def artifacts(self) -> list[Artifact]: ...

    @property
    def has_log(self) -> bool:
        """Whether, by its status, the supervisor has run steps whose output goes to the store."""

    def add_job(self, start: Start, plan: Plan) -> None:
        """Puts what the supervisor must run into the message that starts it."""

    def change_request(self, plan: Plan) -> ChangeRequest | None:
        """Returns the apply, reset or freeze that is next for the workspace sidecar."""

    def describe(self, record: AuditRecordSpec) -> list[OperatorEvent]:
        """Copies edits and approvals from status into the record, and returns an event for each that is new."""

    def conclude(self, record: AuditRecordSpec, end: RecordedEnd) -> None:
        """Copies the outcome from status into the record."""

    # The methods below change status.

    def enter(self, phase: Phase, reason: Reason, message: str, now: datetime, *, ready: bool) -> None: ...

    def enter_running(self, note: str, now: datetime) -> None: ...

    def set_withheld(self, withheld: list[str]) -> None:
        """Notes what an edit to the spec asked for and did not get."""

    def set_plan_digest(self, plan: Plan, image_digest: str | None) -> None: ...

    def add_results(self, progress: Progress) -> None:
        """Only ever adds, because after a restart the operator hears the results again from the beginning."""

    def finish(self, progress: Progress, error: TerminalError | None, now: datetime) -> None:
        """Ends the resource as its supervisor has reported."""

    def fail(self, error: TerminalError, now: datetime) -> None: ...

    def time_out(self, waiting_for: Requeue | None, now: datetime) -> None:
        """Ends the resource because its time ran out without the supervisor saying so."""

    def salvage(self, progress: Progress, reason: Reason) -> str | None:
        """Keeps the output that had arrived when the operator ended the work. Returns what was lost, in words."""

    def hold_artifacts(self, plan: Plan, progress: Progress, address: str, now: datetime) -> None: ...

    def end_hold(self) -> None: ...

    def take_from_record(self, record: AuditRecordSpec, digest: str | None) -> None:
        """Copies into status what the stored record has decided. The digest is that of a closed record."""


def workload_of(owner: Owner) -> Workload:
    return SandboxWorkload(owner) if isinstance(owner, Sandbox) else RunWorkload(owner)
