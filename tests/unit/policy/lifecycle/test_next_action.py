"""The lifecycle as a table: what is observed, and what the operator does next."""

from dataclasses import fields, replace
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unit.support.factories import NOW
from witnessbox.api.instance import SuspensionStage
from witnessbox.api.reasons import Reason
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle.actions import Fail, GiveUpResuming, Idle, Serve, Sleep, Step, TimeOut, Wait
from witnessbox.policy.lifecycle.next_action import STARTING_UP, next_action
from witnessbox.policy.lifecycle.observed import Observed, PodState, Stage, Work, stage_of
from witnessbox.policy.node_status import NodeFault

DUE, UNDER_WAY, DONE = Work.DUE, Work.UNDER_WAY, Work.DONE
FULL = Requeue(Reason.QUOTA_EXCEEDED, "Full.")
UPLOAD = Requeue(Reason.WAITING_FOR_UPLOAD, "Waiting.")
UNREACHABLE = Requeue(Reason.POD_UNREACHABLE, "Silent.", retry_after=1)
DOWN, CORDONED = NodeFault("a", "is not Ready", is_down=True), NodeFault("a", "is cordoned", is_down=False)


def error(reason):
    return TerminalError(Reason(reason), "Why.")


def at(seconds):
    return NOW + timedelta(seconds=seconds)


NEW = Observed(first_seen=NOW)
PLANNED = replace(NEW, has_finalizer=True, is_planned=True, expires_at=at(100), is_record_loaded=True)
COLD = replace(PLANNED, is_pod_chosen=True, is_record_open=True)
DRY = replace(PLANNED, is_dry_run=True, is_record_loaded=False)
UP = replace(COLD, had_pod=True, pod=PodState.RUNNING, are_policies_confirmed=True)
PROVEN = replace(UP, proof=DONE, proven_at=NOW)
FULL_PROOF = replace(PROVEN, full_proof=DUE, is_full_proof_judged=False, is_record_current=True, egress=DONE)
RUNNING = replace(
    UP,
    is_started=True,
    are_policies_confirmed=False,
    is_record_current=True,
    egress=DONE,
    are_commands_restricted=True,
    is_step_cleared=True,
    is_followed=True,
)
STOPPING = replace(UP, suspension=SuspensionStage.STOPPING, wants_pod=False)
STOPPED = replace(COLD, suspension=SuspensionStage.STOPPED, wants_pod=False, is_record_current=True)
RESUMING = replace(PROVEN, suspension=SuspensionStage.RESUMING)
ENDED = replace(RUNNING, has_ended=True, is_end_stored=True)


def told(action):
    match action:
        case Fail(cause):
            return f"fail {cause.reason}"
        case TimeOut(cause):
            return f"time out {cause.reason}" if cause else "time out"
        case Wait(cause, seconds):
            return f"wait {cause.reason} {seconds:g}"
        case Serve(seconds, warning):
            return f"serve {seconds:g} {warning}".rstrip()
        case GiveUpResuming(cause):
            return f"give up {cause.reason}" if cause else "give up"
        case Sleep(seconds):
            return f"sleep {seconds:g}"
        case Idle(seconds):
            return f"idle {seconds:g}"
    return action


