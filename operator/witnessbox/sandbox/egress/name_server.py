"""The pod's only DNS server. It answers an allowed name with a loopback address, and any other with "no such name".

A program that ignores the proxy fails at its lookup of a name that is not allowed, before it makes a connection that
`connection_log` could record. So this server records those lookups.
"""

import asyncio
import re
import socket
from typing import Any, cast

from witnessbox.sandbox.egress.loopback_hosts import LoopbackHosts
from witnessbox.wire.messages.core import Action
from witnessbox.wire.shared.event_buffer import EventBuffer
from witnessbox.wire.shared.pod_layout import NAME_SERVER

PORT = 53
_HEADER_BYTES = 12
_A, _AAAA = b"\0\x01", b"\0\x1c"
_OTHER_FAMILY = {_A: _AAAA, _AAAA: _A}
_NO_ERROR, _SERVER_FAILURE, _NO_SUCH_NAME = 0, 2, 3
# The start of an answer: the name is that of the question, the type is A, it may be kept for 5 s, and it has 4 bytes.
_ADDRESS_RECORD = b"\xc0\x0c\0\1\0\1\0\0\0\5\0\4"
_HOST_NAME = re.compile(r"(?=.{1,253}$)[-\w]+(\.[-\w]+)*", re.ASCII)  # It goes into a request to the proxy.


def parse_question(query: bytes) -> tuple[str, bytes] | None:
    """Return the name in a DNS query and the raw bytes of its question, or None if the query is malformed."""
    labels, position = [], _HEADER_BYTES
    while position < len(query) and 0 < (length := query[position]) < 64:
        labels.append(query[position + 1 : position + 1 + length])
        position += 1 + length
    if len(query) < position + 5 or query[position] != 0:
        return None
    return b".".join(labels).lower().decode("latin-1"), query[_HEADER_BYTES : position + 5]


class NameServer(asyncio.DatagramProtocol):
    def __init__(self, events: EventBuffer, hosts: LoopbackHosts) -> None:
        self._events = events
        self._hosts = hosts
        self._expected_pair: tuple[str, bytes | None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: Any) -> None:
        if self._events.sealed or not (parsed := parse_question(data[:512])):
            return
        name, question = parsed
        code, address = self._look_up(name, kind=question[-4:-2])
        header = data[:2] + bytes([0x81, 0x80 | code, 0, 1, 0, bool(address), 0, 0, 0, 0])
        answer = _ADDRESS_RECORD + socket.inet_aton(address) if address else b""
        self._transport.sendto(header + question + answer, addr)

    def _look_up(self, name: str, kind: bytes) -> tuple[int, str | None]:
        if f".{name}".endswith(".localhost"):
            return _NO_ERROR, "127.0.0.1" if kind == _A else None
        ports = self._hosts.allowed_ports(name) if _HOST_NAME.fullmatch(name) else None
        if ports and kind == _A:
            address = self._hosts.listen(name, ports)
            return _NO_ERROR if address else _SERVER_FAILURE, address
        if not (ports and kind == _AAAA):
            self._record(name, kind)
        return _NO_ERROR if ports else _NO_SUCH_NAME, None

    def _record(self, name: str, kind: bytes) -> None:
        # A resolver sends an A query and an AAAA query for one lookup. Record the pair as one attempt.
        if (name, kind) == self._expected_pair:
            self._expected_pair = None
        else:
            self._expected_pair = (name, _OTHER_FAMILY.get(kind))
            self._events.add(Action.BLOCKED, "NameLookup", host=name, port=PORT, protocol="UDP")


async def start_name_server(events: EventBuffer, hosts: LoopbackHosts) -> bool:
    """Start the server in the background. Return False if the pod may not use its port, as without its sysctl."""
    try:
        loop = asyncio.get_running_loop()
        await loop.create_datagram_endpoint(lambda: NameServer(events, hosts), local_addr=(NAME_SERVER, PORT))
    except OSError:
        return False
    return True
