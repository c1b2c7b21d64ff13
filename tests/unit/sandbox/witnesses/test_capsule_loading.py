"""Parsing one capsule file into witnesses."""

import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from unit.support.files import write
from witnessbox.sandbox.witnesses import capsule_file
from witnessbox.sandbox.witnesses.capsule_loader import load
from witnessbox.wire.messages.core import Failed
from witnessbox.wire.messages.job import CapsuleQuery, Witness
from witnessbox.wire.transport.codec import decode, encode

SIMPLE = "id: c\nwitnesses:\n  - name: café\n    language: python\n    code: |\n      print(1)\n"
SIMPLE_WITNESS = Witness("café", "c", language="python", code="print(1)\n", timeout=5)


@pytest.fixture(autouse=True, scope="module", params=["CSafeLoader", "SafeLoader"])
def either_parser(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(capsule_file, "_Loader", getattr(yaml, request.param))
        yield


def loaded(root, content):
    return load(str(write(root, {"c.yaml": content})), CapsuleQuery(".")).witnesses


def witness(root, fields):
    (only,) = loaded(root, f"id: c\nwitnesses:\n- {{{fields}}}")
    return only


def test_defaults(tmp_path):
    assert witness(tmp_path, "env: ~") == Witness("unnamed", "c", language="", workdir=".", stdin="", timeout=5)


def test_every_field(tmp_path):
    fields = (
        "name: 1.10, language: Node, code: run, entrypoint: deno, args: [-n, 007, yes], stdin: in, workdir: sub, "
        "timeout_ms: 1500, env: {S: text, I: 3, F: 0.50, B: true, N: ~, Q: '007', D: 2030-01-01}, unknown: [1]"
    )
    env = {"S": "text", "I": "3", "F": "0.5", "B": "True", "N": "", "Q": "007", "D": "2030-01-01"}
    assert witness(tmp_path, fields) == Witness(
        "1.10", "c", None, "node", "run", "deno", ["-n", "007", "yes"], env, stdin="in", workdir="sub", timeout=1.5
    )


def test_requested_access_names_the_flags_that_grant_it(tmp_path):
    assert witness(tmp_path, "fs_mode: ro, net: false").wishes is None
    wishes = witness(tmp_path, "fs_mode: rw, net: true, memory_mb: 900").wishes
    assert [words in wishes for words in ("--writable PATH", "the network", "--memory 900Mi")] == [True] * 3


@pytest.mark.parametrize(
    "content",
    [
        SIMPLE.encode("utf-8-sig"),
        SIMPLE.encode("utf-16"),
        SIMPLE.replace("\n", "\r\n"),
        SIMPLE.replace("id", "ID").replace("witnesses", "Witnesses\u00a0").replace("language: p", "Language: P"),
        f"---\n{SIMPLE}...\n",
        f"---\n{SIMPLE}---\n",
        f"title: a\ntitle: b\nhook: !!python/name:os.system\n{SIMPLE}",
        json.dumps(yaml.safe_load(SIMPLE)),
    ],
    ids=["bom", "utf-16", "crlf", "letter case", "markers", "empty document", "other keys", "json"],
)
def test_other_spellings_mean_the_same(tmp_path, content):
    assert loaded(tmp_path, content) == [SIMPLE_WITNESS]


def test_merge_keys_follow_yaml(tmp_path):
    content = "id: c\na: &a {name: a, code: a}\nb: &b {name: b, code: b, stdin: b}\n"
    (merged,) = loaded(tmp_path, content + "witnesses: [{name: own, <<: [*a, *b]}]")
    assert (merged.name, merged.code, merged.stdin) == ("own", "a", "b")


def chain(first, link, length):
    """Return a capsule with a chain of YAML anchors. Each refers to the one before, and the last is the witness."""
    links = "".join(f"k{n}: &a{n} {link.replace('@', f'*a{n - 1}')}\n" for n in range(1, length + 1))
    return f"id: c\nk0: &a0 {first}\n{links}witnesses: [*a{length}]"


REFUSALS = [
    ("id: c\nwitnesses:\n\t- a", "line 3: this is not valid YAML: .* Indent with spaces, not tabs"),
    ("```yaml\nid: c\n```", "line 1: .* Remove the Markdown fence"),
    ("id:\u00a0c\nwitnesses: []", "line 2: .* Replace the no-break space"),
    ("id: c\nx: *nowhere", "line 2: this is not valid YAML"),
    ('id: c\nx: "\\UFFFFFFFF"', "not valid YAML"),
    ("id: c\n---\nid: d", "line 3: this is a second document"),
    (b"id: c\nx: caf\xe9 au lait", "line 2: .* Save the file as UTF-8"),
    ("- a", "line 1: a capsule must be a mapping"),
    ("witnesses: []", "line 1: a capsule needs an `id`"),
    ('id: "a\\e[2J"', "line 1: id must be one line"),
    ("id: c\nwitnesses: []\nWitnesses: []", "line 3: `witnesses` is given twice"),
    *(
        (f"id: c\n{key}: [{{name: a}}]", f"line 2: .* `{key}` would never")
        for key in ("witness", "wintesses", "witnes")
    ),
    ("id: c\nwitnesses: []\nWitness: {name: a}", "line 3: what is under `witness` would never run"),
    ("id: c\nwitnesses: {name: a}", "line 2: witnesses must be a list"),
    ("id: c\nwitnesses:\n- text", "line 3: a witness must be a mapping"),
    ("id: c\nwitnesses:\n- code: a\n  code: b", "line 4: `code` is given twice"),
    ("id: c\nwitnesses:\n- code: [a]", "line 3: code must be text"),
    ("id: c\nwitnesses:\n- args: a b", "line 3: args must be a list"),
    ("id: c\nwitnesses:\n- env: {A=B: c}", "line 3: 'A=B' cannot name a variable"),
    ("id: c\nwitnesses:\n- env: {A: !!int x}", "line 3: this value does not fit its tag"),
    ("id: c\nwitnesses:\n- env: {A: !!int [" + "1," * 101 + "]}", "line 3: env A must be text"),
    ("id: c\nwitnesses:\n- <<: text", "line 3: what `<<` merges must be a mapping"),
    *((f"id: c\nwitnesses:\n- timeout_ms: {bad}", "line 3: timeout_ms must be") for bad in ("0", "5s", "nan", "inf")),
    ("id: c\nwitnesses: &a [*a]", "line 2: an alias refers to a value that contains it"),
    ("id: c\nwitnesses:\n- &a {<<: *a}", "line 3: an alias refers to a value that contains it"),
    ("id: c\nx: " + "[" * 64 + "]" * 64, "line 2: values are nested more than 64 deep"),
    ("id: c\nx: " + "{a: " * 100_000, "line 2: .*nest"),
    (chain("[x]", "[@, @, @, @, @, @, @, @, @]", 30), "line 8: with its aliases expanded"),
    (chain("{a: b}", "{<<: [@, @]}", 30), "with its aliases expanded"),
    (chain("x" * 100_000, "[@, @]", 8), "with its aliases expanded"),
    (chain("{a: b}", "{<<: @}", 400), "nested more than 64 deep"),
    (chain("{a: b}", "{<<: " * 50 + "@" + "}" * 50, 40), "nested more than 64 deep"),
    ("#" * (2**20 + 1), "is larger than 1,048,576 bytes"),
]


@pytest.mark.parametrize(("content", "problem"), REFUSALS, ids=[problem for _, problem in REFUSALS])
def test_a_bad_capsule_is_refused_with_file_and_line(tmp_path, content, problem):
    with pytest.raises(Failed, match=rf"^c\.yaml.*{problem}") as raised:
        loaded(tmp_path, content)
    assert raised.value.failure.cause == "InvalidCapsule"


def test_other_keys_are_still_ignored(tmp_path):
    assert loaded(tmp_path, f"{SIMPLE}witness: Ada\nweaknesses: [a]\nwitness_notes: [b]") == [SIMPLE_WITNESS]


def test_a_tag_cannot_hide_witnesses(tmp_path):
    assert [each.name for each in loaded(tmp_path, "id: c\nwitnesses: !!null [{name: a}]")] == ["a"]


def test_code_ref_is_frozen_and_a_bad_one_spoils_only_its_witness(tmp_path):
    write(tmp_path, {"check.py": "print(1)", "binary": b"\xff"})
    assert witness(tmp_path, "code_ref: check.py").code == "print(1)"
    assert witness(tmp_path, "code_ref: check.py, code: inline").code == "inline"
    assert "is not a file in the workspace" in witness(tmp_path, "code_ref: missing").defect
    assert "is not UTF-8 text" in witness(tmp_path, "code_ref: binary").defect


@pytest.mark.parametrize("reference", ["../outside", "out", "loop/../out", "link0", '"a\\0b"'])
def test_code_ref_never_reads_outside_the_workspace(tmp_path, reference):
    root = write(tmp_path, {"outside": "secret", "work/c.yaml": ""}) / "work"
    (root / "out").symlink_to(tmp_path / "outside")
    (root / "loop").symlink_to("loop")
    for number in range(1100 if reference == "link0" else 0):
        (root / f"link{number}").symlink_to(f"link{number + 1}")
    found = witness(root, f"code_ref: {reference}")
    assert (found.code, found.defect[:12]) == (None, "Its code_ref")


KEYS = st.sampled_from(["name", "code", "code_ref", "args", "env", "timeout_ms", "memory_mb", "<<", "A", "[]"])
TAGS = st.sampled_from(["", "", "", "&a ", "!!int ", "!!float ", "!!bool ", "!!null ", "!!merge ", "!x "])
SCALARS = st.sampled_from(["a", "''", "~", "1", "0x_", "1:2", ".", "²", "=", "*a", '"\\0"', '"\\ud800"'])


def mappings(values):
    return st.lists(st.tuples(KEYS, values).map(": ".join), max_size=3).map(lambda pairs: f"{{{', '.join(pairs)}}}")


VALUES = st.recursive(
    st.tuples(TAGS, SCALARS).map("".join),
    lambda inner: st.tuples(TAGS, mappings(inner) | inner.map("[{}]".format)).map("".join),
    max_leaves=4,
)


@given(content=mappings(VALUES).map("id: c\nwitnesses:\n- {}".format) | st.binary())
def test_any_file_is_loaded_or_refused(tmp_path_factory, content):
    root = write(tmp_path_factory.getbasetemp() / "any-capsule", {"c.yaml": content})
    with suppress(Failed):
        answer = load(str(root), CapsuleQuery("."))
        assert decode(encode(answer)) == answer
