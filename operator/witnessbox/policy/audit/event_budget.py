"""Keeps the events of an AuditRecord within their budget."""

from collections import Counter, defaultdict

from witnessbox.api.audit_event import AuditEvent
from witnessbox.api.audit_record import AuditRecordSpec
from witnessbox.wire.messages.core import Action
from witnessbox.wire.shared.text_size import cut, stored_size

# Each action has its own budget, so that a flood of one kind leaves room for the others and for the results.
EVENT_BYTES = 160 * 1024
_RARER_EVENT_BYTES = 48 * 1024
_FREQUENT = (Action.BLOCKED, Action.ALLOWED, Action.EXECUTED)
_BYTES_BESIDE_TEXT = 330
_BYTES_OF_A_KEY = 15
_COMMAND_BYTES = 1024
_KNOWN_ACTIONS = frozenset(map(str, Action))


def category(action: str) -> str:
    """Returns the action, or one name for all that a newer source may add, so that those share one budget."""
    return action if action in _KNOWN_ACTIONS else "OTHER"


class EventBudget:
    """Keep one for a record that gets events often, so that its earlier events are not measured again each time."""

    def __init__(self) -> None:
        self._kept = _KeptEvents([])
        self._measured: list[AuditEvent] | None = None

    def store(self, record: AuditRecordSpec, fresh: list[AuditEvent]) -> None:
        """Adds events to the record. Past the budget, repeats are merged, and what still has no room is counted."""
        if record.events is not self._measured:  # Each call makes a new list, so another budget has stored events.
            self._kept = _KeptEvents(record.events)
        for event in fresh:
            record.counts[event.action] = record.counts.get(event.action, 0) + event.count
            command = event.command and cut(event.command, _COMMAND_BYTES)
            if not self._kept.add(event.model_copy(update={"command": command})):
                record.omitted += event.count
        record.events = self._measured = list(self._kept.events.values())


class _KeptEvents:
    def __init__(self, stored: list[AuditEvent]) -> None:
        self.events: dict[int, AuditEvent] = {}  # By identity, in the order in which they were stored.
        self._used: Counter[str] = Counter()
        self._by_kind: defaultdict[tuple[object, ...], list[AuditEvent]] = defaultdict(list)
        self._repeats: defaultdict[str, list[AuditEvent]] = defaultdict(list)  # By category.
        for event in stored:
            self._append(event)

    def add(self, event: AuditEvent) -> bool:
        """Returns False if the budget is full of events that all differ from this one and from each other."""
        group = category(event.action)
        most_used = (EVENT_BYTES if event.action in _FREQUENT else _RARER_EVENT_BYTES) - _size(event)
        if self._used[group] > most_used and (alike := self._by_kind.get(_kind(event))):
            self._merge(event, into=alike[-1])
            return True
        while self._used[group] > most_used and self._repeats[group]:
            self._merge_into_previous(self._repeats[group].pop())
        if fits := self._used[group] <= most_used:
            self._append(event)
        return fits

    def _append(self, event: AuditEvent) -> None:
        if alike := self._by_kind[_kind(event)]:
            self._repeats[category(event.action)].append(event)
        alike.append(event)
        self.events[id(event)] = event
        self._used[category(event.action)] += _size(event)

    def _merge_into_previous(self, repeat: AuditEvent) -> None:
        alike = self._by_kind[_kind(repeat)]
        self._merge(alike.pop(), into=alike[-1])
        del self.events[id(repeat)]
        self._used[category(repeat.action)] -= _size(repeat)

    def _merge(self, event: AuditEvent, *, into: AuditEvent) -> None:
        into.count, into.last_timestamp = into.count + event.count, event.last_timestamp or event.timestamp
        if into.command_digest != event.command_digest:  # Commands are alike if their program is.
            size = _size(into)
            into.command_digest = into.command = None
            self._used[category(into.action)] -= size - _size(into)


def _kind(event: AuditEvent) -> tuple[object, ...]:
    destination = (event.destination_host, event.destination_port, event.protocol)
    return (event.source, event.action, event.reason, event.subject, *destination, *_request_of(event))


def _size(event: AuditEvent) -> int:
    texts = event.source, event.destination_host, event.subject, event.command_digest, event.command
    request = sum(_BYTES_OF_A_KEY + stored_size(each) for each in _request_of(event) if each)
    return _BYTES_BESIDE_TEXT + stored_size("".join(map(str, texts))) + request


def _request_of(event: AuditEvent) -> tuple[str | None, ...]:
    return event.credential, event.method, event.rule
