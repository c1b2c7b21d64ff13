"""Applies a class to a spec, once, and refuses all that can be refused without a pod."""

from collections.abc import Mapping, Sequence

from pydantic.alias_generators import to_camel

from witnessbox.api.base import amount
from witnessbox.api.dod import ISOLATION_BUILTIN
from witnessbox.api.owner import Owner
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox_class import Defaults, Limits, SandboxClass, SandboxClassSpec
from witnessbox.api.sandbox_spec import Resources
from witnessbox.api.snapshot_origin import StartingSnapshot
from witnessbox.api.status import FrozenPlan, LimitRangeBound
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.network import egress
from witnessbox.policy.planning import artifacts, credentials, inheritance, paths, pod_metadata
from witnessbox.policy.planning.class_limits import check_allowed, check_size
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.policy.quoting import quoted
from witnessbox.wire.messages.gateway import Offer

_BUILT_IN = Resources(cpu="1", memory="512Mi", pids=256, tmp_size="64Mi", scratch_size="1Gi")
_MINIMUM = Resources(cpu="10m", memory="32Mi", pids=8, tmp_size="1Mi", scratch_size="1Mi")
_LARGEST_NUMBER = 2**53 - 1  # Canonical JSON, over which a record is digested, has no larger integer.


def freeze(
    owner: Owner,
    sandbox_class: SandboxClass,
    namespace_labels: Mapping[str, str],
    runner_image: str,
    uid: int,
    bounds: Sequence[LimitRangeBound] = (),
    *,
    has_shared_quota: bool = False,
    snapshot: StartingSnapshot | None = None,
    offer: Offer | None = None,
) -> FrozenPlan:
    """Applies the class to the owner's spec. Raises TerminalError for everything that can be refused without a pod."""
    request, defaults = SpecView.of(owner), sandbox_class.spec.defaults or Defaults()
    default_image = defaults.image or runner_image
    # The annotations count too, because kubectl apply keeps a copy of the spec in them.
    check_size({**(request.check.spec if request.check else owner.spec).to_json(), "": owner.metadata.annotations})
    _check_builtins(request)
    if snapshot:
        request = inheritance.with_image_of(request, snapshot.origin, defaults, runner_image)
    check_allowed(request, sandbox_class, namespace_labels, default_image)
    pod_metadata.check(sandbox_class.metadata.name, sandbox_class.spec)
    wanted = egress.rules_of(request.egress(defaults), f"{request.field}.egress")
    pools = [each for each in sandbox_class.spec.warm_pools or () if each.namespace == owner.metadata.namespace]
    is_prepared = _has_sub_path_mounts(sandbox_class.spec)
    has_tmp_size = any(each and each.tmp_size for each in (request.contents.resources, defaults.resources))
    frozen = FrozenPlan(
        image=request.contents.image or default_image,
        runner_image=runner_image,
        uid=uid,
        resources=_resources(request, sandbox_class.spec),
        prepared=is_prepared or None,
        tmp_on_disk=(is_prepared and not has_tmp_size) or None,
        shared_quota=has_shared_quota or None,
        limit_ranges=list(bounds) or None,
        egress=egress.open_hosts(egress.narrowed(request.egress(defaults), wanted)) or None,
        credentials=credentials.granted(request, sandbox_class.spec, offer) or None,
        allowed_commands=request.allowed_commands(sandbox_class.spec),
        snapshot=snapshot,
        source_bytes=(snapshot and snapshot.origin.source_bytes) or None,
        sandbox_class=sandbox_class.spec.model_copy(update={"warm_pools": pools or None}).to_json(),
    )
    _check_workspace(plan := Plan.of(owner, frozen), request)
    _check_image_paths(plan, request)
    _check_cached_steps(plan, request)
    credentials.check(plan)
    if snapshot:
        inheritance.check(request, snapshot.origin, plan.image_copies)
    if request.check:
        _check_beyond_tenants(plan, request)
    artifacts.planned(owner, plan.working_dir, plan.lasting_folders)
    plan.check_sizes()
    return frozen


