"""The plan: a spec with its class applied. `freezing` decides it once, and `Plan.of` rebuilds it from status."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from witnessbox.api.base import amount, seconds
from witnessbox.api.names import INSTALL_CONTAINER, PREPARE_CONTAINER
from witnessbox.api.owner import Owner
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_class import Defaults, Limits, SandboxClassSpec
from witnessbox.api.sandbox_spec import ConfigMapSource, EnvVar, Workspace
from witnessbox.api.status import FrozenPlan
from witnessbox.changes.paths import IMAGE_FILES
from witnessbox.policy.planning import inheritance, paths
from witnessbox.policy.planning.class_limits import DEFAULT_MAX_TTL
from witnessbox.policy.planning.limit_ranges import POD
from witnessbox.policy.planning.pod_sizes import PodSizes
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.policy.pod_name import pod_name
from witnessbox.wire.messages.core import Guard
from witnessbox.wire.shared.pod_layout import (
    RUNTIME_BYTES,
    SCRATCH,
    WORK,
    WORK_TREE,
    WORK_VOLUME,
    most_disk_bytes,
    without_nested,
)

_DEFAULT_SUSPENDED_FOR = "7d"
REQUIRED_GUARDS = (Guard.NETWORK, Guard.FILESYSTEM, Guard.PRIVILEGES, Guard.PROCESSES, Guard.SUPERVISOR)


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
        if frozen.snapshot:
            given = inheritance.with_image_of(request, frozen.snapshot.origin, defaults, frozen.runner_image).contents
            workspace = inheritance.workspace_of(given.workspace, frozen.snapshot.origin)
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
        return self._ttl_counts_from + timedelta(seconds=min(self.wanted_life, self.longest_life))

    @property
    def latest_end(self) -> datetime:
        """When it would expire with the longest ttl that its class allows."""
        return self._ttl_counts_from + timedelta(seconds=self.longest_life)

    @property
    def _ttl_counts_from(self) -> datetime:
        """The creation, moved on by the time for which the ttl has stood still or, while it does, can stand still."""
        owner, limits = self.owner, self.sandbox_class.limits or Limits()
        most = seconds(limits.suspended_for or _DEFAULT_SUSPENDED_FOR)
        so_far = (isinstance(owner, Sandbox) and owner.status.suspended_seconds) or 0
        return owner.metadata.creation_timestamp + timedelta(
            seconds=most if owner.status.suspension else min(so_far, most)
        )

    @property
    def pod_name(self) -> str:
        metadata, status = self.owner.metadata, self.owner.status
        ordinal = status.instance.ordinal if status.instance else 0
        return self.frozen.warm_pod or status.pod_name or pod_name(metadata.name, metadata.uid, ordinal)

    @property
    def inherits_files(self) -> bool:
        """Whether the files come from a snapshot or an earlier instance, and not from the workspace's source."""
        return bool(self.frozen.snapshot or self.owner.status.instance)

    @property
    def config_map(self) -> ConfigMapSource | None:
        """The ConfigMap that the workspace is copied from."""
        return self.workspace.config_map if self.workspace and not self.inherits_files else None

    @property
    def pushes(self) -> bool:
        """Whether approved changes are pushed to git."""
        return bool(self.staged_paths and self.workspace and self.workspace.git and self.workspace.git.push_branch)

    @property
    def work_in_sidecar(self) -> str:
        """Where the sidecar sees what user code sees as /work."""
        return f"{WORK_VOLUME}/{WORK_TREE}" if self.frozen.prepared else WORK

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
        is_mounted = self.config_map or workspace.persistent_volume_claim
        return bool(workspace.git or (self.frozen.warm_pod and not is_mounted))

    @property
    def has_baseline_volume(self) -> bool:
        has_writable = self.writable_paths or self.image_paths
        # For cached steps the workspace is hidden there, unless the work volume has a part that user code cannot see.
        may_hide = self.frozen.warm_pod or (self.workspace and SpecView.of(self.owner).cached_steps)
        has_staged = self.staged_paths or self.staged_image_copies
        return bool(has_staged or (self.frozen.warm_pod and has_writable) or (may_hide and not self.frozen.prepared))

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
