"""Reads from /proc how the container's processes are related."""

import os
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple


class _Process(NamedTuple):
    parent: int
    group: int
    session: int


def groups_started_by(leader: int) -> set[int]:
    """Return the process groups in the leader's session, and in all sessions that were started from it.

    Signalling the leader's own group is not enough, because an interactive shell gives each job a separate group.
    """
    processes = _processes()
    sessions, found = set[int](), {leader}
    while not found <= sessions:
        sessions |= found
        members = {pid for pid, each in processes.items() if each.session in sessions}
        found = {each.session for each in processes.values() if each.parent in members}
    return {leader, *(each.group for each in processes.values() if each.session in sessions)}


def descendants_except(spared: Collection[int]) -> set[int]:
    """Return the descendants of this process, without the spared children and without theirs."""
    processes = _processes()
    found, generation = set[int](), {os.getpid()}
    while generation := {pid for pid, each in processes.items() if each.parent in generation} - found - set(spared):
        found |= generation
    return found


def _processes() -> dict[int, _Process]:
    processes = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError, ValueError, TypeError), open(f"/proc/{name}/stat", "rb") as stat:
            processes[int(name)] = _Process(*map(int, stat.read().rpartition(b")")[2].split()[1:4]))
    return processes
