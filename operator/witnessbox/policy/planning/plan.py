"""The plan: a spec with its class applied. `freeze` decides it once, and `Plan.of` rebuilds it from status."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic.alias_generators import to_camel

from witnessbox.api.base import amount, seconds
from witnessbox.api.dod import ISOLATION_BUILTIN
from witnessbox.api.names import INSTALL_CONTAINER, PREPARE_CONTAINER
from witnessbox.api.owner import Owner
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox_class import Defaults, Limits, SandboxClass, SandboxClassSpec
from witnessbox.api.sandbox_spec import EnvVar, Resources, Workspace
from witnessbox.api.status import FrozenPlan, LimitRangeBound
from witnessbox.changes.paths import IMAGE_FILES
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.network import egress
from witnessbox.policy.planning import artifacts, paths, pod_metadata
from witnessbox.policy.planning.class_limits import DEFAULT_MAX_TTL, check_allowed, check_size
from witnessbox.policy.planning.limit_ranges import POD
from witnessbox.policy.planning.pod_sizes import PodSizes
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.policy.quoting import quoted
from witnessbox.wire.messages.core import Guard
from witnessbox.wire.shared.pod_layout import RUNTIME_BYTES, SCRATCH, WORK, most_disk_bytes, without_nested

_BUILT_IN = Resources(cpu="1", memory="512Mi", pids=256, tmp_size="64Mi", scratch_size="1Gi")
_MINIMUM = Resources(cpu="10m", memory="32Mi", pids=8, tmp_size="1Mi", scratch_size="1Mi")
_LARGEST_NUMBER = 2**53 - 1  # Canonical JSON, over which a record is digested, has no larger integer.
REQUIRED_GUARDS = (Guard.NETWORK, Guard.FILESYSTEM, Guard.PRIVILEGES, Guard.PROCESSES, Guard.SUPERVISOR)


def freeze(
    owner: Owner,
    sandbox_class: SandboxClass,
    namespace_labels: Mapping[str, str],
    runner_image: str,
    uid: int,
    bounds: Sequence[LimitRangeBound] = (),
    *,
    has_shared_quota: bool = False,
) -> FrozenPlan:
    """Applies the class to the owner's spec. Raises TerminalError for everything that can be refused without a pod."""
    request, defaults = SpecView.of(owner), sandbox_class.spec.defaults or Defaults()
    default_image = defaults.image or runner_image
    # The annotations count too, because kubectl apply keeps a copy of the spec in them.
    check_size({**(request.check.spec if request.check else owner.spec).to_json(), "": owner.metadata.annotations})
    _check_builtins(request)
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
        allowed_commands=request.allowed_commands(sandbox_class.spec),
        sandbox_class=sandbox_class.spec.model_copy(update={"warm_pools": pools or None}).to_json(),
    )
    _check_workspace(plan := Plan.of(owner, frozen), request)
    _check_image_paths(plan, request)
    if request.check:
        _check_beyond_tenants(plan, request)
    artifacts.planned(owner, plan.working_dir, plan.lasting_folders)
    plan.check_sizes()
    return frozen


