"""Reads the container's own counters, under cgroup v2 or v1. A counter that the runtime lacks is None."""

from contextlib import suppress

_ROOT = "/sys/fs/cgroup"


def out_of_memory_kills() -> int:
    return _read("memory.events", "oom_kill") or _read("memory/memory.oom_control", "oom_kill") or 0


def memory_bytes() -> int | None:
    """Return the memory in use, without the cached files that the kernel would drop first. Kubernetes counts so too."""
    for usage, details, cached in (
        ("memory.current", "memory.stat", "inactive_file"),
        ("memory/memory.usage_in_bytes", "memory/memory.stat", "total_inactive_file"),
    ):
        if (total := _read(usage)) is not None:
            return max(0, total - (_read(details, cached) or 0))
    return None


def cpu_seconds() -> float | None:
    if (microseconds := _read("cpu.stat", "usage_usec")) is not None:
        return microseconds / 1e6
    nanoseconds = _read("cpuacct/cpuacct.usage")
    return None if nanoseconds is None else nanoseconds / 1e9


def _read(file: str, key: str | None = None) -> int | None:
    """Return the number in a file, or the one after `key`."""
    with suppress(OSError, ValueError), open(f"{_ROOT}/{file}") as lines:
        return next((int(words[-1]) for words in map(str.split, lines) if words and key in (None, words[0])), None)
    return None
