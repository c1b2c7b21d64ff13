"""Reaches a sandbox pod from the machine: measures its processes, or changes its network as a plugin would."""

import os
import stat
import subprocess
from contextlib import suppress
from pathlib import Path


def add_interface(pod, name, address):
    """Its other end stays down and inside the pod, so nothing that is sent to it goes anywhere."""
    _run_in(
        pod, f"ip link add {name} type veth peer name end; ip address add {address} dev {name}; ip link set {name} up"
    )


def add_ipv6_address(pod, address):
    _run_in(pod, f"echo 0 > /proc/sys/net/ipv6/conf/eth0/disable_ipv6; ip address add {address} dev eth0 nodad")


def set_ephemeral_ports(pod, first, last):
    _run_in(pod, f"echo {first} {last} > /proc/sys/net/ipv4/ip_local_port_range")


def processor_seconds(pod):
    return sum(int((each / "schedstat").read_text().split()[0]) for each in _processes(pod)) / 1e9


def memory(pod):
    """Yields each region of memory that a process of the pod can read."""
    for process in _processes(pod):
        with open(process / "mem", "rb", buffering=0) as content:
            for span, rights, *_ in map(str.split, (process / "maps").read_text().splitlines()):
                start, end = (int(each, 16) for each in span.split("-"))
                with suppress(OSError, OverflowError):  # The kernel's own pages.
                    yield os.pread(content.fileno(), end - start, start) if "r" in rights else b""


def files(pod):
    """Yields the content of each file that one of the pod's containers can see."""
    for process in {(each / "ns/mnt").readlink(): each for each in _processes(pod)}.values():
        for folder, inner, names in os.walk(root := f"{process}/root/"):
            inner[:] = [each for each in inner if folder != root or each not in ("proc", "sys")]
            paths = (Path(folder, name) for name in names)
            yield from (each.read_bytes() for each in paths if stat.S_ISREG(each.lstat().st_mode))


def _run_in(pod, script):
    subprocess.run(["nsenter", f"--target={_processes(pod)[0].name}", "--net", "sh", "-ec", script], check=True)


def _processes(pod):
    uid = pod["spec"]["securityContext"]["runAsUser"]  # No other pod has it.
    found = [each for each in Path("/proc").glob("[0-9]*") if f"\nUid:\t{uid}\t" in _status(each)]
    assert found, f"{pod['metadata']['name']} has no process on this machine"
    return found


def _status(process):
    try:
        return (process / "status").read_text(errors="replace")
    except OSError:  # It has ended meanwhile.
        return ""
