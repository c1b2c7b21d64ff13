"""Takes each guard away, and sees the supervisor notice from inside the pod."""

import copy
import json

import pytest

from e2e.support.harness import condition, message, outcome, results, shell
from e2e.support.harness import sandbox_container as container
from e2e.support.seccomp_profiles import without_call
from witnessbox.wire.transport.handshake import fingerprint

KEY = "a key for this test alone"
# From the operator's pod, which the NetworkPolicy lets in.
ASK_FOR_GUARDS = f"""
import asyncio, json, sys
from witnessbox.wire.transport.handshake import dial
from witnessbox.wire.messages.greeting import Role
from witnessbox.wire.messages.proof import Confine, GuardReport

async def ask(address, pod_uid, uid, name):
    for _ in range(300):
        try:
            async with dial(address, 61700, {KEY!r}, Role.OPERATOR, introduce_to=pod_uid) as channel:
                await channel.send(Confine(int(uid), 64, 2**20, 2**20, [], waives_seccomp="waived" in name))
                return (await channel.receive(GuardReport)).observations
        except ConnectionRefusedError:
            await asyncio.sleep(0.1)

print(json.dumps({{seen.guard: seen.breaches for seen in asyncio.run(ask(*sys.argv[1:])) if seen.breaches}}))
"""


def mount(spec, path):
    return next(each for each in container(spec)["volumeMounts"] if each["mountPath"] == path)


WEAKENINGS = {
    "nothing": (lambda spec: None, {}),
    "writable root": (
        lambda spec: container(spec)["securityContext"].update(readOnlyRootFilesystem=False),
        {"filesystem": "/ is writable"},
    ),
    "writable workspace": (
        lambda spec: mount(spec, "/work").update(readOnly=False),
        {"filesystem": "/work is writable"},
    ),
    "token": (lambda spec: spec.update(automountServiceAccountToken=True), {"filesystem": "service account token"}),
    "termination log": (
        lambda spec: container(spec).pop("terminationMessagePath"),
        {"filesystem": "/dev/termination-log is writable"},
    ),
    "shared uid": (lambda spec: spec["securityContext"].update(runAsUser=1000), {"privileges": "runs as uid 1000"}),
    "root group": (lambda spec: spec["securityContext"].update(runAsGroup=0), {"privileges": "root group"}),
    "capabilities": (
        lambda spec: container(spec)["securityContext"].pop("capabilities"),
        {"privileges": "capabilities"},
    ),
    "escalation": (
        lambda spec: container(spec)["securityContext"].update(allowPrivilegeEscalation=True),
        {"privileges": "no-new-privileges is off"},
    ),
    "seccomp": (
        lambda spec: spec["securityContext"].update(seccompProfile={"type": "Unconfined"}),
        {"privileges": "no seccomp profile"},
    ),
    "seccomp, waived": (lambda spec: spec["securityContext"].update(seccompProfile={"type": "Unconfined"}), {}),
    "root group, with seccomp waived": (
        lambda spec: spec["securityContext"].update(runAsGroup=0, seccompProfile={"type": "Unconfined"}),
        {"privileges": "root group"},
    ),
    "shared processes": (lambda spec: spec.update(shareProcessNamespace=True), {"supervisor": "not PID 1"}),
}


def test_each_weakening_of_the_real_pod_is_seen_from_inside(new_tenant, operator):
    """These pods are made by hand, as the read-back would never let one of them get this far."""
    tenant = new_tenant(level="privileged")
    real = tenant.pod_of(tenant.sandbox(workspace={"files": {"a": ""}}))["spec"]
    uid = real["securityContext"]["runAsUser"]
    container(real)["command"][-1] = fingerprint(KEY)

    pods = {}
    for name, (weaken, _) in WEAKENINGS.items():
        weaken(spec := copy.deepcopy(real))
        pods[name] = tenant.create("Pod", spec=spec)
    for name, (_, expected) in WEAKENINGS.items():
        pod = tenant.wait(pods[name], lambda found: found["status"].get("podIP"))
        seen = json.loads(
            operator.exec_python(ASK_FOR_GUARDS, pod["status"]["podIP"], pod["metadata"]["uid"], str(uid), name)
        )
        assert expected.keys() <= seen.keys(), (name, seen)
        assert all(words in "; ".join(seen[guard]) for guard, words in expected.items()), (name, seen)
        assert expected or not seen


def argument(index, value):
    return [{"index": index, "value": value, "op": "SCMP_CMP_EQ"}]


@pytest.mark.parametrize(
    ("syscall", "arguments", "guard", "cause"),
    [
        ("prlimit64", argument(1, 6), "processes", "the check could not be made"),
        ("prctl", argument(0, 4), "supervisor", "user code can read the supervisor's environment"),
        ("prctl", argument(0, 22), "supervisor", "user code can change the supervisor's limits"),
    ],
    ids=["no-process-limit", "dumpable", "no-prlimit-filter"],
)
def test_a_runtime_that_withholds_a_guard_gets_no_user_code(
    tenant, cluster, new_class, syscall, arguments, guard, cause
):
    sandbox_class = new_class(**without_call(cluster, syscall, arguments))

    run = tenant.run(shell("true"), sandbox={"sandboxClassName": sandbox_class})

    assert outcome(run) == ("ERROR", "GuardAbsent")
    assert guard in run["status"]["guards"]["absent"]
    assert cause in message(run)
    assert condition(run, "Isolated")["status"] == "False"
    assert "results" not in run["status"]


@pytest.mark.slow
def test_without_seccomp_a_pod_that_can_make_user_namespaces_gets_no_user_code(tenant, cluster, new_class):
    sandbox_class = new_class(requireSeccomp=False, **without_call(cluster, "prctl", argument(0, 22)))

    run = tenant.run(shell("true"), sandbox={"sandboxClassName": sandbox_class})

    assert outcome(run) == ("ERROR", "GuardAbsent")
    assert "privileges (it can gain capabilities in a user namespace)" in message(run)


@pytest.mark.slow
def test_checks_that_succeed_leave_the_supervisor_as_it_was(tenant, cluster, new_class):
    """Without prctl, the supervisor cannot protect itself, so the checks do trace it and set its limits."""
    exposed = new_class(requiredGuards=["network"], **without_call(cluster, "prctl"))
    look = shell("grep TracerPid /proc/1/status; cat /proc/1/limits")

    started = [tenant.start_run(look, sandbox={"sandboxClassName": name}) for name in (exposed, "default")]
    run, control = map(tenant.ended, started)

    assert outcome(run) == ("PASS", "Passed")
    assert results(run)["check"]["stdout"] == results(control)["check"]["stdout"]
    assert "user code can change the supervisor's limits" in run["status"]["guards"]["supervisorBreaches"]
    assert any("control the supervisor" in each for each in run["status"]["scope"]["notClaimed"])
