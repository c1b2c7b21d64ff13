"""A fast fork, for a child that will only call exec.

The kernel copies each page of memory that the child writes to, and running Python writes to many. So these functions
call libc directly, and run as little Python as possible.
"""

import ctypes
import os
import signal
import threading
from contextlib import suppress

from witnessbox.sandbox.linux.seccomp import libc, syscall

_fork = ctypes.PyDLL(None, use_errno=True).fork
# The `signal` module is slower, because it converts each result to an enum.
_set_handler, _set_mask = libc.signal, libc.sigprocmask
_IGNORED_BY_PYTHON = (int(signal.SIGPIPE), int(signal.SIGXFSZ))
_REPLACE_MASK, _NO_SIGNALS = int(signal.SIG_SETMASK), bytes(128)
_CLOSE_RANGE, _LAST_DESCRIPTOR = 436, 2**31 - 1  # The call has that number on every architecture.


def fork() -> int:
    """Fork like os.fork. With only one thread, skip its repair of Python's threads and locks in the child."""
    if threading.active_count() > 1:
        return os.fork()
    pid: int = _fork()
    if pid < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return pid


def reset_signals() -> None:
    """Unblock all signals, and stop ignoring those that Python ignores. An exec would keep both settings."""
    for number in _IGNORED_BY_PYTHON:
        _set_handler(number, None)
    _set_mask(_REPLACE_MASK, _NO_SIGNALS, None)


def close_other_descriptors(kept: int) -> None:
    """Close every descriptor but this one and the standard streams."""
    if syscall(_CLOSE_RANGE, 3, kept - 1, 0) or syscall(_CLOSE_RANGE, kept + 1, _LAST_DESCRIPTOR, 0):
        # The call needs Linux 5.9. Without it, os.closerange would try every possible number.
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, kept}:
            with suppress(OSError):  # One of them was listdir's own, and is already closed.
                os.close(descriptor)
