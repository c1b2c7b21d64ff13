from datetime import timedelta
from decimal import Decimal

import pytest

from unit.support.factories import NOW, RUNNER, plan_of, sandbox, secret_env, volume, witness_run
from witnessbox.api.base import amount, seconds
from witnessbox.api.sandbox_class import LabelSelector
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.network.label_selectors import selects
from witnessbox.policy.planning.paths import outermost, volume_mounts

LIMITS = {
    "images": ["example.org/team/*"],
    "secretNames": ["sandbox-*"],
    "claimNames": ["sandbox-*"],
    "ttl": "2h",
    "resources": {"cpu": 2, "memory": "1Gi", "pids": 512, "tmpSize": "1Gi"},
}


def refusal(owner, **class_spec):
    with pytest.raises(TerminalError) as raised:
        plan_of(owner, **class_spec)
    return f"{raised.value.reason} {raised.value.message}"


def test_built_in_defaults():
    plan = plan_of(sandbox())
    assert (plan.frozen.image, plan.command, plan.workspace) == (RUNNER, None, None)
    assert (plan.millicores, plan.memory_bytes, plan.tmp_bytes, plan.scratch_bytes) == (1000, 2**29, 2**26, 2**30)
    assert plan.required_guards == ("network", "filesystem", "privileges", "processes", "supervisor")
    assert plan.expires_at == NOW + timedelta(hours=1)


def test_the_class_fills_in_env_by_name_and_resources_by_field():
    defaults = {
        "image": "private/image",
        "env": [{"name": "A", "value": "class"}, secret_env("B", "private")],
        "resources": {"cpu": "2", "memory": "2Gi"},
        "volumes": [volume("/data", "private")],
    }
    plan = plan_of(sandbox(env=[{"name": "A", "value": "mine"}], resources={"cpu": "500m"}), defaults=defaults)
    assert [(each.name, each.value) for each in plan.env] == [("A", "mine"), ("B", None)]
    assert (plan.frozen.image, plan.millicores, plan.memory_bytes) == ("private/image", 500, 2**31)
    assert plan.claims_by_mount == {"/data": "private"}
    assert plan_of(sandbox(volumes=[]), defaults=defaults).claims_by_mount == {}


def test_a_run_takes_neither_command_nor_ttl_from_the_class():
    defaults = {"command": ["serve"], "ttl": "5m"}
    plans = [plan_of(owner, defaults=defaults) for owner in (sandbox(), witness_run())]
    assert [(plan.command, plan.wanted_life) for plan in plans] == [(["serve"], 300), (None, 1800)]


def test_built_in_defaults_yield_to_lower_limits():
    plan = plan_of(sandbox(), limits={"ttl": "1m", "resources": {"memory": "128Mi", "pids": 16}})
    assert (plan.wanted_life, plan.memory_bytes, plan.frozen.resources.pids) == (60, 2**27, 16)


def test_what_is_exactly_at_the_limit_is_allowed():
    owner = sandbox(image="example.org/team/a:1", ttl="120m", resources={"cpu": "2000m", "memory": "1024Mi"})
    assert plan_of(owner, limits=LIMITS).frozen.image == "example.org/team/a:1"


@pytest.mark.parametrize(
    ("spec", "field", "limit"),
    [
        ({"image": "example.org/teamx/a"}, "image", "images (example.org/team/*)"),
        ({"ttl": "2h1s"}, "ttl", "ttl of 2h"),
        ({"resources": {"cpu": "2001m"}}, "resources.cpu", "resources.cpu of 2"),
        ({"resources": {"memory": "1.1G"}}, "resources.memory", "resources.memory of 1Gi"),
        ({"resources": {"pids": 513}}, "resources.pids", "resources.pids of 512"),
        ({"resources": {"tmpSize": "2Gi"}}, "resources.tmpSize", "resources.tmpSize of 1Gi"),
        ({"env": [secret_env("A"), secret_env("B", "db")]}, "env[1]", "secretNames (sandbox-*)"),
        ({"volumes": [volume("/data", "db")]}, "volumes[0]", "claimNames (sandbox-*)"),
        ({"workspace": {"persistentVolumeClaim": {"claimName": "db"}}}, "workspace", "claimNames (sandbox-*)"),
    ],
)
def test_an_excess_names_the_field_and_the_limit(spec, field, limit):
    message = refusal(sandbox(**spec), limits=LIMITS)
    assert message.startswith(f'LimitExceeded spec.{field}: class "default" does not allow')
    assert f"Stay within its limits.{limit}, or ask" in message


