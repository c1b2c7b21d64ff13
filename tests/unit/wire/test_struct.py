from witnessbox.wire.messages.core import Cause, Chunk, Done, Failure
from witnessbox.wire.messages.results import Skipped
from witnessbox.wire.messages.struct import Struct
from witnessbox.wire.transport.codec import MESSAGE_TYPES


def test_messages_are_equal_by_type_and_fields():
    assert Chunk(b"a") == Chunk(b"a") != Chunk(b"b")
    assert Done() != Skipped()


def test_a_message_shows_its_fields():
    assert repr(Failure(Cause.TIMEOUT, "Late.")) == f"Failure(cause={Cause.TIMEOUT!r}, message='Late.', errno='')"


def test_no_class_is_made_a_dataclass_twice():
    """A second pass would drop the metadata that marks a field as a hint."""
    classes = [*Struct.__subclasses__(), *MESSAGE_TYPES.values()]

    assert [each for each in classes if "__eq__" in vars(each)] == []
