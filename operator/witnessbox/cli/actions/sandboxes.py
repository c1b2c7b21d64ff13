"""Creates, lists, extends and deletes Sandboxes, and forwards ports to them."""

import re
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from typing import Any

from witnessbox import AsyncSandbox, ClusterError, InputRefused, OperatorUnavailable, WaitTimeout
from witnessbox.api.status import ConditionType
from witnessbox.cli.actions.cluster import bare_name, client_of, connected
from witnessbox.cli.exit_codes import ExitCode
from witnessbox.cli.options import KubeTarget
from witnessbox.cli.output.console import print_resource, say
from witnessbox.cli.output.tables import print_rows

_USUAL_DELETION = "10s"
_SLOW_DELETION = "60s"  # Long enough for Kubernetes to find that a node is down.


async def create(target: KubeTarget, fields: dict[str, Any], shape: str | None) -> int:
    async with client_of(target) as client:
        sandbox = await client.sandboxes.create(**fields)
    if isolated := sandbox.status.condition(ConditionType.ISOLATED):
        say(f"Isolation proven. {isolated.message}")
    if shape:
        print_resource(sandbox.manifest, shape)
    else:
        print(sandbox.name)
    return ExitCode.OK


async def show_all(target: KubeTarget, selector: str, shape: str | None) -> int:
    async with client_of(target) as client:
        sandboxes = await client.sandboxes.list(selector)
    if shape:
        print_resource({"apiVersion": "v1", "kind": "List", "items": [each.manifest for each in sandboxes]}, shape)
    elif sandboxes:
        print_rows(("NAME", "PHASE", "TIME LEFT", "REASON", "FROZEN CHANGE"), map(_row, sandboxes), spaced=False)
    else:
        say(f"There is no Sandbox in {client.namespace}. `witnessbox create` makes one.")
    return ExitCode.OK


async def delete(target: KubeTarget, names: list[str]) -> int:
    async with client_of(target) as client:
        sandboxes = [await client.sandboxes.connect(bare_name(name)) for name in names]
        for sandbox in sandboxes:  # All are deleted first, so that one that is stuck spares no other.
            await sandbox.delete()
        are_gone = [await _report_deletion(sandbox) for sandbox in sandboxes]
    return ExitCode.OK if all(are_gone) else ExitCode.CLUSTER


async def _report_deletion(sandbox: AsyncSandbox) -> bool:
    """Waits until the pod is gone and the record is closed, and returns whether that was seen."""
    try:
        try:
            await sandbox.delete(wait=_USUAL_DELETION)
        except WaitTimeout as delay:
            say(f"Waiting: {delay}")
            await sandbox.delete(wait=_SLOW_DELETION)
    except (ClusterError, WaitTimeout) as error:
        reason = "" if error.reason == type(error).__name__ else f"{error.reason}: "
        say(f"ERROR  {reason}{error}")
        return False
    kept = sandbox.manifest.get("status", {}).get("endSnapshot")
    print(f"Deleted {sandbox.name}." + (f" Its snapshot is {kept}." if kept else ""), flush=True)
    return True


async def extend(target: KubeTarget, name: str, by: str) -> int:
    async with connected(target, name) as sandbox:
        expires_at = await sandbox.extend(by)
    print(f"{sandbox.name} now expires at {expires_at:%Y-%m-%dT%H:%M:%SZ}, in {_time_left(expires_at)}.")
    return ExitCode.OK


async def forward(target: KubeTarget, name: str, ports: list[str], address: str) -> int:
    pairs = list(map(_port_pair, ports))
    async with connected(target, name) as sandbox, AsyncExitStack() as forwards:
        for local, remote in pairs:
            opened = await sandbox.port_forward(remote, local_port=local, address=address)
            await forwards.enter_async_context(opened)
            print(f"Forwarding from {opened.url.removeprefix('http://')} -> {remote}", flush=True)
        while not sandbox.status.ended:
            with suppress(OperatorUnavailable):  # Forwarded ports need no operator.
                await sandbox.wait()
    ready = sandbox.status.condition(ConditionType.READY)
    say(f"{sandbox.name} has ended. {ready.message if ready else ''}")
    return ExitCode.CLUSTER


def _port_pair(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(?:([0-9]{0,5}):)?([0-9]{1,5})", text)):
        raise InputRefused(f"{text!r} is not a port. Write 8000, or 9000:8000 for the local port 9000.")
    return int(found[2] if found[1] is None else found[1] or 0), int(found[2])


def _row(sandbox: AsyncSandbox) -> tuple[str, ...]:
    try:
        status = sandbox.status
    except ClusterError as error:
        say(f"WARNING  {error}")
        return sandbox.name, "", "", error.reason, ""
    ready = status.condition(ConditionType.READY)
    left = _time_left(status.expires_at) if status.expires_at and not status.ended else ""
    change = f"{status.change.files} file{'s' * (status.change.files != 1)}" if status.change else ""
    return sandbox.name, status.phase or "", left, ready.reason if ready else "", change


def _time_left(expires_at: datetime) -> str:
    minutes, seconds = divmod(max(round((expires_at - datetime.now(UTC)).total_seconds()), 0), 60)
    return f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{seconds:02}s"
