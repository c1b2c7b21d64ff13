"""The result of observing a pod's guards, and whether it is enough. Warm and cold pods are judged alike."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime

from witnessbox.api.reasons import Reason
from witnessbox.policy.audit import dod
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.planning.plan import Plan
from witnessbox.wire.messages.core import Guard
from witnessbox.wire.messages.proof import Confine, Observation

_NETWORK_GUARDS = {Guard.NETWORK, Guard.NODE}


def needs_full_proof(plan: Plan) -> bool:
    return dod.ISOLATION in dod.criteria(plan.owner)


def needs_network_guard(plan: Plan) -> bool:
    return Guard.NETWORK in plan.required_guards or needs_full_proof(plan)


@dataclass(frozen=True)
class NetworkProof:
    fault: Requeue | None  # Why the network is not shown to be isolated. Many plugins enforce late, so it may pass.
    node: Observation | None
    policies: int  # The revision of the namespace's NetworkPolicies under which it was made.


@dataclass(frozen=True)
class Proof:
    limits: Confine  # What the supervisor was told to hold user code to.
    inside: list[Observation]  # The guards that need no network.
    network: NetworkProof | None  # None if it was not tried, because a required guard was already absent.
    made_at: datetime
    kernel: str | None = None  # As the pod sees it. None from a supervisor of 0.1.0.
    has_name_server: bool | None = None

    @property
    def observations(self) -> list[Observation]:
        if self.network is None:
            return self.inside
        fault, node = self.network.fault, self.network.node
        return [Observation(Guard.NETWORK, [fault.reason] if fault else []), *self.inside, *([node] if node else [])]

    def without_network(self) -> "Proof":
        return replace(self, network=None)

    def failure(self, required: Collection[Guard]) -> TerminalError | None:
        """Returns why no user code may start on the strength of this proof."""
        if self.network is None:
            return absent_inside(self.inside, required) or _absent([], required)
        if (fault := self.network.fault) and Guard.NETWORK in required:
            return TerminalError(fault.reason, fault.message)
        return _absent(self.observations, required)


def absent_inside(inside: list[Observation], required: Collection[Guard]) -> TerminalError | None:
    return _absent(inside, set(required) - _NETWORK_GUARDS)


def describe_breaches(observations: list[Observation]) -> str:
    return ", ".join(f"{seen.guard} ({'; '.join(seen.breaches[:5])})" for seen in observations)


def _absent(observations: list[Observation], required: Collection[Guard]) -> TerminalError | None:
    seen = {guard: Observation(guard, ["the runner image does not know it"]) for guard in sorted(required)}
    seen |= {each.guard: each for each in observations if each.guard in required}
    if not (missing := [each for each in seen.values() if each.breaches]):
        return None
    return TerminalError(
        Reason.GUARD_ABSENT,
        "No user code was started, as a required guard does not hold: "
        f"{describe_breaches(missing)}. Check the image, and the class's runtime and profiles.",
    )
