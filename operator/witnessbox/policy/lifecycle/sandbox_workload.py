"""What is particular to a Sandbox: it is Ready while it runs, takes edits and changes, and expires."""

from dataclasses import dataclass
from datetime import datetime

from witnessbox.api.audit_record import AuditRecordSpec, RecordedEnd
from witnessbox.api.change import ConsumedApproval
from witnessbox.api.evidence import Artifact
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.status import ConditionType, Phase, ProcessOutput
from witnessbox.api.witness_run import WitnessResult
from witnessbox.policy.audit import status_events
from witnessbox.policy.audit.recorded_plan import plan_digest
from witnessbox.policy.digests import sha256
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle import approvals, changes, verdicts
from witnessbox.policy.lifecycle.conditions import enter_phase, set_condition
from witnessbox.policy.lifecycle.progress import Progress
from witnessbox.policy.planning.plan import Plan
from witnessbox.wire.messages.core import Cause, Failure
from witnessbox.wire.messages.job import Start, Witness

_OUT_OF_MEMORY = Failure(
    Cause.OUT_OF_MEMORY, "The sandbox ran out of memory, and lost all of its processes. Raise resources.memory."
)
# On cgroup v2, containerd sometimes misses the kernel's notice.
_KILLED = Failure(
    Cause.STOPPED, "The sandbox lost all of its processes, and its node did not say why. It may need more memory."
)


@dataclass(frozen=True)
class SandboxWorkload:
    sandbox: Sandbox

    is_dry_run = False
    setup_steps_passed = 0
    open_step = None
    artifacts_held_until = None
    delete_at = None
    verdict = None

    @property
    def results(self) -> list[WitnessResult]:
        return []

    @property
    def artifacts(self) -> list[Artifact]:
        return []

    @property
    def has_log(self) -> bool:
        return self.sandbox.status.result is not None

    @property
    def applying(self) -> ConsumedApproval | None:
        return approvals.applying(self.sandbox)

    def add_job(self, start: Start, plan: Plan) -> None:
        start.is_run, start.witnesses = False, [Witness("command", command=plan.command)] if plan.command else []
        start.lost_to = self._loss

    @property
    def _loss(self) -> Failure | None:
        """What killed the instance before this one, if this one is a restart."""
        if (instance := self.sandbox.status.instance) is None or instance.pod_uid is None:
            return None
        return _OUT_OF_MEMORY if instance.reason == Reason.OUT_OF_MEMORY else _KILLED

    def change_request(self, plan: Plan) -> changes.ChangeRequest | None:
        return changes.next_request(self.sandbox, plan)

    def describe(self, record: AuditRecordSpec) -> list[status_events.OperatorEvent]:
        return [*status_events.edits(record, self.sandbox), *status_events.approvals(record, self.sandbox)]

    def conclude(self, record: AuditRecordSpec, end: RecordedEnd) -> None:
        result = self.sandbox.status.result
        end.exit_code = result.exit_code if result else None

    def enter(self, phase: Phase, reason: Reason, message: str, now: datetime, *, ready: bool) -> None:
        enter_phase(self.sandbox, phase, reason, message, now, ready=ready)
        if phase.is_final:
            approvals.interrupt(self.sandbox)
            status, metadata = self.sandbox.status, self.sandbox.metadata
            if self.sandbox.spec.snapshot_on_end is not None and status.started_at:
                status.end_snapshot = f"{metadata.name[:54].rstrip('.-')}-{sha256(metadata.uid)[:8]}"
            if status.condition(ConditionType.SUSPENDED):
                set_condition(self.sandbox, ConditionType.SUSPENDED, False, reason, message, now)

    def enter_running(self, note: str, now: datetime) -> None:
        status = self.sandbox.status
        if status.instance and self._loss:
            note += f" It restarted at {status.instance.since:%Y-%m-%dT%H:%M:%SZ}, with its files. {self._loss.message}"
        if (suspended := status.condition(ConditionType.SUSPENDED)) and suspended.reason != Reason.RUNNING:
            note += " It could not be suspended: see the condition Suspended."
        if status.withheld:
            note += " Its spec lists more than it may have: see status.withheld, and the class's limits."
        self.enter(Phase.RUNNING, Reason.RUNNING, f"The sandbox is running.{note}", now, ready=True)

    def set_withheld(self, withheld: list[str]) -> None:
        self.sandbox.status.withheld = withheld or None

    def set_plan_digest(self, plan: Plan, image_digest: str | None) -> None:
        self.sandbox.status.plan_digest = plan_digest(plan, image_digest)

    def add_results(self, progress: Progress) -> None:
        if progress.planned and progress.outcomes:
            self.sandbox.status.result = ProcessOutput(**verdicts.output_fields(progress.outcomes[0]))

    def finish(self, progress: Progress, error: TerminalError | None, now: datetime) -> None:
        outcome = progress.outcomes[0] if progress.outcomes else None
        if outcome and outcome.failure and not (error and error.reason is Reason.ISOLATION_LOST):
            error = TerminalError.of(outcome.failure)
        if error and error.reason is Reason.TIMEOUT:
            self.time_out(None, now)
        elif error:
            self.fail(error, now)
        elif outcome and outcome.exit_code == 0:
            self.enter(Phase.SUCCEEDED, Reason.COMPLETED, "The command exited with code 0.", now, ready=True)
        else:
            message = f"The command exited with code {outcome and outcome.exit_code}. Its output is in status.result."
            self.fail(TerminalError(Reason.EXITED_NON_ZERO, message), now)

    def fail(self, error: TerminalError, now: datetime) -> None:
        expires_at = self.sandbox.status.expires_at
        if error.reason is Reason.POD_LOST and expires_at and now >= expires_at:
            self.time_out(None, now)  # No operator was there at the ttl, so activeDeadlineSeconds took the pod.
        else:
            self.enter(Phase.FAILED, error.reason, error.message, now, ready=False)

    def time_out(self, waiting_for: Requeue | None, now: datetime) -> None:
        waited = f" It was still waiting: {waiting_for.message}" if waiting_for else ""
        self.enter(Phase.EXPIRED, Reason.EXPIRED, f"The ttl passed.{waited}", now, ready=False)

    def salvage(self, progress: Progress, reason: Reason) -> str | None:
        status, so_far = self.sandbox.status, progress.unfinished
        if status.result or not (so_far or self.sandbox.spec.command):
            return None
        status.result = ProcessOutput(**verdicts.output_fields(so_far)) if so_far else None
        return verdicts.output_loss(so_far)

    def hold_artifacts(self, plan: Plan, progress: Progress, address: str, now: datetime) -> None:
        """A Sandbox has no artifacts."""

    def end_hold(self) -> None:
        """A Sandbox has no artifacts."""

    def take_from_record(self, record: AuditRecordSpec, digest: str | None) -> None:
        """A Sandbox decides no criterion, and its status has no digest."""
