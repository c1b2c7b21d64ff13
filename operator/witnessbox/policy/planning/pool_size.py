"""How many pods a warm pool should hold, and how long one may wait."""

import zlib
from collections import deque
from dataclasses import dataclass

from witnessbox.api.base import seconds
from witnessbox.api.sandbox_class import WarmPool

# A pool must last until the pods that replace the taken ones are ready, which on a busy node takes about this long.
REFILL_SECONDS = 10

_SCALE_DOWN_AFTER, _MAX_AGE = "5m", "24h"
_LEAST_AGE_SECONDS = 30  # Or a pod could be replaced before it is ready, again and again.
_AGE_SPREAD = 0.1


@dataclass(frozen=True)
class Sizing:
    fewest: int
    most: int
    scale_down_seconds: float
    age_seconds: float

    @classmethod
    def of(cls, entries: list[WarmPool]) -> "Sizing":
        """Several entries make one pool if they come to the same pod."""
        stays_grown = max(seconds(each.scale_down_after or _SCALE_DOWN_AFTER) for each in entries)
        return cls(
            fewest=sum(each.size for each in entries),
            most=sum(max(each.size, each.max_size or 0) for each in entries),
            scale_down_seconds=max(stays_grown, REFILL_SECONDS),  # Or it would shrink before its new pods are ready.
            age_seconds=max(min(seconds(each.max_age or _MAX_AGE) for each in entries), _LEAST_AGE_SECONDS),
        )

    def size(self, demand: "Demand", now: float) -> int:
        return min(max(demand.peak_since(now - self.scale_down_seconds), self.fewest), self.most)

    def lifetime(self, pod_name: str) -> float:
        """Up to a tenth less than the maximum age, so that pods that were made together are not replaced together."""
        return self.age_seconds * (1 - _AGE_SPREAD * zlib.crc32(pod_name.encode()) / 2**32)


class Demand:
    """Counts the starts that wanted a pod of one pool, whether or not they got one."""

    def __init__(self) -> None:
        self._starts: deque[float] = deque()  # Those of the last REFILL_SECONDS.
        self._peaks: deque[tuple[float, int]] = deque()  # Times and counts. Each count is lower than the one before.

    def note(self, now: float) -> None:
        self._starts.append(now)
        while self._starts[0] <= now - REFILL_SECONDS:
            self._starts.popleft()
        while self._peaks and self._peaks[-1][1] <= len(self._starts):
            self._peaks.pop()
        self._peaks.append((now, len(self._starts)))

    def peak_since(self, earliest: float) -> int:
        """The most starts within REFILL_SECONDS, of the spans that ended after that time."""
        return next((count for time, count in self._peaks if time > earliest), 0)
