"""Whatever the CRDs admit, the models parse. Planning then gives a plan that can be recorded, or a refusal."""

from contextlib import suppress
from copy import deepcopy
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from unit.support import crd_admission as crds
from unit.support.factories import METADATA, plan_of, sandbox, witness_run
from witnessbox.api.change_approval import ChangeApproval
from witnessbox.api.patterns import IN_WORDS
from witnessbox.api.sandbox_spec import GIT_URL
from witnessbox.policy.audit import dod
from witnessbox.policy.audit.recorded_plan import plan_digest
from witnessbox.policy.errors import TerminalError

SHAPES = crds.fields_by_shape()
SCALARS = [(schema, places) for schema, places in SHAPES if schema.get("type") not in ("array", "object")]
ANYTHING = {"images": ["*"], "secretNames": ["*"], "claimNames": ["*"], "egress": [{"host": "*"}], "ttl": "99999d"}
CHARACTERS = st.sampled_from(crds.AWKWARD_CHARACTERS) | st.characters(codec="utf-8")
TIMES = st.from_regex(
    r"[029][09][039][09]-(0[12]|12)-[0-3][019]T[012][03]:[05]9:[05][09]([.,x][0-9]{1,12})?(Z|[+-][029][034]:[056][09])",
    fullmatch=True,
)


def name_of(shape):
    kind, path = shape[1][0]
    return ".".join((kind, *path))


def values(schema):
    """Mostly what the schema admits, and near misses."""
    choices = [st.sampled_from(crds.awkward_values(schema))]
    if schema.get("type") in ("integer", "number", None):
        choices += [st.integers(schema.get("minimum"), schema.get("maximum")), st.floats(-1e20, 1e20)]
    if schema.get("type") in ("string", None):
        texts = st.sampled_from([each for each in crds.plain_values(schema) if isinstance(each, str)])
        if "pattern" in schema or "x-kubernetes-validations" in schema:
            texts = st.from_regex(pattern_of(schema), alphabet=st.characters(codec="utf-8"))
        if schema.get("format") == "date-time":
            texts |= TIMES
        choices += [texts, st.builds(spliced, texts, st.integers(0, 30), CHARACTERS), st.text(CHARACTERS)]
    return st.one_of(choices)


def pattern_of(schema):
    """A pattern may have become a rule, for the sake of its message."""
    rules = str([each["rule"] for each in schema.get("x-kubernetes-validations", ())])
    return schema.get("pattern") or next((each for each in IN_WORDS if repr(each)[1:-1] in rules), GIT_URL)


def spliced(text, index, character):
    return text[:index] + character + text[index:]


def read(kind, manifest):
    """What the operator does with a new resource, up to the digest of its plan."""
    resource = crds.MODELS[kind].model_validate({**manifest, "metadata": METADATA})
    resource.to_json()
    with suppress(TerminalError):
        if kind == "SandboxClass":
            plan_digest(plan_of(sandbox(), **manifest.get("spec", {})), None)
        elif kind in ("Sandbox", "WitnessRun") and "status" not in manifest:
            plan_digest(plan_of(resource, limits=ANYTHING), None)


def read_everywhere(places, value, roots=crds.SCHEMAS):
    """Puts the value in each place where it is admitted, and returns how many those are."""
    manifests = [(kind, crds.smallest_with(roots[kind], path, value)) for kind, path in places]
    admitted = [(kind, manifest) for kind, manifest in manifests if manifest is not None]
    for kind, manifest in admitted:
        read(kind, manifest)
    return len(admitted)


def merged(one, other):
    if isinstance(one, dict) and isinstance(other, dict):
        return one | {name: merged(one.get(name), each) for name, each in other.items()}
    return other


@pytest.mark.parametrize("shape", SHAPES, ids=name_of)
def test_the_edges_of_every_field_are_parsed(shape):
    schema, places = shape

    admitted = [read_everywhere(places, value) for value in crds.awkward_values(schema)]

    assert max(admitted) == len(places), "some field was never reached"


@pytest.mark.parametrize("shape", SCALARS, ids=name_of)
def test_any_admitted_value_is_parsed(shape):
    schema, places = shape

    @settings(max_examples=40)
    @given(st.sampled_from(places), values(schema))
    def check(place, value):
        read_everywhere([place], value)

    check()


