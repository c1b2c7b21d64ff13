"""Turns the SDK's arguments, which are a spec's fields in snake case, into manifests. The API server checks them."""

import os
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, TypedDict

from pydantic.alias_generators import to_camel

from witnessbox.api.base import seconds
from witnessbox.api.names import API_VERSION
from witnessbox.api.patterns import DURATION
from witnessbox.api.short_forms import egress_rule, git_source
from witnessbox.client.errors import InputRefused
from witnessbox.kube.api import Manifest

Duration = str | float | timedelta  # Such as "30m", or seconds.
Fields = Mapping[str, Any]
LocalPath = str | os.PathLike[str]
Hosts = Sequence[str | Fields]

_SOURCES = ("files", "config_map", "persistent_volume_claim", "git", "upload")
_SHORT_FORMS = {"config_map": "name", "persistent_volume_claim": "claimName", "git": "url"}
_LISTS = (
    "volumes",
    "egress",
    "credentials",
    "allowed_commands",
    "writable_paths",
    "writable_image_paths",
    "command",
    "witnesses",
    "setup",
)


class CommonFields(TypedDict, total=False):
    """The arguments that both a Sandbox and a run take."""

    name: str | None
    labels: Mapping[str, str] | None
    sandbox_class_name: str | None
    from_snapshot: str | None
    image: str | None
    writable_image_paths: Sequence[str] | None
    working_dir: str | None
    env: Mapping[str, str] | Sequence[Fields] | None
    resources: Fields | None
    volumes: Sequence[Fields] | None
    egress: Hosts | None
    credentials: Sequence[str] | None
    allowed_commands: Sequence[str] | None
    files: Mapping[str, str] | None
    config_map: str | Fields | None
    persistent_volume_claim: str | Fields | None
    git: str | Fields | None
    upload: LocalPath | None
    writable_paths: Sequence[str] | None


class SandboxFields(CommonFields, total=False):
    command: Sequence[str] | None
    ttl: Duration | None
    allow_surface_expansion: bool | None
    idle_timeout: Duration | None
    snapshot_on_end: bool | Fields | None


class RunFields(CommonFields, total=False):
    witnesses: Sequence[Fields] | None
    capsules: str | Fields | None
    setup: Sequence[Fields] | None
    dod: Fields | None
    artifacts: Fields | None
    deferral: Fields | None
    replay_of: str | None
    dry_run: bool | None
    timeout: Duration | None
    ttl_after_finished: Duration | None


def sandbox_manifest(fields: SandboxFields) -> Manifest:
    given = _given(fields, SandboxFields)
    if isinstance(given.get("snapshot_on_end"), bool) and given.pop("snapshot_on_end"):
        given["snapshot_on_end"] = {}
    return _manifest("Sandbox", "sandbox-", given, _spec(given))


def run_manifest(fields: RunFields) -> Manifest:
    given = _given({"ttl_after_finished": "1h", **fields}, RunFields)
    if isinstance(given.get("capsules"), str):
        given["capsules"] = {"path": given["capsules"]}
    run_only = {key: given.pop(key) for key in [*given] if key not in CommonFields.__annotations__}
    return _manifest("WitnessRun", "run-", given, {**_spec(run_only), "sandbox": _spec(given)})


def spec_fields(**fields: Any) -> Manifest:
    return _spec(_given(fields, SandboxFields))


def in_seconds(duration: Duration) -> float:
    if isinstance(duration, str) and re.fullmatch(DURATION, duration):
        return seconds(duration)
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, str) or not 0 <= value < 10**9:
        raise InputRefused(f"{duration!r} is not a duration. Write one such as 90s, 30m or 2d.")
    return value


def as_text(duration: Duration) -> str:
    return duration if isinstance(duration, str) else f"{in_seconds(duration):.3f}".removesuffix(".000") + "s"


def _given(fields: Fields, known: type) -> dict[str, Any]:
    """Checks the arguments' names against the TypedDict `known`, and drops those that are None."""
    if unknown := fields.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected argument {min(unknown)!r}; there are: {', '.join(known.__annotations__)}")
    for name in (name for name in _LISTS if isinstance(fields.get(name), str)):
        raise InputRefused(f"{name} takes a list, such as {[fields[name]]!r}.")
    return {key: value for key, value in fields.items() if value is not None}


def _manifest(kind: str, prefix: str, given: Fields, spec: Manifest) -> Manifest:
    if given.get("name") == "":
        raise InputRefused("A name cannot be empty. Leave it out to have one made.")
    naming = {"name": given["name"]} if "name" in given else {"generateName": prefix}
    metadata = {**naming, "labels": dict(given.get("labels", {}))}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def _spec(given: Fields) -> Manifest:
    spec: Manifest = {}
    for key, value in given.items():
        if key in (*_SOURCES, "writable_paths"):
            spec.setdefault("workspace", {})[to_camel(key)] = _workspace_field(key, value)
        elif key == "env" and isinstance(value, Mapping):
            spec[key] = [{"name": name, "value": text} for name, text in value.items()]
        elif key not in ("name", "labels"):
            spec |= _in_camel_case({key: value})
    if "from_snapshot" in given and "upload" in given:
        raise InputRefused("The snapshot gives the files, so nothing can be uploaded. Copy files in after the start.")
    if "workspace" in spec and sum(key in given for key in _SOURCES) not in (
        (0, 1) if "from_snapshot" in given else (1,)
    ):
        raise InputRefused(f"A workspace has exactly one source: {', '.join(_SOURCES)}. For an empty one, files={{}}.")
    return spec


def _workspace_field(key: str, value: Any) -> Any:
    if key in ("files", "upload"):
        return dict(value) if key == "files" else {}
    if isinstance(value, str):
        return git_source(value) if key == "git" else {_SHORT_FORMS[key]: value}
    return _in_camel_case(value)


def _host(text: str) -> Manifest:
    try:
        return egress_rule(text)
    except ValueError as error:
        raise InputRefused(str(error)) from None


def _in_camel_case(value: Any, key: str = "") -> Any:
    if key in ("ttl", "timeout", "ttl_after_finished", "hold_for", "idle_timeout"):
        return as_text(value)
    if key == "requires":  # Its `egress` is a list of strings, which must not become rules.
        return value
    if isinstance(value, Mapping):
        pairs = ((name, each) for name, each in value.items() if each is not None)
        return {to_camel(name) if "_" in name else name: _in_camel_case(each, name) for name, each in pairs}
    if isinstance(value, list | tuple):
        return [_host(each) if key == "egress" and isinstance(each, str) else _in_camel_case(each) for each in value]
    return str(value) if key in ("cpu", "replay_by") else value
