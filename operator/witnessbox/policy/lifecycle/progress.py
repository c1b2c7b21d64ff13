"""What the supervisor has reported so far."""

from dataclasses import dataclass, field

from witnessbox.wire.messages.evidence import Collected
from witnessbox.wire.messages.results import Ended, Outcome, Planned


@dataclass(frozen=True)
class Progress:
    planned: Planned | None = None
    outcomes: list[Outcome] = field(default_factory=list)
    ended: Ended | None = None
    unfinished: Outcome | None = None  # The latest output of a step that had not ended. It may have ended since.
    recovered: list[Collected] = field(default_factory=list)  # A run's artifacts, found after its container's restart.
