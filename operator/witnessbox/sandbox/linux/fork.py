"""A fast fork, for a child that will only call exec.

The kernel copies each page of memory that the child writes to, and running Python writes to many. So these functions
call libc directly, and run as little Python as possible.
"""

import ctypes
import os
import signal
import threading

from witnessbox.sandbox.linux.seccomp import libc

_fork = ctypes.PyDLL(None, use_errno=True).fork
# The `signal` module is slower, because it converts each result to an enum.
_set_handler, _set_mask = libc.signal, libc.sigprocmask
_IGNORED_BY_PYTHON = (int(signal.SIGPIPE), int(signal.SIGXFSZ))
_REPLACE_MASK, _NO_SIGNALS = int(signal.SIG_SETMASK), bytes(128)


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
