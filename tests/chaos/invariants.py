"""What must hold after any faults. Each check is pure, and yields a line for every breach."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import rfc8785

# With a gateway or the API server away, a proof can run out of time. No user code has started then.
UNPROVEN = ("NetworkNotProven", "NetworkNotIsolated")


class Call(NamedTuple):
    subject: str
    step: str
    execution: str
    pod: str


@dataclass
class Subject:
    """A WitnessRun or a Sandbox: what it would come to if left alone, what was done to it, and what it left."""

    kind: str
    name: str
    expected: dict[str, str]  # Each step's verdict. One that never ends by itself has ERROR.
    harm: str | None = None
    is_deleted: bool = False
    lost_namespace: bool = False
    resource: dict | None = None
    record: dict | None = None
    archived: list[str] = field(default_factory=list)  # The digest of each copy of its record in the archive.
    log: str | None = None  # What the store gave, if it gave it without an error.

    @property
    def accounts(self):
        """The verdict and the steps' results, by status and by the record."""
        status, spec = (self.resource or {}).get("status", {}), (self.record or {}).get("spec", {})
        told = [(status.get("verdict"), [*status.get("setup", ()), *status.get("results", ())])]
        told += [(spec.get("end", {}).get("verdict"), spec.get("results", []))]
        return [(verdict, results) for verdict, results in told if verdict]

    @property
    def end(self):
        return (self.record or {}).get("spec", {}).get("end", {})


@dataclass
class Session:
    """A Sandbox that was suspended and forked over and over, and that nothing harmed."""

    name: str
    written: list[str] = field(default_factory=list)
    steps: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)  # Files that differed, and errors that did not pass.
    most_pods: int = 0


@dataclass
class Aftermath:
    subjects: list[Subject]
    calls: list[Call]
    leftovers: list[str] = field(default_factory=list)  # Pods, deleted namespaces, and accounts in gateways.
    export_faults: list[str] = field(default_factory=list)
    sessions: list[Session] = field(default_factory=list)

    @property
    def warm_starts(self):
        return {call.subject for call in self.calls if call.pod.startswith("wbx-warm-")}

    def calls_of(self, subject):
        return [call for call in self.calls if call.subject == subject.name]


def nothing_ran_twice(aftermath):
    executions = defaultdict(set)
    for call in aftermath.calls:
        executions[call.subject, call.step].add(call.execution)
    for (subject, step), seen in executions.items():
        if len(seen) > 1:
            yield f"{subject}: {step} ran {len(seen)} times"


def no_pod_served_two(aftermath):
    served = defaultdict(set)
    for call in aftermath.calls:
        served[call.pod].add(call.subject)
    for pod, subjects in served.items():
        if len(subjects) > 1:
            yield f"the pod {pod} served {' and '.join(sorted(subjects))}"


def no_wrong_pass(aftermath):
    for subject in aftermath.subjects:
        ran = {call.step for call in aftermath.calls_of(subject)}
        earned = {step for step, verdict in subject.expected.items() if verdict == "PASS" and step in ran}
        for _, results in subject.accounts:
            for result in results:
                if result.get("verdict") == "PASS" and result["name"] not in earned:
                    yield f"{subject.name}: {result['name']} has a PASS that it did not earn"
        decided = [each["result"] for each in (subject.record or {}).get("spec", {}).get("dodResults", ())]
        claims = [*(verdict for verdict, _ in subject.accounts), *decided]
        if ("PASS" in claims or subject.end.get("phase") == "Succeeded") and earned != set(subject.expected):
            yield f"{subject.name} has a success that it did not earn"


def every_run_has_its_verdict(aftermath):
    for subject in aftermath.subjects:
        verdicts = {verdict for verdict, _ in subject.accounts}
        # One that is deleted before any operator saw it leaves nothing, and must have run nothing.
        was_never_seen = subject.is_deleted and not subject.record and not aftermath.calls_of(subject)
        if subject.kind != "WitnessRun" or subject.lost_namespace or was_never_seen:
            continue
        if not verdicts or (subject.resource and not subject.resource["status"].get("verdict")):
            yield f"{subject.name} has no verdict"
        elif len(verdicts) > 1:
            yield f"{subject.name}: status and record disagree: {sorted(verdicts)}"


