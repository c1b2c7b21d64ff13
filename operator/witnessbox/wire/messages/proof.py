"""The operator's requests that test a pod's isolation, and their answers. Each request is idempotent."""

from dataclasses import field

from witnessbox.wire.messages.core import HINT, Guard, Message
from witnessbox.wire.messages.struct import Struct


class Confine(Message):
    """Apply these limits to user code, and report which guards hold. Answered by GuardReport."""

    uid: int
    pids: int
    scratch_bytes: int
    file_bytes: int
    writable_paths: list[str]
    address: str = ""
    waives_seccomp: bool = False  # The guard `privileges` does not need the runtime to apply a seccomp profile.
    image_paths: list[str] = field(default_factory=list)  # Writable copies of the image's folders.
    is_tmp_on_disk: bool = False
    # The runtime enforces these two. The supervisor only reports them.
    memory_bytes: int | None = field(default=None, metadata=HINT)
    millicores: int | None = field(default=None, metadata=HINT)


class Observation(Struct):
    guard: Guard
    breaches: list[str]


class GuardReport(Message):
    observations: list[Observation]
    kernel: str | None = None  # The release of the kernel, as user code sees it.
    has_name_server: bool | None = field(default=None, metadata=HINT)  # Egress without the proxy needs it.


class Target(Struct):
    name: str
    host: str
    port: int
    # tcp, udp or dns (a query over UDP) for a direct attempt. Otherwise proxy, lookup (at the pod's name server) or
    # loopback (as a program connects that ignores the proxy).
    route: str = "tcp"
    is_canary: bool = False

    @property
    def protocol(self) -> str:
        return "UDP" if self.route in ("udp", "dns", "lookup") else "TCP"

    @property
    def is_direct(self) -> bool:
        """Whether only the NetworkPolicy stands in its way."""
        return self.route in ("tcp", "udp", "dns")

    @property
    def is_through_gateway(self) -> bool:
        return self.route in ("proxy", "loopback")


class ProbeNetwork(Message):
    """Try both ports of one gateway pod, and the other targets meanwhile. Answered by NetworkReport."""

    address: str
    proxy_port: int
    canary_port: int
    others: list[Target] = field(default_factory=list)
    is_glance: bool = False  # A quick check: wait for the canary only until the proxy has answered twice.


class NetworkReport(Message):
    proxy_reached: bool
    canary_reached: bool
    others_reached: list[str] = field(default_factory=list)
    other_addresses: list[str] = field(default_factory=list, metadata=HINT)  # The gateway's, in a second family.
    unprobed: list[str] = field(default_factory=list, metadata=HINT)  # The pod's ways out that were not tried.


class TryTargets(Message):
    """Try to reach each target, for the full isolation proof. Answered by Tried."""

    sandbox_id: str
    proxy_url: str
    targets: list[Target]


class Attempt(Struct):
    reached: bool | None  # None if the attempt proved nothing, as when the proxy did not answer.
    observed: str


class Tried(Message):
    attempts: list[Attempt]


class Period(Struct):
    start: str
    end: str


class WatchReport(Struct):
    """When the supervisor saw the pod to be isolated, since user code was allowed to start."""

    interval: float
    periods: list[Period]
    lost_at: str | None = None
