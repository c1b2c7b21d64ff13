"""Runs a Python module as a server in a plain pod of the lab's namespace, for sandboxes to reach."""

import inspect
import json
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from witnessbox.api.status import FrozenPlan
from witnessbox.checkup.conformance.idle_pod import idle_pod
from witnessbox.checkup.conformance.lab import Lab
from witnessbox.checkup.conformance.workloads import finish_run
from witnessbox.checkup.waiting import poll
from witnessbox.client.errors import ClusterError, error_for
from witnessbox.kube.api import ApiError
from witnessbox.kube.kinds import PODS


@dataclass(frozen=True)
class Server:
    address: str
    greeting: Any  # The JSON that it printed when it began to listen.

    @property
    def host(self) -> str:
        return f"[{self.address}]" if ":" in self.address else self.address


async def start_server(lab: Lab, name: str, program: ModuleType) -> Server:
    plan, pod, path = await lab.once(_plan), idle_pod(name=name), PODS.path(lab.namespace, name)
    spec = pod["spec"]
    del spec["schedulingGates"]
    address = {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    command = ["python3", "-c", inspect.getsource(program)]
    spec["containers"][0] |= {"image": plan.runner_image, "command": command, "env": [address]}
    spec["securityContext"]["runAsUser"] = plan.uid
    spec["terminationGracePeriodSeconds"] = 0
    await lab.create(PODS, pod)
    if not (log := await poll(lambda: _log(lab, path), bool, lab.timeout_seconds)):
        raise ClusterError(f"The pod of the scenarios' {name} server did not start. Check that plain pods can run.")
    pod = await poll(lambda: lab.admin.api.get(path), lambda found: found["status"].get("podIP"), lab.timeout_seconds)
    return Server(pod["status"]["podIP"], json.loads(log.splitlines()[0]))


async def _plan(lab: Lab) -> FrozenPlan:
    """A dry run shows which image has git and Python, and which uid the namespace admits."""
    planned = await finish_run(lab, {"witnesses": [{"name": "none", "command": ["true"]}], "dryRun": True})
    if planned.plan is None:
        ready = (planned.conditions or [])[-1]
        raise error_for(ready.message, ready.reason)
    return planned.plan


async def _log(lab: Lab, path: str) -> bytes:
    with suppress(ApiError):  # It has not started yet.
        return await lab.admin.api.read(f"{path}/log", [], {})
    return b""
