"""A source's buffer, the record and the chain of segments together, through crashes and outages."""

import copy
import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unit.support.factories import sandbox
from witnessbox.policy.audit import record
from witnessbox.policy.audit.event_chain import EventChain, events_in, is_abridged
from witnessbox.policy.audit.write_budget import WriteBudget
from witnessbox.wire.messages.core import Action
from witnessbox.wire.messages.gateway import Collect
from witnessbox.wire.shared.event_buffer import MAX_HELD_EVENTS, EventBuffer
from witnessbox.wire.transport.codec import MAX_FRAME_BYTES, encode


class Session:
    def __init__(self):
        self.buffer, self.commands, self.segments = EventBuffer("supervisor"), 0, {}
        self.saved = record.opened(sandbox(), "now")
        self.crash()

    def run(self, count=1, program="echo", argument=""):
        for _ in range(count):
            self.commands += 1
            line = f"{program} {self.commands}{argument}"
            self.buffer.add_command(Action.EXECUTED, "Exec", program, line, line if argument else None)

    def collect(self):
        stored = {each.name: each.stored_sequence or 0 for each in self.saved.sources}
        while True:
            batch = self.buffer.collect(Collect("id", stored, received=self.chain.received))
            assert len(encode(batch)) < MAX_FRAME_BYTES
            record.absorb(self.spec, batch)
            self.chain.add(record.audit_event(self.spec, batch.source, each) for each in batch.events)
            if not batch.has_more:
                return

    def upload(self):
        while segment := self.chain.next_segment():
            self.segments[segment.digest] = segment
            self.chain.mark_stored(segment)

    def save(self):
        self.saved = copy.deepcopy(self.spec)

    def crash(self):
        self.spec = copy.deepcopy(self.saved)
        self.chain = EventChain(self.spec)

    def close(self):
        self.chain.recover_rest()
        self.upload()
        self.chain.close(None)
        events, digest = [], self.spec.stored_events.head
        while digest:
            segment = self.segments[digest]
            events[:0], digest = events_in(segment.content, segment.previous), segment.previous
        return events


@given(st.lists(st.sampled_from(["run", "collect", "upload", "save", "crash"]), max_size=25))
def test_no_order_of_crashes_loses_or_repeats_an_event(steps):
    session = Session()
    for step in [*steps, "collect"]:
        getattr(session, step)()

    assert [each.sequence for each in session.close()] == list(range(1, session.commands + 1))
    assert (session.spec.stored_events.missing, session.spec.counts.get("EXECUTED", 0)) == (0, session.commands)


@pytest.mark.slow
def test_50000_commands_are_50000_events_and_the_last_is_in_the_record_too():
    session = Session()
    for count, program in (*[(5000, "echo")] * 9, (4999, "echo"), (1, "rm")):
        session.run(count, program)
        for step in (session.collect, session.upload, session.save):
            step()

    events = session.close()

    assert [(each.sequence, each.count) for each in events] == [(number, 1) for number in range(1, 50_001)]
    assert events[-1].command_digest == hashlib.sha256(b"rm 50000").hexdigest()
    assert (session.spec.events[-1], is_abridged(session.spec), session.spec.omitted) == (events[-1], True, 0)
    assert all(each.command_digest is None for each in session.spec.events if each.count > 1)


@pytest.mark.slow
def test_a_long_outage_of_the_store_is_counted_and_the_record_goes_on():
    session = Session()
    for _ in range(8):
        session.run(3000)
        session.collect()
        session.chain.shed_backlog("It was down.")
        session.save()

    events, account = session.close(), session.spec.stored_events

    assert [each.sequence for each in events] == list(range(12_001, 24_001))
    assert (account.missing, account.problem, session.spec.counts) == (12_000, "It was down.", {"EXECUTED": 24_000})


@pytest.mark.parametrize(("count", "missing"), [(20, 0), (2000, 2000)])
def test_after_its_source_is_gone_a_record_gives_its_events_only_if_it_has_each_one(count, missing):
    session = Session()
    session.run(count)
    for step in (session.collect, session.save, session.crash):
        step()

    assert (len(session.close()), session.spec.stored_events.missing) == (count - missing, missing)


def test_with_no_operator_commands_go_on_and_are_counted_in_bounded_memory():
    session = Session()
    session.run(MAX_HELD_EVENTS + 500)
    session.buffer.seal()
    session.collect()

    assert (len(session.close()), session.spec.counts) == (MAX_HELD_EVENTS + 1, {"EXECUTED": MAX_HELD_EVENTS + 500})


def test_the_store_gets_a_long_line_and_the_record_its_start():
    session = Session()
    session.run(12, argument=" " + "\U0001f600" * 30_000)
    session.collect()

    assert session.close()[0].command == "echo 1 " + "\U0001f600" * 30_000
    assert session.spec.events[0].command.endswith("[cut]")


def test_a_segment_out_of_its_place_is_refused():
    session = Session()
    session.run()
    session.collect()
    with pytest.raises(ValueError, match="does not follow"):
        events_in(session.chain.next_segment().content, "0" * 64)


def test_a_busy_record_is_written_every_ten_seconds_after_a_burst():
    budget = WriteBudget()
    writes = [tick / 2 for tick in range(1200) if not budget.take(tick / 2)]

    assert (writes[:3], writes[-3:], len(writes)) == ([0, 0.5, 1], [570, 580, 590], 69)
    assert budget.take(599) == 1
