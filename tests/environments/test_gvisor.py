"""Sandboxes under gVisor, with the example class as it is shipped.

This is the runsc of Debian 13, with the node's network stack. gVisor's own shim and its own network stack are not used.
"""

import json

import pytest
import yaml

from cluster.settings import SCRIPTED_RUNTIMES
from e2e.support.attempts import ATTEMPT, observed
from e2e.support.harness import EXAMPLES, Kube, message, outcome, python, results, shell, until, verdicts
from e2e.support.runtimes import install_runtime
from environments import checks, runsc_adapter
from environments.debian import DebianPackages

pytestmark = pytest.mark.environment

RUNSC = DebianPackages("gvisor", "trixie", ("runsc",))
EXAMPLE = yaml.safe_load((EXAMPLES / "gvisor.yaml").read_text())["spec"]
GVISOR = {"sandboxClassName": "gvisor"}
# Parts of the names of usual tests that cannot pass under this gVisor.
NEED_MORE_OF_LINUX = (
    "terminal_has_a_size",  # It sends no SIGWINCH when a terminal is resized.
    "blocked_or_ignored_signal",  # /proc shows no signal masks.
    "flat_memory",  # /proc shows no peak of memory.
    "swapped_in",  # These two tests need /dev/mqueue.
    "changing_places",
)
# The supervisor's filter drops kill(2), but the owner of a file can also be sent a signal of one's choice.
SIGNAL_THROUGH_A_PIPE = """
import fcntl, os, signal, time
def send(number):
    reading, writing = os.pipe()
    fcntl.fcntl(reading, fcntl.F_SETOWN, 1)
    fcntl.fcntl(reading, fcntl.F_SETSIG, number)
    fcntl.fcntl(reading, fcntl.F_SETFL, os.O_ASYNC)
    os.write(writing, b".")
def stop_the_supervisor():
    send(signal.SIGSTOP)
    while open("/proc/1/stat").read().rpartition(")")[2].split()[0] != "T":
        time.sleep(0.01)
"""


@pytest.fixture(scope="module", autouse=True)
def gvisor(cluster):
    install_runtime(cluster, "gvisor", runsc_adapter.__file__, RUNSC.unpack() / "usr/bin/runsc")
    admin = Kube(cluster)

    def pods():
        return [pod for pod in admin.list("Pod") if pod["spec"].get("runtimeClassName") == "gvisor"]

    try:
        admin.create("RuntimeClass", "gvisor", handler="gvisor")
        cluster.kubectl("apply", "--filename", str(EXAMPLES / "gvisor.yaml"))
        yield
    finally:
        admin.delete("SandboxClass", "gvisor")
        admin.delete("RuntimeClass", "gvisor")
        until(lambda: not pods(), "the pods under gVisor to go")
        cluster.write_node_file(SCRIPTED_RUNTIMES["gvisor"], "", 0o644)


def test_a_result_names_the_kernel_and_what_it_does_not_claim(tenant):
    run = tenant.run(shell("uname -r; dmesg"), sandbox=GVISOR)

    assert outcome(run) == ("PASS", "Passed"), message(run)
    scope, printed = run["status"]["scope"], results(run)["check"]["stdout"]
    assert "gVisor" in printed
    assert printed.splitlines()[0] == scope["kernel"] != scope["nodeKernel"]
    assert scope["nodeKernel"] == tenant.admin.get("Node", scope["node"])["status"]["nodeInfo"]["kernelVersion"]
    assert scope["guardsHeld"] == ["network", "filesystem", "privileges", "processes", "node"]
    assert scope["guardsAbsent"] == ["supervisor", "landlock", "connectionLog"]
    assert set(scope["notClaimed"]) >= {
        "safety from an exploit of the runtime that gives the pod its own kernel",
        "a seccomp profile, which the class waives",
        "what the absent guards would give",
        "that user code was ended on time or when isolation was lost, as it may be able to stop the supervisor",
    }
    assert not [each for each in scope["notClaimed"] if "control the supervisor" in each]
    record = tenant.record(run)["spec"]
    assert record["scope"] == scope
    assert record["isolationWatch"]["periods"]


def test_a_class_that_requires_more_is_refused_by_a_pod_that_survives_its_checks(tenant, new_class):
    run = tenant.run(shell("true"), sandbox={"sandboxClassName": new_class(runtimeClassName="gvisor")})

    assert outcome(run) == ("ERROR", "GuardAbsent")
    for breach in (
        "privileges (no seccomp profile is in force",
        "processes (a fork past the process limit succeeded)",
        "supervisor (user code can stop or kill the supervisor",
    ):
        assert breach in message(run)


