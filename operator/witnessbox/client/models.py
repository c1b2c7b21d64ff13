"""The results of commands in a sandbox."""

from dataclasses import dataclass
from typing import AnyStr, Generic, Literal


@dataclass(frozen=True)
class CommandResult(Generic[AnyStr]):
    exit_code: int
    """128 plus the signal, if one killed it."""
    stdout: AnyStr
    stderr: AnyStr
    truncated: bool = False
    """Whether the start of the output is lost: a stream passed 64 MiB, or a background command's 1 MiB went unread."""
    exceeded: Literal["memory", "disk"] | None = None
    """For a command that failed: the limit that the sandbox hit while it ran, in the last seconds before its end."""


@dataclass(frozen=True)
class Usage:
    """What a sandbox uses now, beside its limits. None stands for what its runtime does not tell."""

    memory_bytes: int | None
    memory_limit: int | None
    disk_bytes: int
    disk_limit: int
    processes: int
    process_limit: int
    cpu_seconds: float | None
    """Since its pod started."""
    cpu_limit: float | None
    """In cores."""


@dataclass(frozen=True)
class Output(Generic[AnyStr]):
    data: AnyStr
    is_stderr: bool


@dataclass(frozen=True)
class ProcessInfo:
    id: str
    command: str
    exit_code: int | None
    """None while it runs."""
