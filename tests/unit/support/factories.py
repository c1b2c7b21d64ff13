"""Resources as the API server would hand them over, written as in YAML."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from witnessbox.api.owner import Owner
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_class import SandboxClass
from witnessbox.api.status import LimitRangeBound
from witnessbox.api.witness_run import WitnessRun
from witnessbox.builders.pod import build_pod
from witnessbox.policy.planning.freezing import freeze
from witnessbox.policy.planning.limit_ranges import tightest_bounds
from witnessbox.policy.planning.plan import Plan
from witnessbox.wire.shared.pod_layout import Listener

NOW = datetime(2030, 1, 1, tzinfo=UTC)
RUNNER = "example.org/runner:1"
UID = 70_000
METADATA = {"name": "demo", "namespace": "team", "uid": "owner-uid", "generation": 3, "creationTimestamp": NOW}


def sandbox(**spec: Any) -> Sandbox:
    return Sandbox.model_validate({"metadata": METADATA, "spec": spec})


def witness_run(**spec: Any) -> WitnessRun:
    spec = spec if "capsules" in spec else {"witnesses": [{"name": "a", "command": ["true"]}], **spec}
    return WitnessRun.model_validate({"metadata": METADATA, "spec": spec})


def bounds_of(*items: dict[str, Any]) -> list[LimitRangeBound]:
    """The bounds of LimitRanges with one item each, named range-0 and so on. An item's type defaults to Container."""
    return tightest_bounds(
        {"metadata": {"name": f"range-{index}"}, "spec": {"limits": [{"type": "Container", **item}]}}
        for index, item in enumerate(items)
    )


def plan_of(
    owner: Owner, labels: dict[str, str] | None = None, bounds: Sequence[LimitRangeBound] = (), **class_spec: Any
) -> Plan:
    sandbox_class = SandboxClass.model_validate({"metadata": {**METADATA, "name": "default"}, "spec": class_spec})
    return Plan.of(owner, freeze(owner, sandbox_class, labels or {}, RUNNER, UID, bounds))


def pod_of(owner: Owner, **class_spec: Any) -> dict[str, Any]:
    hashes = {Listener.SUPERVISOR: "supervisor-hash", Listener.WORKSPACE: "workspace-hash"}
    return build_pod(plan_of(owner, **class_spec), hashes, "sandboxes")


def volume(path: str, claim: str = "sandbox-data") -> dict[str, Any]:
    return {"mountPath": path, "persistentVolumeClaim": {"claimName": claim}}


def secret_env(name: str, secret: str = "sandbox-token") -> dict[str, Any]:
    return {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": "token"}}}
