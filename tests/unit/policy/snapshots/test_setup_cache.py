import pytest

from unit.support.factories import plan_of, secret_env, volume, witness_run
from witnessbox.api.setup_cache import CachedStep
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle.workload import workload_of
from witnessbox.policy.snapshots.setup_cache import LookUp, Save, Show, keys, next_task

LIMITS = {"images": ["*"], "secretNames": ["*"], "claimNames": ["*"], "egress": [{"host": "*"}]}
WORKSPACE = {"files": {"lock": "1"}, "writablePaths": ["deps"]}
HOSTS = [{"host": "example.org"}]
PLAIN = {"command": ["install"]}
CACHED = {**PLAIN, "cache": {"files": ["lock"]}}


def keys_of(sandbox=None, first=None, second=None, class_spec=None, run=None, seen=("image", "amd64", ["a", "b"])):
    steps = [CACHED | (first or {}), CACHED | (second or {})]
    owner = witness_run(sandbox={"workspace": WORKSPACE, **(sandbox or {})}, setup=steps, **(run or {}))
    return keys(plan_of(owner, limits=LIMITS, **(class_spec or {})), *seen)


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ({"run": {"witnesses": [{"name": "other", "command": ["x"]}], "timeout": "1m"}}, 2),
        ({"sandbox": {"workspace": {"upload": {}, "writablePaths": ["deps"]}}}, 2),
        ({"first": {"name": "renamed", "timeout": "1m"}}, 2),
        ({"class_spec": {"warmPools": [{"namespace": "team", "size": 3}]}}, 2),
        ({"second": {"command": ["other"]}}, 1),
        ({"second": {"egress": HOSTS}}, 1),
        ({"seen": ("image", "amd64", ["a", "other"])}, 1),
        ({"first": {"command": ["other"]}}, 0),
        ({"seen": ("image", "amd64", ["other", "b"])}, 0),
        ({"seen": ("other", "amd64", ["a", "b"])}, 0),
        ({"seen": ("image", "arm64", ["a", "b"])}, 0),
        ({"sandbox": {"env": [{"name": "INDEX"}]}}, 0),
        ({"sandbox": {"egress": HOSTS}}, 0),
        ({"sandbox": {"allowedCommands": ["install"]}}, 0),
        ({"sandbox": {"resources": {"memory": "32Mi"}}}, 0),
        ({"sandbox": {"workingDir": "deps"}}, 0),
        ({"sandbox": {"writableImagePaths": ["/opt"]}}, 0),
        ({"sandbox": {"workspace": {**WORKSPACE, "writablePaths": ["."]}}}, 0),
        ({"sandbox": {"sandboxClassName": "other"}}, 0),
        ({"class_spec": {"requiredGuards": []}}, 0),
    ],
)
def test_a_key_changes_with_all_that_its_step_depends_on(change, kept):
    assert [one == other for one, other in zip(keys_of(), keys_of(**change), strict=True)] == [kept > 0, kept > 1]


@pytest.mark.parametrize(
    ("steps", "sandbox", "words"),
    [
        ([PLAIN, CACHED], {}, "Put cached steps first"),
        ([CACHED | {"background": True}], {}, "a server cannot be cached"),
        ([CACHED], {"env": [secret_env("TOKEN")]}, "has valueFrom"),
        ([CACHED], {"volumes": [volume("/data")]}, "has volumes"),
        ([CACHED], {"fromSnapshot": "s"}, "has fromSnapshot"),
        ([CACHED], {"workspace": None}, "read from a workspace"),
        ([PLAIN | {"cache": {"files": ["../lock"]}}], {}, "has '..'"),
    ],
)
def test_a_step_that_could_see_more_than_its_key_is_refused(steps, sandbox, words):
    with pytest.raises(TerminalError, match=words):
        plan_of(witness_run(sandbox={"workspace": WORKSPACE, **sandbox}, setup=steps), limits=LIMITS)


HIT, MISS, SAVED, UNSAVED = {"reused": True, "digest": "d"}, {}, {"digest": "d"}, {"problem": "Full."}


def run_with(entries):
    run = witness_run(setup=[CACHED | {"egress": HOSTS}, CACHED, PLAIN])
    run.status.setup_cache = entries and [
        CachedStep(**{"name": "", "key": "", "reused": False, **each}) for each in entries
    ]
    return run


@pytest.mark.parametrize(
    ("entries", "passed", "shown", "task"),
    [
        (None, 0, None, LookUp()),
        ([MISS, MISS], 0, None, Show(0)),
        ([MISS, MISS], 0, 0, None),
        ([MISS, MISS], 1, None, Save(0)),
        ([SAVED, MISS], 1, 0, Show(1)),
        ([UNSAVED, MISS], 1, 0, Show(1)),
        ([SAVED, MISS], 2, 1, Save(1)),
        ([SAVED, SAVED], 2, 1, Show(2)),
        ([SAVED, SAVED], 3, None, None),
        ([HIT, MISS], 0, None, None),
        ([HIT, MISS], 1, None, Show(1)),
        ([HIT, HIT], 1, None, None),
        ([HIT, HIT], 2, None, Show(2)),
    ],
)
def test_a_step_is_saved_before_more_of_the_workspace_is_shown(entries, passed, shown, task):
    assert next_task(run_with(entries), passed, shown) == task


@pytest.mark.parametrize(("entries", "is_open"), [(None, False), ([HIT, HIT], False), ([MISS, MISS], True)])
def test_a_steps_egress_opens_only_if_it_is_run(entries, is_open):
    assert (workload_of(run_with(entries)).open_step is not None) == is_open
