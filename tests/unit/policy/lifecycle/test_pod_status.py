from datetime import timedelta

import pytest

from unit.support.factories import NOW, pod_of, sandbox
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle.pod_status import has_started, pending_reason, restart_after_kill, termination

DISRUPTED = [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]


def pod(main=None, init=None, deleted=False, **status):
    made = pod_of(sandbox(image="example.org/tools:1"), limits={"images": ["*"]})
    made["status"] = {"startTime": "2030-01-01T00:00:00Z", **status}
    if main:
        made["status"]["containerStatuses"] = [{"name": "sandbox", "state": main}]
    if init:
        made["status"]["initContainerStatuses"] = [{"name": "install", "state": init}]
    if deleted:
        made["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    return made


def ended(code, reason="Error", message=None):
    return {"terminated": {"exitCode": code, "reason": reason, "message": message}}


@pytest.mark.parametrize(
    ("lost", "reason", "words"),
    [
        (pod(ended(0, "OOMKilled"), phase="Succeeded"), "OutOfMemory", "Raise resources.memory"),
        (pod(ended(137, "OOMKilled"), deleted=True), "OutOfMemory", "Raise resources.memory"),
        (pod(ended(137), phase="Failed", reason="Evicted", message="low on disk"), "Evicted", "(low on disk)"),
        (pod(conditions=DISRUPTED, deleted=True), "Evicted", "(PreemptionByScheduler)"),
        (pod(ended(143), deleted=True), "PodLost", "was deleted"),
        (pod(ended(137)), "PodLost", "code 137. The node did not say why it was killed. If it may have run out of"),
        (pod(ended(0, "Completed")), "PodLost", "sandbox exited with code 0."),
        (pod(ended(1, message="forged")), "PodLost", "sandbox exited with code 1."),
        (pod(ended(128, "StartError", "bad mount")), "PodLost", "code 128: bad mount."),
        (pod(init=ended(1)), "PodLost", "install exited with code 1."),
        (pod(phase="Failed", reason="DeadlineExceeded", message="too old"), "PodLost", "DeadlineExceeded: too old"),
    ],
)
def test_a_lost_pod_gives_the_true_cause(lost, reason, words):
    assert termination(lost).reason == reason
    assert words in termination(lost).message


@pytest.mark.parametrize("alive", [pod(), pod({"running": {}}, ended(0, "Completed")), pod(conditions=DISRUPTED)])
def test_a_living_pod_is_not_lost(alive):
    assert termination(alive) is None


@pytest.mark.parametrize(
    ("waiting", "age", "kind", "reason", "words"),
    [
        ("ImagePullBackOff", 59, Requeue, "ImagePullFailed", "example.org/tools:1 cannot be pulled"),
        ("ErrImagePull", 60, TerminalError, "ImagePullFailed", "the detail"),
        ("InvalidImageName", 0, TerminalError, "ImagePullFailed", "the detail"),
        ("ErrImageNeverPull", 0, TerminalError, "ImagePullFailed", "the detail"),
        ("CreateContainerConfigError", 999, Requeue, "PodNotStarting", "CreateContainerConfigError: the detail"),
    ],
)
def test_what_keeps_a_container_waiting(waiting, age, kind, reason, words):
    stuck = pod({"waiting": {"reason": waiting, "message": "the detail"}})
    found = pending_reason(stuck, NOW + timedelta(seconds=age), pull_seconds=60)
    assert (type(found), found.reason) == (kind, reason)
    assert words in found.message


def test_a_failing_pull_is_looked_at_again_when_patience_ends():
    assert (
        pending_reason(pod({"waiting": {"reason": "ErrImagePull"}}), NOW + timedelta(seconds=45), 60).retry_after == 15
    )


def test_the_scheduler_is_quoted():
    unscheduled = pod(conditions=[{"type": "PodScheduled", "status": "False", "message": "0/1 nodes"}])
    assert pending_reason(unscheduled, NOW, 60).message == "No node can take the pod: 0/1 nodes"


def test_an_ordinary_start_is_no_hindrance():
    creating = pod({"waiting": {"reason": "ContainerCreating"}}, podIP="192.0.2.1")
    assert pending_reason(creating, NOW, 60) is None
    assert not any(map(has_started, (creating, pod(), pod({"running": {}}))))
    assert has_started(pod({"running": {}}, podIP="192.0.2.1"))


@pytest.mark.parametrize(
    ("lost", "remedy"),
    [
        (pod(phase="Failed", reason="SysctlForbidden", message="Pod was rejected"), "lowPortsSysctl: false"),
        (pod(ended(128, "StartError", "unable to setup user: setgid: invalid argument")), "sandboxes.uidRange"),
        (pod(ended(128, "StartError", "cannot set uid to unmapped user in user namespace")), "sandboxes.uidRange"),
        (pod(reason="Evicted", message="Pod ephemeral local storage usage exceeds 1Gi"), "requests.ephemeralStorage"),
        (pod(init=ended(137, "OOMKilled")), "helperResources.limits.memory"),
    ],
)
def test_a_cause_that_a_setting_cures_names_the_setting(lost, remedy):
    assert remedy in termination(lost).message


OOM, UP = ended(137, "OOMKilled"), {"running": {}}
BACKING_OFF, CREATING = ({"waiting": {"reason": each}} for each in ("CrashLoopBackOff", "ContainerCreating"))


def restarted(count, state, last=None, **status):
    made = pod(state, **{"phase": "Running", "podIP": "192.0.2.1", **status})
    made["status"]["containerStatuses"][0] |= {"restartCount": count, "lastState": last or {}}
    return made


@pytest.mark.parametrize(
    ("found", "restarts", "reason", "next_count", "is_started"),
    [
        (restarted(0, UP), 0, None, None, True),
        (restarted(0, OOM), 0, "OutOfMemory", 1, False),
        (restarted(0, BACKING_OFF, OOM), 0, "OutOfMemory", 1, False),
        (restarted(1, UP, OOM), 0, "OutOfMemory", 1, True),
        (restarted(1, UP, ended(137)), 0, "PodLost", 1, True),
        (restarted(1, UP, ended(1)), 0, "PodLost", None, True),
        (restarted(1, UP), 0, "PodLost", None, True),
        (restarted(1, UP, OOM, deleted=True), 0, "OutOfMemory", None, True),
        (restarted(0, OOM, phase="Failed", reason="Evicted"), 0, "Evicted", None, False),
        (restarted(1, UP, OOM, init=ended(1)), 0, "OutOfMemory", None, True),
        # The next instance is not blamed for the death of the one before.
        (restarted(0, OOM), 1, None, None, False),
        (restarted(1, CREATING, OOM), 1, None, None, False),
        (restarted(1, UP, OOM), 1, None, None, True),
        (restarted(1, BACKING_OFF, OOM), 1, "OutOfMemory", 2, False),
        (restarted(3, UP, OOM), 1, "OutOfMemory", 3, True),
    ],
)
def test_a_restart_ends_the_instance_and_only_a_kill_is_followed_by_another(
    found, restarts, reason, next_count, is_started
):
    cause = termination(found, restarts)
    assert (cause and cause.reason, restart_after_kill(found, restarts)) == (reason, next_count)
    assert has_started(found, restarts) == is_started


def test_a_pod_of_an_earlier_version_is_not_restarted():
    found = restarted(0, OOM)
    found["spec"]["restartPolicy"] = "Never"
    assert restart_after_kill(found, 0) is None
