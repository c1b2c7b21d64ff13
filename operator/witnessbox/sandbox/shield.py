"""Keeps the supervisor out of reach of user code, which runs under the same uid."""

import ctypes
import errno
import os
import signal
import struct
from collections.abc import Iterator

libc = ctypes.CDLL(None, use_errno=True)

_PR_SET_DUMPABLE = 4
_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 22, 2
_SI_USER = 0
_SIGINFO = struct.Struct("=IiiI112x")  # signalfd_siginfo: signal, errno, code, sender's pid

_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_ALLOW, _DENY = 0x7FFF0000, 0x00050000 | errno.EPERM
_X32_BIT = 0x40000000
# By audit architecture: x86-64, i386, arm64 and arm. A process can switch between the two of its machine.
_PRLIMIT_NUMBERS = {0xC000003E: 302, 0x40000003: 340, 0xC00000B7: 261, 0x40000028: 369}


def raise_shield() -> None:
    """Nothing here reports failure: the `supervisor` guard tries each door from outside."""
    _prctl(_PR_SET_DUMPABLE, 0, 0)  # Closes ptrace, and the memory, environment and descriptors in /proc/1.
    program = b"".join(struct.pack("=HBBI", *instruction) for instruction in _deny_prlimit_on_init())
    instructions = ctypes.create_string_buffer(program)
    header = ctypes.create_string_buffer(struct.pack("HP", len(program) // 8, ctypes.addressof(instructions)))
    _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(header))


class Signals:
    """The two signals that PID 1 needs. The kernel drops all others from inside the pod, as they have no handler."""

    def __init__(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        wanted = (signal.SIGTERM, signal.SIGCHLD)
        signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
        mask = struct.pack("=Q120x", sum(1 << (number - 1) for number in wanted))
        self.descriptor: int = libc.signalfd(-1, mask, os.O_NONBLOCK | os.O_CLOEXEC)
        if self.descriptor < 0:
            raise OSError(ctypes.get_errno(), "signalfd failed")

    def told_to_exit(self) -> bool:
        """Take the pending signals. Only a sender outside the pod has pid 0, and only kill(2) can claim SI_USER."""
        try:
            pending = _SIGINFO.iter_unpack(os.read(self.descriptor, 8 * _SIGINFO.size))
        except BlockingIOError:
            return False
        return any((number, code, sender) == (signal.SIGTERM, _SI_USER, 0) for number, _, code, sender in pending)


def _deny_prlimit_on_init() -> Iterator[tuple[int, int, int, int]]:
    """prlimit(2) asks only for the same uid, and a processor-time limit of 0 would kill even PID 1."""
    for architecture, number in _PRLIMIT_NUMBERS.items():
        yield _LOAD, 0, 0, 4
        yield _JUMP_IF_EQUAL, 0, 6, architecture
        yield _LOAD, 0, 0, 0
        yield _AND, 0, 0, 0xFFFFFFFF ^ _X32_BIT
        yield _JUMP_IF_EQUAL, 0, 3, number
        yield _LOAD, 0, 0, 16  # The first argument: the target's pid.
        yield _JUMP_IF_EQUAL, 0, 1, 1
        yield _RETURN, 0, 0, _DENY
    yield _RETURN, 0, 0, _ALLOW


def _prctl(option: int, first: int, second: int) -> None:
    libc.prctl(option, *(ctypes.c_ulong(value) for value in (first, second, 0, 0)))
