"""The volumes of a sandbox pod, and which container sees each of them how."""

import posixpath
from dataclasses import dataclass, field
from typing import Any

from witnessbox.api.sandbox_spec import EnvVar, Workspace
from witnessbox.policy.planning.plan import Plan
from witnessbox.wire.shared import pod_layout
from witnessbox.wire.shared.pod_layout import flat_name

Manifest = dict[str, Any]


@dataclass
class Storage:
    volumes: dict[str, Manifest] = field(default_factory=dict)
    sandbox: list[Manifest] = field(default_factory=list)
    sidecar: list[Manifest] = field(default_factory=list)
    installer: list[Manifest] = field(default_factory=list)
    preparer: list[Manifest] = field(default_factory=list)

    def claim(self, claim_name: str, *, writable: bool = False) -> str:
        """One volume a claim: the kubelet hangs on a pod that lists the same claim twice."""
        for name, known in self.volumes.items():
            if known.get("persistentVolumeClaim", {}).get("claimName") == claim_name:
                return name
        source = {"claimName": claim_name, **({} if writable else {"readOnly": True})}
        self.volumes[name := f"claim-{len(self.volumes)}"] = {"persistentVolumeClaim": source}
        return name


def build_storage(plan: Plan) -> Storage:
    storage = Storage()
    _add_scratch(storage, plan)
    if plan.has_installer:
        storage.volumes["runtime"] = {"emptyDir": {"sizeLimit": str(pod_layout.RUNTIME_BYTES)}}
        storage.installer.append(_writable("runtime", pod_layout.RUNTIME_COPY))
        storage.sandbox.append(_read_only("runtime", pod_layout.RUNTIME))
        storage.preparer.append(_read_only("runtime", pod_layout.RUNTIME))
    if sources := [_env_source(index, variable) for index, variable in enumerate(plan.env) if variable.value_from]:
        storage.volumes["env"] = {"projected": {"sources": sources, "defaultMode": 0o444}}
        storage.sandbox.append(_read_only("env", pod_layout.ENV_FILES))
    if plan.has_work_volume:
        _add_work(storage, plan)
        _add_source(storage, plan, plan.workspace or Workspace())
    if plan.image_paths:
        _add_image_copies(storage, plan)
    if plan.has_baseline_volume:
        copies = plan.has_work_volume + bool(plan.image_paths)
        storage.volumes["baseline"] = _disk(plan, copies)
        storage.sidecar.append(_writable("baseline", pod_layout.BASELINE))
    if plan.has_prepare_hook:
        storage.sidecar += [each for each in storage.preparer if each not in storage.sidecar]
    storage.sandbox += [_read_only(storage.claim(claim), path) for path, claim in plan.claims_by_mount.items()]
    return storage


def _add_scratch(storage: Storage, plan: Plan) -> None:
    on_disk = pod_layout.TMP_FOLDERS if plan.frozen.tmp_on_disk else ()
    for folder in (each for each in (*pod_layout.TMP_FOLDERS, pod_layout.SHARED_MEMORY) if each not in on_disk):
        storage.volumes[flat_name(folder)] = {"emptyDir": {"medium": "Memory", "sizeLimit": str(plan.tmp_bytes)}}
        storage.sandbox.append(_writable(flat_name(folder), folder))
    storage.volumes["scratch"] = _disk(plan)
    if not plan.frozen.prepared:
        storage.sandbox.append(_writable("scratch", pod_layout.SCRATCH))
        return
    storage.preparer.append(_writable("scratch", pod_layout.SCRATCH_VOLUME))
    storage.sandbox += [_writable("scratch", path, flat_name(path)) for path in (pod_layout.SCRATCH, *on_disk)]
    storage.sandbox += [_read_only("scratch", path, flat_name(path)) for path in pod_layout.ACCOUNT_FILES]


def _add_work(storage: Storage, plan: Plan) -> None:
    storage.volumes["work"] = _disk(plan, copies=1)
    whole = _writable("work", pod_layout.WORK_VOLUME if plan.frozen.prepared else pod_layout.WORK)
    storage.sidecar.append(whole)
    storage.preparer.append(whole)
    tree = pod_layout.WORK_TREE if plan.frozen.prepared else ""
    if plan.writable_paths == ["."]:
        storage.sandbox.append(_writable("work", pod_layout.WORK, tree))
        return
    storage.sandbox.append(_read_only("work", pod_layout.WORK, tree))
    for path in plan.writable_paths:
        storage.sandbox.append(_writable("work", pod_layout.in_workspace(path), posixpath.join(tree, path)))


def _add_image_copies(storage: Storage, plan: Plan) -> None:
    storage.volumes["image"] = _disk(plan, copies=1)
    storage.sidecar.append(_writable("image", pod_layout.IMAGE_VOLUME))
    storage.preparer.append(_writable("image", pod_layout.IMAGE_VOLUME))
    storage.sandbox += [_writable("image", path, plan.copy_of(path)) for path in plan.image_paths]


def _add_source(storage: Storage, plan: Plan, workspace: Workspace) -> None:
    if plan.config_map:
        storage.volumes["source"] = {"configMap": {"name": plan.config_map.name, "defaultMode": 0o644}}
        storage.sidecar.append(_read_only("source", pod_layout.SOURCE))
    if plan.has_clone_volume:
        storage.volumes["source"] = _disk(plan)
        storage.sidecar.append(_writable("source", pod_layout.SOURCE))
    if workspace.git and workspace.git.secret_name:
        storage.volumes["credential"] = {"secret": {"secretName": workspace.git.secret_name, "defaultMode": 0o444}}
        storage.sidecar.append(_read_only("credential", pod_layout.GIT_CREDENTIAL))
    if workspace.persistent_volume_claim:
        claim = storage.claim(workspace.persistent_volume_claim.claim_name, writable=bool(plan.staged_paths))
        storage.sidecar.append((_writable if plan.staged_paths else _read_only)(claim, pod_layout.SOURCE))


def _env_source(index: int, variable: EnvVar) -> Manifest:
    """As a file, because the container's environment is the supervisor's too."""
    ((field_name, reference),) = variable.to_json()["valueFrom"].items()
    item = {"key": reference.pop("key"), "path": str(index)}
    return {field_name.removesuffix("KeyRef"): {**reference, "items": [item]}}


def _disk(plan: Plan, copies: int = 0) -> Manifest:
    """The supervisor holds user code to scratchSize, with a clear reason. The kubelet's slow limit stands behind it."""
    size = pod_layout.most_disk_bytes(plan.scratch_bytes) + copies * plan.scratch_bytes
    return {"emptyDir": {"sizeLimit": str(size)}}


def _writable(volume: str, path: str, sub_path: str = "") -> Manifest:
    return {"name": volume, "mountPath": path, **({"subPath": sub_path} if sub_path else {})}


def _read_only(volume: str, path: str, sub_path: str = "") -> Manifest:
    return {**_writable(volume, path, sub_path), "readOnly": True}
