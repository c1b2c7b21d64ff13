"""What the API server admits when a resource is created, worked out from the files in crds/ and not from the models.

tests/e2e/lifecycle/test_admitted_is_parsed.py compares it with the real API server.
"""

import json
import re
from datetime import date, datetime
from functools import cache
from itertools import combinations, islice, product
from pathlib import Path

import yaml
from cel_expr_python import cel
from cel_expr_python.ext import ext_optional

from witnessbox.api.audit_record import AuditRecord
from witnessbox.api.change_approval import ChangeApproval
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_class import SandboxClass
from witnessbox.api.witness_run import WitnessRun

MODELS = {model.kind: model for model in (Sandbox, WitnessRun, SandboxClass, AuditRecord, ChangeApproval)}
CRDS = {
    kind: yaml.load((Path(__file__).parents[3] / f"crds/{model.plural}.yaml").read_text(), yaml.CSafeLoader)
    for kind, model in MODELS.items()
}
SCHEMAS = {kind: crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] for kind, crd in CRDS.items()}
ITEM, ENTRY = "[]", "{}"  # In a path: an item of a list, and a value of a map.

# Characters that Go and Python may class differently: spaces, line ends, controls, digits and letters beyond ASCII.
AWKWARD_CHARACTERS = "\u00a0\n \v\x00\x1c\x85\u2003\u2028\u3000\ufeff\u0663\u212a\U0001f600"
AWKWARD_NUMBERS = [
    0,
    -1,
    8.0,
    8.000000001,
    8.001,
    0.5,
    2**30 + 0.5,
    2**31,
    2**53,
    2**63 - 1,
    -(2**63),
    2**63,
    1e15,
    1e19,
]
# `admits` refuses these, as Kubernetes 1.34 does. Kubernetes 1.30 admits them in a spec, so they must be parsed too.
TIMES_OF_OLDER_SERVERS = ["2030-01-01T00:00:00+25:00", "2030-01-01T00:00:00+99:99"]
AWKWARD_TIMES = [
    *TIMES_OF_OLDER_SERVERS,
    *(f"2030-01-01T00:00:00{end}" for end in ("", "z", ",5Z", "x5Z", ".1234567891234Z", "ZTmore", "+23:59", "+0100")),
    *(f"2030-01-01T00:00:00{offset}" for offset in ("+24:00", "-24:60", "+00:60", ",5+24:00")),
    *("2030-01-01t00:00:00Z", "2030-01-01 00:00:00Z", "2030-02-30T00:00:00Z", "2030-06-30T23:59:60Z"),
    *("0000-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00", "9999-12-31T23:59:59-24:00", "2030-01-01", "0000-02-29"),
]
_PLAIN_VALUES = ["a", "A", "1s", "a" * 64, "https://a", "2030-01-01", "2030-01-01T00:00:00Z", 64, "64", True]
_TYPES = {"string": str, "boolean": bool, "array": list, "object": dict}
_CEL = cel.NewEnv(variables={"self": cel.Type.DYN}, extensions=[ext_optional.ExtOptional()])


def admits(schema, value):
    if not _has_type(schema, value) or value not in schema.get("enum", [value]):
        return False
    if isinstance(value, dict):
        is_valid = _admits_object(schema, value)
    elif isinstance(value, list):
        is_valid = _admits_list(schema, value)
    elif isinstance(value, str):
        is_valid = _admits_text(schema, value)
    else:
        is_valid = schema.get("minimum", value) <= value <= schema.get("maximum", value)
    return is_valid and all(_obeys(rule, schema, value) for rule in schema.get("x-kubernetes-validations", ()))


def fields(schema, path=()):
    """Yields the path and the schema of all that is inside, at any depth."""
    for step in (*schema.get("properties", ()), ITEM, ENTRY):
        if (inner := _child(schema, step)) and (path or step in ("spec", "status")):
            yield (*path, step), inner
            yield from fields(inner, (*path, step))


def fields_by_shape():
    """Groups the fields of all kinds that have the same constraints, as (schema, [(kind, path), ...])."""
    groups = {}
    for kind, root in SCHEMAS.items():
        for path, schema in fields(root):
            if "properties" not in schema:
                shape = json.dumps({**schema, "description": None}, sort_keys=True)
                groups.setdefault(shape, (schema, []))[1].append((kind, path))
    return list(groups.values())


def smallest_with(schema, path, value):
    """The smallest admitted value that has `value` at `path`, or None if there is none."""
    return next(_all_with(schema, path, value), None)


def _all_with(schema, path, value):
    """Yields them from the smallest on, as a rule further out may refuse the smallest of an inner object."""
    if not path:
        yield from [value] * admits(schema, value)
        return
    step = path[0]
    for inner in islice(_all_with(_child(schema, step), path[1:], value), 2):
        if step in (ITEM, ENTRY):
            candidates = [[inner] if step == ITEM else {"example.org/a": inner}]
        else:
            candidates = _completions(schema, {step: inner})
        yield from (each for each in candidates if admits(schema, each))


def plain_values(schema):
    """A few ordinary values that the schema admits."""
    if "properties" in schema:
        return [next(each for each in _completions(schema, {}) if admits(schema, each))]
    if "items" in schema:
        return [plain_values(schema["items"])[:1]]
    return [each for each in schema.get("enum", [*_PLAIN_VALUES, {}]) if admits(schema, each)]


