"""Reads from /proc how the container's processes are related."""

import os
from collections.abc import Collection, Iterator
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


def generations() -> Iterator[set[int]]:
    """Yield the children of this process, then theirs, and so on. Each is looked up only when its turn comes."""
    generation, found = {os.getpid()}, set[int]()
    while generation := {pid for pid, each in _processes().items() if each.parent in generation} - found:
        found |= generation
        yield generation


def is_stopped(pid: int) -> bool:
    """Return whether no thread of the process can run: each is stopped, or has ended."""
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/stat", "rb") as stat:
                if stat.read().rpartition(b")")[2].lstrip()[:1] not in b"TtZX":
                    return False
    return True


def shared_mappings() -> list[int] | None:
    """Return the inodes of the files that descendants have mapped as shared memory, or None if one hides that."""
    inodes = set[int]()
    for pid in descendants_except(()):
        try:
            # A process whose first thread has ended shows its memory only under the others.
            for thread in os.listdir(f"/proc/{pid}/task"):
                with open(f"/proc/{pid}/task/{thread}/maps", "rb") as maps:
                    mappings = [line.split() for line in maps]
                inodes |= {int(each[4]) for each in mappings if each[1].endswith(b"s")}
                if mappings:
                    break
        except (FileNotFoundError, ProcessLookupError):
            continue
        except OSError:
            return None
    return sorted(inodes)


def _processes() -> dict[int, _Process]:
    processes = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError, ValueError, TypeError), open(f"/proc/{name}/stat", "rb") as stat:
            processes[int(name)] = _Process(*map(int, stat.read().rpartition(b")")[2].split()[1:4]))
    return processes
