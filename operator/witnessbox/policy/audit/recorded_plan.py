"""The plan as an AuditRecord keeps it: enough to recognise what ran, without code or the values of variables."""

import json
from typing import Any

from witnessbox.api.sandbox import Sandbox
from witnessbox.policy.digests import canonical, sha256
from witnessbox.policy.planning import credentials
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.wire.shared.pod_layout import SCRATCH, WORK

Manifest = dict[str, Any]

_MAX_COMMAND_LENGTH = 256


def recorded_plan(plan: Plan, image_digest: str | None) -> Manifest:
    owner, copy = plan.owner, plan.owner.status.workspace
    workspace = plan.workspace.to_json() if plan.workspace else None
    if workspace and "files" in workspace:
        workspace["files"] = len(workspace["files"])
    sandbox: Manifest = {
        "sandboxClassName": SpecView.of(owner).class_name,
        "runtimeClassName": plan.sandbox_class.runtime_class_name,
        "requiredGuards": [str(guard) for guard in plan.required_guards],
        "image": plan.frozen.image,
        "imageDigest": image_digest,
        "writableImagePaths": plan.image_paths,
        "workingDir": plan.working_dir if plan.working_dir != (WORK if workspace else SCRATCH) else None,
        "resources": plan.frozen.resources.to_json(),
        "env": [_replace_with_digests(variable.to_json()) for variable in plan.env],
        "workspace": workspace and {**workspace, **(copy.to_json() if copy else {})},
        "snapshot": _lineage(plan),
        "volumes": plan.claims_by_mount,
        "egress": [rule.to_json() for rule in plan.frozen.egress or ()],
        "credentials": plan.frozen.credentials,
    }
    sandbox = {key: value for key, value in sandbox.items() if value}
    if plan.sandbox_class.require_seccomp is False:
        sandbox["requireSeccomp"] = False
    if plan.frozen.allowed_commands is not None:
        sandbox["allowedCommands"] = plan.frozen.allowed_commands
    if isinstance(owner, Sandbox):
        work = _replace_with_digests({"command": plan.command}) if plan.command else {}
        work |= {"allowSurfaceExpansion": True} if owner.spec.allow_surface_expansion else {}
    else:
        work = without_values(owner.effective_spec.to_json())
        work.pop("sandbox", None)
    if used := credentials.all_of(plan):
        work["credentials"] = [each.model_copy(update={"ca_bundle": None}).to_json() for each in used]
    return {"sandbox": sandbox, **work}


def plan_digest(plan: Plan, image_digest: str | None) -> str:
    """The digest of the plan with the lists that are now in force, so that changing one of them voids an approval."""
    present = recorded_plan(plan, image_digest)
    status = plan.owner.status
    in_force: Manifest = {
        "egress": status.egress and [each.to_json() for each in status.egress],
        "allowedCommands": status.allowed_commands,
    }
    if status.credentials is not None:
        in_force["credentials"] = status.credentials
    return sha256(canonical({**present, "sandbox": {**present["sandbox"], **in_force}}))


def without_values(spec: Manifest) -> Manifest:
    """Edits a run's spec in place. Code, values of variables and long commands become digests, and files a count."""
    sandbox = spec.get("sandbox", {})
    variables = [each for holder in (sandbox, *spec.get("witnesses", ())) for each in holder.get("env", ())]
    for item in (*spec.get("setup", ()), *spec.get("witnesses", ()), *variables):
        _replace_with_digests(item)
    if "files" in (workspace := sandbox.get("workspace", {})):
        workspace["files"] = len(workspace["files"])
    return spec


def _lineage(plan: Plan) -> Manifest | None:
    if (snapshot := plan.frozen.snapshot) is None:
        return None
    origin = snapshot.origin.model_dump(
        by_alias=True, include={"sandbox_name", "sandbox_uid", "lineage"}, exclude_none=True
    )
    return {"name": snapshot.name, "digest": snapshot.digest, **origin}


def _replace_with_digests(fields: Manifest) -> Manifest:
    for key in ("value", "code"):
        if key in fields:
            fields[f"{key}Digest"] = sha256(fields.pop(key))
    if len(command := json.dumps(fields.get("command"))) > _MAX_COMMAND_LENGTH:
        fields["commandDigest"] = sha256(command)
        del fields["command"]
    return fields
