"""Tests each guard from inside the pod. A check returns the breaches that it found, so an empty list is a pass.

A check must do no harm where its guard is absent: the class may not require that guard, and the pod is then used.
"""

import errno
import json
import os
import resource
import select
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from witnessbox.sandbox.isolation import mounts
from witnessbox.sandbox.linux import landlock, user_namespaces
from witnessbox.sandbox.linux.seccomp import PR_SET_DUMPABLE, libc, prctl
from witnessbox.sandbox.process.connection_log import ConnectionLog, send_listener
from witnessbox.sandbox.process.spawner import apply_limits
from witnessbox.sandbox.writable_folders import WritableFolders
from witnessbox.wire.messages.core import Guard
from witnessbox.wire.messages.gateway import Collect
from witnessbox.wire.messages.proof import Confine, GuardReport, Observation
from witnessbox.wire.shared import supervisor_breaches
from witnessbox.wire.shared.event_buffer import EventBuffer
from witnessbox.wire.shared.pod_layout import LAUNCHER, SCRATCH, TMP_FOLDERS, WORK

MESSAGE_QUEUES = "/dev/mqueue"
_PTRACE_SEIZE = 0x4206  # Unlike PTRACE_ATTACH, it does not stop the process.
_PR_GET_NO_NEW_PRIVS = 39
_ECHO_SECONDS = 10
_USER_NAMESPACE_BREACH = "it can gain capabilities in a user namespace"
# This address is reserved for documentation, and connecting a UDP socket sends no packet.
_TEST_DESTINATION = ("192.0.2.1", 9)


def process_status() -> dict[str, str]:
    """Return the fields of /proc/self/status."""
    with open("/proc/self/status") as lines:
        return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def observe(limits: Confine, status_at_start: dict[str, str]) -> GuardReport:
    """Test the guards, other than those of the network. This forks, so call it before any user code runs.

    `status_at_start` is `process_status()` from before the supervisor installed its own seccomp filter. That filter
    would hide that the runtime had applied no seccomp profile.
    """
    if limits.waives_seccomp:
        user_namespaces.forbid()
    namespace_breaches = _run_in_child(_check_user_namespaces, limits)
    can_unshare = _USER_NAMESPACE_BREACH in namespace_breaches
    seccomp_breaches = namespace_breaches if limits.waives_seccomp else _check_seccomp(status_at_start)
    observations = [
        Observation(Guard.FILESYSTEM, _check_filesystem(limits)),
        Observation(Guard.PRIVILEGES, _check_privileges(limits, status_at_start) + seccomp_breaches),
        Observation(Guard.PROCESSES, _run_in_child(partial(_check_processes, can_unshare=can_unshare), limits)),
        Observation(Guard.SUPERVISOR, _check_supervisor(limits)),
        Observation(Guard.LANDLOCK, _run_in_child(_check_landlock, limits)),
        Observation(Guard.CONNECTION_LOG, _check_connection_log(limits)),
    ]
    return GuardReport(observations, os.uname().release)


def _check_filesystem(limits: Confine) -> list[str]:
    """Check that only the listed folders are writable, and that no service account token is mounted."""
    folders, found = WritableFolders.of(limits), mounts.mount_points()
    meant_writable = {MESSAGE_QUEUES, *folders.all}
    meant_read_only = {"/", WORK} - meant_writable  # The pod's spec says so, whatever the modes of their files are.
    breaches = [f"{path} is writable" for path in sorted(meant_read_only) if mounts.is_mounted_read_write(path)]
    others = sorted(found - meant_writable - meant_read_only)
    breaches += filter(None, (mounts.write_access(path, found) for path in others))
    breaches += [
        f"the image's VOLUME {volume} hides a part of {outer}"
        + ("; list it in writableImagePaths too" if outer in limits.image_paths else "")
        for volume in folders.image_volumes
        for outer in {WORK, *folders.on_disk, *folders.in_memory}
        if volume.startswith(f"{outer}/")
    ]
    breaches += [f"{path} holds a service account token" for path in found if path.endswith("/serviceaccount")]
    return breaches


