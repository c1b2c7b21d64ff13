"""Checks a witness's `requires` against what the sandbox provides."""

import os
from collections.abc import Iterator, Mapping

from witnessbox.sandbox.process import executables
from witnessbox.wire.messages.core import Rule
from witnessbox.wire.messages.evidence import DEFERRAL_PHRASE, Requires
from witnessbox.wire.messages.job import Start
from witnessbox.wire.shared.host_patterns import covers


def deferral(requires: Requires, job: Start, env: Mapping[str, str], cwd: str, allowed: list[str] | None) -> str | None:
    """Return a deferral that lists the unmet requirements, or None if all are met. `allowed` is allowedCommands."""
    unmet = "; ".join(_unmet(requires, job, env, cwd, allowed))
    return f"{DEFERRAL_PHRASE} {unmet}" if unmet else None


def _unmet(
    requires: Requires, job: Start, env: Mapping[str, str], cwd: str, allowed: list[str] | None
) -> Iterator[str]:
    listed = {os.path.basename(entry.partition(" ")[0]) for entry in allowed or ()}
    for command in requires.commands:
        if "\0" in command or not executables.find(command, env["PATH"].split(":"), cwd):
            yield f"the command {command} is not installed"
        elif allowed is not None and os.path.basename(command) not in listed:
            yield f"the command {command} is not in allowedCommands"
    yield from (f"the variable {name} is not set" for name in requires.env if not env.get(name))
    yield from (
        f"egress to {each} is not allowed" for each in requires.egress if not _is_egress_allowed(each, job.egress)
    )
    yield from (f"the resource {name} is not provided" for name in requires.resources if name not in job.devices)
    yield from (
        f"the credential {name} is not provided" for name in requires.credentials if name not in job.credentials
    )


def _is_egress_allowed(destination: str, rules: list[Rule]) -> bool:
    """Return whether a rule allows "host:port". For a host without a port, a rule for any port is enough."""
    host, colon, port = destination.rpartition(":")
    if not (colon and port.isdecimal() and (":" not in host or host.endswith("]"))):
        host, port = destination, ""
    host = host.strip("[]").lower().removesuffix(".")
    return any(covers(rule.host, host) and (not port or port.lstrip("0") in map(str, rule.ports)) for rule in rules)
