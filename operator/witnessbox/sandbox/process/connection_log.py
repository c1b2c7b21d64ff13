"""Refuses and records the connections that user code tries to make without the proxy.

A seccomp filter pauses each system call that can name a destination, and notifies the supervisor through a file
descriptor, the listener. The supervisor reads the address from the caller's memory, and lets the call continue or fails
it.

The purpose is the audit record. This is not a security boundary: the NetworkPolicy blocks whatever gets past it.
"""

import asyncio
import ctypes
import errno
import fcntl
import ipaddress
import os
import resource
import select
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from witnessbox.sandbox.linux import seccomp
from witnessbox.sandbox.linux.seccomp import JUMP_IF_EQUAL, LOAD, RETURN, argument
from witnessbox.wire.messages.core import Action
from witnessbox.wire.shared.event_buffer import EventBuffer
from witnessbox.wire.shared.host_patterns import is_own_address


class _SyscallNumbers(NamedTuple):
    architecture: int
    connect: int
    sendto: int
    sendmsg: int
    sendmmsg: int
    prctl: int
    seccomp: int


_SYSCALLS_BY_MACHINE = {
    "x86_64": _SyscallNumbers(seccomp.X86_64, 42, 44, 46, 307, 157, 317),
    "aarch64": _SyscallNumbers(seccomp.ARM64, 203, 206, 211, 269, 167, 277),
}
_SET_FILTER, _NEW_LISTENER = 1, 8
_RECEIVE, _RESPOND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTIFICATION = struct.Struct("=QI4xi12x6Q")  # id, thread, call, arguments
_RESPONSE = struct.Struct("=QqiI")  # id, value, error, flags
_MESSAGE_HEADER_BYTES = 64  # The size of struct mmsghdr. It starts with an address and that address's length.
_MAX_MESSAGES = 1024
_MAX_DESCRIPTORS = 65536

_Destination = tuple[str, int]


class ConnectionLog:
    """Answers the seccomp notifications. It allows only the pod's own addresses and the proxy."""

    def __init__(
        self,
        events: EventBuffer,
        own_address: str,
        proxy: _Destination | None = None,
        refuses_local: Callable[[str, int], bool] = lambda _address, _port: False,
    ) -> None:
        """`refuses_local` is asked about TCP connections that stay in the pod, and records its own refusals."""
        self._refuses_local = refuses_local
        self._events = events
        self._own_address = own_address
        self._proxy = proxy
        # Assemble the filter now, so that it is cached. Doing it in each forked child would be slow, because every page
        # that a child writes to must be copied.
        with suppress(KeyError):
            _program(_exempt_fd())

    def watch(self, listener: int) -> None:
        """From now on, answer the system calls of the child that sent this listener, and of its descendants."""
        asyncio.get_running_loop().add_reader(listener, self._on_readable, listener)

    def answer(self, listener: int, seconds: float = 0) -> bool:
        """Answer one system call, if one comes within `seconds`. Return False once no process uses the listener."""
        poll = select.poll()
        poll.register(listener, select.POLLIN)
        events = dict(poll.poll(seconds * 1000)).get(listener, 0)
        if not events & select.POLLIN:  # Nothing is waiting, so receiving would block.
            return not events & select.POLLHUP
        with suppress(FileNotFoundError):  # The caller was killed or interrupted, so its call did nothing.
            fcntl.ioctl(listener, _RECEIVE, notification := bytearray(_NOTIFICATION.size))
            identifier, thread, call, *arguments = _NOTIFICATION.unpack(notification)
            destinations = _read_destinations(thread, call, arguments)
            refused = next((each for each in destinations if not self._is_allowed(each)), None)
            protocol = None if destinations in ([], [self._proxy]) else _protocol(thread, arguments[0])
            must_fail = refused or (protocol == "TCP" and self._refuses_local(*destinations[0]))
            error, flags = (-errno.EACCES, 0) if must_fail else (0, _CONTINUE)
            fcntl.ioctl(listener, _RESPOND, _RESPONSE.pack(identifier, 0, error, flags))
            if refused:
                self._events.add(
                    Action.BLOCKED, "DirectConnection", host=refused[0], port=refused[1], protocol=protocol
                )
        return True

    def _on_readable(self, listener: int) -> None:
        if not self.answer(listener):
            asyncio.get_running_loop().remove_reader(listener)
            os.close(listener)

    def _is_allowed(self, destination: _Destination) -> bool:
        return is_own_address(destination[0], self._own_address) or destination == self._proxy


