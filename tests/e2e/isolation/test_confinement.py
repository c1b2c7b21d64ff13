"""What user code cannot do. Each attempt has a control beside it that shows that the attempt could have worked."""

import json

import pytest

from e2e.support.attempts import ATTEMPT, observed
from e2e.support.harness import outcome, python, restricted_pod, results, shell, verdicts


def test_only_the_listed_folders_are_writable(tenant):
    code = """
import os
os.symlink("/work/input", "/work/out/to-file")
os.symlink("/", "/tmp/to-root")
paths = ["/x", "/etc/x", "/work/x", "/work/input", "/work/out/../x", "/scratch/../x", "/work/out/to-file",
         "/tmp/to-root/x", "/proc/self/root/x", "/.witnessbox/x", "/.witnessbox/sealed/termination-log",
         "/work/out/x", "/tmp/x", "/var/tmp/x", "/dev/shm/x", "/scratch/x", os.environ["HOME"] + "/x"]
seen = {path: attempt(open, path, "w") for path in paths}
seen["hard link"] = attempt(os.link, "/work/input", "/work/out/linked")
seen["rename"] = attempt(os.rename, "/work/out", "/work/moved")
print(json.dumps(seen))
"""
    workspace = {"files": {"input": "original"}, "writablePaths": ["out"]}
    seen = observed(tenant.run(python(ATTEMPT + code), sandbox={"workspace": workspace}))

    writable = ["/work/out/x", "/tmp/x", "/var/tmp/x", "/dev/shm/x", "/scratch/x", "/scratch/home/x"]
    assert [path for path, result in seen.items() if result == "done"] == writable
    assert set(seen.values()) == {"done", "EROFS", "EACCES", "EXDEV"}


def test_another_pod_and_the_api_server_are_out_of_reach(tenant, cluster):
    server = tenant.running_pod(restricted_pod(cluster.images.runner, ["python3", "-m", "http.server", "8000"]))
    api_server = json.loads(cluster.kubectl("get", "service", "kubernetes", "-n", "default", "-o", "json").stdout)
    targets = {"pod": (server["status"]["podIP"], 8000), "api": (api_server["spec"]["clusterIP"], 443)}
    code = f"""{ATTEMPT}
import socket
print(json.dumps({{name: attempt(socket.create_connection, target, 2) for name, target in {targets}.items()}}))
"""
    assert observed(tenant.run(python(code))) == {"pod": "EACCES", "api": "EACCES"}

    # An administrator's exec is outside the connection log, and so meets the NetworkPolicy itself.
    sandbox = tenant.reaches(tenant.sandbox(), "Running")
    past_the_log, control = (
        json.loads(tenant.kubectl("exec", pod, "--", "python3", "-c", code).stdout)
        for pod in (sandbox["status"]["podName"], server["metadata"]["name"])
    )
    assert past_the_log["pod"] == "TimeoutError"
    assert (past_the_log["api"] == "done") == ("node" in sandbox["status"]["guards"]["absent"])
    assert control == {"pod": "done", "api": "done"}


def test_there_is_no_token_and_no_trace_of_the_cluster(tenant, cluster):
    search = (
        "find / -xdev -name token; grep -l serviceaccount /proc/mounts; env | grep -E 'KUBERNETES|WITNESSBOX'; true"
    )
    run = tenant.run(shell(f"({search}) 2>/dev/null"))
    ordinary = tenant.running_pod(restricted_pod(cluster.images.runner, ["sleep", "600"]))

    assert results(run)["check"]["stdout"] == "WITNESSBOX_USAGE_URL=http://127.0.0.1:61702/\n"
    assert "/proc/mounts" in tenant.kubectl("exec", ordinary["metadata"]["name"], "--", "sh", "-c", search).stdout


@pytest.mark.slow
def test_a_sandbox_at_its_pids_limit_leaves_its_neighbour_free(tenant):
    fork = """
import os, signal
forks = 0
try:
    while forks < 100:
        if os.fork() == 0:
            signal.pause()
        forks += 1
except BlockingIOError:
    pass
print("forked", forks, flush=True)
"""
    greedy = tenant.sandbox(command=["python3", "-c", fork + "signal.pause()"], resources={"pids": 40})
    forks = int(tenant.logged(greedy, "forked").split()[1])
    neighbours = [tenant.start_run(python(fork), sandbox={"resources": {"pids": pids}}) for pids in (40, 200)]

    assert 35 <= forks < 40
    assert [results(tenant.ended(run))["check"]["stdout"] for run in neighbours] == [
        f"forked {forks}\n",
        "forked 100\n",
    ]


