"""One warm pool as it was last seen, and the order in which a namespace's pools get and give up pods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox_class import SandboxClass, WarmPool
from witnessbox.controller.pool.pods import WarmPod
from witnessbox.policy.errors import ReconcileError, Requeue
from witnessbox.policy.lifecycle.quota import QuotaWait
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.planning.pool_size import Demand, Sizing
from witnessbox.serving.keys import Keys

_RESYNC_SECONDS = 60
_LONGEST_START_SECONDS = 600  # A pod that is not proven yet may be pulling a large image, so it may outlive maxAge.


@dataclass
class Pool:
    sandbox_class: SandboxClass
    keys: Keys
    entries: list[WarmPool] = field(default_factory=list)
    demand: Demand = field(default_factory=Demand)
    size: int = 0  # What the demand called for, when the pool was last looked at.
    plan: Plan | None = None  # None if the class would refuse its own pods.
    shape: str = ""
    error: ReconcileError | None = None  # Why it could not plan or make a pod.
    held_back: str | None = None  # Why it may make no pod for now, though nothing is wrong.
    quiet_until: float = 0  # Its trouble is not logged again before then.
    pods: list[WarmPod] = field(default_factory=list)

    @cached_property
    def sizing(self) -> Sizing:
        return Sizing.of(self.entries)

    @property
    def seconds_to_next_look(self) -> float:
        """Until a failed attempt is due again, a pod is too old, or the pool may have to shrink."""
        if isinstance(self.error, Requeue) and self.error.retry_after:
            return self.error.retry_after
        ends = [self.sizing.lifetime(pod.name) - pod.age for pod in self.pods if pod.proof]
        if self.size > self.sizing.fewest:
            ends.append(self.sizing.scale_down_seconds / 10)
        return max(min([_RESYNC_SECONDS, self.sizing.age_seconds / 2, *ends]), 1)

    @property
    def trouble(self) -> str | None:
        """What is wrong with the pool or its pods. That they are only starting does not count."""
        problems = (self.error, *(pod.problem for pod in self.pods))
        return next((each.message for each in problems if each and each.reason is not Reason.STARTING), None)

    @property
    def needs_quota_for_its_size(self) -> bool:
        could_fit = isinstance(self.error, QuotaWait) and self.error.demand.could_ever_fit
        return could_fit and len(self.pods) < self.sizing.fewest

    def is_too_old(self, pod: WarmPod) -> bool:
        return pod.age >= max(self.sizing.lifetime(pod.name), 0 if pod.proof else _LONGEST_START_SECONDS)

    def offers(self, pod: WarmPod) -> bool:
        return pod.is_ready and not self.is_too_old(pod)


def refill_order(pools: Sequence[Pool]) -> Iterator[Pool]:
    """Yields a pool once for each pod that it lacks, until it has an error.

    The pools take turns, and all reach their `size` before any grows.
    """
    gaps = [(pool, held) for pool in pools for held in range(len(pool.pods), pool.size)]
    for pool, held in sorted(gaps, key=lambda gap: (gap[1] >= gap[0].sizing.fewest, gap[1])):
        if held >= pool.sizing.fewest and any(each.needs_quota_for_its_size for each in pools):
            return
        if not pool.error:
            yield pool


def pod_to_give_up(pools: Sequence[Pool]) -> WarmPod | None:
    """Chooses from the pools that have grown past their `size` first, and then a pod that is not ready yet."""
    waiting = [(pool, pod) for pool in pools for pod in pool.pods if pod.is_waiting]
    waiting.sort(key=lambda each: (len(each[0].pods) <= each[0].sizing.fewest, each[1].is_ready))
    return waiting[0][1] if waiting else None
