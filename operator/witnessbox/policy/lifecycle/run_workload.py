"""What is particular to a WitnessRun: setup steps, witnesses, a verdict, artifacts and DoD results."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from witnessbox.api.audit_record import AuditRecordSpec, RecordedEnd, RecordedResult
from witnessbox.api.base import seconds
from witnessbox.api.evidence import Artifact
from witnessbox.api.reasons import Reason
from witnessbox.api.status import ConditionType, Phase
from witnessbox.api.witness_run import InlineWitness, SetupStep, Verdict, WitnessResult, WitnessRun
from witnessbox.policy.audit import deferrals
from witnessbox.policy.audit.recorded_plan import without_values
from witnessbox.policy.audit.status_events import OperatorEvent
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle import verdicts
from witnessbox.policy.lifecycle.conditions import enter_phase, set_condition
from witnessbox.policy.lifecycle.progress import Progress
from witnessbox.policy.network import egress, hosts
from witnessbox.policy.planning import artifacts, credentials
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.snapshots import setup_cache
from witnessbox.wire.messages.evidence import Requires
from witnessbox.wire.messages.job import CapsuleQuery, Start, Witness

_REASONS = {Verdict.PASS: Reason.PASSED, Verdict.SKIP: Reason.SKIPPED, Verdict.FAIL: Reason.WITNESS_FAILED}
_DEFAULT_HOLD = "5m"
_MAX_PROBLEM_LENGTH = 400


@dataclass(frozen=True)
class RunWorkload:
    run: WitnessRun

    applying = None

    @property
    def is_dry_run(self) -> bool:
        return bool(self.run.effective_spec.dry_run)

    @property
    def setup_steps_passed(self) -> int:
        return sum(result.verdict is Verdict.PASS for result in self.run.status.setup or ())

    @property
    def open_step(self) -> int | None:
        index, entries = self.setup_steps_passed, self.run.status.setup_cache
        for step in (self.run.effective_spec.setup or [])[index : index + 1]:
            if step.cache is None or (entries and not entries[index].reused):
                return index
        return None

    @property
    def artifacts_held_until(self) -> datetime | None:
        return artifacts.held_until(self.run)

    @property
    def delete_at(self) -> datetime | None:
        finished_at, ttl = self.run.status.finished_at, self.run.effective_spec.ttl_after_finished
        # One second is added because finishedAt is rounded down.
        return finished_at + timedelta(seconds=1 + seconds(ttl)) if finished_at and ttl else None

    @property
    def verdict(self) -> Verdict | None:
        return self.run.status.verdict

    @property
    def results(self) -> list[WitnessResult]:
        return self.run.status.results or []

    @property
    def artifacts(self) -> list[Artifact]:
        return self.run.status.artifacts or []

    @property
    def has_log(self) -> bool:
        return self.run.status.pod_uid is not None

    def add_job(self, start: Start, plan: Plan) -> None:
        spec = self.run.effective_spec
        start.is_run, start.reused_steps = True, setup_cache.reused_steps(self.run)
        start.setup = [_setup_step(plan, index, step) for index, step in enumerate(spec.setup or ())]
        start.witnesses = [_witness(inline) for inline in spec.witnesses or ()]
        if query := spec.capsules:
            start.capsules = CapsuleQuery(query.path, query.ids or [], query.files or [], query.witness_names or [])
        start.only_digests = plan.frozen.replay.witnesses if plan.frozen.replay else None
        start.artifacts = [each.path for each in _planned_artifacts(plan)]

    def change_request(self, plan: Plan) -> None:
        """A run's edits never leave its pod."""

    def describe(self, record: AuditRecordSpec) -> list[OperatorEvent]:
        return []

    def conclude(self, record: AuditRecordSpec, end: RecordedEnd) -> None:
        end.verdict = self.run.status.verdict
        record.results = [RecordedResult.model_validate(step.to_json()) for step in self.run.status.steps]
        record.setup_cache = self.run.status.setup_cache
        record.artifacts = self.run.status.artifacts or []
        record.replay_spec = without_values(self.run.effective_spec.to_json())
        deferrals.conclude(record, self.run)

    def enter(self, phase: Phase, reason: Reason, message: str, now: datetime, *, ready: bool) -> None:
        enter_phase(self.run, phase, reason, message, now, ready=ready)
        set_condition(self.run, ConditionType.FINISHED, phase.is_final, reason, message, now)

    def enter_running(self, note: str, now: datetime) -> None:
        self.enter(Phase.RUNNING, Reason.RUNNING, f"The witnesses are running.{note}", now, ready=False)

    def set_withheld(self, withheld: list[str]) -> None:
        """A run's spec cannot be edited."""

    def set_plan_digest(self, plan: Plan, image_digest: str | None) -> None:
        """Only an approval names that digest, and a run has none."""

    def add_results(self, progress: Progress) -> None:
        if progress.planned is None:
            return
        status, setup_steps = self.run.status, len(progress.planned.setup)
        steps = [*progress.planned.setup, *progress.planned.witnesses]
        results = status.steps or [
            WitnessResult(name=step.name, capsule=step.capsule, digest=step.digest or None) for step in steps
        ]
        for outcome in progress.outcomes:
            if results[outcome.index].verdict is None:
                results[outcome.index] = verdicts.judge(steps[outcome.index], outcome)
        for outcome in progress.ended.background if progress.ended else ():
            results[outcome.index] = verdicts.judge(steps[outcome.index], outcome)
        for result, entry in zip(results, status.setup_cache or (), strict=False):
            if entry.reused and result.verdict is Verdict.PASS:
                result.reason, result.message = Reason.CACHED, "It was not run, as the cache had its files."
        status.setup, status.results = results[:setup_steps] or None, results[setup_steps:]
        status.capsules = progress.planned.capsules or None

    def finish(self, progress: Progress, error: TerminalError | None, now: datetime) -> None:
        is_set_up = progress.planned is not None and self.setup_steps_passed == len(self.run.status.setup or ())
        # Only a timeout among the witnesses leaves a verdict about the code. Any other error is the run's own.
        if error and not (error.reason is Reason.TIMEOUT and is_set_up):
            self.fail(error, now)
            return
        results = self._close_results(Reason.TIMEOUT if error else Reason.INTERNAL_ERROR)
        self.run.status.verdict = verdict = verdicts.run_verdict(results)
        reason = Reason.TIMEOUT if error and verdict.is_bad else _REASONS[verdict]
        phase = Phase.FAILED if verdict.is_bad else Phase.SUCCEEDED
        self.enter(phase, reason, verdicts.summary(results), now, ready=not verdict.is_bad)

    def fail(self, error: TerminalError, now: datetime) -> None:
        self.run.status.verdict = None if self.is_dry_run else Verdict.ERROR
        for result in self._close_results(error.reason):
            if result.reason == Reason.STOPPED:  # The supervisor does not know why it was told to stop.
                result.reason = error.reason
        self.enter(Phase.FAILED, error.reason, error.message, now, ready=False)

    def time_out(self, waiting_for: Requeue | None, now: datetime) -> None:
        waited = f" It was still waiting: {waiting_for.message}" if waiting_for else ""
        reason = waiting_for.reason if waiting_for and waiting_for.reason is not Reason.STARTING else Reason.TIMEOUT
        self.fail(TerminalError(reason, f"The run's timeout passed.{waited}"), now)

    def salvage(self, progress: Progress, reason: Reason) -> str | None:
        losses = [None if progress.ended else self._salvage_output(progress, reason)]
        losses.append(None if progress.recovered else self._lose_artifacts(reason))
        return " ".join(filter(None, losses)) or None

    def hold_artifacts(self, plan: Plan, progress: Progress, address: str, now: datetime) -> None:
        status, collected = self.run.status, progress.ended.artifacts if progress.ended else progress.recovered
        wanted = _planned_artifacts(plan)
        for artifact, seen in zip(wanted, collected, strict=False):
            artifact.files, artifact.bytes, artifact.digest = seen.files, seen.size, seen.digest or None
            artifact.problem = seen.problem[:_MAX_PROBLEM_LENGTH].encode(errors="backslashreplace").decode() or None
        status.artifacts = wanted[: len(collected)] or None
        asked = self.run.effective_spec.artifacts
        hold_for = seconds(asked.hold_for or _DEFAULT_HOLD) if asked else 0
        if hold_for and any(seen.digest for seen in collected):
            until = now + timedelta(seconds=hold_for)
            status.artifacts_held_until, status.pod_ip = until.replace(microsecond=0), address

    def end_hold(self) -> None:
        self.run.status.artifacts_held_until = self.run.status.pod_ip = None

    def take_from_record(self, record: AuditRecordSpec, digest: str | None) -> None:
        status = self.run.status
        status.dod_results = record.dod_results or status.dod_results
        if status.check and record.check:
            status.check.result = record.check.result
        if status.verdict is not Verdict.ERROR:  # A digest would pass for evidence of a result.
            status.digest = status.digest or digest

    def _salvage_output(self, progress: Progress, reason: Reason) -> str | None:
        status = self.run.status
        steps, setup_steps = status.steps, len(status.setup or ())
        if not steps:  # The pod died before it said what it would run.
            return verdicts.output_loss(None)
        # Each result that the supervisor reported has a duration.
        index = next((index for index, step in enumerate(steps) if step.duration_ms is None), None)
        if index is None:
            return None
        so_far = progress.unfinished if progress.unfinished and progress.unfinished.index == index else None
        steps[index] = verdicts.cut_short(steps[index], so_far, reason)
        status.setup, status.results = steps[:setup_steps] or None, steps[setup_steps:]
        return verdicts.output_loss(so_far)

    def _lose_artifacts(self, reason: Reason) -> str | None:
        assert self.run.status.plan
        wanted = _planned_artifacts(Plan.of(self.run, self.run.status.plan))
        for artifact in wanted:
            artifact.problem = f"It was lost with the pod, when the run ended as {reason}."
        self.run.status.artifacts = wanted or None
        return "The artifacts were lost with the pod." if wanted else None

    def _close_results(self, reason: Reason) -> list[WitnessResult]:
        """Gives each witness that has no verdict yet an ERROR with this reason."""
        status = self.run.status
        if status.results:
            status.results = [
                each if each.verdict else verdicts.without_result(each, reason) for each in status.results
            ]
        return self.results


