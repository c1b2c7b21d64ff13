"""The SandboxClass resource, in which an administrator sets defaults and limits for tenants."""

from typing import Annotated, ClassVar, Literal

from pydantic import ConfigDict, Field, StringConstraints

from witnessbox.api.base import (
    ROUNDED,
    Duration,
    Metadata,
    Model,
    Name,
    ObjectName,
    Opaque,
    Path,
    Quantity,
    keyed_by,
    rules,
)
from witnessbox.api.credential import Credential
from witnessbox.api.patterns import ADDRESS, NAMESPACE
from witnessbox.api.sandbox_spec import (
    NEEDS_SOURCE,
    AllowedCommands,
    Egress,
    Image,
    Lifetime,
    Port,
    Resources,
    SandboxContents,
)
from witnessbox.wire.messages.core import Guard

LabelValue = Annotated[str, StringConstraints(max_length=63)]
Patterns = Annotated[list[Path], Field(max_length=100)]


class LabelRequirement(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                "In and NotIn need values; Exists and DoesNotExist take none",
            )
        )
    )

    key: Name
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label must relate to `values`."""
    values: list[LabelValue] | None = Field(None, max_length=256)
    """The values for In and NotIn. Leave it out for Exists and DoesNotExist."""


class LabelSelector(Model):
    match_labels: dict[str, LabelValue] | None = Field(None, max_length=64)
    """Labels that must all be present with these values."""
    match_expressions: list[LabelRequirement] | None = Field(None, max_length=64)
    """Requirements that must all hold."""


class Defaults(Lifetime, SandboxContents):
    """The fields of a Sandbox's spec for which a class can give a default."""

    model_config = ConfigDict(json_schema_extra=rules(NEEDS_SOURCE))


class Limits(Model):
    images: Patterns | None = None
    """Globs of the images that tenants may use, such as example.org/team/*. These images are trusted. Unset: only the
    default image."""
    resources: Resources | None = None
    """The most that a tenant may ask for. An unset field has no ceiling."""
    ttl: Duration | None = None
    """The longest ttl of a Sandbox, and the longest timeout and artifacts.holdFor of a run. Default: 24h."""
    suspended_for: Duration | None = None
    """For how long in all a Sandbox's ttl stands still while it is suspended. After that it runs on. Default: 7d."""
    secret_names: Patterns | None = None
    """Globs of the Secrets that env and a git workspace may read. Unset: none."""
    claim_names: Patterns | None = None
    """Globs of the PersistentVolumeClaims that a workspace or volume may read. Unset: none."""
    egress: Egress | None = None
    """The ceiling for the egress of sandboxes and setup steps, and for the hosts of git workspaces. Unset: none."""
    allowed_commands: AllowedCommands | None = None
    """The ceiling for allowedCommands. It also applies to a sandbox that has no list, if `defaults` has none either.
    Unset: any command."""
    private_ranges: list[Name] | None = Field(None, max_length=64)
    """Private CIDR ranges, such as 10.1.0.0/16, that an allowed host may resolve into. The cluster's own addresses
    count as private, even where they look public. Unset: only public addresses can be reached."""


class Approvers(Model):
    users: Patterns | None = None
    """Globs of the names of users who may approve."""
    groups: list[Name] | None = Field(None, max_length=64)
    """Names of groups whose members may approve."""
    allow_requester: bool | None = None
    """Lets a sandbox's requester approve its changes. Default: false, so another user must approve."""
    required_checks: list[ObjectName] | None = Field(None, max_length=8)
    """WitnessChecks of the sandbox's namespace that must pass on an approved change, before it is pushed. Their git URL
    must be the sandbox's. Default: none."""


class IsolationTarget(Model):
    name: str = Field(min_length=1, max_length=63)
    """The name of the attempt in the proof's result. Unique in the list."""
    address: str = Field(max_length=45, pattern=ADDRESS)
    """An IPv4 or lower-case IPv6 address. A name cannot be used, because a sandbox cannot look it up."""
    port: Port
    """A TCP port. The operator must be able to reach it, to show that the target is up."""