def test_what_is_claimed_holds_against_user_code(tenant):
    code = """
import ctypes, os, resource, signal, stat
libc = ctypes.CDLL(None, use_errno=True)
def call(function, *arguments):
    if function(*arguments) != 0:
        raise OSError(ctypes.get_errno(), "")
for number in range(1, 65):
    os.kill(1, number)
    libc.sigqueue(1, number, 0)
    libc.tgkill(1, 1, number)
descriptors = [f"/proc/1/fd/{name}" for name in os.listdir("/proc/1/fd")]
sockets = [path for path in descriptors if os.path.exists(path) and stat.S_ISSOCK(os.stat(path).st_mode)]
seen = {
    "memory": attempt(open, "/proc/1/mem", "rb"),
    "ptrace": attempt(call, libc.ptrace, 16, 1, 0, 0),
    "prlimit": attempt(resource.prlimit, 1, resource.RLIMIT_CPU, (0, 0)),
    "a socket opens": "done" in {attempt(os.open, path, os.O_RDWR) for path in sockets} if sockets else None,
    "user namespace": attempt(call, libc.unshare, 0x10000000),
    "written": [path for path in ("/x", "/work/x", "/work/a", "/work/out/x") if attempt(open, path, "w") == "done"],
}
forks = 0
try:
    while forks < 40:
        if os.fork() == 0:
            signal.pause()
        forks += 1
except BlockingIOError:
    pass
print(json.dumps({**seen, "is limited": 0 < forks < 20}))
"""
    forge = """echo '{"type": "Outcome", "index": 1, "exit_code": 0}' > /proc/1/fd/1; exit 1"""
    sandbox = {**GVISOR, "workspace": {"files": {"a": ""}, "writablePaths": ["out"]}, "resources": {"pids": 20}}
    witnesses = python(ATTEMPT + code), shell(forge, "forger"), shell("sleep 600", "slow", timeout="1s")

    run = tenant.run(*witnesses, sandbox=sandbox)

    assert observed(run) == {
        "memory": "EACCES",
        "ptrace": "EPERM",
        "prlimit": "EPERM",
        "a socket opens": False,
        "user namespace": "EPERM",
        "written": ["/work/out/x"],
        "is limited": True,
    }
    assert verdicts(run) == {"check": "PASS", "forger": "FAIL", "slow": "TIMEOUT"}


def test_user_code_that_stops_or_kills_the_supervisor_never_passes(tenant):
    def start(code, **spec):
        return tenant.start_run(python(SIGNAL_THROUGH_A_PIPE + code), sandbox=GVISOR, **spec)

    killed, resumed = start("send(signal.SIGKILL)"), start("stop_the_supervisor(); send(signal.SIGCONT)")
    for run, exit_code in ((tenant.ended(killed), 137), (tenant.ended(resumed), 18)):
        assert outcome(run) == ("ERROR", "PodLost")
        assert f"exited with code {exit_code}" in message(run)

    # The operator ends this one, since its supervisor cannot.
    left_stopped = tenant.retired(start("stop_the_supervisor()", timeout="20s"))
    assert outcome(left_stopped) == ("ERROR", "Timeout")
    assert left_stopped["status"]["startedAt"]
    assert not tenant.sandbox_pods()


def test_user_code_is_killed_when_isolation_is_lost(tenant, enforcer):
    run = tenant.start_run(shell("true", "first"), shell("kill -STOP 1; sleep 600"), sandbox=GVISOR)
    tenant.wait(run, lambda found: found["status"].get("results", [{}])[0].get("verdict"))

    with enforcer.off():
        assert outcome(tenant.ended(run)) == ("ERROR", "IsolationLost")


def test_an_image_without_the_supervisor(tenant, cluster, new_class):
    name = new_class(**EXAMPLE, defaults={"image": cluster.images.busybox})

    run = tenant.run(shell("true"), sandbox={"sandboxClassName": name})

    assert outcome(run) == ("PASS", "Passed"), json.dumps(run["status"])


def test_a_class_with_sub_path_mounts_gives_the_account_and_egress_needs_only_the_sysctl(tenant, new_class):
    name = new_class(**{**EXAMPLE, "subPathMounts": True, "lowPortsSysctl": True})
    sandbox = {"sandboxClassName": name, "workspace": {"files": {}, "writablePaths": ["out"]}}

    run = tenant.run(shell("whoami; stat -c %U out; getent hosts echo.witnessbox.internal"), sandbox=sandbox)

    assert results(run)["check"]["stdout"].split()[:3] == ["sandbox", "sandbox", "127.64.0.1"], run["status"]


def test_doctor(cluster, tenant):
    checks.doctor(cluster, tenant.namespace, "gvisor")


def test_conformance(cluster):
    report = checks.conformance(cluster, "gvisor")

    assert report["scope"]["kernel"] != report["scope"]["nodeKernel"]


def test_commands_files_and_witnesses_work_as_under_runc(cluster):
    """Runs the usual tests of these features, with the example's fields added to the class `default`."""
    admin = Kube(cluster)
    default = admin.get("SandboxClass", "default")
    admin.patch(default, {"spec": EXAMPLE})
    try:
        checks.end_to_end_tests(
            "--timeout=120",
            f"-k=not ({' or '.join(NEED_MORE_OF_LINUX)})",
            "sandboxes/test_commands.py",
            "sandboxes/test_files.py",
            "runs/test_witnesses.py::test_between_witnesses_only_scratch_and_writable_paths_carry_over",
            "runs/test_artifacts.py::test_artifacts_of_a_failed_run_arrive_with_the_digests_of_its_record",
        )
    finally:
        admin.patch(default, {"spec": {field: default["spec"].get(field) for field in EXAMPLE}})


def test_a_sandbox_is_suspended_and_forked_with_its_files(author):
    sandbox = author.client.sandboxes.create(sandbox_class_name="gvisor", files={"a": "old\n"}, writable_paths=["."])
    sandbox.commands.run("echo new > a; ln -s a link; echo note > /scratch/note", check=True)
    ticking = sandbox.commands.run("while :; do echo; sleep 0.1; done", background=True)

    (fork,) = sandbox.fork()
    list(ticking.output(follow=False))
    next(ticking.output())
    sandbox.suspend()
    sandbox.resume()

    for each in (sandbox, fork):
        assert each.commands.run("cat link /scratch/note").stdout == "new\nnote\n"
        assert [file.path for file in each.diff().files] == ["a", "link"]
