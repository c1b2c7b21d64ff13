"""Limits how often new events alone cause a record to be written. Each write sends all of it to etcd."""

_BURST = 10
_SECONDS_PER_WRITE = 10


class WriteBudget:
    """A token bucket. A short session's events show at once, and a long one's every ten seconds."""

    def __init__(self) -> None:
        self._full_at = float("-inf")

    def take(self, now: float) -> float:
        """Uses up one write and returns 0, or else returns the seconds until there is one."""
        if (wait := self._full_at - (_BURST - 1) * _SECONDS_PER_WRITE - now) > 0:
            return wait
        self._full_at = max(self._full_at, now) + _SECONDS_PER_WRITE
        return 0
