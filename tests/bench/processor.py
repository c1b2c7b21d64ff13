"""The processor time that the machine, and the programs of its test cluster, have used so far, in seconds."""

import os
import time
from contextlib import suppress
from pathlib import Path

from cluster.node import layout
from cluster.node.backend import Node

OPERATOR = "witnessbox.controller"
CONTROL_PLANE = (OPERATOR, "kube-apiserver", "etcd")
_TICK = 1 / os.sysconf("SC_CLK_TCK")


def of_machine():
    user, nice, system, _idle, _waiting, interrupts, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return _TICK * (user + nice + system + interrupts + soft)


def of_programs(*names):
    """Each name is a word of one program's command line."""
    ticks = []
    for process in Node().reach(Path("/proc")).glob("[0-9]*"):
        with suppress(OSError):  # It has ended meanwhile.
            if set(names) & set((process / "cmdline").read_text().split("\0")):
                ticks.append(sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:13])))
    assert len(ticks) == len(names), f"each of {names} must run once; the logs are in {layout.LOGS}"
    return _TICK * sum(ticks)


def used_by(work, clock):
    before = clock()
    work()
    return clock() - before


def share_of_a_core(clock, seconds):
    return used_by(lambda: time.sleep(seconds), clock) / seconds
