"""Runs the pod's job: the setup steps, and then the witnesses or the Sandbox's command."""

import asyncio
import json
import os
from collections.abc import Callable
from dataclasses import replace

from witnessbox.sandbox.directories import empty
from witnessbox.sandbox.egress.loopback_hosts import LoopbackHosts
from witnessbox.sandbox.isolation.guards import MESSAGE_QUEUES
from witnessbox.sandbox.process.child import OutputSink
from witnessbox.sandbox.process.launcher import Command, Launcher
from witnessbox.sandbox.process.limit_keeper import LimitKeeper
from witnessbox.sandbox.process.masking import Secrets
from witnessbox.sandbox.witnesses import requirements
from witnessbox.sandbox.witnesses.background import BackgroundStep
from witnessbox.sandbox.witnesses.command import command_of, digest_of
from witnessbox.sandbox.witnesses.container_log import ContainerLog
from witnessbox.sandbox.witnesses.declared_result import Declaration, DeclarationReader, deferral_in
from witnessbox.sandbox.witnesses.log_spool import LogSpool
from witnessbox.sandbox.witnesses.output_capture import OutputBudget, OutputCapture, ReasonBudget
from witnessbox.sandbox.witnesses.result_log import ResultLog
from witnessbox.sandbox.witnesses.step_monitor import PARSER_SECONDS, StepMonitor
from witnessbox.sandbox.witnesses.step_output import StepOutput
from witnessbox.wire.messages.core import Cause, Failed, Failure
from witnessbox.wire.messages.evidence import Case
from witnessbox.wire.messages.job import MAX_WITNESSES, CapsuleQuery, JunitRead, LoadedCapsules, Witness
from witnessbox.wire.messages.results import Began, Outcome, Planned, WitnessId
from witnessbox.wire.shared.pod_layout import SHARED_MEMORY, TMP_FOLDERS, WORK
from witnessbox.wire.shared.root_hints import root_hint
from witnessbox.wire.transport.codec import encode

_VERDICT_WORDS = ("FAIL", "ERROR", "SKIP")
_TEMPORARY = (*TMP_FOLDERS, SHARED_MEMORY, MESSAGE_QUEUES)