@pytest.mark.parametrize(
    ("owner", "beginning"),
    [
        (sandbox(image="other"), "LimitExceeded spec.image:"),
        (sandbox(env=[secret_env("A")]), "LimitExceeded spec.env[0]:"),
        (sandbox(volumes=[volume("/data")]), "LimitExceeded spec.volumes[0]:"),
        (witness_run(timeout="25h"), "LimitExceeded spec.timeout:"),
        (witness_run(sandbox={"image": "other"}), "LimitExceeded spec.sandbox.image:"),
        (sandbox(resources={"memory": "512m"}), "InvalidSpec spec.resources.memory: 512m is too little"),
        (sandbox(resources={"cpu": 0}), "InvalidSpec spec.resources.cpu: 0 is too little"),
        (sandbox(resources={"scratchSize": -1}), "InvalidSpec spec.resources.scratchSize: -1 is too little"),
        (sandbox(workspace={"files": {"a/../../b": ""}}), "InvalidSpec spec.workspace.files:"),
        (sandbox(workspace={"files": {"/etc/passwd": ""}}), "InvalidSpec spec.workspace.files:"),
        (sandbox(workspace={"files": {"a": "<" * 100_000}}), "InvalidSpec spec: it is larger than 512 KiB"),
        (sandbox(workspace={"upload": {}, "writablePaths": ["a\nb"]}), "InvalidSpec spec.workspace.writablePaths:"),
        (witness_run(capsules={"path": ".."}), "InvalidSpec spec.capsules.path:"),
        (witness_run(capsules={"path": "."}), "InvalidSpec spec.capsules: they are read from a workspace"),
    ],
)
def test_refusals_under_a_class_that_sets_nothing(owner, beginning):
    assert refusal(owner).startswith(beginning)


def test_a_class_is_only_for_the_namespaces_that_it_selects():
    selector = {"matchLabels": {"tier": "gpu"}}
    assert plan_of(sandbox(), {"tier": "gpu"}, namespaceSelector=selector)
    assert refusal(sandbox(), namespaceSelector=selector).startswith("ClassNotAllowed spec.sandboxClassName:")


@pytest.mark.parametrize(
    ("operator", "values", "expected"),
    [
        ("In", ["a"], [True, False, False]),
        ("NotIn", ["a"], [False, True, True]),
        ("Exists", None, [True, True, False]),
        ("DoesNotExist", None, [False, False, True]),
    ],
)
def test_selector_operators(operator, values, expected):
    selector = LabelSelector(match_expressions=[{"key": "k", "operator": operator, "values": values}])
    assert [selects(selector, labels) for labels in ({"k": "a"}, {"k": ""}, {})] == expected


def test_paths_are_normalised_and_never_nested():
    assert outermost(["./a/", "a//b", "ab", "a"], "field") == ["a", "ab"]
    assert outermost(["a", "./"], "field") == ["."]


def test_mount_points_are_normalised():
    assert volume_mounts(["//data/./x/", "/workshop", "/var/lib/x"], "field") == ["/data/x", "/workshop", "/var/lib/x"]


@pytest.mark.parametrize(
    "paths",
    [
        "/",
        "data",
        "/a:b",
        "/data/../etc",
        "//etc",
        "/usr/lib",
        "/var",
        "/var/run/secrets",
        "/work/x",
        "/tmp",
        "/a /a/b",
    ],
)
def test_mount_points_that_would_cover_something_are_refused(paths):
    with pytest.raises(TerminalError, match=r"^field: "):
        volume_mounts(paths.split(), "field")


def test_units():
    assert [seconds(each) for each in ("250ms", "1.5m", "1h30m", "2d")] == [0.25, 90, 5400, 172_800]
    assert seconds("999999999d") < 2**31
    assert [amount(each) for each in (3, "250m", "2k", "1.5Ki", "1G")] == [3, Decimal("0.25"), 2000, 1536, 10**9]


@pytest.mark.parametrize(("path", "shown"), [("/b\u00fccher", '"/b\u00fccher"'), ("a\x1b\u202e", r'"a\u001b\u202e"')])
def test_a_refusal_quotes_a_path_as_yaml_would(path, shown):
    assert f"writablePaths: {shown} " in refusal(sandbox(workspace={"upload": {}, "writablePaths": [path]}))
