"""Reads the true cause out of a pod's status."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from witnessbox.api.names import PREPARE_CONTAINER, SANDBOX_CONTAINER
from witnessbox.api.reasons import Reason
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.remedies import with_remedy
from witnessbox.wire.shared.pod_layout import PREPARE_REFUSED

Manifest = dict[str, Any]

STARTING = "The pod is starting, and its isolation is being proven."
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "SignatureValidationFailed")
_HOPELESS_IMAGES = ("InvalidImageName", "ErrImageNeverPull")
_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")
_KILLED = 137
# On cgroup v2, containerd sometimes misses the kernel's notice, and reports Error in place of OOMKilled.
_PERHAPS_MEMORY = " The node did not say why it was killed. If it may have run out of memory, raise resources.memory."


def termination(pod: Manifest, restarts: int = 0) -> TerminalError | None:
    """Returns why the pod's present instance can do no more work, or None if it still can.

    That instance began when the sandbox's container had been restarted `restarts` times.
    """
    status = pod.get("status", {})
    disruption = _condition(pod, "DisruptionTarget", "True") or {}
    # DisruptionTarget alone is only an intention, which can be withdrawn.
    is_going = pod["metadata"].get("deletionTimestamp") or status.get("phase") == "Failed"
    if status.get("reason") == "Evicted" or (disruption and is_going):
        cause = status.get("message") or disruption.get("message") or disruption.get("reason")
        return TerminalError(Reason.EVICTED, with_remedy(f"The pod was evicted ({cause}). Start a new one."))
    stopped = list(_exits(pod, restarts))
    # Before anything else about a container, because a pod can be OOMKilled with exit code 0.
    for name in (name for name, end in stopped if end.get("reason") == "OOMKilled"):
        if name == SANDBOX_CONTAINER:
            return TerminalError(Reason.OUT_OF_MEMORY, "The sandbox ran out of memory. Raise resources.memory.")
        return TerminalError(
            Reason.OUT_OF_MEMORY,
            f"Witnessbox's own container {name} ran out of memory. Raise the class's helperResources.limits.memory, "
            "and any LimitRange that caps it.",
        )
    if pod["metadata"].get("deletionTimestamp"):
        return gone()
    initializers = {container["name"] for container in pod["spec"].get("initContainers", ())}
    for name, end in stopped:
        if (name, end.get("exitCode")) == (PREPARE_CONTAINER, PREPARE_REFUSED):  # No user code has run yet.
            return TerminalError(Reason.INVALID_WORKSPACE, f"writableImagePaths: {end.get('message')}")
        if name not in initializers or end.get("exitCode"):
            # Only a start error is quoted, because user code could have written the message of a container that ran.
            detail = f": {end.get('message')}" if end.get("reason") == "StartError" else ""
            hint = _PERHAPS_MEMORY if (name, end.get("exitCode")) == (SANDBOX_CONTAINER, _KILLED) else ""
            return TerminalError(
                Reason.POD_LOST,
                with_remedy(f"The pod's container {name} exited with code {end.get('exitCode')}{detail}.{hint}"),
            )
    if status.get("phase") in ("Failed", "Succeeded"):
        return TerminalError(
            Reason.POD_LOST, with_remedy(f"The pod stopped: {status.get('reason')}: {status.get('message')}")
        )
    return None


def restart_after_kill(pod: Manifest, restarts: int) -> int | None:
    """If the sandbox's container was killed and all else is well, returns the restartCount of the next one."""
    if pod["spec"].get("restartPolicy") == "Never" or pod["metadata"].get("deletionTimestamp"):
        return None
    initializers = {container["name"] for container in pod["spec"].get("initContainers", ())}
    exits = {name: end for name, end in _exits(pod, restarts) if name not in initializers or end.get("exitCode")}
    if exits.keys() != {SANDBOX_CONTAINER} or pod["status"].get("phase") != "Running":
        return None
    if exits[SANDBOX_CONTAINER].get("exitCode") != _KILLED:
        return None
    own = _sandbox_status(pod)
    return int(own.get("restartCount", 0)) + _is_down(own)


def has_news(old: Manifest, new: Manifest) -> bool:
    """Whether anything has changed that the operator acts on. The steps of an ordinary start are no news."""
    return _facts(old) != _facts(new)