class WitnessRunner:
    """Runs the steps one at a time, and records the outcome of each."""

    def __init__(
        self, launcher: Launcher, keeper: LimitKeeper, results: ResultLog, spool: LogSpool, hosts: LoopbackHosts
    ) -> None:
        self._hosts = hosts
        self._background: list[tuple[BackgroundStep, WitnessId]] = []
        self._budget = OutputBudget(streams=0, already_used=0)
        self._launcher = launcher
        self._monitor = StepMonitor(launcher, keeper)
        self._results = results
        self._spool = spool
        # `witnessbox logs` reads a live Sandbox's output from this log, so there it must be whole.
        self._container_log = ContainerLog(may_skip=launcher.job.is_run)
        self._job = launcher.job
        self._control = launcher.control
        self._halted = launcher.control.halted
        self._reasons = ReasonBudget()

    async def run(self) -> Failure | None:
        """Run all steps. Return the reason if the job stopped early, and otherwise None."""
        capsules = await self._load_capsules(self._job.capsules) if self._job.capsules else LoadedCapsules([], [])
        setup, witnesses = self._job.setup, [*capsules.witnesses, *self._job.witnesses]
        if len(witnesses) > MAX_WITNESSES:
            raise Failed(
                Cause.INVALID_CAPSULE,
                f"The run has {len(witnesses)} witnesses, and the limit is {MAX_WITNESSES}. Split it with filters.",
            )
        steps = [*setup, *_select_for_replay(witnesses, self._job.only_digests)]
        ids = [WitnessId(step.name, step.capsule, digest_of(step)) for step in steps]
        self._results.record(planned := Planned(capsules.ids, ids[len(setup) :], ids[: len(setup)]))
        # A Sandbox with nothing to run only serves clients, until it is halted.
        if not steps and not self._job.is_run:
            await self._monitor.monitor_usage()
            return self._halted.result()

        self._budget = OutputBudget(streams=2 * len(steps), already_used=len(encode(planned)))
        for index, step in enumerate(steps):
            is_setup = index < len(setup)
            if not await self._control.wait_for_stage(stage=min(index, len(setup))):
                break
            self._results.show(Began(index, ids[index]))
            self._spool.begin_step(index, ids[index])
            self._hosts.set_step_rules(step.egress)
            if step.is_background:
                outcome = await self._start_in_background(index, step, ids[index])
            elif step.is_builtin or index < self._control.reused_steps:
                outcome = Outcome(index, exit_code=0)
            else:
                outcome = await self._run_step(index, step)
            self._hosts.set_step_rules([])
            self._results.record(outcome)
            if is_setup and (outcome.failure or outcome.exit_code):
                return _setup_failure(step, outcome)
            # Do not let one step's temporary files affect the next. But a server keeps its sockets and memory there.
            for folder in filter(os.path.isdir, () if self._background else _TEMPORARY):
                empty(folder)
        if self._background:
            self._launcher.spawner.reap()
            await asyncio.sleep(0)  # Lets a server that has just exited halt the work.
        return self._halted.result() if self._halted.done() else None

    def finish_background(self) -> list[Outcome]:
        """Return the last outcome of each background step. Call this after all user code was killed."""
        outcomes = []
        for server, identity in self._background:
            outcomes.append(server.output.added_to(server.finish(), self._budget.take))
            if server.output.later:
                self._spool.resume_step(server.index, identity, server.output.later)
        return outcomes

    async def _start_in_background(self, index: int, step: Witness, identity: WitnessId) -> Outcome:
        output = StepOutput(index, self._launcher.secrets, self._results, self._spool, self._container_log)
        self._background.append((server := BackgroundStep(index, step, output, self._launcher), identity))
        command = Command(
            "Setup", step.command or [""], name=step.name, override_env=step.placeholders, is_lasting=True
        )
        return output.added_to(await server.start(command, self._monitor), self._budget.excerpt)

    async def _load_capsules(self, query: CapsuleQuery) -> LoadedCapsules:
        on_timeout = Failure(Cause.INVALID_CAPSULE, f"Reading the capsules took over {PARSER_SECONDS} s. Select fewer.")
        return await self._monitor.run_parser("load-capsules", json.dumps(vars(query)), LoadedCapsules, on_timeout)

    async def _run_step(self, index: int, witness: Witness) -> Outcome:
        output = StepOutput(index, self._launcher.secrets, self._results, self._spool, self._container_log)
        reader, unmasked_stderr = DeclarationReader(), OutputCapture()
        kind = "Setup" if index < len(self._job.setup) else "Witness" if self._job.is_run else "Command"

        def so_far() -> Outcome:
            return output.added_to(Outcome(index), self._budget.excerpt)

        def collect(is_stderr: bool, data: bytes) -> None:
            output.write(is_stderr, data)
            self._results.update_unfinished(so_far)
            if kind == "Witness":  # Unmasked, so that the value of a Secret cannot change a verdict.
                (unmasked_stderr if is_stderr else reader).feed(data)

        def declared() -> Declaration:
            output.finish()
            declaration = reader.finish()
            if kind == "Witness":
                declaration.deferral = declaration.deferral or deferral_in(unmasked_stderr.tail)
            return declaration

        outcome = Outcome(index, wishes=witness.wishes)
        self._results.update_unfinished(so_far)
        try:
            await self._execute(kind, witness, outcome, collect, declared)
        except Failed as error:
            outcome.failure = error.failure
        output.finish()
        _mask_quotations(outcome, self._launcher.secrets)
        outcome.deferral = outcome.deferral and self._reasons.take(outcome.deferral)
        return output.added_to(outcome, self._budget.take)

    async def _execute(
        self, kind: str, witness: Witness, outcome: Outcome, collect: OutputSink, declared: Callable[[], Declaration]
    ) -> None:
        """Run one step and fill in `outcome`.

        Raise Failed if it cannot start, is cut short or has no readable result.
        """
        command = _command(kind, witness)
        env, cwd = self._launcher.env_and_cwd(command)
        if witness.requires:
            outcome.deferral = requirements.deferral(
                witness.requires, self._job, env, cwd, self._control.allowed_commands
            )
            if outcome.deferral:
                outcome.defers_all = True
                return
        report = witness.junit and _remove_old_report(os.path.join(cwd, witness.junit))
        child = await self._launcher.start(command, collect)
        on_timeout = Failure(Cause.TIMEOUT, f"It ran past its limit of {witness.timeout or 0:g} s.")
        if failure := await self._monitor.wait_for_exit(child, witness.timeout, on_timeout, witness.stdin):
            raise Failed.of(failure)
        outcome.exit_code = child.exited.result()
        if outcome.exit_code == 0:
            declared().put_into(outcome)
        if report:
            await self._read_report(report, outcome)

    async def _read_report(self, path: str, outcome: Outcome) -> None:
        on_timeout = Failure(Cause.RESULT_UNREADABLE, f"Reading its JUnit report took over {PARSER_SECONDS} s.")
        try:
            read = await self._monitor.run_parser("read-junit", path, JunitRead, on_timeout)
        except Failed as error:
            if (
                outcome.exit_code == 0 and not outcome.defers_all
            ) or error.failure.cause is not Cause.RESULT_UNREADABLE:
                raise
            return  # The witness failed or deferred anyway, perhaps before it wrote its report.
        outcome.cases = read.cases
        self._spool.add_cases([_masked_case(each, self._launcher.secrets) for each in read.listed])
        outcome.deferral = "\n".join(filter(None, (outcome.deferral, read.deferral))) or None


