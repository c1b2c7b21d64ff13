"""Gives a new resource a warm pod, if one fits."""

from http import HTTPStatus

from witnessbox.api import names
from witnessbox.api.reasons import Reason
from witnessbox.api.status import PodStart
from witnessbox.builders.warm_pod import adoption_patch, shape_of
from witnessbox.controller.pod.manager import PodManager
from witnessbox.controller.pool.pods import WarmPod, WarmPods
from witnessbox.controller.pool.pool import Pool
from witnessbox.controller.pool.reconciler import PoolReconciler
from witnessbox.controller.runtime.cache import Cache
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.kube.api import Api, ApiError, Manifest
from witnessbox.kube.kinds import PODS
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.planning import warm_pools
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.planning.spec_view import SpecView

_MOST_SILENT_PODS = 2  # Each costs seconds, and a cold start is then the faster way.
_LOST_RACE = (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)
_REFUSED = (HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.BAD_REQUEST)


class Adoption:
    def __init__(self, api: Api, cache: Cache, pools: PoolReconciler, warm_pods: WarmPods, pods: PodManager) -> None:
        self._api = api
        self._cache = cache
        self._pools = pools
        self._warm_pods = warm_pods
        self._pods = pods

    async def adopt(self, ref: ObjectRef, plan: Plan, *, is_new: bool) -> tuple[PodStart, WarmPod | None]:
        """Returns how the resource starts, and its pod if that is warm."""
        if not is_new and (pod := await self._adopted_earlier(ref, plan)):
            return warm_pools.adopted(), pod
        offered = self._pools.of(ref.namespace, SpecView.of(plan.owner).class_name)
        if not offered:
            is_listed = any(each.namespace == ref.namespace for each in plan.sandbox_class.warm_pools or ())
            return warm_pools.empty("It is still being set up.") if is_listed else warm_pools.no_pool(plan), None
        shape, templates = shape_of(plan), [each.plan for each in offered if each.plan]
        pool = next((each for each in offered if each.shape == shape), None)
        if pool is None:
            self._pools.wake(ref.namespace)
            refusal = next((each.trouble for each in offered if not each.plan), None)
            return warm_pools.differs(plan, templates, refusal) if templates else warm_pools.empty(refusal), None
        self._pools.note_demand(ref.namespace, pool)
        try:
            pod = await self._first_ready(pool, ref, plan)
        except ApiError as error:
            if error.status not in _REFUSED:
                raise
            return warm_pools.empty(f"The cluster refused the adoption: {error!s:.500}"), None
        return warm_pools.adopted() if pod else warm_pools.empty(pool.trouble or pool.held_back), pod

    async def _adopted_earlier(self, ref: ObjectRef, plan: Plan) -> WarmPod | None:
        """A pod is adopted before status names it, and that later write can fail."""
        for pod in await self._pods.find_by_label(ref):
            if shape := pod["metadata"]["labels"].get(names.POOL_LABEL):
                if shape != shape_of(plan):
                    message = "Its class changed while it took a warm pod. Start a new one."
                    raise TerminalError(Reason.POD_LOST, message)
                return WarmPod(pod)
        return None

    async def _first_ready(self, pool: Pool, ref: ObjectRef, plan: Plan) -> WarmPod | None:
        silent_pods = 0
        for pod in pool.pods:
            seen = None
            while pool.offers(pod) and pod.manifest is not seen:  # After a conflict, once more with the newer version.
                seen, pod.is_reserved, is_adopted = pod.manifest, True, False
                self._pools.delay_refill(ref.namespace)
                try:
                    # The pod is greeted first, because an adoption is never undone. A silent pod thus never has an
                    # owner, and the resource can take another without ever having two.
                    if not await self._warm_pods.answers(pod):
                        silent_pods += 1
                    elif not pod.is_tainted:
                        is_adopted = await self._swap(pod, adoption_patch(plan, seen))
                finally:
                    if not is_adopted:
                        self._pools.unreserve(pod)
                if is_adopted:
                    return pod
                if silent_pods == _MOST_SILENT_PODS:
                    return None
        return None

    async def _swap(self, pod: WarmPod, patch: Manifest) -> bool:
        """Returns False if the pod has changed or gone since it was seen."""
        try:
            self._cache.pods.put(await self._api.merge(PODS.path(pod.namespace, pod.name), patch))
        except ApiError as error:
            if error.status not in _LOST_RACE:
                raise
            return False
        return True
