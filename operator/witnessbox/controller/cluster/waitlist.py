"""Keeps what waits for quota, a free user id or its turn to start in line, so that waiting costs nothing.

Each namespace has one line for each size of pod, so a large pod holds up no small one. Only the first of a line ever
tries, and only when the cached quota and the start limit show room for it. When it leaves, the next one is woken.
"""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from witnessbox.api.reasons import Reason
from witnessbox.controller.cluster.starting_pods import StartingPods
from witnessbox.controller.runtime.cache import Cache
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.kube.api import Manifest
from witnessbox.policy.errors import Requeue
from witnessbox.policy.lifecycle.quota import Demand, QuotaWait

USER_ID = "user id"  # In place of a size, for the line of those that found no free id.
_NODES_BUSY = QuotaWait(
    Reason.STARTING, "It waits its turn, as the nodes are busy starting this namespace's other pods."
)


@dataclass
class _Line:
    cause: Requeue
    refused_at: int  # The revision of the namespace's quotas at which the last attempt began.
    members: OrderedDict[ObjectRef, None] = field(default_factory=OrderedDict)

    @property
    def demand(self) -> Demand:
        return self.cause.demand if isinstance(self.cause, QuotaWait) else Demand()

    @property
    def first(self) -> ObjectRef:
        return next(iter(self.members))


class Waitlist:
    def __init__(self, cache: Cache, starting: StartingPods, wake: Callable[[ObjectRef], None]) -> None:
        self.listeners: list[Callable[[str], None]] = []  # Told the namespace in which a line began or ended.
        self._quotas = cache.quotas
        self._starting = starting
        self._wake = wake
        self._lines: dict[str, dict[str, _Line]] = {}  # By namespace, and then by size.
        self._size_of: dict[ObjectRef, str] = {}
        starting.listeners.append(self._on_room)
        cache.quotas.listeners.append(lambda _old, quota, _is_gone: self._on_room(quota["metadata"]["namespace"]))
        for holders in (cache.pods, *cache.owners.values()):
            holders.listeners.append(self._on_holder_of_user_id)

    def will_wake(self, ref: ObjectRef) -> bool:
        """Tells whether the resource needs no timer of its own.

        The first in line for a user id does need one, because no watch shows that a namespace's range has grown.
        """
        size = self._size_of.get(ref)
        return size is not None and (size != USER_ID or self._lines[ref.namespace][size].first != ref)

    def may_hold_back(self, namespace: str) -> bool:
        return namespace in self._lines or not self._starting.has_room(namespace)

    def is_busy(self, namespace: str) -> bool:
        """Tells whether a new warm pod would pass the start limit, or take the turn of work that waits."""
        is_queued = any(line.cause is _NODES_BUSY for line in self._lines.get(namespace, {}).values())
        return is_queued or not self._starting.has_room(namespace)

    def cause_to_wait(self, ref: ObjectRef, size: str) -> Requeue | None:
        """Returns None if this resource should try to make its pod now."""
        if (line := self._lines.get(ref.namespace, {}).get(size)) is None:
            return None if self._starting.has_room(ref.namespace) else _NODES_BUSY
        return None if line.first == ref and self._has_room(ref.namespace, line) else line.cause

    def needs_room(self, namespace: str) -> bool:
        """Tells whether something waits that could start if the namespace's warm pods went."""
        return bool(self._lines_for_room(namespace))

    def is_quota_still_full(self, namespace: str) -> bool:
        """False once the quota has room for all that `needs_room`, which then only waits for its turn to start."""
        lines = self._lines_for_room(namespace)
        return not all(line.demand.requested and self._has_quota(namespace, line) for line in lines)

    def join(self, ref: ObjectRef, size: str, cause: Requeue, revision: int) -> None:
        """Puts a resource in line, or keeps it there.

        A cause that the line did not give is a new refusal, of an attempt that began at this revision of the quotas.
        """
        if self._size_of.get(ref, size) != size:
            self.leave(ref)
        lines = self._lines.setdefault(ref.namespace, {})
        is_refusal = size not in lines or lines[size].cause is not cause
        line = lines.setdefault(size, _Line(cause, revision))
        line.members[ref], self._size_of[ref] = None, size
        if cause.reason is not line.cause.reason:  # Each member's status must tell the new reason.
            for member in line.members:
                self._wake(member)
        if is_refusal:
            line.cause, line.refused_at = cause, revision
            self._announce(ref.namespace)
            if size != USER_ID and self._has_room(ref.namespace, line):  # Room was made during the attempt.
                self._wake(line.first)

    def leave(self, ref: ObjectRef) -> None:
        if (size := self._size_of.pop(ref, None)) is None:
            return
        lines = self._lines[ref.namespace]
        line = lines[size]
        was_first = line.first == ref
        del line.members[ref]
        if not line.members:
            del lines[size]
            if not lines:
                del self._lines[ref.namespace]
            self._announce(ref.namespace)
        elif was_first and (size == USER_ID or self._has_room(ref.namespace, line)):
            self._wake(line.first)

    def _lines_for_room(self, namespace: str) -> list[_Line]:
        lines = self._lines.get(namespace, {}).values()
        return [line for line in lines if line.cause.reason is Reason.QUOTA_EXCEEDED and line.demand.could_ever_fit]

    def _has_room(self, namespace: str, line: _Line) -> bool:
        return self._starting.has_room(namespace) and self._has_quota(namespace, line)

    def _has_quota(self, namespace: str, line: _Line) -> bool:
        has_changed = line.cause is _NODES_BUSY or self._quotas.revision(namespace) != line.refused_at
        return has_changed and line.demand.has_room_in(self._quotas.in_namespace(namespace))

    def _on_room(self, namespace: str) -> None:
        for size, line in self._lines.get(namespace, {}).items():
            if size != USER_ID and self._has_room(namespace, line):
                self._wake(line.first)

    def _on_holder_of_user_id(self, _old: Manifest | None, _new: Manifest, is_gone: bool) -> None:
        if is_gone:  # Namespaces can share a range, so the id may be of use in any of them.
            for line in [lines[USER_ID] for lines in self._lines.values() if USER_ID in lines]:
                self._wake(line.first)

    def _announce(self, namespace: str) -> None:
        for listener in self.listeners:
            listener(namespace)
