"""Makes a resource's pod, reads it back, says why it does not start, and removes it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from http import HTTPStatus

from witnessbox.api import names
from witnessbox.api.base import seconds
from witnessbox.api.reasons import Reason
from witnessbox.builders.pod import build_pod
from witnessbox.builders.warm_pod import deadline_after_waiting
from witnessbox.controller.cluster.namespaces import Namespaces
from witnessbox.controller.runtime.cache import Cache
from witnessbox.controller.runtime.events import KubeletWarnings
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.controller.settings import Settings
from witnessbox.kube.api import Api, ApiError, Manifest
from witnessbox.kube.kinds import PODS
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.isolation.pod_drift import check_admitted, still_wanted
from witnessbox.policy.lifecycle import pod_status
from witnessbox.policy.lifecycle.quota import QuotaWait
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.remedies import with_remedy
from witnessbox.serving.keys import Keys

_SLOW_START_SECONDS, _LONGEST_PAUSE_SECONDS = 4, 10
_PASSING_REFUSALS = ("status unknown for quota", "error looking up service account", "because it is being terminated")


class PodManager:
    def __init__(self, api: Api, cache: Cache, namespaces: Namespaces, settings: Settings) -> None:
        self._api = api
        self._cache = cache
        self._namespaces = namespaces
        self._settings = settings
        self._warnings = KubeletWarnings(api)

    def wanted(self, ref: ObjectRef, plan: Plan, keys: Keys) -> Manifest:
        hashes = keys.hashes(ref.namespace, plan.pod_name)
        return build_pod(plan, hashes, self._settings.priority_class, self._settings.runner_pull_policy)

    async def prepare_namespace(self, namespace: str) -> None:
        with _refusals_explained():
            await self._namespaces.prepare(namespace)

    async def create(self, wanted: Manifest) -> Manifest:
        """Prepares the namespace and makes the pod. A refusal is raised as Requeue or TerminalError."""
        await self.prepare_namespace(namespace := wanted["metadata"]["namespace"])
        with _refusals_explained():
            self._cache.pods.put(pod := await self._api.create(PODS.path(namespace), wanted))
        return pod

    async def create_as_dry_run(self, wanted: Manifest) -> Manifest:
        """Returns the pod as the API server would admit it."""
        api, namespace = self._api.dry_run(), wanted["metadata"]["namespace"]
        with _refusals_explained():
            await self._namespaces.write_what_differs(api, namespace)
            return await api.create(PODS.path(namespace), wanted)

    async def find(self, namespace: str, name: str) -> Manifest | None:
        """Asks the API server, for a pod that the cache does not have."""
        if pod := await self._api.find(PODS.path(namespace, name)):
            self._cache.pods.put(pod)
        return pod

    async def find_by_label(self, ref: ObjectRef) -> list[Manifest]:
        """Asks the API server for the resource's pods. A warm pod is adopted before status names it."""
        selector = {"labelSelector": f"{names.SANDBOX_LABEL}={ref.uid}"}
        pods: list[Manifest] = (await self._api.get(PODS.path(ref.namespace), selector))["items"]
        for pod in pods:
            self._cache.pods.put(pod)
        return pods

    async def pending_reason(self, pod: Manifest, now: datetime) -> Requeue | TerminalError:
        """Returns why a pod has not started yet."""
        if known := pod_status.pending_reason(pod, now, seconds(self._settings.image_pull_timeout)):
            return known
        # A missing Secret or a broken runtime shows only in the kubelet's Events.
        age = (now - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])).total_seconds()
        pause = min(max(age, _SLOW_START_SECONDS), _LONGEST_PAUSE_SECONDS)
        if age >= _SLOW_START_SECONDS and (warning := await self._warnings.about(pod)):
            return Requeue(Reason.POD_NOT_STARTING, with_remedy(f"The pod cannot start: {warning}"), retry_after=pause)
        return Requeue(Reason.STARTING, pod_status.STARTING, retry_after=pause)

    async def remove(self, ref: ObjectRef, name: str | None, deleted: set[str]) -> bool:
        """Deletes the resource's pods, and returns whether none is left. `deleted` keeps the uids already asked for.

        A pod is never forced away, because on a node that is cut off its code may still run.
        """
        pods = [pod for pod in self._cache.pods_by_owner[ref.uid] if pod["metadata"]["namespace"] == ref.namespace]
        if not pods:  # The cache alone is not trusted to say that nothing is left.
            named = await self.find(ref.namespace, name or ref.child_name)
            pods = [named] if named else [] if name else await self.find_by_label(ref)
        for metadata in (pod["metadata"] for pod in pods):
            if not (metadata.get("deletionTimestamp") or metadata["uid"] in deleted):
                await self._api.delete(PODS.path(ref.namespace, metadata["name"]), metadata["uid"])
                deleted.add(metadata["uid"])
        return not pods


def alteration(plan: Plan, wanted: Manifest, pod: Manifest) -> TerminalError | None:
    """Returns how the pod differs from the one that was asked for."""
    if plan.frozen.warm_pod:
        wanted = {**wanted, "spec": {**wanted["spec"], "activeDeadlineSeconds": deadline_after_waiting(plan, pod)}}
    status = plan.owner.status
    has_passed = status.pod_uid or (status.instance and status.instance.pod_uid)
    try:
        check_admitted(still_wanted(wanted, pod) if has_passed else wanted, pod)
    except TerminalError as error:
        return error.with_traceback(None)
    return None


def size_of(wanted: Manifest) -> str:
    """Returns a text that is the same for two pods if a quota is charged the same for them."""
    spec = wanted["spec"]
    containers = [[each["resources"] for each in spec.get(kind, ())] for kind in ("containers", "initContainers")]
    return json.dumps([containers, spec.get("runtimeClassName")], sort_keys=True)


@contextmanager
def _refusals_explained() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status in (HTTPStatus.CONFLICT, HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS):
            raise
        raise _explain(error) from error


def _explain(error: ApiError) -> Requeue | TerminalError:
    if "exceeded quota" in str(error):
        return QuotaWait.exceeded(str(error).partition("exceeded quota: ")[2])
    may_pass = error.is_for_lack_of_rights or any(words in str(error) for words in _PASSING_REFUSALS)
    if error.status >= HTTPStatus.INTERNAL_SERVER_ERROR or may_pass:
        return Requeue(Reason.POD_NOT_STARTING, f"The pod cannot be made yet: {error}", retry_after=1)
    message = f"The cluster refused the pod. Show this to an administrator: {error}"
    return TerminalError(Reason.POD_REJECTED, with_remedy(message))