TABLE = {
    Stage.PLANNING: [
        (NEW, {}, Step.PLAN),
        (PLANNED, {"is_record_loaded": False}, Step.LOAD_RECORD),
        (PLANNED, {}, Step.CHOOSE_POD),
        (NEW, {"error": error("ClassNotFound")}, "fail ClassNotFound"),
        (NEW, {"deleted_at": NOW}, "fail Deleted"),
        (NEW, {"is_uninstalling": True}, "fail Uninstalled"),
        # It waits for a free user id, and so has a deadline and no plan.
        (NEW, {"error": FULL, "expires_at": at(7)}, "wait QuotaExceeded 7"),
        (NEW, {"error": FULL, "expires_at": NOW}, "time out QuotaExceeded"),
        # No warm pod is used up for a run that cannot start.
        (PLANNED, {"recorded_end": error("PodLost")}, "fail PodLost"),
        (PLANNED, {"expires_at": NOW}, "time out"),
    ],
    Stage.PROVISIONING: [
        (COLD, {"is_record_open": False}, Step.OPEN_RECORD),
        (COLD, {}, Step.FIND_POD),
        (COLD, {"pod": PodState.ABSENT}, Step.READ_POLICIES),
        (COLD, {"pod": PodState.ABSENT, "are_policies_confirmed": True}, Step.CREATE_POD),
        (COLD, {"quota_wait": FULL}, "wait QuotaExceeded 100"),
        (COLD, {"quota_wait": FULL, "is_record_open": False}, Step.OPEN_RECORD),
        (COLD, {"admission_problem": "it is missing"}, "wait AdmissionPolicyMissing 100"),
        (COLD, {"is_key_retired": True}, "fail KeyRetired"),
        (COLD, {"had_pod": True}, Step.FIND_POD),
        (COLD, {"had_pod": True, "pod": PodState.ABSENT, "pod_fault": error("PodLost")}, "fail PodLost"),
        (UP, {"pod": PodState.STARTING}, Step.DIAGNOSE_POD),
        (UP, {"pod": PodState.STARTING, "termination": error("Evicted")}, "fail Evicted"),
        (UP, {"pod": PodState.STARTING, "error": STARTING_UP, "node_fault": DOWN}, "wait NodeNotReady 100"),
        (UP, {"pod": PodState.STARTING, "error": STARTING_UP, "node_fault": CORDONED}, "wait Starting 100"),
        (DRY, {}, Step.READ_POLICIES),
        (DRY, {"are_policies_confirmed": True}, Step.DRY_RUN),
        (DRY, {"error": FULL}, "wait QuotaExceeded 0.5"),
        (DRY, {"error": FULL, "first_seen": at(-3)}, "fail QuotaExceeded"),
    ],
    Stage.PROVING: [
        (UP, {"are_policies_confirmed": False}, Step.READ_POLICIES),
        (UP, {}, Step.PROVE),
        (UP, {"pod_fault": error("PodAltered")}, "fail PodAltered"),
        (UP, {"proof": UNDER_WAY}, "wait Starting 100"),
        (UP, {"proof": UNDER_WAY, "is_record_open": False}, Step.OPEN_RECORD),
        (UP, {"proof": UNDER_WAY, "pod_problem": UNREACHABLE}, "wait PodUnreachable 1"),
        (UP, {"proof": UNDER_WAY, "pod_problem": UNREACHABLE, "node_fault": DOWN}, "wait NodeNotReady 100"),
        (UP, {"proof": UNDER_WAY, "pod_problem": error("InternalError")}, "fail InternalError"),
        (PROVEN, {"proof_failure": error("GuardAbsent")}, "fail GuardAbsent"),
        (FULL_PROOF, {"is_record_current": False}, Step.UPDATE_RECORD),
        (FULL_PROOF, {"egress": DUE}, Step.GRANT_EGRESS),
        (FULL_PROOF, {"egress": UNDER_WAY}, "wait GatewayUnavailable 100"),
        (FULL_PROOF, {}, Step.TRY_ESCAPES),
        (FULL_PROOF, {"proof_failure": error("NetworkNotIsolated")}, Step.TRY_ESCAPES),
        (FULL_PROOF, {"full_proof": UNDER_WAY}, "wait Starting 100"),
        (FULL_PROOF, {"full_proof": DONE, "proof_failure": error("NetworkNotIsolated")}, "fail NetworkNotIsolated"),
        (FULL_PROOF, {"full_proof": DONE}, Step.JUDGE_ESCAPES),
    ],
    Stage.FILLING: [
        (PROVEN, {"fill": DUE}, Step.FILL),
        (PROVEN, {"fill": DUE, "fill_needs_egress": True}, Step.UPDATE_RECORD),
        (PROVEN, {"fill": DUE, "fill_needs_egress": True, "is_record_current": True}, Step.GRANT_EGRESS),
        (PROVEN, {"fill": UNDER_WAY, "pod_problem": UPLOAD}, "wait WaitingForUpload 100"),
        (PROVEN, {}, Step.START),
        (PROVEN, {"are_policies_confirmed": False}, Step.READ_POLICIES),
        (PROVEN, {"proven_at": at(-6)}, Step.PROVE),
        (PROVEN, {"policy_conflict": error("PolicyConflict")}, "fail PolicyConflict"),
        (PROVEN, {"error": Requeue(Reason.AUDIT_UNAVAILABLE, "Refused.", 2)}, "wait AuditUnavailable 2"),
    ],
    Stage.RUNNING: [
        (RUNNING, {"is_record_current": False, "egress": DUE}, Step.UPDATE_RECORD),
        (RUNNING, {"egress": DUE, "is_step_cleared": False}, Step.GRANT_EGRESS),
        (RUNNING, {"are_commands_restricted": False, "is_step_cleared": False}, Step.RESTRICT_COMMANDS),
        (RUNNING, {"is_step_cleared": False}, Step.CLEAR_STEP),
        (RUNNING, {"is_followed": False}, Step.FOLLOW),
        (RUNNING, {"is_followed": False, "is_step_cleared": False, "egress": DUE}, Step.GRANT_EGRESS),
        (RUNNING, {"is_followed": False, "is_step_cleared": False, "is_record_current": False}, Step.FOLLOW),
        (RUNNING, {"are_commands_restricted": False, "is_record_current": False}, Step.RESTRICT_COMMANDS),
        (RUNNING, {"has_finalizer": False}, Step.RESTORE_FINALIZER),
        (RUNNING, {}, "serve 110"),
        (RUNNING, {"admission_problem": "it is missing"}, "serve 110"),
        (RUNNING, {"egress": UNDER_WAY}, "serve 110"),
        (RUNNING, {"egress": UNDER_WAY, "must_confirm_egress": True}, "wait GatewayUnavailable 110"),
        (
            RUNNING,
            {"egress": UNDER_WAY, "must_confirm_egress": True, "is_step_cleared": False},
            "wait GatewayUnavailable 110",
        ),
        (RUNNING, {"change": DUE}, Step.REQUEST_CHANGE),
        (RUNNING, {"change": DUE, "is_applying_change": True, "egress": UNDER_WAY}, "serve 110"),
        (RUNNING, {"change": UNDER_WAY}, "serve 110"),
        (RUNNING, {"change": DONE}, Step.STORE_CHANGE),
        (RUNNING, {"deleted_at": at(-5), "is_applying_change": True, "change": UNDER_WAY}, "serve 25"),
        (RUNNING, {"deleted_at": at(-30), "is_applying_change": True}, "fail Deleted"),
        (RUNNING, {"policy_conflict": error("PolicyConflict")}, Step.READ_POLICIES),
        (RUNNING, {"has_finished": True, "termination": error("PodLost")}, Step.FINISH),
        (RUNNING, {"has_finished": True, "pod_fault": error("PodAltered")}, "fail PodAltered"),
        (RUNNING, {"termination": error("OutOfMemory")}, "fail OutOfMemory"),
        (RUNNING, {"expires_at": at(-9), "first_seen": at(-60)}, "serve 1"),
        (RUNNING, {"expires_at": at(-10), "first_seen": at(-60)}, "time out"),
        (
            RUNNING,
            {"expires_at": at(-10), "first_seen": at(-60), "pod_problem": UNREACHABLE},
            "time out PodUnreachable",
        ),
        # A node that is down ends nothing, and is blamed only for what it can cause.
        (RUNNING, {"node_fault": DOWN, "pod_problem": UNREACHABLE}, "wait NodeNotReady 110"),
        (RUNNING, {"node_fault": DOWN}, "serve 110 Its node a is not Ready, so Kubernetes may evict the pod."),
        (RUNNING, {"node_fault": DOWN, "has_finished": True}, Step.FINISH),
        (
            RUNNING,
            {"node_fault": DOWN, "egress": UNDER_WAY, "must_confirm_egress": True},
            "wait GatewayUnavailable 110",
        ),
        (RUNNING, {"node_fault": CORDONED}, "serve 110"),
        (
            RUNNING,
            {"node_fault": DOWN, "pod_problem": UNREACHABLE, "expires_at": at(-10), "first_seen": at(-60)},
            "time out NodeNotReady",
        ),
        # A new operator first asks a pod for its results, however late it is.
        (RUNNING, {"expires_at": at(-3600)}, "serve 10"),
    ],
    Stage.DRAINING: [
        (ENDED, {"is_end_stored": False}, Step.RECORD_END),
        (ENDED, {"is_end_stored": False, "is_dry_run": True}, Step.STORE_END),
        (ENDED, {"output": DUE, "is_end_stored": False}, Step.RECORD_END),
        (ENDED, {"output": DUE, "artifacts_held_until": at(60)}, Step.STORE_OUTPUT),
        (ENDED, {"output": DUE, "pod": PodState.UNKNOWN}, Step.FIND_POD),
        (ENDED, {"output": UNDER_WAY}, "idle 5"),
        (ENDED, {}, Step.REMOVE_POD),
        (ENDED, {"removal": UNDER_WAY}, "idle 5"),
        (ENDED, {"node_fault": DOWN}, Step.REMOVE_POD),
        (ENDED, {"node_fault": DOWN, "removal": UNDER_WAY}, "wait NodeNotReady 5"),
        (ENDED, {"node_fault": CORDONED, "removal": UNDER_WAY}, "idle 5"),
        (ENDED, {"artifacts_held_until": at(60)}, "idle 60"),
        (ENDED, {"artifacts_held_until": at(60), "pod": PodState.UNKNOWN}, Step.FIND_POD),
        (ENDED, {"artifacts_held_until": at(60), "termination": error("PodLost")}, Step.REMOVE_POD),
        (ENDED, {"artifacts_held_until": at(60), "is_uninstalling": True}, Step.REMOVE_POD),
        (ENDED, {"artifacts_held_until": NOW}, Step.REMOVE_POD),
        (NEW, {"exists": False}, Step.REMOVE_POD),
    ],
    Stage.GONE: [
        (ENDED, {"removal": DONE}, Step.RELEASE),
        (NEW, {"exists": False, "removal": DONE}, Step.RELEASE),
    ],
}
TABLE[Stage.PROVISIONING] += [
    (COLD, {"had_pod": True, "pod": PodState.STARTING, "is_restarting": True}, "wait Starting 100"),
]
TABLE[Stage.FILLING] += [
    (RESUMING, {}, Step.START),
    (RESUMING, {"wants_pod": False}, "give up"),
    (RESUMING, {"pod_problem": error("ObjectDamaged")}, "give up ObjectDamaged"),
    (RESUMING, {"termination": error("Evicted")}, "give up Evicted"),
    (RESUMING, {"is_key_retired": True}, "give up KeyRetired"),
    (RESUMING, {"deleted_at": NOW}, "fail Deleted"),
    (RESUMING, {"recorded_end": error("IsolationLost")}, "fail IsolationLost"),
]
TABLE[Stage.RUNNING] += [
    (RUNNING, {"suspension": SuspensionStage.APPLYING, "termination": error("Evicted")}, "give up Evicted"),
    (RUNNING, {"suspension": SuspensionStage.APPLYING, "wants_pod": False, "saving": DUE}, Step.SAVE_FILES),
    (RUNNING, {"saving": DUE}, Step.SAVE_FILES),
    (RUNNING, {"saving": UNDER_WAY, "may_be_paused": True}, "wait Suspending 110"),
    (RUNNING, {"saving": DONE, "may_be_paused": True}, Step.SUSPEND),
    (RUNNING, {"saving": DONE, "termination": error("Evicted")}, "fail Evicted"),
    (RUNNING, {"may_be_paused": True, "change": DUE}, Step.UNPAUSE),
    (RUNNING, {"must_watch_idleness": True}, Step.WATCH_IDLENESS),
    (RUNNING, {"is_held_back": True, "is_step_cleared": False, "is_followed": False}, Step.FOLLOW),
    (RUNNING, {"is_held_back": True, "is_step_cleared": False, "change": DUE}, Step.REQUEST_CHANGE),
    (RUNNING, {"termination": error("OutOfMemory"), "may_restart": True}, Step.RESTART),
    (RUNNING, {"termination": error("OutOfMemory"), "recovery": DUE}, Step.RECOVER_ARTIFACTS),
    (RUNNING, {"termination": error("OutOfMemory"), "recovery": UNDER_WAY}, "idle 5"),
    (RUNNING, {"is_step_cleared": False, "cache": DUE}, Step.USE_CACHE),
    (RUNNING, {"is_step_cleared": False, "cache": UNDER_WAY}, "serve 110"),
    (RUNNING, {"is_step_cleared": False, "cache": DONE}, Step.NOTE_CACHE),
]
TABLE[Stage.SUSPENDING] = [
    (STOPPING, {"pod": PodState.UNKNOWN}, Step.FIND_POD),
    (STOPPING, {"termination": error("Evicted"), "is_key_retired": True}, Step.RETIRE_INSTANCE),
    (STOPPING, {"is_instance_retired": True, "wants_pod": True}, Step.DISCARD_POD),
    (STOPPING, {"is_instance_retired": True, "wants_pod": True, "removal": UNDER_WAY}, "wait Suspending 5"),
    (STOPPING, {"is_instance_retired": True, "removal": UNDER_WAY, "node_fault": DOWN}, "wait NodeNotReady 5"),
    (STOPPING, {"error": error("IsolationLost")}, "fail IsolationLost"),
]
TABLE[Stage.SUSPENDED] = [
    (STOPPED, {}, "sleep 100"),
    (STOPPED, {"is_key_retired": True}, "sleep 100"),
    (STOPPED, {"is_record_current": False, "wants_pod": True}, Step.NOTE_IN_RECORD),
    (STOPPED, {"wants_pod": True}, Step.RESUME),
    (STOPPED, {"expires_at": NOW}, "time out"),
    (STOPPED, {"deleted_at": NOW}, "fail Deleted"),
]
TABLE[Stage.DRAINING] += [
    (ENDED, {"end_snapshot": DUE}, Step.ASK_FOR_SNAPSHOT),
    (ENDED, {"end_snapshot": UNDER_WAY}, "idle 5"),
]
ROWS = [
    pytest.param(stage, replace(base, **changes), expected, id=f"{stage}-{index}-{'-'.join(changes)}")
    for stage, rows in TABLE.items()
    for index, (base, changes, expected) in enumerate(rows)
]