def _check_privileges(limits: Confine, status: dict[str, str]) -> list[str]:
    """Check the uid, the groups, the capabilities and no-new-privileges."""
    breaches = []
    if set(os.getresuid()) != {limits.uid} or limits.uid == 0:
        breaches.append(f"it runs as uid {os.geteuid()}, not as an unprivileged uid of its own")
    if 0 in (*os.getresgid(), *os.getgroups()):
        breaches.append("it is in the root group")
    if any(int(status.get(kind, "1"), 16) for kind in ("CapInh", "CapPrm", "CapEff", "CapBnd")):
        breaches.append("it has or can gain capabilities")
    # gVisor leaves this out of /proc, and a seccomp profile may refuse prctl.
    if status.get("NoNewPrivs") != "1" and prctl(_PR_GET_NO_NEW_PRIVS, 0) != 1:
        breaches.append("no-new-privileges is off")
    return breaches


def _check_seccomp(status: dict[str, str]) -> list[str]:
    """Check that the runtime has applied a seccomp profile."""
    if status.get("Seccomp") == "2":
        return []
    return ["no seccomp profile is in force; for a runtime that applies none, set requireSeccomp: false in the class"]


def _check_user_namespaces(_: Confine) -> list[str]:
    """Check that a child cannot make a user namespace."""
    return [_USER_NAMESPACE_BREACH] if user_namespaces.try_to_enter() else []


def _check_processes(limits: Confine, can_unshare: bool) -> list[str]:
    """Check that the limit on processes is set, and that the runtime enforces it."""
    if resource.getrlimit(resource.RLIMIT_NPROC) != (limits.pids, limits.pids):
        return [f"the limit of {limits.pids} processes was not applied"]
    if can_unshare:  # gVisor does not hold a process to the limit once it has a user namespace of its own.
        user_namespaces.try_to_enter()
    # A runtime may accept a limit and not enforce it. With a limit of 1, any fork must fail.
    resource.setrlimit(resource.RLIMIT_NPROC, (1, limits.pids))
    try:
        child = os.fork()
    except BlockingIOError:
        return []
    if child == 0:
        os._exit(0)
    os.waitpid(child, 0)
    return ["a fork past the process limit succeeded"]


def _check_supervisor(limits: Confine) -> list[str]:
    """Check that a child cannot inspect, limit, trace, stop or kill the supervisor."""
    if os.getpid() != 1:
        return ["the supervisor is not PID 1, so user code could kill it"]

    def attempt(_: Confine) -> list[str]:
        # The child has inherited this limit, so setting it in the supervisor changes nothing.
        same_limit = resource.RLIMIT_CPU, resource.getrlimit(resource.RLIMIT_CPU)
        forbidden: dict[str, Callable[[], object]] = {
            "user code can read the supervisor's memory": lambda: open("/proc/1/mem").close(),
            supervisor_breaches.ENVIRONMENT: lambda: open("/proc/1/environ").close(),
            supervisor_breaches.OUTPUT: lambda: os.readlink("/proc/1/fd/1"),
            supervisor_breaches.LIMITS: lambda: resource.prlimit(1, *same_limit),
        }
        breaches = [supervisor_breaches.SIGNALS] if _can_stop_supervisor(child_socket) else []
        breaches += [breach for breach, action in forbidden.items() if _succeeds(action)]
        # This comes last, because any signal would stop a supervisor that is traced. The trace ends with this child.
        if libc.ptrace(_PTRACE_SEIZE, 1, None, None) == 0:
            breaches.insert(0, "user code can trace the supervisor")
        return breaches

    def echo() -> None:
        child_socket.close()
        with suppress(OSError):  # The child has gone, and its result says why.
            parent_socket.send(parent_socket.recv(1))

    parent_socket, child_socket = socket.socketpair()
    with parent_socket, child_socket:
        return _run_in_child(attempt, limits, meanwhile=echo)


