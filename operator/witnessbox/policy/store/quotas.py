"""Decides whether the store has room for another object."""

from dataclasses import dataclass

from witnessbox.api.reasons import Reason
from witnessbox.policy.store import layout
from witnessbox.policy.store.protocol import StoreError
from witnessbox.wire.messages.commands import AUDIT_BUDGET_USED

_BLOCK_BYTES = 4096
_RESERVED_FOR_AUDIT, _MOST_RESERVED_BYTES = 0.3, 20 * 2**30
_NEVER_USED = 1 / 6  # Of the reserve. The kubelet evicts a pod whose emptyDir passes its size.
_AUDIT_OVERDRAFT = 1.25  # New work is refused at the budget. Work that is under way must still be recorded.


@dataclass
class Used:
    output: int = 0
    audit: int = 0

    def add(self, key: str, size: int) -> None:
        if layout.area_of(key) in layout.TENANT_AREAS:
            self.output += size
        else:
            self.audit += size


@dataclass(frozen=True)
class Room:
    """The size of a backend that has a limit, and how much of it is free."""

    capacity: int
    free: int

    @property
    def reserve(self) -> float:
        """What logs and artifacts must leave free, so that audit has room."""
        return min(_RESERVED_FOR_AUDIT * self.capacity, _MOST_RESERVED_BYTES)

    @property
    def free_for_output(self) -> float:
        return self.free - self.reserve

    @property
    def free_for_audit(self) -> float:
        return self.free - _NEVER_USED * self.reserve

    @property
    def admits_new_work(self) -> bool:
        """New work stops before the audit is full, so that work that is under way can still be recorded."""
        return self.free_for_audit > _NEVER_USED * self.reserve


def cost_of(size: int) -> int:
    """What an object counts as. It is rounded up to whole blocks, so that tiny ones cannot fill a disk for free."""
    return -(-max(size, 1) // _BLOCK_BYTES) * _BLOCK_BYTES


def refusal(key: str, cost: int, used: Used, limits: Used, room: Room | None) -> StoreError | None:
    if key == layout.INDEX:  # It takes the place of the last one, and nothing expires without it.
        return None
    area = layout.area_of(key)
    if area in layout.TENANT_AREAS and used.output + cost > limits.output:
        return over_quota(limits.output)
    if area in (layout.RECORDS, layout.EVENTS) and used.audit + cost > _AUDIT_OVERDRAFT * limits.audit:
        return StoreError(Reason.AUDIT_UNAVAILABLE, AUDIT_BUDGET_USED)
    if room and cost > (room.free_for_output if area in layout.TENANT_AREAS else room.free_for_audit):
        return full()
    return None


def over_quota(quota: int) -> StoreError:
    return StoreError(
        Reason.STORE_QUOTA_EXCEEDED,
        f"The namespace has used its {quota:,} bytes for logs, artifacts and snapshots. Delete snapshots, wait for "
        "older logs to expire, or ask an administrator to raise the chart's store.namespaceQuota.",
    )


def full() -> StoreError:
    return StoreError(
        Reason.STORE_FULL,
        "The store's volume has no room. Ask an administrator to enlarge it, or to lower the chart's store.retention.",
    )
