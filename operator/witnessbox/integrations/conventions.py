"""How the frameworks expect a failure to look: as Python's own file errors, and as a shell's exit codes."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from witnessbox import SandboxViolation, WitnessboxError

TIMED_OUT, NOT_ALLOWED, NOT_FOUND = 124, 126, 127


def errno_of(error: WitnessboxError) -> int | None:
    return errno.EACCES if isinstance(error, SandboxViolation) else error.errno


def exit_code_of(error: WitnessboxError) -> int | None:
    """Returns the code for a command that did not start, and None for any other failure."""
    if error.reason not in ("CannotStart", "CommandDenied"):
        return None
    return NOT_FOUND if error.errno == errno.ENOENT else NOT_ALLOWED


@contextmanager
def as_os_errors(path: str) -> Iterator[None]:
    """Raises FileNotFoundError, PermissionError and the like in place of the SDK's errors about a file."""
    try:
        yield
    except WitnessboxError as error:
        if number := errno_of(error):
            raise OSError(number, f"{os.strerror(number)}. {error}", path) from error
        raise
