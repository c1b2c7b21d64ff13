"""The parsers of DNS queries and socket addresses, and the seccomp assembler, which record direct connections."""

import ctypes
import ipaddress
import socket
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from witnessbox.sandbox.egress.name_server import parse_question
from witnessbox.sandbox.linux import seccomp
from witnessbox.sandbox.process.connection_log import parse_address

HEADER, TYPE_AND_CLASS = bytes(12), b"\0\1\0\1"


@pytest.mark.parametrize(
    ("question", "name"),
    [
        (b"\3WWW\7example\3org\0" + TYPE_AND_CLASS, "www.example.org"),
        (b"\0" + TYPE_AND_CLASS, ""),
        (b"\2\xff\n\0" + TYPE_AND_CLASS, "\xff\n"),
    ],
)
def test_a_question_is_read_without_what_follows_it(question, name):
    query = HEADER + question
    assert parse_question(query) == parse_question(query + b"options") == (name, question)
    assert {parse_question(query[:end]) for end in range(len(query))} == {None}


@pytest.mark.parametrize("name", [b"\xc0\x0c", b"\1a\xc0\x0c", b"\x40" + b"a" * 64 + b"\0"])
def test_a_pointer_or_an_overlong_label_is_no_question(name):
    assert parse_question(HEADER + name + TYPE_AND_CLASS) is None


@given(st.binary() | st.lists(st.integers(0, 3)).map(bytes))
def test_any_datagram_is_a_question_or_none(body):
    if parsed := parse_question(HEADER + body):
        assert body.startswith(parsed[1])


def address(family, host, port=443):
    packed = ipaddress.ip_address(host).packed
    return struct.pack("<H", family) + port.to_bytes(2) + (bytes(4) if len(packed) == 16 else b"") + packed


@pytest.mark.parametrize(
    ("raw", "destination"),
    [
        (b"\2\0\x01\xbb\xc0\0\2\1" + bytes(8), ("192.0.2.1", 443)),
        (address(socket.AF_UNSPEC, "192.0.2.1", 53), ("192.0.2.1", 53)),
        (address(socket.AF_INET6, "2001:db8::1", 65535), ("2001:db8::1", 65535)),
        (address(socket.AF_INET6, "::ffff:127.0.0.1"), ("127.0.0.1", 443)),
        (address(socket.AF_INET, "192.0.2.1")[:-1], None),
        (address(socket.AF_INET6, "2001:db8::1")[:-1], None),
        (b"\1\0/tmp/a-socket-with-a-long-name", None),
        (b"", None),
    ],
)
def test_a_socket_address_is_read(raw, destination):
    assert parse_address(raw) == destination


@given(st.sampled_from([b"", b"\0\0", b"\2\0", b"\n\0"]), st.binary(max_size=8) | st.binary(min_size=20, max_size=26))
def test_any_bytes_are_an_address_or_none(family, rest):
    if destination := parse_address(family + rest):
        assert str(ipaddress.ip_address(destination[0])) == destination[0]
        assert 0 <= destination[1] <= 65535


def test_labels_become_distances_from_the_next_instruction():
    lines = [
        (seccomp.LOAD, seccomp.argument(5)),
        (seccomp.JUMP_IF_EQUAL, 42, "allow", None),
        (seccomp.JUMP_IF_EQUAL, 44, "notify", "allow"),
        "notify",
        (seccomp.RETURN, seccomp.NOTIFY),
        "allow",
        (seccomp.RETURN, seccomp.ALLOW),
    ]
    program = seccomp.BpfProgram(lines)
    count, code = struct.unpack("HP", ctypes.string_at(program.address, struct.calcsize("HP")))
    assert list(struct.iter_unpack("=HBBI", ctypes.string_at(code, 8 * count))) == [
        (0x20, 0, 0, 56),
        (0x15, 2, 0, 42),
        (0x15, 0, 1, 44),
        (0x06, 0, 0, 0x7FC00000),
        (0x06, 0, 0, 0x7FFF0000),
    ]