def only_the_harmed_suffer(aftermath):
    """The loss of an operator, a gateway or the API server changes no outcome, and no harm makes a FAIL."""
    for subject in aftermath.subjects:
        fails = "FAIL" in subject.expected.values()
        reason, is_run = subject.end.get("reason"), subject.kind == "WitnessRun"
        due = [["Completed", "ExitedNonZero"], ["Passed", "WitnessFailed"]][is_run][fails]
        if "ERROR" in subject.expected.values() and not is_run:
            due = "Expired"
        is_excused = subject.harm or (reason in UNPROVEN and not aftermath.calls_of(subject))
        if reason and reason != due and (not is_excused or subject.end.get("verdict") == "FAIL"):
            yield f"{subject.name} ended with {reason}, and not {due}"


def nothing_is_left(aftermath):
    yield from (f"{each} is left" for each in aftermath.leftovers)
    for subject in aftermath.subjects:
        if subject.resource and subject.is_deleted:
            yield f"{subject.name} was deleted, and is still there"
        elif subject.resource and subject.resource["metadata"].get("finalizers"):
            yield f"{subject.name} still has a finalizer"
        elif not subject.resource and not subject.is_deleted:
            yield f"{subject.name} is gone, and nobody deleted it"


def every_record_is_closed_and_honest(aftermath):
    for subject in aftermath.subjects:
        calls = len(aftermath.calls_of(subject))
        if subject.record is None:
            if not subject.lost_namespace and (calls or not subject.is_deleted):
                yield f"{subject.name} has no record"
            continue
        spec, digest = subject.record["spec"], subject.record.get("status", {}).get("digest") or ""
        allowed = spec.get("counts", {}).get("ALLOWED", 0)
        if not (spec.get("closedAt") and digest):
            yield f"{subject.name}: the record is open"
        elif not digest.endswith(hashlib.sha256(rfc8785.dumps(spec)).hexdigest()):
            yield f"{subject.name}: the record does not match its digest"
        elif spec.get("complete") != (not spec.get("gaps")):
            yield f"{subject.name}: the record is neither complete nor marked"
        elif spec["complete"] and allowed < calls:
            yield f"{subject.name}: the record is called complete, and has {allowed} of {calls} requests"


def evidence_is_kept_or_marked(aftermath):
    yield from aftermath.export_faults
    for subject in (each for each in aftermath.subjects if each.record):
        log = subject.record["spec"].get("storedOutput", {}).get("log", {})
        results = [each for _, results in subject.accounts[-1:] for each in results if "exitCode" in each]
        if subject.archived != [subject.record.get("status", {}).get("digest")]:
            yield f"{subject.name}: the archive has {len(subject.archived)} copies of the record, or another digest"
        elif log.get("digest") and (subject.log or "").count(subject.name) < max(len(results), subject.log is None):
            yield f"{subject.name}: the log is called whole, and the store does not give all of it"
        elif results and not (log.get("digest") or log.get("reason")):
            yield f"{subject.name}: the log is neither whole nor marked"


def sessions_keep_their_files_in_one_pod(aftermath):
    for session in aftermath.sessions:
        yield from (f"{session.name}: {fault}" for fault in session.faults)
        if session.most_pods > 1:
            yield f"{session.name} had {session.most_pods} pods at once"


CHECKS = (
    nothing_ran_twice,
    no_pod_served_two,
    no_wrong_pass,
    every_run_has_its_verdict,
    only_the_harmed_suffer,
    nothing_is_left,
    every_record_is_closed_and_honest,
    evidence_is_kept_or_marked,
    sessions_keep_their_files_in_one_pod,
)


def breaches(aftermath):
    return [line for check in CHECKS for line in check(aftermath)]