def _select_for_replay(witnesses: list[Witness], digests: list[str] | None) -> list[Witness]:
    """Keep only the built-in witnesses and those with these digests. If `digests` is None, keep all."""
    if digests is None:
        return witnesses
    selected = [witness for witness in witnesses if witness.is_builtin or digest_of(witness) in digests]
    if all(witness.is_builtin for witness in selected):
        raise Failed(
            Cause.NOTHING_SELECTED,
            "None of its witnesses is one that was deferred: their code, command or inputs differ. Replay from the "
            "same version of the spec and the capsules.",
        )
    return selected


def _remove_old_report(path: str) -> str:
    """Delete the file at a report's path, and return the path.

    Otherwise a report from the workspace, or from an earlier witness, could be taken for this witness's report.
    """
    try:
        if os.path.lexists(path) or "\0" in path:
            os.unlink(path)
    except (OSError, ValueError) as error:
        problem = f"Its junit {path!r:.200} exists and cannot be replaced. Name a file in /scratch."
        raise Failed(Cause.CANNOT_START, problem) from error
    return path


def _command(kind: str, witness: Witness) -> Command:
    try:
        argv = command_of(witness)
    except (OSError, ValueError) as error:
        raise Failed(Cause.CANNOT_START, f"Its script could not be written: {error!s:.200}.") from error
    name = "/".join(filter(None, (witness.capsule, witness.name)))
    # A capsule is part of the workspace, wherever the sandbox's other commands start.
    is_in_workspace = witness.capsule and witness.workdir.partition("/")[0] != "~"
    workdir = os.path.join(WORK, witness.workdir) if is_in_workspace else witness.workdir
    command = Command(kind, argv, name=name, workdir=workdir, is_script=not witness.command)
    # A run can adjust a capsule that someone else wrote. An inline witness's variables are the run's own.
    if witness.capsule:
        return replace(command, default_env=witness.env)
    return replace(command, override_env=witness.env | witness.placeholders)


def _setup_failure(step: Witness, outcome: Outcome) -> Failure:
    if outcome.failure and outcome.failure.cause not in (Cause.TIMEOUT, Cause.CANNOT_START):
        return outcome.failure
    exited = f"It exited with code {outcome.exit_code}. {root_hint(outcome.stderr)}".rstrip()
    problem = outcome.failure.message if outcome.failure else exited
    return Failure(Cause.SETUP_FAILED, f"{step.name} failed. {problem} Its output is in status.setup.")


def _masked_case(case: Case, secrets: Secrets) -> Case:
    classname, name, message, text = map(secrets.masked_quotation, (case.classname, case.name, case.message, case.text))
    return replace(case, classname=classname, name=name, message=message, text=text)


def _mask_quotations(outcome: Outcome, secrets: Secrets) -> None:
    """Masks the texts that quote a step's output or its report."""
    masked = secrets.masked_quotation
    outcome.deferral = outcome.deferral and masked(outcome.deferral)
    if status := outcome.declared_status:
        # The word that it begins with decides the verdict, so that stays.
        kept = next((len(word) for word in _VERDICT_WORDS if status.upper().startswith(word)), 0)
        outcome.declared_status = status[:kept] + masked(status[kept:])
    if failure := outcome.failure:
        outcome.failure = Failure(failure.cause, masked(failure.message))
    if cases := outcome.cases:
        cases.first_failed, cases.first_deferred = masked(cases.first_failed), masked(cases.first_deferred)