def _resources(request: SpecView, sandbox_class: SandboxClassSpec) -> Resources:
    """Takes each resource from the spec, else from the class's defaults, else the built-in default or a lower
    ceiling."""
    defaults = (sandbox_class.defaults or Defaults()).resources
    ceilings = (sandbox_class.limits or Limits()).resources
    chosen = {}
    for name, built_in in _BUILT_IN:
        fallback = min(filter(None, (built_in, getattr(ceilings, name, None))), key=amount)
        choices = (getattr(request.contents.resources, name, None), getattr(defaults, name, None), fallback)
        chosen[name] = value = next(choice for choice in choices if choice is not None)
        field = f"{request.field}.resources.{to_camel(name)}"
        if amount(value) < amount(least := getattr(_MINIMUM, name)):
            raise TerminalError(Reason.INVALID_SPEC, f"{field}: {value} is too little. Ask for at least {least}.")
        if isinstance(value, int) and value > _LARGEST_NUMBER:
            raise TerminalError(Reason.INVALID_SPEC, f"{field}: {value} is more than any node has. Ask for less.")
    return Resources(**chosen)


def _has_sub_path_mounts(sandbox_class: SandboxClassSpec) -> bool:
    """A runtime with a kernel of its own may keep volumes inside its guest, out of the kubelet's sight."""
    wanted = sandbox_class.sub_path_mounts
    return sandbox_class.runtime_class_name is None if wanted is None else wanted


def _check_image_paths(plan: Plan, request: SpecView) -> None:
    if plan.image_paths and not plan.frozen.prepared:
        raise TerminalError(
            Reason.INVALID_SPEC,
            f'{request.field}.writableImagePaths: class "{request.class_name}" does not say that its runtime can mount '
            "them. Choose another class, or ask an administrator to set subPathMounts: true.",
        )


def _check_cached_steps(plan: Plan, request: SpecView) -> None:
    """A cached step may depend on nothing that its key does not cover."""
    unkeyed = {
        "fromSnapshot": request.from_snapshot,
        "volumes": plan.claims_by_mount,
        "valueFrom": any(variable.value_from for variable in plan.env),
    }
    for index, step in enumerate(request.setup):
        if step.cache is None:
            continue
        field, problem = f"spec.setup[{index}].cache", None
        for path in step.cache.files or ():
            paths.workspace_path(path, f"{field}.files")
        if index >= len(request.cached_steps):
            problem = "a step without cache comes before it, and has seen the whole workspace. Put cached steps first."
        elif step.background:
            problem = "a server cannot be cached, as only files are. Start it in a later step."
        elif beside := next((name for name, is_set in unkeyed.items() if is_set), None):
            problem = f"the run has {beside}, whose contents no key covers. Remove one of the two."
        elif step.cache.files and plan.workspace is None:
            problem = f"its files are read from a workspace. Set {request.field}.workspace."
        if problem:
            raise TerminalError(Reason.INVALID_SPEC, f"{field}: {problem}")


def _check_builtins(request: SpecView) -> None:
    for index, witness in enumerate(request.witnesses):
        if witness.builtin not in (None, ISOLATION_BUILTIN):
            raise TerminalError(
                Reason.INVALID_SPEC,
                f"spec.witnesses[{index}].builtin: there is no builtin {quoted(witness.builtin[:100])}. "
                f"The only one is {ISOLATION_BUILTIN}.",
            )


def _check_beyond_tenants(plan: Plan, request: SpecView) -> None:
    """A check's template cannot have inputs that tenants control, but its class's defaults could add some."""
    if plan.claims_by_mount or any(variable.value_from for variable in plan.env):
        raise TerminalError(
            Reason.INVALID_SPEC,
            f'The defaults of class "{request.class_name}" have volumes or valueFrom, which anyone with the edit role '
            "can change. Give the check another class, or override them in its template.",
        )


def _check_workspace(plan: Plan, request: SpecView) -> None:
    if plan.workspace and plan.workspace.git:
        # A URL in the spec has passed `check_allowed`, so only one from the class can fail here.
        egress.git_rule(plan.workspace.git, "the class's defaults.workspace.git.url")
    for name in (plan.workspace and plan.workspace.files) or ():
        paths.workspace_path(name, f"{request.field}.workspace.files")
    if request.capsules:
        paths.workspace_path(request.capsules.path, "spec.capsules.path")
        if plan.workspace is None:
            raise TerminalError(
                Reason.INVALID_SPEC, f"spec.capsules: they are read from a workspace. Set {request.field}.workspace."
            )