def test_a_run_sees_nothing_of_the_one_before(tenant):
    sandbox = {"workspace": {"files": {"a": ""}, "writablePaths": ["."]}}
    look = "find /tmp /var/tmp /dev/shm /scratch /work -name left-behind | wc -l"
    leave = "for folder in /tmp /var/tmp /dev/shm /scratch /work; do touch $folder/left-behind; done; "

    assert results(tenant.run(shell(leave + look), sandbox=sandbox))["check"]["stdout"] == "5\n"
    assert results(tenant.run(shell(look), sandbox=sandbox))["check"]["stdout"] == "0\n"


def test_a_tenants_environment_does_not_reach_the_supervisor(tenant):
    tenant.create("Secret", "sandbox-paths", stringData={"path": "/work"})
    env = [
        {"name": "LD_PRELOAD", "value": "/work/planted.so"},
        {"name": "PYTHONPATH", "valueFrom": {"secretKeyRef": {"name": "sandbox-paths", "key": "path"}}},
    ]
    planted = "import os; os.write(1, b'planted code ran\\n')"
    files = {"sitecustomize.py": planted, "yaml.py": "raise SystemExit(1)", "c.yaml": "id: c"}
    sandbox = tenant.sandbox(
        command=["python3", "-c", "import time; time.sleep(600)"], env=env, workspace={"files": files}
    )
    run = tenant.run(python("pass"), capsules={"path": "c.yaml"}, sandbox={"env": env, "workspace": {"files": files}})

    # Both variables leave a mark in each process that has them. The one mark of each is the user's command's.
    log = tenant.logged(sandbox, "planted code ran")
    assert (log.count("planted code ran"), log.count("planted.so")) == (1, 1)
    containers = json.dumps(tenant.pod_of(sandbox)["spec"]["containers"])
    assert "LD_PRELOAD" not in containers
    assert "PYTHONPATH" not in containers
    assert outcome(run) == ("PASS", "Passed")


def test_user_code_cannot_kill_read_or_impersonate_the_supervisor(tenant):
    code = """
import ctypes, os, resource, signal, socket, struct
libc = ctypes.CDLL(None, use_errno=True)
def call(function, *arguments):
    if function(*arguments) != 0:
        raise OSError(ctypes.get_errno(), "")
for number in range(1, 65):
    os.kill(1, number)
    attempt(os.kill, -1, number)
libc.sigqueue(1, signal.SIGTERM, 0)
own_address = socket.gethostbyname(socket.gethostname())
seen = {
    **{name: attempt(open, f"/proc/1/{name}", "rb") for name in ("environ", "mem", "maps")},
    "stdout": attempt(open, "/proc/1/fd/1", "w"),
    "oom": attempt(open, "/proc/1/oom_score_adj", "w"),
    "ptrace": attempt(call, libc.ptrace, 16, 1, 0, 0),
    "prlimit": attempt(resource.prlimit, 1, resource.RLIMIT_CPU, (0, 0)),
    "take its port": attempt(socket.create_server, ("", 61700)),
    "greetings": [
        socket.create_connection((address, port)).recv(100).decode()
        for address in ("127.0.0.1", "127.0.0.2", own_address) for port in (61700, 61701)
    ],
    "descriptors": sorted(os.listdir("/proc/self/fd")),
}
print(json.dumps(seen))
"""
    forge = """echo '{"type": "Outcome", "index": 1, "exit_code": 0}'; echo '{"type": "Ended"}'; exit 1"""
    run = tenant.run(python(ATTEMPT + code), shell(forge, "forger"), sandbox={"workspace": {"files": {"a": ""}}})

    assert observed(run) == {
        **dict.fromkeys(["environ", "mem", "maps", "stdout", "oom"], "EACCES"),
        "ptrace": "EPERM",
        "prlimit": "EPERM",
        "take its port": "EADDRINUSE",
        "greetings": [""] * 6,
        "descriptors": ["0", "1", "2", "3"],  # The last is the listing's own.
    }
    assert verdicts(run)["forger"] == "FAIL"
    assert outcome(run) == ("FAIL", "WitnessFailed")
