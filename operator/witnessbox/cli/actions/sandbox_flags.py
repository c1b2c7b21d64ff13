"""Turns the flags that `create` and `run` share into fields of a sandbox's spec."""

import os
import re
from typing import Any

from witnessbox import InputRefused


def resources(memory: str | None, cpu: str | None, disk: str | None, tmp: str | None) -> dict[str, str]:
    given = {"memory": memory, "cpu": cpu, "scratchSize": disk, "tmpSize": tmp}
    return {field: value for field, value in given.items() if value is not None}


def git_history(depth: int | None, tags: bool, refs: list[str] | None, submodules: bool) -> dict[str, Any]:
    given = {"depth": depth, "tags": tags or None, "refs": refs or None, "submodules": submodules or None}
    return {field: value for field, value in given.items() if value is not None}


def env_entries(assignments: list[str], from_secrets: list[str]) -> list[dict[str, Any]]:
    """Returns `env` for the values of -e and --env-secret."""
    values, references = variables(assignments), dict(map(_secret_reference, from_secrets))
    if twice := values.keys() & references.keys():
        raise InputRefused(f"-e and --env-secret both set {min(twice)}. Keep one.")
    return [
        *({"name": name, "value": value} for name, value in values.items()),
        *({"name": name, "valueFrom": {"secretKeyRef": reference}} for name, reference in references.items()),
    ]


def variables(assignments: list[str]) -> dict[str, str]:
    values = {}
    for assignment in assignments:
        name, has_value, value = assignment.partition("=")
        if not has_value and name not in os.environ:
            raise InputRefused(f"-e {name}: there is no such variable here. Write -e {name}=VALUE.")
        values[name] = value if has_value else os.environ[name]
        if re.search("[\ud800-\udfff]", values[name]):
            raise InputRefused(f"-e {name}: its value is not UTF-8 text. Pass it as base64.")
    return values


def _secret_reference(text: str) -> tuple[str, dict[str, str]]:
    # The text is not repeated, as someone may have given the secret itself.
    if not (found := re.fullmatch("([^=]+)=([^/]+)/([^/]+)", text)):
        raise InputRefused("--env-secret takes VARIABLE=SECRET/KEY, such as TOKEN=sandbox-github/token.")
    return found[1], {"name": found[2], "key": found[3]}
