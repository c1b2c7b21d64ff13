"""The in-toto statements about a closed record."""

from typing import Any

from witnessbox.api.audit_record import AuditRecord, AuditRecordSpec, RecordedResult
from witnessbox.api.change import ApprovalPhase, ConsumedApproval
from witnessbox.api.check_leg import CheckLeg
from witnessbox.api.witness_run import Verdict, WitnessRun
from witnessbox.policy.checks.results import CheckResult
from witnessbox.policy.digests import sha256
from witnessbox.wire.messages.core import Action

Json = dict[str, Any]

TEST_RESULT = "https://in-toto.io/attestation/test-result/v0.1"
APPLIED_CHANGE = "https://witnessbox.dev/attestation/applied-change/v1"
_STATEMENT = "https://in-toto.io/Statement/v1"


def statements_about(record: AuditRecord, cluster: str, namespace_uid: str) -> list[Json]:
    """One for a run, and one for each change of a Sandbox that reached its source. A dry run has no record."""
    spec = record.spec
    origin = {
        "name": record.metadata.name,
        "digest": {"sha256": record.status.digest},
        "annotations": _origin(spec, cluster, namespace_uid),
    }
    if spec.owner.kind == WitnessRun.kind:
        return [_test_result(spec, origin)]
    return [_applied_change(spec, each, origin) for each in spec.approvals if each.phase is ApprovalPhase.APPLIED]


def result_of(spec: AuditRecordSpec) -> str:
    """The predicate has no word for a skip, so evidence that was skipped or deferred makes it WARNED."""
    verdict = spec.end.verdict if spec.end else None
    if verdict not in (Verdict.PASS, Verdict.SKIP):
        return "FAILED"
    is_whole = all(_outcome(spec, each) == "passedTests" for each in _witnesses(spec))
    return "PASSED" if verdict == Verdict.PASS and is_whole else "WARNED"


def _test_result(spec: AuditRecordSpec, origin: Json) -> Json:
    workspace, tests = spec.workspace, {"passedTests": list[str](), "warnedTests": [], "failedTests": []}
    for each in _witnesses(spec):
        tests[_outcome(spec, each)].append(f"{each.capsule}/{each.name}" if each.capsule else each.name)
    # A run of a patched commit says nothing about that commit, so it must not verify by it.
    is_patched = bool(spec.check and spec.check.change)
    subjects = [
        *_subject(_repository(spec), "gitCommit", None if is_patched else workspace.get("commit")),
        *_subject("patch", "sha256", workspace.get("change")),
        *_subject("workspace", "sha256", workspace.get("digest")),
        *_subject("snapshot", "sha256", (spec.plan or {}).get("sandbox", {}).get("snapshot", {}).get("digest")),
        *(subject for each in spec.artifacts for subject in _subject(each.name, "sha256", each.digest)),
    ]
    return {
        "_type": _STATEMENT,
        "subject": subjects or [{"name": origin["name"], "digest": origin["digest"]}],  # It must have one.
        "predicateType": TEST_RESULT,
        "predicate": {"result": result_of(spec), "configuration": [origin], **tests},
    }


def _applied_change(spec: AuditRecordSpec, approval: ConsumedApproval, origin: Json) -> Json:
    facts = {
        "approval": approval.name,
        "approver": approval.approver,
        "baseCommit": _base_of(approval, spec),
        "reached": _reached(spec),
        "checks": [each.to_json() for each in approval.checks or ()],
    }
    return {
        "_type": _STATEMENT,
        "subject": [
            *_subject("patch", "sha256", approval.digest),
            *_subject(_repository(spec), "gitCommit", approval.commit),
        ],
        "predicateType": APPLIED_CHANGE,
        "predicate": {**_without_empty(facts), "record": origin},
    }


def _base_of(approval: ConsumedApproval, spec: AuditRecordSpec) -> str | None:
    """An approval of version 0.1.0 does not name its base, which is the commit before it."""
    earlier = [each.commit for each in spec.approvals[: spec.approvals.index(approval)] if each.commit]
    return approval.base_commit or (earlier[-1] if earlier else spec.workspace.get("commit"))


def _reached(spec: AuditRecordSpec) -> Json:
    """The connections of the sandbox's whole life, its own clone and push among them."""
    allowed = [each for each in spec.events if each.action == Action.ALLOWED]
    return {
        "hosts": sorted({f"{each.destination_host}:{each.destination_port}" for each in allowed}),
        "allowed": spec.counts.get(Action.ALLOWED, 0),
        "blocked": spec.counts.get(Action.BLOCKED, 0),
        "complete": bool(spec.complete)
        and all(each.destination_host for each in allowed)
        and sum(each.count for each in allowed) == spec.counts.get(Action.ALLOWED, 0),
    }


def _check(spec: AuditRecordSpec, check: CheckLeg) -> Json:
    decided = CheckResult.of(spec)
    observed = {"trustedCommit": spec.workspace.get("trustedCommit"), "verifiedAt": decided and decided.leg.verified_at}
    return {**check.to_json(), **_without_empty(observed)}


def _origin(spec: AuditRecordSpec, cluster: str, namespace_uid: str) -> Json:
    """Where the result comes from. Anyone can get a PASSED for `true`, so a gate's policy must pin these."""
    scope = spec.scope
    witnesses = sha256("".join(each.digest or "" for each in spec.results)) if spec.results else None
    return _without_empty(
        {
            "cluster": scope.cluster if scope else cluster,
            "disposableCluster": scope and scope.disposable,
            "namespace": spec.owner.namespace,
            "namespaceUid": namespace_uid,
            "sandboxClass": scope and scope.sandbox_class_name,
            "name": spec.owner.name,
            "requester": spec.requester,
            "verdict": spec.end and spec.end.verdict,
            "endedAt": spec.end and spec.end.at,
            "witnessesDigest": witnesses,
            "imageDigest": scope and scope.image_digest,
            "guardsHeld": spec.guards and spec.guards.held,
            "auditComplete": spec.complete,
            "replayOf": spec.replay and spec.replay.run,
            "check": spec.check and _check(spec, spec.check),
        }
    )


def _witnesses(spec: AuditRecordSpec) -> list[RecordedResult]:
    return spec.results[len((spec.plan or {}).get("setup", ())) :]


def _outcome(spec: AuditRecordSpec, result: RecordedResult) -> str:
    if result.verdict not in (Verdict.PASS, Verdict.SKIP):
        return "failedTests"
    is_deferred = any(each.digest == result.digest for each in spec.deferrals)
    return "warnedTests" if is_deferred or result.verdict == Verdict.SKIP else "passedTests"


def _repository(spec: AuditRecordSpec) -> str:
    return str(spec.workspace.get("git", {}).get("url", "commit"))


def _subject(name: str, algorithm: str, digest: str | None) -> list[Json]:
    return [{"name": name, "digest": {algorithm: digest}}] if digest else []


def _without_empty(facts: Json) -> Json:
    return {key: value for key, value in facts.items() if value is not None}
