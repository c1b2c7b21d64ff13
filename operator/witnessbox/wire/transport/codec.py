"""Turns messages into frames and back. A frame is two 32-bit lengths, a JSON header and raw bytes.

Decoding checks every type, as the peer may be hostile. It tolerates what a newer version may have added.
"""

import dataclasses
import json
import re
import struct
import types
import typing
from collections.abc import Callable
from enum import StrEnum
from functools import cache, partial
from typing import Any

from witnessbox.wire.messages import (  # noqa: F401  # They define types.
    commands,
    fill,
    gateway,
    greeting,
    job,
    proof,
    results,
    snapshot,
    workspace,
)
from witnessbox.wire.messages.baseline import BASELINE
from witnessbox.wire.messages.core import Action, Cause, Failure, Guard, Message, Unknown

PREFIX = struct.Struct("!II")
MAX_FRAME_BYTES = 4 * 2**20

MESSAGE_TYPES: dict[str, type] = {kind.__name__: kind for kind in Message.__subclasses__() if kind is not Unknown}

# A name that this version does not know ends up in errors, status and records, so it must be a plain word.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")


class ProtocolError(ConnectionError):
    """The peer is not speaking the protocol, or is not who it should be."""


class _NotUnderstood(Exception):
    """The frame is well formed, and needs the capability that is the argument."""


def encode(message: Message) -> bytes:
    fields = {**_fields_of(message), "type": type(message).__name__}
    data: bytes = fields.pop("data", b"")
    header = json.dumps(fields, default=_fields_of, separators=(",", ":")).encode()
    return PREFIX.pack(len(header), len(data)) + header + data


def decode(frame: bytes) -> Message:
    try:
        header_size, data_size = PREFIX.unpack_from(frame)
        data_start = PREFIX.size + header_size
        if len(frame) != data_start + data_size:
            raise ValueError("the lengths do not add up")
        fields = json.loads(frame[PREFIX.size : data_start])
        if (kind := MESSAGE_TYPES.get(fields["type"])) is None:
            return Unknown(_plain_name(fields["type"]))
        message: Message = _builder(kind)({**fields, "data": frame[data_start:]})
    except _NotUnderstood as error:
        return Unknown(str(error))
    except (struct.error, ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ProtocolError(f"malformed frame: {error!r:.200}") from error
    return message


def _fields_of(value: object) -> dict[str, Any]:
    # The oldest readers reject a frame with a cause that they do not know. They get InternalError, with the message.
    if isinstance(value, Failure) and f"Cause.{value.cause}" not in BASELINE:
        return {**vars(value), "cause": Cause.INTERNAL_ERROR, "exact_cause": value.cause}
    return vars(value)


@cache
def _builder(kind: Any) -> Callable[[Any], Any]:
    """A function that checks a JSON value and builds a `kind` from it. It is cached, as inspecting types is slow."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        build = _builder(arguments[0])
        return lambda value: None if value is None else build(value)
    if origin is list:
        build = _builder(arguments[0])
        return lambda value: list(map(build, _checked(list, value)))
    if origin is dict:
        build = _builder(arguments[1])
        return lambda value: {key: build(item) for key, item in _checked(dict, value).items()}
    if kind is Failure:
        return _build_failure
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        builders = {name: _builder(hint) for name, hint in typing.get_type_hints(kind).items()}
        # Unknown fields are dropped. A caller sends one that matters only to a listener that has listed it.
        return lambda value: kind(
            **{name: builders[name](item) for name, item in _checked(dict, value).items() if name in builders}
        )
    if kind is float:
        return lambda value: float(_checked((int, float), value))
    return partial(_build_enum if issubclass(kind, StrEnum) else _checked, kind)


def _build_failure(value: Any) -> Failure:
    """A failure with an unknown cause is still a failure. It becomes an InternalError that names the cause."""
    fields = _checked(dict, value)
    name, message = _plain_name(fields.get("exact_cause", fields["cause"])), _checked(str, fields["message"])
    errno = _checked(str, fields.get("errno", ""))
    try:
        return Failure(Cause(name), message, errno)
    except ValueError:
        return Failure(Cause.INTERNAL_ERROR, f"{name}: {message}", errno)


def _build_enum(kind: type[StrEnum], value: Any) -> StrEnum:
    try:
        return kind(_checked(str, value))
    except ValueError:
        name = _plain_name(value)
    if kind is commands.EntryKind:
        return commands.EntryKind.OTHER
    if kind not in (Guard, Action):
        raise _NotUnderstood(f"{kind.__name__}.{name}")
    # These are only reported, so the name is kept. The value equals no member: it cannot pass for a required guard.
    member = str.__new__(kind, name)
    member._name_ = member._value_ = name
    return member


def _plain_name(value: Any) -> str:
    if not _NAME.fullmatch(name := str(_checked(str, value))):
        raise ValueError("a name is not a plain word")
    return name


def _checked(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise TypeError(f"expected {kind}, got {type(value)}")
    return value
