import pytest

from unit.support.factories import UID, plan_of, sandbox, secret_env, witness_run
from witnessbox.api.witness_run import WitnessResult
from witnessbox.policy.lifecycle import pod_requests
from witnessbox.policy.lifecycle.workload import workload_of
from witnessbox.policy.planning.live_limits import live_limits_of
from witnessbox.wire.messages.core import Proxy, Rule
from witnessbox.wire.messages.fill import Clone, Fill, Source
from witnessbox.wire.messages.job import CapsuleQuery, Start, Witness
from witnessbox.wire.messages.proof import Confine

PROXY = Proxy("http://proxy", "bundle")
OPEN = {"claimNames": ["*"], "egress": [{"host": "*"}]}
GIT = "https://git.example.org/a"


def test_confine_carries_the_limits():
    resources = {"pids": 32, "scratchSize": "1Mi", "tmpSize": "2Mi"}
    plan = plan_of(sandbox(resources=resources, workspace={"upload": {}, "writablePaths": ["./out/"]}))
    expected = Confine(UID, 32, 2**20, 2**21, ["out"], "192.0.2.1", memory_bytes=2**29, millicores=1000)
    assert pod_requests.confine(plan, "192.0.2.1") == expected


@pytest.mark.parametrize(
    ("fields", "waived"), [({}, False), ({"requireSeccomp": True}, False), ({"requireSeccomp": False}, True)]
)
def test_seccomp_is_waived_only_where_the_class_says_so(fields, waived):
    assert pod_requests.confine(plan_of(sandbox(), **fields), "192.0.2.1").waives_seccomp is waived


@pytest.mark.parametrize(
    ("workspace", "expected"),
    [
        (None, None),
        ({"files": {"a": "b"}}, Fill(Source.FILES, 2**30, {"a": "b"})),
        ({"files": {}}, Fill(Source.FILES, 2**30)),
        ({"upload": {}}, Fill(Source.UPLOAD, 2**30)),
        ({"configMap": {"name": "a"}}, Fill(Source.CONFIG_MAP, 2**30)),
        ({"persistentVolumeClaim": {"claimName": "a"}}, Fill(Source.CLAIM, 2**30)),
        ({"git": {"url": GIT}}, Fill(Source.GIT, 2**30, clone=Clone(GIT, "HEAD", PROXY))),
        ({"git": {"url": GIT, "ref": "v1"}}, Fill(Source.GIT, 2**30, clone=Clone(GIT, "v1", PROXY))),
        (
            {"git": {"url": GIT, "depth": 0, "tags": True, "refs": ["main"], "submodules": True}},
            Fill(Source.GIT, 2**30, clone=Clone(GIT, "HEAD", PROXY, None, 0, True, ["main"], True)),
        ),
    ],
)
def test_fill_names_the_source(workspace, expected):
    plan = plan_of(sandbox(workspace=workspace), limits=OPEN, subPathMounts=False)
    assert pod_requests.fill(plan, PROXY) == expected


def test_a_sandboxs_command_is_its_only_witness():
    env = [{"name": "A", "value": "$(B)"}, secret_env("B"), {"name": "C"}]
    plan = plan_of(sandbox(command=["serve"], env=env), limits={"secretNames": ["*"]})
    assert pod_requests.start(plan, PROXY, 1) == Start(
        is_run=False,
        workdir="/scratch",
        proxy=PROXY,
        cleared_stages=1,
        env={"A": "$(B)", "C": ""},
        env_files={"B": "/.witnessbox-env/1"},
        witnesses=[Witness("command", command=["serve"])],
        watch_interval=3,
        secret_names=["B"],
    )


@pytest.mark.parametrize(
    ("class_spec", "interval"),
    [({"isolationWatchInterval": "1m30s"}, 90), ({"requiredGuards": ["network"]}, 3), ({"requiredGuards": []}, None)],
)
def test_a_pod_is_watched_if_its_class_requires_the_network_guard(class_spec, interval):
    assert pod_requests.start(plan_of(sandbox(), **class_spec), PROXY, 1).watch_interval == interval
    assert pod_requests.start(plan_of(sandbox()), PROXY, 1).witnesses == []


def test_a_run_sends_its_witnesses_and_filters():
    run = witness_run(
        sandbox={"workspace": {"upload": {}}},
        capsules={"path": "capsules", "ids": ["a"], "files": ["*.yml"], "witnessNames": ["b"]},
        witnesses=[{"name": "quick", "language": "python", "code": "pass", "timeout": "1m30s"}],
    )
    start = pod_requests.start(plan_of(run), PROXY, 1)
    assert (start.is_run, start.workdir) == (True, "/work")
    assert start.capsules == CapsuleQuery("capsules", ["a"], ["*.yml"], ["b"])
    assert start.witnesses == [Witness("quick", language="python", code="pass", timeout=90)]


def test_setup_steps_and_the_builtin_are_sent():
    run = witness_run(setup=[{"command": ["make"]}], witnesses=[{"name": "proof", "builtin": "SandboxIsolation"}])
    start = pod_requests.start(plan_of(run), PROXY, 0)
    assert (start.setup, start.cleared_stages) == ([Witness("setup[0]", command=["make"])], 0)
    assert start.witnesses == [Witness("proof", code="SandboxIsolation", is_builtin=True)]


def staged_plan():
    setup = [
        {"command": ["a"]},
        {"command": ["b"], "egress": [{"host": "B.example.org", "ports": [443]}]},
        {"command": ["c"], "egress": [{"host": "c.example.org"}]},
    ]
    contents = {"egress": [{"host": "always.example.org"}], "workspace": {"git": {"url": GIT}}}
    plan = plan_of(witness_run(sandbox=contents, setup=setup), limits=OPEN)
    plan.owner.status.egress = live_limits_of(plan).egress
    return plan


def test_before_user_code_only_the_sidecar_has_egress():
    assert pod_requests.egress_now(staged_plan()) == {"workspace": [Rule("git.example.org", [443])]}
    assert pod_requests.egress_now(plan_of(sandbox(egress=[{"host": "example.org"}]), limits=OPEN)) == {}


@pytest.mark.parametrize(
    ("verdicts", "stage", "extra", "must_close"),
    [
        ([], 0, [], False),
        (["PASS", None, None], 1, [Rule("b.example.org", [443])], False),
        (["PASS", "FAIL", None], 1, [Rule("b.example.org", [443])], False),
        (["PASS", "PASS", None], 2, [Rule("c.example.org", [80, 443])], True),
        (["PASS", "PASS", "PASS"], 3, [], True),
    ],
)
def test_a_setup_steps_egress_is_open_for_its_stage_alone(verdicts, stage, extra, must_close):
    plan = staged_plan()
    plan.owner.status.pod_uid = "pod-uid"
    plan.owner.status.setup = [WitnessResult(name="step", verdict=verdict) for verdict in verdicts]
    assert (workload_of(plan.owner).setup_steps_passed, pod_requests.must_close_egress(plan)) == (stage, must_close)
    assert pod_requests.egress_now(plan) == {"sandbox": [Rule("always.example.org", [80, 443]), *extra]}
