"""The sandbox pod. A Sandbox and a WitnessRun get the same one."""

import json
import math
from collections.abc import Mapping
from typing import Any

from witnessbox.api import names
from witnessbox.api.owner import Owner
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_class import SandboxClass, Scheduling
from witnessbox.builders.volumes import build_storage
from witnessbox.policy.planning import pod_metadata
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.snapshots.manifest import LONGEST_COPY_SECONDS
from witnessbox.wire.shared import pod_layout
from witnessbox.wire.shared.pod_layout import Listener

Manifest = dict[str, Any]

_GRACE_SECONDS = 2  # With 0, the pod object goes while its code runs on.
_DEADLINE_SLACK_SECONDS = 60  # So that the supervisor ends the work first, as it can say why.
_LOW_PORTS = {"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}  # For the name server's port 53.
_IDLE = ["sh", "-c", "trap 'exit 143' TERM; sleep infinity & wait"]  # For a sidecar that is there only for its hook.
_LOCKED_DOWN = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}


def owner_reference(owner: Owner | SandboxClass) -> Manifest:
    metadata = owner.metadata
    return {"apiVersion": names.API_VERSION, "kind": owner.kind, "name": metadata.name, "uid": metadata.uid}


def ownership(owner: Owner) -> Manifest:
    """Returns the metadata that marks a child. It copies none of the owner's labels, or Argo CD would prune it."""
    return {
        "labels": {names.SANDBOX_LABEL: owner.metadata.uid},
        "annotations": {names.OWNER_ANNOTATION: f"{owner.kind}/{owner.metadata.name}"},
        "ownerReferences": [{**owner_reference(owner), "controller": True, "blockOwnerDeletion": True}],
    }


def pod_labels(plan: Plan) -> dict[str, str]:
    return pod_metadata.labels(plan.sandbox_class) | {names.SANDBOX_LABEL: plan.owner.metadata.uid}


def pod_ownership(plan: Plan) -> Manifest:
    """Returns the metadata that a pod has only once it has an owner."""
    owned = ownership(plan.owner)
    return {**owned, "annotations": pod_metadata.annotations_while_owned(plan.sandbox_class) | owned["annotations"]}


def deadline_seconds(plan: Plan) -> int:
    """Returns activeDeadlineSeconds. It is at the class's limit, because a ttl can be raised and this cannot."""
    is_saved = isinstance(plan.owner, Sandbox) and plan.owner.spec.snapshot_on_end is not None
    # Its snapshot may have to wait for those of others that end at the same time.
    return math.ceil(plan.longest_life) + _DEADLINE_SLACK_SECONDS + is_saved * 2 * LONGEST_COPY_SECONDS


def build_pod(
    plan: Plan, key_hashes: Mapping[Listener, str], priority_class: str, runner_pull_policy: str | None = None
) -> Manifest:
    storage, runner, sandbox_class = build_storage(plan), plan.frozen.runner_image, plan.sandbox_class
    resources = _resources(plan)

    def container(name: str, image: str, arguments: list[str], mounts: list[Manifest]) -> Manifest:
        pull_policy = {"imagePullPolicy": runner_pull_policy} if runner_pull_policy and image == runner else {}
        return _container(name, image, arguments, mounts, resources[name]) | pull_policy

    supervise = ["supervise", key_hashes[Listener.SUPERVISOR]]
    containers = [container(names.SANDBOX_CONTAINER, plan.frozen.image, supervise, storage.sandbox)]
    if plan.has_sidecar:
        serve = ["serve-workspace", key_hashes[Listener.WORKSPACE]]
        sidecar = container(names.WORKSPACE_CONTAINER, runner, serve, storage.sidecar)
        if not plan.needs_workspace_server:
            sidecar["command"] = _IDLE
        if plan.has_prepare_hook:
            # The kubelet starts containers in order, and waits for this hook before it creates the next one.
            sidecar["lifecycle"] = {"postStart": {"exec": {"command": [*pod_layout.LAUNCHER, *_prepare(plan)]}}}
        containers.insert(0 if plan.has_prepare_hook else 1, sidecar)
    init = [container(names.INSTALL_CONTAINER, runner, ["install"], storage.installer)] if plan.has_installer else []
    if plan.has_preparer:
        preparer = container(names.PREPARE_CONTAINER, plan.frozen.image, _prepare(plan), storage.preparer)
        init.append({**preparer, "terminationMessagePath": pod_layout.PREPARE_LOG})
    optional = {
        "initContainers": init,
        "runtimeClassName": sandbox_class.runtime_class_name,
        "imagePullSecrets": [secret.to_json() for secret in sandbox_class.image_pull_secrets or ()],
        **(sandbox_class.scheduling or Scheduling()).to_json(),
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _metadata(plan),
        "spec": {
            "containers": containers,
            "volumes": [{"name": name, **source} for name, source in storage.volumes.items()],
            "securityContext": _security_context(plan),
            # When memory runs out on cgroup v2, the whole container is killed. Only a restart reaches its files.
            "restartPolicy": "OnFailure",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            # Lookups fail at once and are recorded, instead of waiting for a server that the policy hides.
            "dnsPolicy": "None",
            "dnsConfig": _dns_config(plan),
            "priorityClassName": priority_class,
            "terminationGracePeriodSeconds": _GRACE_SECONDS,
            "activeDeadlineSeconds": deadline_seconds(plan),
            **{key: value for key, value in optional.items() if value},
        },
    }