def _planned_artifacts(plan: Plan) -> list[Artifact]:
    return artifacts.planned(plan.owner, plan.working_dir, plan.lasting_folders)


def _setup_step(plan: Plan, index: int, step: SetupStep) -> Witness:
    timeout = seconds(step.timeout) if step.timeout else None
    listed = egress.destinations(egress.rules_of(step.egress, "spec.setup"))
    return Witness(
        step.name or f"setup[{index}]",
        command=step.command,
        timeout=timeout,
        is_background=bool(step.background),
        ready_port=step.ready_port,
        egress=listed + credentials.destinations(plan, step.credentials),
        placeholders=credentials.placeholders(plan, step.credentials, index),
    )


def _witness(inline: InlineWitness) -> Witness:
    if inline.builtin:
        return Witness(inline.name, code=inline.builtin, is_builtin=True)
    timeout = seconds(inline.timeout) if inline.timeout else None
    requires = Requires(**inline.requires.to_json()) if inline.requires else None
    if requires:
        requires.egress = list(map(_in_ascii, requires.egress))
    return Witness(
        inline.name,
        command=inline.command,
        language=inline.language,
        code=inline.code,
        env={each.name: each.value or "" for each in inline.env or ()},
        workdir=inline.working_dir or ".",
        timeout=timeout,
        requires=requires,
        junit=inline.junit,
    )


def _in_ascii(destination: str) -> str:
    """Spells a host as the egress rules do. Text that is no host is left as it is, and then matches no rule."""
    host, colon, port = destination.partition(":")
    with suppress(ValueError):
        return destination if destination.isascii() else f"{hosts.normalise_pattern(host)}{colon}{port}"
    return destination