def awkward_values(schema):
    """Values on and beyond the edges of what the schema admits."""
    plain = plain_values(schema)[0]
    values = [plain, *schema.get("enum", ())]
    if "items" in schema:
        values += [[], [None], *([plain[0]] * size for size in _around(schema.get("maxItems", 32)))]
    if "additionalProperties" in schema:
        entry = plain_values(schema["additionalProperties"])[0]
        values += [{key: entry} for key in ("", "a/\u00a0", "a/" * 200)]
        values += [{f"a/{n}": entry for n in range(size)} for size in _around(schema.get("maxProperties", 128))]
    if _has_type(schema, 1):
        edges = (schema[bound] + step for bound in ("minimum", "maximum") if bound in schema for step in (-1, 0, 1))
        values += [*AWKWARD_NUMBERS, *edges]
    if "date" in schema.get("format", ""):
        values += AWKWARD_TIMES
    if isinstance(plain, str):
        values += ["", plain[:-1], *(plain + character for character in AWKWARD_CHARACTERS)]
        sizes = _around(schema.get("maxLength", 2000))
        values += [plain.ljust(size, filler) for size in sizes for filler in (plain[-1], "\u00e9")]
    return values


def _around(bound):
    return bound, bound + 1


def _child(schema, step):
    keyword = {ITEM: "items", ENTRY: "additionalProperties"}.get(step)
    return schema.get(keyword) if keyword else schema["properties"][step]


def _completions(schema, given):
    """`given` with the required fields, and then with each optional field or two that a rule may ask for."""
    properties = schema["properties"]
    required = [name for name in schema.get("required", ()) if name not in given]
    optional = [name for name in properties if name not in (*given, *required)]
    for extra in (chosen for count in range(3) for chosen in combinations(optional, count)):
        names = [*required, *extra]
        for values in product(*(_choices(properties[name]) for name in names)):
            yield {**dict(zip(names, values, strict=True)), **given}


_CHOICES_BY_SCHEMA = {}


def _choices(schema):
    """One plain value, or all those of an enum, because rules depend on which of them is chosen."""
    if id(schema) not in _CHOICES_BY_SCHEMA:
        choices = schema.get("enum") or plain_values(schema)[:1]
        _CHOICES_BY_SCHEMA[id(schema)] = schema, choices  # Holding the schema keeps its id from being reused.
    return _CHOICES_BY_SCHEMA[id(schema)][1]


def _has_type(schema, value):
    is_number = type(value) in (int, float)
    is_integer = is_number and _is_integer(value)
    if schema.get("x-kubernetes-int-or-string"):
        return is_integer or isinstance(value, str)
    kind = schema["type"]
    return {"integer": is_integer, "number": is_number}[kind] if kind not in _TYPES else isinstance(value, _TYPES[kind])


def _is_integer(number):
    if isinstance(number, int):
        return -(2**63) <= number < 2**63
    return abs(number) < 2**53 and abs(number - round(number)) <= 2e-9 * abs(number)  # The API server's tolerance.


def _admits_object(schema, value):
    if schema.get("x-kubernetes-preserve-unknown-fields"):
        return True
    inner = {name: schema.get("properties", {}).get(name, schema.get("additionalProperties")) for name in value}
    return (
        len(value) <= schema.get("maxProperties", len(value))
        and all(name in value for name in schema.get("required", ()))
        and all(inner[name] and admits(inner[name], each) for name, each in value.items())
    )


def _admits_list(schema, value):
    return (
        schema.get("minItems", 0) <= len(value) <= schema.get("maxItems", len(value))
        and all(admits(schema["items"], each) for each in value)
        and all(
            len({each[key] for each in value}) == len(value) for key in schema.get("x-kubernetes-list-map-keys", ())
        )
    )


def _admits_text(schema, value):
    has_format = {"date": _is_date, "date-time": _is_date_time}.get(schema.get("format"), lambda _: True)
    return (
        schema.get("minLength", 0) <= len(value) <= schema.get("maxLength", len(value))
        # CEL's `matches` is RE2, which is also the syntax and the meaning of Go's regular expressions.
        and ("pattern" not in schema or _holds(f"self.matches({json.dumps(schema['pattern'])})", value))
        and has_format(value)
    )


def _is_date(text):
    """Go has a year 0, which is a leap year like 2000."""
    try:
        date.fromisoformat(re.sub("^0000", "2000", text))
    except ValueError:
        return False
    return bool(re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", text))


def _is_date_time(text):
    """The API server checks this format far less strictly than RFC 3339 asks."""
    day, clock, *_ = *text.lower().split("t"), ""
    pattern = "([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](.[0-9]+)?(z|[+-][0-9]{2}:[0-9]{2})"
    return _is_date(day) and bool(re.fullmatch(pattern, clock))


def _go_seconds(text):
    """A date-time as a rule sees it, to within a day or so. One that Go cannot parse stays text, and fails the rule."""
    match = re.fullmatch(r"(?!0000)(.{10}T.{8})([.,][0-9]+)?(Z|[+-]([01][0-9]|2[0-4]):([0-5][0-9]|60))", text)
    return int(datetime.fromisoformat(f"{match[1]}Z").timestamp()) if match else text


def _obeys(rule, schema, value):
    text = rule["rule"]
    if "oldSelf" in text and not rule.get("optionalOldSelf"):
        return True  # Such a rule is only for updates.
    if "timestamp(" in text:  # The CEL library takes no datetime from Python, so times are compared as seconds.
        times = {name for name, field in schema["properties"].items() if field.get("format") == "date-time"}
        value = {name: _go_seconds(each) if name in times else each for name, each in value.items()}
        text = re.sub(r"timestamp\(.*?\)", r"int(\g<0>)", text)
    return _holds(text.replace("oldSelf", "optional.none()"), value)


def _holds(expression, value):
    if isinstance(value, str):  # The CEL library cuts text at a NUL, so another control character stands in for it.
        value = value.replace("\x00", "\x01")
    return _compiled(expression).eval(data={"self": value}).value() is True


_compiled = cache(_CEL.compile)
