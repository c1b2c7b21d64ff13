import json
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from witnessbox.api.reasons import Reason
from witnessbox.policy.lifecycle.proof import NetworkProof, Proof
from witnessbox.wire.messages.commands import EntryKind
from witnessbox.wire.messages.core import Action, Cause, Chunk, Done, Failed, Failure, Guard, Unknown
from witnessbox.wire.messages.results import Outcome
from witnessbox.wire.shared.event_buffer import event_json
from witnessbox.wire.transport.channel import expect
from witnessbox.wire.transport.codec import MESSAGE_TYPES, PREFIX, ProtocolError, decode, encode

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["cause", "message"]), inner),
    max_leaves=4,
)


def frame(header):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return PREFIX.pack(len(text), 0) + text


@pytest.mark.parametrize("kind", MESSAGE_TYPES.values())
@settings(max_examples=10)
@given(data=st.data())
def test_every_message_survives_the_wire(kind, data):
    message = data.draw(st.builds(kind, **dict.fromkeys(kind.__annotations__, ...)))
    assert repr(decode(encode(message))) == repr(message)  # NaN is not equal to itself.


def test_the_format_is_stable():
    assert encode(Chunk(b"\xff\0")) == b'\0\0\0\x10\0\0\0\x02{"type":"Chunk"}\xff\0'


def test_unknown_fields_are_dropped_and_missing_ones_defaulted():
    assert decode(frame({"type": "Outcome", "index": 1, "newer": 2})) == Outcome(1)


@pytest.mark.parametrize(
    "garbage",
    [
        b"",
        b"GET / HTTP/1.1\r\n\r\n",
        encode(Done())[:-1],
        encode(Done()) + b"x",
        frame(b"\xff"),
        pytest.param(frame(b"[" * 100_000), id="deep"),
        frame([]),
        frame({"type": "not a\nword"}),
        frame({"type": "GuardReport", "observations": [{"guard": "x" * 100, "breaches": []}]}),
        frame({"type": []}),
        frame({"type": "Outcome"}),
        frame({"type": "Outcome", "index": "0"}),
        frame({"type": "Outcome", "index": 0, "exit_code": False}),
        frame({"type": "Failure", "cause": "\x1b[2J", "message": ""}),
        frame({"type": "Planned", "capsules": "abc", "witnesses": []}),
        pytest.param(frame({"type": "SetDeadline", "seconds_left": 10**400}), id="huge"),
    ],
)
def test_garbage_is_a_protocol_error(garbage):
    with pytest.raises(ProtocolError):
        decode(garbage)


@given(st.binary() | st.dictionaries(st.sampled_from(list(Outcome.__annotations__)), JSON))
def test_nothing_else_is_ever_raised(header):
    with suppress(ProtocolError):
        decode(frame(header if isinstance(header, bytes) else {"type": "Outcome", "index": 0, **header}))


@pytest.mark.parametrize(
    ("header", "capability"),
    [({"type": "Teleport"}, "Teleport"), ({"type": "Fill", "source": "tape", "max_bytes": 1}, "Source.tape")],
)
def test_a_message_that_cannot_be_understood_is_unsupported(header, capability):
    message = decode(frame(header))
    assert message == Unknown(capability)
    with pytest.raises(Failed, match=capability) as refused:
        expect(Done, message)
    assert refused.value.failure.cause is Cause.UNSUPPORTED


@pytest.mark.parametrize("causes", [{"cause": "Newer"}, {"cause": "InternalError", "exact_cause": "Newer"}])
def test_a_failure_with_an_unknown_cause_is_still_a_failure(causes):
    ended = decode(frame({"type": "Ended", "failure": {**causes, "message": "Why."}}))
    assert ended.failure == Failure(Cause.INTERNAL_ERROR, "Newer: Why.")


@pytest.mark.parametrize("name", ["newer", "NETWORK", "Network"])
def test_an_unknown_guard_is_reported_and_never_counts_as_a_required_one(name):
    report = decode(frame({"type": "GuardReport", "observations": [{"guard": name, "breaches": []}]}))
    assert [str(each.guard) for each in report.observations] == [name]
    for guard in Guard:
        # A network proof is itself the observation of Guard.NETWORK, so that guard is judged without one.
        network = None if guard is Guard.NETWORK else NetworkProof(fault=None, node=None, policies=0)
        proof = Proof(limits=None, inside=report.observations, network=network, made_at=datetime.now(UTC))
        assert proof.failure({guard}).reason is Reason.GUARD_ABSENT


def test_an_event_with_an_unknown_action_is_kept():
    events = [{"sequence": 1, "timestamp": "", "action": action, "reason": ""} for action in ("SUSPENDED", "BLOCKED")]
    batch = decode(frame({"type": "Batch", "source": "", "events": events, "sealed": False}))
    assert [event_json(each, "", "")["action"] for each in batch.events] == ["SUSPENDED", "BLOCKED"]
    assert "SUSPENDED" not in list(Action)


def test_an_unknown_kind_of_file_is_other():
    assert decode(frame({"type": "Entry", "path": "", "kind": "socket"})).kind is EntryKind.OTHER


def test_every_cause_is_a_reason():
    assert set(Cause) <= set(Reason)
