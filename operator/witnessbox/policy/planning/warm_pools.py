"""The plan for a warm pool's pods, and the explanations in status.start of why a start was warm or cold."""

from collections.abc import Sequence
from dataclasses import replace

from witnessbox.api.base import Metadata
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_class import Defaults, SandboxClass, WarmPool
from witnessbox.api.sandbox_spec import UploadSource, Workspace
from witnessbox.api.status import LimitRangeBound, PodStart, StartMode, StartReason
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.planning.freezing import freeze
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.planning.spec_view import SpecView

ANOTHER_IS_REFUSED = "Another pool of its class makes no pods."

# The kubelet copies these values when it starts a pod, so a warm pod could hold values that have changed since.
_COPIED_AT_START = ("env with valueFrom", "workspace.configMap", "workspace.git.secretName")


def template(
    sandbox_class: SandboxClass,
    pool: WarmPool,
    namespace: Metadata,
    runner_image: str,
    key_id: str,
    bounds: Sequence[LimitRangeBound] = (),
) -> Plan:
    """The plan for a pool's pods: that of a Sandbox that asks only for the pool's image and resources.

    Raises TerminalError if it cannot be pooled, or if a tenant could not ask for the same.
    """
    defaults = sandbox_class.spec.defaults or Defaults()
    if pool.writable_paths is not None:
        workspace = defaults.workspace or Workspace(upload=UploadSource())
        workspace = workspace.model_copy(update={"writable_paths": pool.writable_paths})
        defaults = defaults.model_copy(update={"workspace": workspace})
    spec = sandbox_class.spec.model_copy(update={"defaults": defaults})
    metadata = Metadata(name="warm", namespace=namespace.name, creation_timestamp=namespace.creation_timestamp)
    asked = {"sandboxClassName": sandbox_class.metadata.name, "image": pool.image, "resources": pool.resources}
    placeholder = Sandbox.model_validate({"metadata": metadata, "spec": asked})
    pooled_class = sandbox_class.model_copy(update={"spec": spec})
    frozen = freeze(placeholder, pooled_class, namespace.labels, runner_image, uid=0, bounds=bounds)
    frozen.key_id = key_id
    plan = Plan.of(placeholder, frozen)
    if copied := [name for name in _COPIED_AT_START if _pod_traits(plan)[name]]:
        message = f"The class's defaults have {copied[0]}, which would go stale in a pod that waits."
        raise TerminalError(Reason.INVALID_SPEC, f"{message} Take that out of defaults, or remove warmPools.")
    replace(plan.sizes, has_sidecar=True).check("defaults")  # Every warm pod has a sidecar.
    return plan


def adopted() -> PodStart:
    message = "It took a pod that its class's pool had started and proven."
    return PodStart(mode=StartMode.WARM, reason=StartReason.TAKEN_FROM_POOL, message=message)


def no_pool(plan: Plan) -> PodStart:
    name, namespace = SpecView.of(plan.owner).class_name, plan.owner.metadata.namespace
    return _cold(StartReason.NO_POOL, f'The class "{name}" has no warmPools entry for {namespace}.')


def empty(problem: str | None) -> PodStart:
    return _cold(
        StartReason.POOL_EMPTY,
        f"The pool had no pod ready. {problem or 'If that is usual, raise its size or maxSize.'}",
    )


def differs(plan: Plan, templates: list[Plan], refusal: str | None = None) -> PodStart:
    """Explains a cold start by how the plan differs from the most similar pool.

    `refusal` is why the class refuses another of its pools, which may be the one that was meant.
    """
    ours = _pod_traits(plan)
    differences = ([name for name, value in _pod_traits(each).items() if value != ours[name]] for each in templates)
    if fewest := min(differences, key=len):
        rest = f" {ANOTHER_IS_REFUSED} {refusal}" if refusal else ""
        return _cold(StartReason.POD_DIFFERS, f"Its pod differs from the pool's in: {', '.join(fewest)}.{rest}")
    return empty("Its pods are being replaced, after a change to the class, a LimitRange or the key.")


def _cold(reason: StartReason, message: str) -> PodStart:
    return PodStart(mode=StartMode.COLD, reason=reason, message=message)


def _pod_traits(plan: Plan) -> dict[str, object]:
    """The parts of a plan that shape its pod, by their names in messages. Whether a warm pod can be adopted is decided
    elsewhere, on its whole spec."""
    workspace = plan.workspace or Workspace()
    claim = workspace.persistent_volume_claim
    return {
        "image": plan.frozen.image,
        "writableImagePaths": list(map(plan.copy_of, plan.image_paths)),
        "resources": (plan.millicores, plan.memory_bytes, plan.tmp_bytes, plan.frozen.tmp_on_disk, plan.scratch_bytes),
        "env with valueFrom": [(index, each.value_from) for index, each in enumerate(plan.env) if each.value_from],
        "volumes": plan.claims_by_mount,
        "workspace.writablePaths": plan.writable_paths,
        "workspace.configMap": plan.config_map,
        "workspace.persistentVolumeClaim": claim and (claim, bool(plan.staged_paths)),
        "workspace.git.secretName": workspace.git and workspace.git.secret_name,
    }