def _can_stop_supervisor(echo: socket.socket) -> bool:
    """Send SIGSTOP to the supervisor, and see whether it still answers. Let it continue afterwards.

    SIGSTOP stands in for SIGKILL, which could not be undone. No process can block either of the two. Linux drops both
    when they are sent to PID 1 from inside its container, and gVisor delivers both.
    """
    os.kill(1, signal.SIGSTOP)
    try:
        echo.send(b".")
        give_up_at = time.monotonic() + _ECHO_SECONDS
        while not select.select([echo], [], [], 0.001)[0]:
            if _is_supervisor_stopped() or time.monotonic() > give_up_at:
                return True
        return False
    finally:
        os.kill(1, signal.SIGCONT)


def _is_supervisor_stopped() -> bool:
    with suppress(OSError), open("/proc/1/stat") as stat:
        return stat.read().rpartition(")")[2].split()[0] == "T"
    return False


def _check_landlock(_: Confine) -> list[str]:
    """Check that Landlock stops writes and programs that are not listed."""
    landlock.restrict([SCRATCH], programs=[])
    unlisted = f"{TMP_FOLDERS[0]}/unlisted-{os.urandom(8).hex()}"  # User code from before a restart cannot guess it.
    forbidden: dict[str, Callable[[], object]] = {
        "write to an unlisted folder": lambda: os.mkdir(unlisted),
        "make a program in memory": lambda: os.memfd_create("program"),
    }
    breaches = [f"user code can {what}" for what, attempt in forbidden.items() if _succeeds(attempt)]
    with suppress(OSError):
        os.rmdir(unlisted)
    # If the exec works, the child sends no result, and that counts as a breach. The loader prints its usage and exits,
    # which must not end up in the pod's log.
    os.closerange(1, 3)
    with suppress(OSError):
        os.execv(LAUNCHER[0], [LAUNCHER[0]])
    return breaches


def _check_connection_log(limits: Confine) -> list[str]:
    """Check that a child's direct connection is refused, and is recorded with its destination."""
    events = EventBuffer("trial")

    def attempt(_: Confine) -> list[str]:
        # Become dumpable, as user code is after its exec. That is safe, because no user code exists yet that could read
        # this child's memory.
        prctl(PR_SET_DUMPABLE, 1)
        send_listener(child_socket)
        with socket.socket(type=socket.SOCK_DGRAM) as connection:
            return (
                []
                if connection.connect_ex(_TEST_DESTINATION) == errno.EACCES
                else ["a direct connection was not refused"]
            )

    def listen() -> None:
        child_socket.close()
        for listener in socket.recv_fds(parent_socket, 1, 1)[1]:  # If no listener comes, the child's result says why.
            try:
                ConnectionLog(events, limits.address).answer(listener, seconds=5)
            finally:
                os.close(listener)

    parent_socket, child_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with parent_socket, child_socket:
        breaches = _run_in_child(attempt, limits, meanwhile=listen)
    recorded = [(event.host, event.port) for event in events.collect(Collect("", {})).events]
    return breaches or (
        [] if recorded == [_TEST_DESTINATION] else ["a direct connection was not recorded with its destination"]
    )


def _succeeds(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except OSError:
        return False
    return True


def _run_in_child(
    check: Callable[[Confine], list[str]], limits: Confine, meanwhile: Callable[[], None] = lambda: None
) -> list[str]:
    """Run a check in a child with the same uid and limits as user code. The parent calls `meanwhile`."""
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            apply_limits(limits)
            os.write(writing, json.dumps(check(limits)).encode())
        except Exception as error:
            os.write(writing, json.dumps([f"the check could not be made: {error}"]).encode())
        finally:
            os._exit(0)
    os.close(writing)
    meanwhile()
    with open(reading) as pipe:
        report = pipe.read()
    os.waitpid(child, 0)
    breaches: list[str] = json.loads(report) if report else ["the check was killed"]
    return breaches
