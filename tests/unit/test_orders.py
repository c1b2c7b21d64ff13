import pytest

from unit.factories import UID, plan_of, sandbox, secret_env, witness_run
from witnessbox.policy import orders
from witnessbox.wire.messages import CapsuleQuery, Confine, Fill, Source, Start, Witness


def test_confine_carries_the_limits():
    resources = {"pids": 32, "scratchSize": "1Mi", "tmpSize": "2Mi"}
    plan = plan_of(sandbox(resources=resources, workspace={"upload": {}, "writablePaths": ["./out/"]}))
    assert orders.confine(plan) == Confine(UID, 32, 2**20, 2**21, ["out"])


@pytest.mark.parametrize(
    ("workspace", "expected"),
    [
        (None, None),
        ({"files": {"a": "b"}}, Fill(Source.FILES, 2**30, {"a": "b"})),
        ({"files": {}}, Fill(Source.FILES, 2**30)),
        ({"upload": {}}, Fill(Source.UPLOAD, 2**30)),
        ({"configMap": {"name": "a"}}, Fill(Source.CONFIG_MAP, 2**30)),
        ({"persistentVolumeClaim": {"claimName": "a"}}, Fill(Source.CLAIM, 2**30)),
    ],
)
def test_fill_names_the_source(workspace, expected):
    assert orders.fill(plan_of(sandbox(workspace=workspace), limits={"claimNames": ["*"]})) == expected


def test_a_sandboxs_command_is_its_only_witness():
    env = [{"name": "A", "value": "$(B)"}, secret_env("B"), {"name": "C"}]
    plan = plan_of(sandbox(command=["serve"], env=env), limits={"secretNames": ["*"]})
    assert orders.start(plan, "proxy") == Start(
        is_run=False,
        workdir="/scratch",
        proxy_url="proxy",
        env={"A": "$(B)", "C": ""},
        env_files={"B": "/.witnessbox-env/1"},
        witnesses=[Witness("command", command=["serve"])],
    )
    assert orders.start(plan_of(sandbox()), "proxy").witnesses == []


def test_a_run_sends_its_witnesses_and_filters():
    run = witness_run(
        sandbox={"workspace": {"upload": {}}},
        capsules={"path": "capsules", "ids": ["a"], "files": ["*.yml"], "witnessNames": ["b"]},
        witnesses=[{"name": "quick", "language": "python", "code": "pass", "timeout": "1m30s"}],
    )
    start = orders.start(plan_of(run), "proxy")
    assert (start.is_run, start.workdir) == (True, "/work")
    assert start.capsules == CapsuleQuery("capsules", ["a"], ["*.yml"], ["b"])
    assert start.witnesses == [Witness("quick", language="python", code="pass", timeout=90)]