def send_listener(channel: socket.socket) -> None:
    """Install the filter in this process, and send its listener to the supervisor.

    Call this in a child before the exec. A process can install a filter only on itself.
    """
    calls = _SYSCALLS_BY_MACHINE[os.uname().machine]
    # Sending the listener needs sendmsg, which the filter would pause before the supervisor can answer. So the filter
    # exempts one descriptor number. Afterwards, a lower RLIMIT_NOFILE makes sure that user code can never get that
    # number.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    exempt_fd = _exempt_fd()
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with socket.socket(fileno=os.dup2(channel.fileno(), exempt_fd)) as sender:
        program = ctypes.c_void_p(_program(exempt_fd).address)
        listener = seccomp.syscall(calls.seccomp, _SET_FILTER, _NEW_LISTENER, program)
        if listener < 0:
            raise OSError(ctypes.get_errno(), "the runtime has no seccomp listener")
        socket.send_fds(sender, [b"."], [listener])
    os.close(listener)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft, exempt_fd), exempt_fd))


def _exempt_fd() -> int:
    """Return the descriptor number on which the filter lets sendmsg pass."""
    return min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], _MAX_DESCRIPTORS) - 1


@cache
def _program(exempt_fd: int) -> seccomp.BpfProgram:
    return seccomp.BpfProgram(_filter(_SYSCALLS_BY_MACHINE[os.uname().machine], exempt_fd))


def _filter(calls: _SyscallNumbers, exempt_fd: int) -> list[seccomp.FilterLine]:
    return [
        (LOAD, seccomp.ARCHITECTURE),
        (JUMP_IF_EQUAL, calls.architecture, None, "allow"),
        (LOAD, seccomp.NUMBER),
        (JUMP_IF_EQUAL, calls.connect, "notify", None),
        (JUMP_IF_EQUAL, calls.sendmmsg, "notify", None),
        (JUMP_IF_EQUAL, calls.sendto, "sendto", None),
        (JUMP_IF_EQUAL, calls.sendmsg, "sendmsg", None),
        (JUMP_IF_EQUAL, calls.prctl, None, "allow"),
        # Make PR_SET_DUMPABLE succeed without effect. The supervisor cannot read the memory of a process that is not
        # dumpable, and would have to refuse even its loopback connections.
        (LOAD, argument(0)),
        (JUMP_IF_EQUAL, seccomp.PR_SET_DUMPABLE, None, "allow"),
        (RETURN, seccomp.FAIL_WITH | 0),
        "sendto",
        (LOAD, argument(5)),
        (JUMP_IF_EQUAL, 0, "allow", "notify"),  # Without an address, it is a plain send.
        "sendmsg",
        (LOAD, argument(0)),
        (JUMP_IF_EQUAL, exempt_fd, "allow", "notify"),
        "notify",
        (RETURN, seccomp.NOTIFY),
        "allow",
        (RETURN, seccomp.ALLOW),
    ]


def _read_destinations(thread: int, call: int, arguments: list[int]) -> list[_Destination]:
    try:
        with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
            return list(_destinations(memory.fileno(), call, arguments))
    except (OSError, OverflowError, struct.error):
        # The memory is unreadable, as it is for a program that is executable but not readable. The call must be
        # refused, or hiding the address would be a way to avoid the log.
        return [("unknown", 0)]


def _destinations(memory: int, call: int, arguments: list[int]) -> Iterator[_Destination]:
    """Yield the internet addresses in a system call's arguments. `memory` is the caller's open /proc/PID/mem."""
    calls = _SYSCALLS_BY_MACHINE[os.uname().machine]
    if call in (calls.connect, calls.sendto):
        addresses = [(arguments[1], arguments[2]) if call == calls.connect else (arguments[4], arguments[5])]
    else:
        count = min(arguments[2] & 0xFFFFFFFF, _MAX_MESSAGES) if call == calls.sendmmsg else 1
        starts = (arguments[1] + index * _MESSAGE_HEADER_BYTES for index in range(count))
        addresses = [struct.unpack("=QI", os.pread(memory, 12, start)) for start in starts]
    for pointer, length in addresses:
        if pointer and (destination := parse_address(os.pread(memory, min(length, 28), pointer))):
            yield destination


def parse_address(raw: bytes) -> _Destination | None:
    """Return the host and port in a struct sockaddr, or None if it is not an internet address."""
    family, port = int.from_bytes(raw[:2], "little"), int.from_bytes(raw[2:4])
    # For UDP, the kernel treats AF_UNSPEC as IPv4.
    if family in (socket.AF_INET, socket.AF_UNSPEC) and len(raw) >= 8:
        return socket.inet_ntoa(raw[4:8]), port
    if family == socket.AF_INET6 and len(raw) >= 24:
        address = ipaddress.IPv6Address(raw[8:24])
        return str(address.ipv4_mapped or address), port
    return None


def _protocol(thread: int, descriptor: int) -> str | None:
    """Return the protocol of another process's socket, such as "TCP", if it can be read."""
    with suppress(OSError):
        name = os.getxattr(f"/proc/{thread}/fd/{descriptor}", "system.sockprotoname")
        return name.decode().rstrip("\0").removesuffix("v6")
    return None
