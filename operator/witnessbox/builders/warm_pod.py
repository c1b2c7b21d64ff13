"""A pool's pod: as it waits, and as its one owner adopts it."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from witnessbox.api import names
from witnessbox.api.sandbox_class import SandboxClass
from witnessbox.builders.pod import Manifest, build_pod, deadline_seconds, owner_reference, pod_ownership
from witnessbox.policy.digests import sha256
from witnessbox.policy.planning import pod_metadata
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.wire.shared.pod_layout import Listener


def in_pod(plan: Plan, name: str, uid: int) -> Plan:
    return replace(plan, frozen=plan.frozen.model_copy(update={"warm_pod": name, "uid": uid}))


def shape_of(plan: Plan) -> str:
    """Returns a digest that is the same for plans whose pods differ only in name, uid, keys and deadline."""
    spec = _idle(build_pod(in_pod(plan, "any", 0), dict.fromkeys(Listener, ""), priority_class=""))
    metadata = pod_metadata.labels(plan.sandbox_class), pod_metadata.annotations(plan.sandbox_class)
    parts = [SpecView.of(plan.owner).class_name, plan.frozen.key_id, metadata, spec]
    return sha256(json.dumps(parts, sort_keys=True))[:32]


def build_warm_pod(
    plan: Plan,
    sandbox_class: SandboxClass,
    key_hashes: Mapping[Listener, str],
    priority_class: str,
    runner_pull_policy: str | None = None,
) -> Manifest:
    pod = build_pod(plan, key_hashes, priority_class, runner_pull_policy)
    metadata = pod["metadata"]
    metadata["labels"] |= {names.SANDBOX_LABEL: names.NOT_ADOPTED, names.POOL_LABEL: shape_of(plan)}
    metadata["ownerReferences"] = [owner_reference(sandbox_class)]
    metadata["annotations"] = pod_metadata.annotations(plan.sandbox_class)
    return {**pod, "spec": _idle(pod)}


def adoption_patch(plan: Plan, pod: Manifest) -> Manifest:
    """Returns a merge patch that fails if the pod has changed in any way since it was seen."""
    return {
        "metadata": {**pod_ownership(plan), "resourceVersion": pod["metadata"]["resourceVersion"]},
        "spec": {"activeDeadlineSeconds": deadline_after_waiting(plan, pod)},
    }


def deadline_after_waiting(plan: Plan, pod: Manifest) -> int:
    """Returns activeDeadlineSeconds with the time in the pool added, as the kubelet counts from the pod's start."""
    instance = plan.owner.status.instance
    wanted_at = instance.since if instance else plan.owner.metadata.creation_timestamp
    waited = wanted_at - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
    return deadline_seconds(plan) + max(math.ceil(waited.total_seconds()), 0)


def _idle(pod: Manifest) -> Manifest:
    """Returns the spec without its deadline, which can be added at adoption but could not be raised."""
    return {key: value for key, value in pod["spec"].items() if key != "activeDeadlineSeconds"}