@pytest.mark.parametrize("kind", crds.MODELS)
def test_any_admitted_mix_of_fields_is_parsed(kind):
    root = crds.SCHEMAS[kind]
    fields = [
        st.tuples(st.sampled_from(paths), values(schema))
        for schema, places in SCALARS
        if (paths := [path for owner, path in places if owner == kind])
    ]

    @settings(max_examples=25)
    @given(st.lists(st.one_of(fields), min_size=8, max_size=16))
    def check(chosen):
        (manifest,) = crds.plain_values(root)
        for path, value in chosen:
            if crds.admits(root, larger := merged(manifest, crds.smallest_with(root, path, value) or {})):
                manifest = larger
        read(kind, manifest)

    check()


@pytest.mark.parametrize(
    ("path", "keyword"),
    [
        (("spec", "witnesses", crds.ITEM, "language"), "enum"),
        (("spec", "witnesses", crds.ITEM, "name"), "maxLength"),
        (("spec", "sandbox", "resources", "pids"), "maximum"),
        (("spec", "sandbox", "resources", "memory"), "pattern"),
        (("spec", "dod", "criterion"), "x-kubernetes-validations"),
        (("spec", "setup"), "maxItems"),
        (("status", "finishedAt"), "pattern"),
    ],
)
def test_a_constraint_that_a_crd_loses_is_noticed(path, keyword):
    root = deepcopy(crds.SCHEMAS["WitnessRun"])
    schema = dict(crds.fields(root))[path]
    del schema[keyword]

    with pytest.raises(ValidationError):
        for value in crds.awkward_values(schema):
            read_everywhere([("WitnessRun", path)], value, {"WitnessRun": root})


def cloning(url):
    return {"workspace": {"git": {"url": url}}}


@pytest.mark.parametrize(
    ("owner", "defaults", "message"),
    [
        (
            witness_run(witnesses=[{"name": "a", "builtin": "SandboxIsolaton"}]),
            {},
            'spec.witnesses[0].builtin: there is no builtin "SandboxIsolaton". The only one is SandboxIsolation.',
        ),
        (witness_run(witnesses=[{"name": "a", "builtin": ""}]), {}, 'there is no builtin ""'),
        (
            sandbox(**cloning("https://example.org\u00a0/a")),
            {},
            "spec.workspace.git.url: character 20 is a space (U+00A0), which may be invisible. Remove it.",
        ),
        (sandbox(), cloning("https://example.org\v/a"), "the class's defaults.workspace.git.url: character 20 is"),
        (sandbox(**cloning("https://me:secret@example.org/a")), {}, "git.url: write an http or https URL without a"),
        (sandbox(resources={"memory": 2**53}), {}, "spec.resources.memory: 9007199254740992 is more than any node has"),
    ],
)
def test_planning_refuses_what_is_stored_and_cannot_work(owner, defaults, message):
    with pytest.raises(TerminalError) as raised:
        plan_of(owner, defaults=defaults, limits=ANYTHING)

    assert raised.value.reason == "InvalidSpec"
    assert message in raised.value.message


def test_a_misspelt_builtin_decides_no_criterion():
    assert dod.criteria(witness_run(witnesses=[{"name": "a", "builtin": "SandboxIsolaton"}])) == []


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("2030-01-02T00:00:00+24:00", datetime(2030, 1, 1)),
        ("2030-01-01T00:00:00-01:60", datetime(2030, 1, 1, 2)),
        ("2030-01-02T01:00:00+25:00", datetime(2030, 1, 1)),  # Kubernetes 1.30 admits this one and the next.
        ("2030-01-01T00:00:00-99:99", datetime(2030, 1, 5, 4, 39)),
        ("9999-12-31T23:59:59-24:00", datetime.max),
    ],
)
def test_an_approval_expires_when_the_api_server_thinks_so(written, meant):
    manifest = crds.smallest_with(crds.SCHEMAS["ChangeApproval"], ("spec", "expiresAt"), "2030-01-01T00:00:00Z")
    manifest = {**manifest, "spec": {**manifest["spec"], "expiresAt": written}}

    approval = ChangeApproval.model_validate({**manifest, "metadata": METADATA})

    assert approval.spec.expires_at == meant.replace(tzinfo=UTC)