class Profile(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            ("has(self.localhostProfile) == (self.type == 'Localhost')", "localhostProfile goes with type Localhost")
        )
    )

    type: Literal["RuntimeDefault", "Localhost"]
    """RuntimeDefault for the container runtime's own profile, or Localhost for one that is installed on the nodes."""
    localhost_profile: Path | None = None
    """The installed profile, as in a pod's securityContext. Required with type Localhost, and refused otherwise."""


class Requests(Model):
    cpu: Quantity | None = None
    """Cores that the scheduler reserves. Default: 10m."""
    memory: Quantity | None = None
    """Memory that the scheduler reserves. Default: 64Mi."""
    ephemeral_storage: Quantity | None = None
    """Disk space that the scheduler reserves. If it is set, the pod also gets a limit that fits its volumes. Set it
    where a pod gets only what it requests, as on GKE Autopilot. Default: none."""


class HelperAmounts(Model):
    cpu: Quantity | None = None
    """Processor cores. A limit is at least 10m."""
    memory: Quantity | None = None
    """Memory. A limit is at least 32Mi."""


class HelperResources(Model):
    requests: HelperAmounts | None = None
    """What the scheduler reserves for each helper. Default: 5m and 16Mi."""
    limits: HelperAmounts | None = None
    """The most that each helper may use. Default: 1 core and 256Mi."""


class Scheduling(Model):
    node_selector: dict[str, LabelValue] | None = Field(None, max_length=64)
    """Labels that a node must have, as in a pod's spec."""
    tolerations: list[Opaque] | None = Field(None, max_length=64)
    """The taints that the pods tolerate, as in a pod's spec."""
    affinity: Opaque | None = None
    """Affinity rules, as in a pod's spec."""


class PullSecret(Model):
    name: ObjectName
    """Name of a Secret in each tenant's namespace."""


class WarmPool(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(("!has(self.maxSize) || self.maxSize >= self.size", "maxSize must be at least size"))
    )

    namespace: str = Field(max_length=63, pattern=NAMESPACE)
    """The namespace in which the pods wait. Only its Sandboxes and WitnessRuns can adopt them."""
    size: Annotated[int, Field(ge=0, le=1000), ROUNDED]
    """How many pods are kept waiting. With maxSize, this is the fewest."""
    max_size: Annotated[int, Field(ge=0, le=1000), ROUNDED] | None = None
    """The pool grows with demand, up to this many waiting pods. Default: it stays at its size."""
    scale_down_after: Duration | None = None
    """How long the pool stays grown after the demand has fallen. Anything under 10s counts as 10s. Default: 5m."""
    max_age: Duration | None = None
    """A pod of this age is never handed out, and is replaced. Anything under 30s counts as 30s. Default: 24h."""
    image: Image | None = None
    """The image of the sandboxes that this pool serves. The class's limits must allow it. Default: that of
    `defaults`."""
    resources: Resources | None = None
    """The resources of the sandboxes that this pool serves, within the class's limits. Default: those of `defaults`."""
    writable_paths: list[Path] | None = Field(None, max_length=32)
    """The workspace.writablePaths of the sandboxes that this pool serves. They are mounts, so they must be known when
    the pod is created. Default: those of `defaults`."""


class SandboxClassSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "!has(self.credentials) || has(self.namespaceSelector)",
                "whoever may use the class may use its credentials; set namespaceSelector, which is {} for everyone",
            )
        )
    )

    namespace_selector: LabelSelector | None = None
    """The namespaces that may use the class. Unset: all."""
    defaults: Defaults | None = None
    """Values for what a tenant leaves unset. env is merged by name and resources by field; any other field is used
    whole. command and ttl do not apply to a WitnessRun."""
    limits: Limits | None = None
    """The most that tenants may ask for. The class's own defaults may exceed these limits, except for ttl."""
    credentials: list[Credential] | None = Field(None, max_length=16, json_schema_extra=keyed_by("name"))
    """Secrets that the class's sandboxes can use, and cannot read. They need a namespaceSelector. Default: none."""
    required_guards: list[Guard] | None = Field(None, max_length=16)
    """Guards that must hold before user code starts. The others are only reported. Default: network, filesystem,
    privileges, processes and supervisor."""
    require_requester: bool | None = None
    """Refuses a Sandbox or WitnessRun that has no verified requester. Default: false."""
    record_command_lines: bool | None = None
    """Puts each command's whole line into its audit event. Arguments can hold secrets, and only those from a
    secretKeyRef are masked. Default: false, so an event has the program and the line's digest."""
    approvers: Approvers | None = None
    """Who may approve a change. If it lists no users and no groups, anyone whom RBAC lets create a ChangeApproval
    may."""
    isolation_targets: list[IsolationTarget] | None = Field(None, max_length=16, json_schema_extra=keyed_by("name"))
    """Further addresses that the full isolation proof must fail to reach. Default: none."""
    isolation_watch_interval: Duration | None = Field(
        None,
        json_schema_extra=rules(
            (
                "!self.contains('d') && duration(self) >= duration('1s') && duration(self) <= duration('5m')",
                "must be from 1s to 5m",
            )
        ),
    )
    """How often the supervisor tries the canary while user code runs, from 1s to 5m. Default: 3s. A pod is
    watched only if the class requires the guard `network`."""
    runtime_class_name: ObjectName | None = None
    """A RuntimeClass, such as gVisor or Kata, for pods that must not share the node's kernel. Unset: the cluster's
    default runtime."""
    seccomp_profile: Profile | None = None
    """The pod's seccomp profile. Default: RuntimeDefault."""
    require_seccomp: bool | None = None
    """Set it to false for a runtime that applies no seccomp profile, such as gVisor or Kata. The guard `privileges`
    then tests everything else, user code cannot make user namespaces, and results do not claim seccomp. Default:
    true."""
    low_ports_sysctl: bool | None = None
    """Set it to false where pods may have no sysctl, as in GKE Sandbox. Only programs that use the proxy then have
    egress, and DNS lookups may go unrecorded. Default: true, so pods set net.ipv4.ip_unprivileged_port_start to 0."""
    sub_path_mounts: bool | None = None
    """Whether the runtime can mount a part of an emptyDir that another container has filled. Without that, the uid has
    no name and does not own /scratch and /work, /tmp is held in memory, and writableImagePaths is refused. Default:
    true, unless the class has a runtimeClassName."""
    app_armor_profile: Profile | None = None
    """The pod's AppArmor profile. Unset: what the runtime applies. Leave it unset for nodes without AppArmor, which
    refuse any profile."""
    requests: Requests | None = None
    """What the scheduler reserves for user code. A request above the sandbox's limit is lowered to that limit."""
    helper_resources: HelperResources | None = None
    """Requests and limits of the helpers, which are the workspace sidecar and the init containers. They are adjusted
    to fit the namespace's LimitRanges."""
    pod_labels: dict[str, LabelValue] | None = Field(None, max_length=64)
    """Further labels of the pods. They cannot replace those that Witnessbox sets. Default: none."""
    pod_annotations: dict[str, Annotated[str, StringConstraints(max_length=4096)]] | None = Field(None, max_length=64)
    """Further annotations of the pods. They cannot replace those that Witnessbox needs, add a network, or choose a
    security profile. Default: none."""
    scheduling: Scheduling | None = None
    """Which nodes the pods may run on. Unset: any."""
    extended_resources: dict[str, Quantity] | None = Field(
        None,
        max_length=16,
        json_schema_extra=rules(("self.all(name, name.contains('/'))", "names have a domain, as in nvidia.com/gpu")),
    )
    """Devices that each sandbox gets, such as nvidia.com/gpu: 1. Each name must have a domain. Default: none."""
    image_pull_secrets: list[PullSecret] | None = Field(None, max_length=16)
    """Secrets with credentials for pulling the images. Default: none."""
    warm_pools: list[WarmPool] | None = Field(None, max_length=256)
    """Pools of pods that are kept started and proven. Default: none."""


class SandboxClass(Model):
    """Says which namespaces may run sandboxes, with what defaults and limits, and on what kind of pod."""

    kind: ClassVar[str] = "SandboxClass"
    plural: ClassVar[str] = "sandboxclasses"

    metadata: Metadata
    spec: SandboxClassSpec = Field(default_factory=SandboxClassSpec)
    """The defaults and limits. A change applies only to sandboxes that start afterwards."""
