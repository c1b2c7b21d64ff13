"""Reads from the API server's refusal what a pod needs of a ResourceQuota, and tells when that quota has room."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from kubernetes.utils.quantity import parse_quantity

from witnessbox.api.names import NAMESPACE_OBJECT
from witnessbox.api.reasons import Reason
from witnessbox.policy.errors import Requeue

Manifest = dict[str, Any]

# Only the refusal knows a pod's whole size, which includes a LimitRange's defaults and a RuntimeClass's overhead.
_REFUSAL = re.compile(r"(\S+), requested: (\S+), used: \S+, limited: (\S+)")
_ENTRY = re.compile(r"([^,=]+)=([0-9]+(?:\.[0-9]+)?(?:[KMGTPE]i|[mkMGTPE])?)(?=,|$)")


@dataclass(frozen=True)
class Demand:
    """What did not fit. It is empty if that is not known, and then any change to a quota may have made room."""

    quota: str = ""
    requested: dict[str, Decimal] = field(default_factory=dict)
    could_ever_fit: bool = True

    def has_room_in(self, quotas: Iterable[Manifest]) -> bool:
        status: Manifest = next(
            (each.get("status", {}) for each in quotas if each["metadata"]["name"] == self.quota), {}
        )
        hard, used = status.get("hard", {}), status.get("used", {})
        return all(
            parse_quantity(used.get(name, 0)) + amount <= parse_quantity(hard[name])
            for name, amount in self.requested.items()
            if name in hard
        )


class QuotaWait(Requeue):
    """A wait that only a change to one of the namespace's quotas can end, and so needs no retry before that."""

    demand = Demand()

    @classmethod
    def exceeded(cls, detail: str) -> "QuotaWait":
        """`detail` is what follows "exceeded quota: " in the API server's message."""
        message = f"The namespace's quota has no room ({detail}). It starts when other sandboxes end."
        wait = cls(Reason.QUOTA_EXCEEDED, message)
        if found := _REFUSAL.match(detail):
            requested, limited = _amounts(found[2]), _amounts(found[3])
            could_ever_fit = all(amount <= limited.get(name, amount) for name, amount in requested.items())
            wait.demand = Demand(found[1], requested, could_ever_fit)
        return wait


def _amounts(text: str) -> dict[str, Decimal]:
    return {name: parse_quantity(quantity) for name, quantity in _ENTRY.findall(text)}


def has_shared_quota(quotas: Iterable[Manifest]) -> bool:
    """Whether a quota other than the operator's own bounds cpu or memory. It was sized with no helper in mind."""
    others = (each for each in quotas if each["metadata"]["name"] != NAMESPACE_OBJECT)
    return any(name.endswith(("cpu", "memory")) for each in others for name in each.get("status", {}).get("hard", ()))
