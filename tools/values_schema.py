"""The schema of the chart's values. A key has the type of its default unless it is listed here. Unknown keys fail."""

from pathlib import Path
from typing import Any

import yaml

from crd_schema import Schema, structural_schema
from witnessbox.api.patterns import DURATION, OBJECT_NAME
from witnessbox.api.sandbox_class import SandboxClass

_PRESERVES_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
_TYPES = {bool: "boolean", int: "integer", str: "string"}
_QUANTITIES = {"type": "object", "additionalProperties": {"type": ["string", "number"]}}
_TEXT_BY_NAME = {"type": "object", "additionalProperties": {"type": "string"}}
_OBJECTS = {"type": "array", "items": {"type": "object"}}
_NAME = {"type": "string", "pattern": OBJECT_NAME}
_DURATION = {"type": "string", "pattern": DURATION}
_SIZE = {"type": "string", "pattern": "^[1-9][0-9]{0,8}(k|M|G|T|Ki|Mi|Gi|Ti)$"}
_POSITIVE = {"type": "integer", "minimum": 1}


def _closed(**properties: Schema) -> Schema:
    """An object that has no keys but these."""
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _complete(**properties: Schema) -> Schema:
    """An object that has all of these keys, and no others."""
    return {**_closed(**properties), "required": list(properties)}


def _some(items: Schema) -> Schema:
    return {"type": "array", "minItems": 1, "items": items}


_TEXT = {"type": "string", "minLength": 1}
_SUBJECT = {
    **_closed(
        kind={"enum": ["User", "Group", "ServiceAccount"]}, name=_TEXT, namespace=_NAME, apiGroup={"type": "string"}
    ),
    "required": ["kind", "name"],
    "if": {"properties": {"kind": {"const": "ServiceAccount"}}},
    "then": {"required": ["namespace"]},
}
_BINDING = _complete(
    role={"enum": ["view", "edit", "approver", "check-admin"]},
    namespaces=_some({"anyOf": [_NAME, {"const": "*"}]}),
    subjects=_some(_SUBJECT),
)
_VARIABLE = {**_closed(name=_TEXT, value={"type": "string"}, valueFrom={"type": "object"}), "required": ["name"]}

# These apply to a key of this name at any depth.
_BY_KEY: dict[str, Schema] = {
    **dict.fromkeys(("proofTimeout", "imagePullTimeout", "idleTimeout", "retention", "interval"), _DURATION),
    **dict.fromkeys(("size", "emptyDirSize", "namespaceQuota", "namespaceBudget"), _SIZE),
    **dict.fromkeys(("tolerations", "topologySpreadConstraints"), _OBJECTS),
    **dict.fromkeys(("maxConnectionsPerSandbox", "maxRecordsPerNamespace", "maxProofAgeHours"), _POSITIVE),
    **{key: {"type": "object"} for key in ("affinity", "podSecurityContext", "securityContext")},
    "archiveRetention": _DURATION,
    "bindings": {"type": "array", "items": _BINDING},
    "clientSubjects": {"type": "array", "items": _SUBJECT},
    "digest": {"type": "string", "pattern": "^(sha256:[0-9a-f]{64})?$"},
    "extraEnv": {"type": "array", "items": _VARIABLE},
    "global": {"type": "object"},  # It is the parent chart's, and holds other charts' values too.
    "imagePullSecrets": {"type": "array", "items": _complete(name=_NAME)},
    "labels": _TEXT_BY_NAME,
    "logLevel": {"enum": ["debug", "info", "warning", "error"]},
    "maxConnections": {"type": "integer", "minimum": 0},
    "maxUnavailable": {"type": ["integer", "string"], "pattern": "^[0-9]+%$"},
    "namespaces": {"type": "array", "items": _NAME},
    "port": {"type": "integer", "minimum": 1024, "maximum": 65535},  # A lower one would need a capability.
    "pullPolicy": {"enum": ["", "Always", "IfNotPresent", "Never"]},
    "quota": _QUANTITIES,
    "replicas": {"type": "integer", "minimum": 0},
    "resources": _closed(requests=_QUANTITIES, limits=_QUANTITIES),
    "secretNames": {"type": "array", "items": _NAME},
    "serviceAccount": _closed(
        create={"type": "boolean"}, name={"anyOf": [_NAME, {"const": ""}]}, annotations=_TEXT_BY_NAME
    ),
    "socketBufferSize": {"type": "string", "pattern": "^[0-9]+(Ki|Mi)$"},
    "tag": {"type": ["string", "integer"]},
    "url": {"type": "string", "pattern": "^((s3|gs|az)://[^/@]+(/.*)?)?$"},
    "uidRange": {"type": "string", "pattern": "^[0-9]+/[0-9]+$"},
}


def values_schema(values: Path) -> Schema:
    schema = _of_default("", yaml.safe_load(values.read_text()))
    schema["properties"]["defaultClass"]["properties"]["spec"] = _of_crd(
        structural_schema(SandboxClass)["properties"]["spec"]
    )
    # A parent chart may use `enabled` as the condition of its dependency.
    schema["properties"]["enabled"] = {"type": "boolean"}
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema}


def _of_default(key: str, default: Any) -> Schema:
    """The schema of a key, inferred from its default value."""
    if key in _BY_KEY:
        return _BY_KEY[key]
    if isinstance(default, dict):
        return (
            _closed(**{name: _of_default(name, each) for name, each in default.items()}) if default else _TEXT_BY_NAME
        )
    if isinstance(default, list):
        return {"type": "array", "items": {"type": "string"}}
    return {"type": _TYPES[type(default)]}


def _of_crd(field: Schema) -> Schema:
    """Converts part of a CRD's schema to the JSON Schema that Helm reads. The API server checks what is left out."""
    schema = {key: field[key] for key in ("type", "enum", "pattern", "minimum", "maximum", "required") if key in field}
    if field.get("x-kubernetes-int-or-string"):
        schema["type"] = ["string", "integer"]
    if field.get("type") == "object" and not field.keys() & {"additionalProperties", _PRESERVES_UNKNOWN}:
        schema |= _closed(**{name: _of_crd(each) for name, each in field.get("properties", {}).items()})
    return schema | {key: _of_crd(field[key]) for key in ("items", "additionalProperties") if key in field}