def _prepare(plan: Plan) -> list[str]:
    order = {
        "work_folders": (plan.writable_paths or ["."]) if plan.has_work_volume else [],
        "image_copies": plan.image_copies,
        "max_bytes": plan.scratch_bytes,
    }
    return ["prepare", json.dumps(order).replace("$", r"\u0024")]  # The kubelet would expand $(NAME) in a path.


def _metadata(plan: Plan) -> Manifest:
    owner, owned = plan.owner.metadata, pod_ownership(plan)
    return {
        **owned,
        "name": plan.pod_name,
        "namespace": owner.namespace,
        "labels": pod_labels(plan),
        "annotations": pod_metadata.annotations(plan.sandbox_class) | owned["annotations"],
    }


def _dns_config(plan: Plan) -> Manifest:
    config: Manifest = {"nameservers": [pod_layout.NAME_SERVER]}
    if plan.sandbox_class.low_ports_sysctl is False:
        # Nothing may listen on port 53 then. Most resolvers see that at once, but musl's waits for its timeout.
        config["options"] = [{"name": "timeout", "value": "0"}]
    return config


def _security_context(plan: Plan) -> Manifest:
    # No fsGroup: the kubelet would change the ownership of every file in a PVC.
    seccomp, app_armor = plan.sandbox_class.seccomp_profile, plan.sandbox_class.app_armor_profile
    return {
        "runAsNonRoot": True,
        "runAsUser": plan.frozen.uid,
        "runAsGroup": plan.frozen.uid,
        **({} if plan.sandbox_class.low_ports_sysctl is False else {"sysctls": [_LOW_PORTS]}),
        "seccompProfile": seccomp.to_json() if seccomp else {"type": "RuntimeDefault"},
        **({"appArmorProfile": app_armor.to_json()} if app_armor else {}),
    }


def _container(name: str, image: str, arguments: list[str], mounts: list[Manifest], resources: Manifest) -> Manifest:
    pod_uid = {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.uid"}}
    return {
        "name": name,
        "image": image,
        "command": [*pod_layout.LAUNCHER, *arguments],
        "workingDir": "/",
        "env": [{"name": pod_layout.POD_UID_VARIABLE, "valueFrom": pod_uid}],
        "resources": resources,
        "securityContext": _LOCKED_DOWN,
        "volumeMounts": mounts,
        "terminationMessagePath": pod_layout.TERMINATION_LOG,
    }


def _resources(plan: Plan) -> dict[str, Manifest]:
    """Returns each container's requests and limits, by its name."""
    resources = plan.sizes.by_container()
    devices = {name: str(count) for name, count in (plan.sandbox_class.extended_resources or {}).items()}
    for amounts in resources[names.SANDBOX_CONTAINER].values():
        amounts.update(devices)
    return resources
