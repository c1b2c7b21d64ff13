"""Buffers audit events in the supervisor or a gateway until the operator has stored them."""

import asyncio
import hashlib
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from witnessbox.wire.messages.core import Action
from witnessbox.wire.messages.gateway import Batch, Collect, Event
from witnessbox.wire.shared.text_size import cut

SUPERVISOR_SOURCE = "supervisor"
MAX_SINGLE_EVENTS = 500  # Between two collections. Commands do not count, as they cannot come in a flood.
MAX_MERGED_EVENTS = 200
MAX_HELD_EVENTS = 20_000
MAX_COMMAND_BYTES = 128 * 1024
_MAX_HELD_BEFORE_MERGING = 4000  # This leaves most of the room to commands.
_MAX_HELD_COMMAND_LENGTH = 4 * 2**20
_BATCH_EVENTS, _BATCH_COMMAND_LENGTH = 1500, 64 * 1024  # With these, a batch fits into one frame.
_MAX_TEXT_LENGTH = 260


class RequestFacts(NamedTuple):
    """What an event says of an HTTP request. It has no path and no header."""

    credential: str | None = None
    method: str | None = None
    rule: str | None = None


_NO_REQUEST = RequestFacts()
_Kind = tuple[Action, str, str | None, int | None, str | None, str | None, str | None, str | None, str | None]


def timestamp() -> str:
    whole, nanoseconds = divmod(time.time_ns(), 10**9)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(whole))}.{nanoseconds // 1000:06}Z"


def event_json(event: Event, sandbox_id: str, source: str) -> dict[str, Any]:
    """An event as JSON, in the form that both the record and the log use."""
    fields = {
        "timestamp": event.timestamp,
        "sandboxId": sandbox_id,
        "source": source,
        "sequence": event.sequence,
        "action": str(event.action),
        "reason": event.reason,
        "destinationHost": event.host,
        "destinationPort": event.port,
        "protocol": event.protocol,
        "subject": event.subject,
        "credential": event.credential,
        "method": event.method,
        "rule": event.rule,
        "commandDigest": event.command_digest,
        "command": event.command,
        "count": event.count,
        "lastTimestamp": event.last_timestamp,
    }
    return {key: value for key, value in fields.items() if value is not None}


class EventBuffer:
    """Keeps one sandbox's events until they are stored. A flood is merged, so memory is bounded and counts exact."""

    def __init__(self, source: str, announce: Callable[[Event], None] = lambda _: None) -> None:
        """`announce` is called once for each event, when it gets its sequence number and is final."""
        self.source = source
        self.sealed = False
        self._announce = announce
        self._sequence = 0
        self._numbered: deque[Event] = deque()
        self._singles_since_collection = 0
        self._held_command_length = 0
        self._merging: dict[_Kind, Event] = {}
        self._has_events = asyncio.Event()

    def add(
        self,
        action: Action,
        reason: str,
        *,
        host: str | None = None,
        port: int | None = None,
        protocol: str | None = None,
        subject: str | None = None,
        request: RequestFacts | None = None,
    ) -> None:
        self._begin()
        credential, method, rule = request or _NO_REQUEST
        kind = action, reason, _escaped(host), port, protocol, _escaped(subject), credential, method, _escaped(rule)
        if self._singles_since_collection < MAX_SINGLE_EVENTS and len(self._numbered) < _MAX_HELD_BEFORE_MERGING:
            self._singles_since_collection += 1
            self._number(Event(0, timestamp(), *kind))
        else:
            self._merge(kind)

    def add_command(self, action: Action, reason: str, subject: str, line: str, shown: str | None = None) -> None:
        """Adds an event with the digest of a command line. `shown` is that line, if it may be recorded."""
        self._begin()
        kind = action, reason, None, None, None, _escaped(subject), *_NO_REQUEST
        if len(self._numbered) >= MAX_HELD_EVENTS:  # No operator has stored anything for a long time.
            self._merge(kind)
            return
        command = (
            cut(shown, MAX_COMMAND_BYTES) if shown and self._held_command_length < _MAX_HELD_COMMAND_LENGTH else None
        )
        self._held_command_length += len(command or "")
        digest = hashlib.sha256(line.encode(errors="surrogatepass")).hexdigest()
        self._number(Event(0, timestamp(), *kind, command_digest=digest, command=command))

    def seal(self) -> None:
        self._number_merged()
        self.sealed = True
        self._has_events.set()

    def collect(self, request: Collect) -> Batch:
        while self._numbered and self._numbered[0].sequence <= request.stored.get(self.source, 0):
            self._held_command_length -= len(self._numbered.popleft().command or "")
        if request.seal:
            self.seal()
        elif len(self._numbered) < MAX_HELD_EVENTS:  # The operator may keep collecting while it cannot store.
            self._number_merged()
        events = self._after(request.received.get(self.source, 0))
        has_more = bool(events) and events[-1].sequence < self._sequence
        self._singles_since_collection = 0
        if not (self.sealed or has_more):
            self._has_events.clear()
        return Batch(self.source, events, self.sealed and not has_more, has_more=has_more)

    async def wait_for_news(self) -> None:
        await self._has_events.wait()

    def _begin(self) -> None:
        if self.sealed:
            raise RuntimeError("an event after the seal would be missing from a record that says it is complete")
        self._has_events.set()

    def _merge(self, kind: _Kind) -> None:
        if kind not in self._merging and len(self._merging) >= MAX_MERGED_EVENTS:
            kind = (kind[0], kind[1], None, None, None, None, kind[6], None, None)  # Each credential keeps its count.
        if merged := self._merging.get(kind):
            merged.count, merged.last_timestamp = merged.count + 1, timestamp()
        else:
            self._merging[kind] = Event(0, timestamp(), *kind)

    def _after(self, sequence: int) -> list[Event]:
        """Returns as many of the events after this one as a batch takes."""
        skipped, events, length = max(0, sequence - (self._sequence - len(self._numbered))), [], 0
        for event in islice(self._numbered, skipped, skipped + _BATCH_EVENTS):
            events.append(event)
            if (length := length + len(event.command or "")) >= _BATCH_COMMAND_LENGTH:
                break
        return events

    def _number_merged(self) -> None:
        for event in self._merging.values():
            self._number(event)
        self._merging.clear()

    def _number(self, event: Event) -> None:
        self._sequence += 1
        self._numbered.append(event := replace(event, sequence=self._sequence))
        self._announce(event)


def _escaped(text: str | None) -> str | None:
    """Shorten and escape text that user code chose, as it ends up in logs and terminals."""
    return text and text[:_MAX_TEXT_LENGTH].encode("unicode_escape").decode()[:_MAX_TEXT_LENGTH]