@dataclass(frozen=True)
class Plan:
    """Everything that is needed to build and run an owner's pod, with the defaults filled in."""

    owner: Owner
    frozen: FrozenPlan
    sandbox_class: SandboxClassSpec
    command: list[str] | None
    env: list[EnvVar]
    workspace: Workspace | None
    writable_paths: list[str]
    image_paths: list[str]  # writableImagePaths
    working_dir: str
    claims_by_mount: dict[str, str]
    longest_life: float  # The class's limits.ttl, in seconds.
    wanted_life: float  # The spec's ttl or timeout, or its default, in seconds.

    @classmethod
    def of(cls, owner: Owner, frozen: FrozenPlan) -> "Plan":
        request, sandbox_class = SpecView.of(owner), SandboxClassSpec.model_validate(frozen.sandbox_class)
        given, defaults = request.contents, sandbox_class.defaults or Defaults()
        workspace = given.workspace or defaults.workspace
        writable = (workspace and workspace.writable_paths) or []
        volumes = (defaults.volumes if given.volumes is None else given.volumes) or []
        mounts = paths.volume_mounts([volume.mount_path for volume in volumes], f"{request.field}.volumes")
        claims = [volume.persistent_volume_claim.claim_name for volume in volumes]
        # A class's folders describe its own image, and would be wrong for another.
        of_image = defaults if frozen.image == (defaults.image or frozen.image) else Defaults()
        in_image = of_image.writable_image_paths if given.writable_image_paths is None else given.writable_image_paths
        start = WORK if workspace else SCRATCH
        longest = seconds((sandbox_class.limits or Limits()).ttl or DEFAULT_MAX_TTL)
        inherited = defaults if request.takes_ttl_and_command else Defaults()
        default_life = inherited.ttl or request.built_in_lifetime
        return cls(
            owner=owner,
            frozen=frozen,
            sandbox_class=sandbox_class,
            command=request.command or inherited.command,
            env=list({variable.name: variable for variable in [*(defaults.env or ()), *(given.env or ())]}.values()),
            workspace=workspace,
            writable_paths=paths.outermost(writable, f"{request.field}.workspace.writablePaths"),
            image_paths=paths.image_folders(in_image or [], f"{request.field}.writableImagePaths", mounts),
            working_dir=paths.working_dir(
                given.working_dir or of_image.working_dir, start, f"{request.field}.workingDir"
            ),
            claims_by_mount=dict(zip(mounts, claims, strict=True)),
            longest_life=longest,
            wanted_life=seconds(request.lifetime) if request.lifetime else min(seconds(default_life), longest),
        )

    @property
    def expires_at(self) -> datetime:
        # An edit can raise a live Sandbox's ttl past its class's limit. The ttl is then capped, and not refused.
        return self.owner.metadata.creation_timestamp + timedelta(seconds=min(self.wanted_life, self.longest_life))

    @property
    def required_guards(self) -> tuple[Guard, ...]:
        listed = self.sandbox_class.required_guards
        return REQUIRED_GUARDS if listed is None else tuple(listed)

    @property
    def staged_paths(self) -> list[str]:
        """The folders whose edits can become a change."""
        return self.writable_paths if SpecView.of(self.owner).stages_edits else []

    @property
    def image_copies(self) -> dict[str, str]:
        """The outermost of writableImagePaths, each with the path of its copy."""
        return {path: self.copy_of(path) for path in without_nested(self.image_paths)}

    def copy_of(self, image_path: str) -> str:
        """Returns where a path of the image lies in the volume of copies. A change names it in the same way."""
        return f"{IMAGE_FILES}{image_path}" if self.workspace else image_path[1:]

    @property
    def staged_image_copies(self) -> list[str]:
        return list(self.image_copies.values()) if SpecView.of(self.owner).stages_edits else []

    @property
    def lasting_folders(self) -> list[str]:
        """The folders whose files outlast a witness."""
        return [SCRATCH, *([WORK] if self.workspace else ()), *self.image_paths]

    @property
    def needs_filling(self) -> bool:
        """Whether the sidecar has a workspace to copy, or a baseline to save, before user code starts."""
        return bool(self.workspace or self.staged_image_copies)

    @property
    def has_work_volume(self) -> bool:
        return bool(self.workspace or self.frozen.warm_pod)

    @property
    def needs_workspace_server(self) -> bool:
        return self.has_work_volume or self.needs_filling

    @property
    def has_preparer(self) -> bool:
        """Whether an init container prepares the folders. Otherwise a hook of the sidecar does, which is quicker.

        The sidecar cannot see another image. It also adds to the pod's limits, which an init container does not.
        """
        is_bounded = self.frozen.shared_quota or any(each.type == POD for each in self.frozen.limit_ranges or ())
        needs_init = self.has_installer or self.image_paths or (is_bounded and not self.needs_workspace_server)
        return bool(self.frozen.prepared and needs_init)

    @property
    def has_prepare_hook(self) -> bool:
        return bool(self.frozen.prepared and not self.has_preparer)

    @property
    def has_sidecar(self) -> bool:
        return self.needs_workspace_server or self.has_prepare_hook

    @property
    def has_installer(self) -> bool:
        """Whether an init container copies the supervisor in, because the image lacks it."""
        return self.frozen.image != self.frozen.runner_image

    @property
    def has_clone_volume(self) -> bool:
        """A warm pod is ready for any workspace that needs no mount of its own, and so for a public repository."""
        workspace = self.workspace or Workspace()
        is_mounted = workspace.config_map or workspace.persistent_volume_claim
        return bool(workspace.git or (self.frozen.warm_pod and not is_mounted))

    @property
    def has_baseline_volume(self) -> bool:
        has_writable = self.writable_paths or self.image_paths
        return bool(self.staged_paths or self.staged_image_copies or (self.frozen.warm_pod and has_writable))

    @property
    def sizes(self) -> PodSizes:
        # Beside what user code writes, each copy, each baseline and a clone may fill scratchSize.
        copies = self.has_work_volume + bool(self.image_paths)
        shares = copies * (1 + self.has_baseline_volume) + self.has_clone_volume
        own_bytes = shares * self.scratch_bytes + self.has_installer * RUNTIME_BYTES
        return PodSizes(
            sandbox_class=self.sandbox_class,
            resources=self.frozen.resources,
            bounds=self.frozen.limit_ranges or (),
            has_sidecar=self.has_sidecar,
            init_containers=[INSTALL_CONTAINER] * self.has_installer + [PREPARE_CONTAINER] * self.has_preparer,
            disk_bytes=most_disk_bytes(self.scratch_bytes) + own_bytes,
        )

    def check_sizes(self) -> None:
        """Raises TerminalError if the pod's containers cannot be made to fit the plan's LimitRanges."""
        self.sizes.check(SpecView.of(self.owner).field)

    @property
    def millicores(self) -> int:
        return int(amount(self.frozen.resources.cpu or 0) * 1000)

    @property
    def memory_bytes(self) -> int:
        return int(amount(self.frozen.resources.memory or 0))

    @property
    def tmp_bytes(self) -> int:
        return int(amount(self.frozen.resources.tmp_size or 0))

    @property
    def scratch_bytes(self) -> int:
        return int(amount(self.frozen.resources.scratch_size or 0))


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