@pytest.mark.parametrize(("stage", "observed", "expected"), ROWS)
def test_the_next_action(stage, observed, expected):
    assert (stage_of(observed), told(next_action(observed, NOW))) == (stage, expected)


def test_the_table_has_every_step():
    assert {row.values[2] for row in ROWS} >= set(Step)


# Each fact takes the values that it has anywhere in the table, in any combination.
VALUES = {each.name: list({getattr(row.values[1], each.name): None for row in ROWS}) for each in fields(Observed)}
CHANGES = st.lists(st.sampled_from([(name, value) for name, values in VALUES.items() for value in values]), max_size=4)


@settings(max_examples=500)
@given(CHANGES)
def test_nothing_starts_without_a_fresh_and_whole_proof_of_a_sound_pod(changes):
    observed = replace(PROVEN, **dict(changes))
    if next_action(observed, NOW) is Step.START:
        assert (observed.proof, observed.fill, observed.pod, observed.proven_at) == (DONE, DONE, PodState.RUNNING, NOW)
        assert observed.are_policies_confirmed and observed.is_full_proof_judged and observed.is_record_loaded
        faults = (observed.proof_failure, observed.policy_conflict, observed.pod_fault, observed.termination)
        assert not any((*faults, observed.recorded_end, observed.admission_problem, observed.is_started))


@settings(max_examples=500)
@given(CHANGES)
def test_no_step_is_cleared_while_a_gateway_may_allow_too_much(changes):
    observed = replace(RUNNING, **{"is_step_cleared": False, **dict(changes)})
    if next_action(observed, NOW) is Step.CLEAR_STEP:
        assert observed.is_started and observed.is_record_current and observed.are_commands_restricted
        assert observed.egress is DONE or not observed.must_confirm_egress
        assert observed.cache is None and not observed.is_held_back


@settings(max_examples=500)
@given(CHANGES)
def test_no_snapshot_is_opened_in_a_pod_that_is_not_proven(changes):
    observed = replace(RESUMING, **{"fill": DUE, **dict(changes)})
    if next_action(observed, NOW) is Step.FILL:
        assert (observed.proof, observed.proof_failure, observed.pod_fault) == (DONE, None, None)
