"""Turns the pydantic models into CustomResourceDefinitions with structural schemas."""

import re
from typing import Any

from pydantic import BaseModel

from field_bounds import describe_bounds
from witnessbox.api import names
from witnessbox.api.audit_record import AuditRecord
from witnessbox.api.change_approval import ChangeApproval
from witnessbox.api.patterns import DURATION, IN_WORDS
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_class import SandboxClass
from witnessbox.api.sandbox_snapshot import SandboxSnapshot
from witnessbox.api.store_token import ClusterStoreToken, StoreToken
from witnessbox.api.witness_check import WitnessCheck
from witnessbox.api.witness_run import WitnessRun

Schema = dict[str, Any]
Resource = type[
    Sandbox
    | SandboxSnapshot
    | WitnessRun
    | WitnessCheck
    | SandboxClass
    | AuditRecord
    | ChangeApproval
    | StoreToken
    | ClusterStoreToken
]

_RECONCILED = (Sandbox, SandboxSnapshot, WitnessRun, WitnessCheck, ChangeApproval)
_TOKENS = (StoreToken, ClusterStoreToken)
RESOURCES: tuple[Resource, ...] = (
    Sandbox,
    SandboxSnapshot,
    WitnessRun,
    WitnessCheck,
    SandboxClass,
    AuditRecord,
    ChangeApproval,
    *_TOKENS,
)

# The keywords and formats that tests/unit/api/test_admitted_is_parsed.py knows how to try.
_KEYWORDS = {
    *("type", "description", "properties", "required", "items", "additionalProperties", "enum", "format", "pattern"),
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "maxProperties"),
}
_FORMATS = ("int64", "date", "date-time")


def _column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Schema:
    return {"name": name, "type": kind, "jsonPath": path, **({"priority": 1} if wide else {})}


def _condition(kind: str, field: str) -> str:
    return f'.status.conditions[?(@.type=="{kind}")].{field}'


_AGE = _column("Age", ".metadata.creationTimestamp", "date")
_OWNER_COLUMNS = [
    _column("Isolated", _condition("Isolated", "status")),
    _column("Reason", _condition("Ready", "reason")),
    _AGE,
    _column("Start", ".status.start.mode", wide=True),
    _column("Pod", ".status.podName", wide=True),
    _column("Message", _condition("Ready", "message"), wide=True),
]
_PHASE = _column("Phase", ".status.phase")
_COLUMNS = {
    "Sandbox": [_PHASE, _column("Expires", ".status.expiresAt"), *_OWNER_COLUMNS],
    "SandboxSnapshot": [
        _column("Sandbox", ".spec.sandboxName"),
        _column("Ready", _condition("Ready", "status")),
        _column("Reason", _condition("Ready", "reason")),
        _column("Size", ".status.size", "integer"),
        _column("Expires", ".status.expiresAt"),
        _AGE,
        _column("Digest", ".status.digest", wide=True),
        _column("Message", _condition("Ready", "message"), wide=True),
    ],
    "WitnessRun": [_PHASE, _column("Verdict", ".status.verdict"), *_OWNER_COLUMNS],
    "WitnessCheck": [
        _column("Phase", ".spec.dod.phase"),
        _column("Criterion", ".spec.dod.criterion"),
        _column("Ready", _condition("Ready", "status")),
        _column("Reason", _condition("Ready", "reason")),
        _column("Passing", ".status.passing"),
        _column("Schedule", ".spec.schedule"),
        _AGE,
        _column("Digest", ".status.digest", wide=True),
        _column("Message", _condition("Ready", "message"), wide=True),
    ],
    "SandboxClass": [_column("Runtime", ".spec.runtimeClassName"), _column("Max TTL", ".spec.limits.ttl"), _AGE],
    "ChangeApproval": [
        _column("Sandbox", ".spec.sandboxName"),
        _column("Approver", ".spec.approver"),
        _PHASE,
        _column("Reason", _condition("Ready", "reason")),
        _AGE,
        _column("Change", ".spec.changeDigest", wide=True),
    ],
    **{each.kind: [_column("Expires", ".spec.expiresAt"), _AGE] for each in _TOKENS},
    "AuditRecord": [
        _column("Owner", ".spec.owner.name"),
        _column("End", ".spec.end.reason"),
        _column("Blocked", ".spec.counts.BLOCKED", "integer"),
        _column("Complete", ".spec.complete", "boolean"),
        _AGE,
        _column("Digest", ".status.digest", wide=True),
    ],
}
_SHORT_NAMES = {
    "Sandbox": "wbx",
    "SandboxSnapshot": "wsnap",
    "WitnessRun": "wrun",
    "WitnessCheck": "wchk",
    "SandboxClass": "wbxclass",
    "AuditRecord": "wrec",
    "ChangeApproval": "wapp",
}