def _facts(pod: Manifest) -> list[object]:
    metadata, ended = pod["metadata"], termination(pod)
    return [
        *(metadata.get(key) for key in ("uid", "labels", "annotations")),
        {**pod["spec"], "nodeName": None},
        ended and ended.message,
        has_started(pod),
        [(each.get("restartCount"), _is_down(each)) for each in _statuses(pod) if each.get("lastState")],
        _condition(pod, "PodScheduled", "False"),
        _unusual_waits(pod),
    ]


def is_held_up(pod: Manifest) -> bool:
    """Whether its status shows that it cannot start for now, as when no node has room or its image cannot be pulled."""
    return bool(_condition(pod, "PodScheduled", "False") or _unusual_waits(pod))


def _unusual_waits(pod: Manifest) -> list[str]:
    waits = (state.get("waiting", {}).get("reason") for _, state in _states(pod))
    return [each for each in waits if each and each not in _ORDINARY_WAITS]


def gone() -> TerminalError:
    return TerminalError(Reason.POD_LOST, "The pod was deleted, and a pod is never made twice. Start a new one.")


def pending_reason(pod: Manifest, now: datetime, pull_seconds: float) -> Requeue | TerminalError | None:
    """Returns what keeps the pod's containers from starting, if its status says."""
    if unscheduled := _condition(pod, "PodScheduled", "False"):
        return Requeue(Reason.UNSCHEDULABLE, f"No node can take the pod: {unscheduled.get('message')}")
    images = {
        each["name"]: each["image"] for each in (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ()))
    }
    for name, state in _states(pod):
        reason, detail = state.get("waiting", {}).get("reason"), state.get("waiting", {}).get("message")
        if reason in (*_PULL_FAILURES, *_HOPELESS_IMAGES):
            message = (
                f"The image {images[name]} cannot be pulled. Check its name and the class's pull secrets. {detail}"
            )
            seconds_left = pull_seconds - (now - datetime.fromisoformat(pod["status"]["startTime"])).total_seconds()
            if reason in _HOPELESS_IMAGES or seconds_left <= 0:
                return TerminalError(Reason.IMAGE_PULL_FAILED, message)
            return Requeue(Reason.IMAGE_PULL_FAILED, message, retry_after=seconds_left)
        if reason and reason not in _ORDINARY_WAITS:
            return Requeue(
                Reason.POD_NOT_STARTING, with_remedy(f"The container {name} cannot start: {reason}: {detail}")
            )
    return None


def has_started(pod: Manifest, restarts: int = 0) -> bool:
    containers = pod.get("status", {}).get("containerStatuses", ())
    if _sandbox_status(pod).get("restartCount", 0) < restarts:
        return False
    return bool(containers and pod["status"].get("podIP")) and all("running" in each["state"] for each in containers)


def image_digest(pod: Manifest) -> str | None:
    return str(_sandbox_status(pod).get("imageID", "")).rpartition("@")[2] or None


def _exits(pod: Manifest, restarts: int) -> Iterator[tuple[str, Manifest]]:
    """Yields each container that has exited since the instance began, and how, even if it runs again by now."""
    for each in _statuses(pod):
        count, known = each.get("restartCount", 0), restarts if each["name"] == SANDBOX_CONTAINER else 0
        if count > known or (count == known and _is_down(each)):
            last = each.get("lastState", {}).get("terminated", {})
            yield each["name"], each.get("state", {}).get("terminated", last)


def _is_down(container: Manifest) -> bool:
    """Whether the container with this restartCount has exited. One that is being created also waits."""
    state, has_exited_before = container.get("state", {}), "terminated" in container.get("lastState", {})
    is_backing_off = state.get("waiting", {}).get("reason") == "CrashLoopBackOff" or not container.get("restartCount")
    return "terminated" in state or (has_exited_before and is_backing_off)


def _sandbox_status(pod: Manifest) -> Manifest:
    return next((each for each in _statuses(pod) if each["name"] == SANDBOX_CONTAINER), {})


def _statuses(pod: Manifest) -> Iterator[Manifest]:
    for kind in ("initContainerStatuses", "containerStatuses"):
        yield from pod.get("status", {}).get(kind, ())


def _states(pod: Manifest) -> Iterator[tuple[str, Manifest]]:
    return ((each["name"], each.get("state", {})) for each in _statuses(pod))


def _condition(pod: Manifest, kind: str, status: str) -> Manifest | None:
    conditions = pod.get("status", {}).get("conditions", ())
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, status)), None)