def structural_schema(model: type[BaseModel]) -> Schema:
    """The model's schema in the form that a CRD needs, with the defaults that its rules rely on."""
    schema = model.model_json_schema(by_alias=True)
    definitions = schema.pop("$defs")
    root = _inline(schema, definitions)
    properties = root["properties"]
    properties["metadata"] = {"type": "object"}
    root["properties"] = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, **properties}
    root["required"] = [name for name in root["required"] if name != "metadata"]
    if not root["required"]:
        del root["required"]
        properties["spec"]["default"] = {}  # Otherwise, removing the whole spec would bypass its rules.
    if model is AuditRecord:
        properties["status"]["default"] = {}  # The rule on the digest reads status, so that must exist.
    elif "status" in properties:
        # Without this default, kstatus would report a new resource as ready.
        properties["status"]["default"] = {"observedGeneration": -1}
    return root


def definition(resource: Resource) -> Schema:
    """The CustomResourceDefinition of a resource."""
    schema = structural_schema(resource)
    if resource not in (AuditRecord, *_TOKENS):  # Users do not write those.
        describe_bounds(schema["properties"]["spec"])
    if resource in _RECONCILED:
        _explain_patterns(schema["properties"]["spec"], is_repeated=False)
    version = {
        "name": names.VERSION,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": _COLUMNS[resource.kind],
        **({"subresources": {"status": {}}} if resource in _RECONCILED else {}),
        "schema": {"openAPIV3Schema": schema},
    }
    # The tokens are in no category, as `kubectl get witnessbox` would fail for a user who may not read them.
    aliases = {"shortNames": [_SHORT_NAMES.get(resource.kind)], "categories": ["witnessbox"]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # Deleting a CRD deletes every resource of its kind.
        "metadata": {"name": f"{resource.plural}.{names.GROUP}", "annotations": {"helm.sh/resource-policy": "keep"}},
        "spec": {
            "group": names.GROUP,
            "scope": "Cluster" if resource in (SandboxClass, ClusterStoreToken) else "Namespaced",
            "names": {
                "kind": resource.kind,
                "plural": resource.plural,
                "singular": resource.kind.lower(),
                **({} if resource in _TOKENS else aliases),
            },
            "versions": [version],
        },
    }


def _explain_patterns(schema: Schema, is_repeated: bool) -> None:
    """Turns patterns into rules, whose errors are sentences.

    Rules in lists cost more than the API server allows. A rule on a quantity would refuse a whole number that is
    written as a float, as Helm writes large ones.
    """
    is_text = schema.get("type") == "string" and "maxLength" in schema and "format" not in schema
    if (pattern := schema.get("pattern")) and is_text and (not is_repeated or pattern == DURATION):
        rule = {"rule": f"self.matches(r'{schema.pop('pattern')}')", "message": f"must be {IN_WORDS[pattern]}"}
        schema["x-kubernetes-validations"] = [rule, *schema.get("x-kubernetes-validations", ())]
    for each in schema.get("properties", {}).values():
        _explain_patterns(each, is_repeated)
    for key in schema.keys() & {"items", "additionalProperties"}:
        _explain_patterns(schema[key], is_repeated=True)


def _inline(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    """Resolves references and drops the null from optional fields, because a structural schema allows neither."""
    own = {key: value for key, value in schema.items() if key not in ("title", "default", "$ref", "anyOf")}
    if "$ref" in schema:
        return _inline({**definitions[schema["$ref"].rpartition("/")[2]], **own}, definitions)
    if "anyOf" in schema:
        (choice,) = (option for option in schema["anyOf"] if option != {"type": "null"})
        return _inline({**choice, **own}, definitions)
    if "const" in own:
        own["enum"] = [own.pop("const")]
    if own.get("properties") == {}:
        del own["properties"]
    if "description" in own:
        own["description"] = " ".join(own["description"].split())
    if "properties" in own:
        own["properties"] = {name: _inline(each, definitions) for name, each in own["properties"].items()}
    for key in ("items", "additionalProperties"):
        if key in own:
            own[key] = _inline(own[key], definitions)
    if own.get("type") == "integer":
        own["format"] = "int64"
    _check_enforceable(own)
    return own


def _check_enforceable(schema: Schema) -> None:
    """Raises if the API server would check less than the model does, and so store what the model cannot read."""
    if dropped := sorted(key for key in schema.keys() - _KEYWORDS if not key.startswith("x-kubernetes-")):
        raise ValueError(f"The API server would not enforce {', '.join(dropped)}. Use a CEL rule, in: {schema}")
    if schema.get("format") not in (None, *_FORMATS):
        raise ValueError(f"Go and Python may disagree about the format {schema['format']}. Use a pattern.")
    if shorthand := re.search(r"\\[sSdDwWbB]", schema.get("pattern", "")):
        raise ValueError(f"{shorthand[0]} means ASCII to the API server and Unicode to pydantic. List the characters.")
