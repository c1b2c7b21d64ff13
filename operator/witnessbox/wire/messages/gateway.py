"""Audit events, which the supervisor and each gateway keep until the operator has stored them, and grants of egress."""

from dataclasses import field

from witnessbox.wire.messages.core import HINT, Action, Message, Rule
from witnessbox.wire.messages.proof import WatchReport
from witnessbox.wire.messages.struct import Struct


class Event(Struct):
    sequence: int
    timestamp: str
    action: Action
    reason: str
    host: str | None = None
    port: int | None = None
    protocol: str | None = None
    subject: str | None = None
    credential: str | None = field(default=None, metadata=HINT)
    method: str | None = field(default=None, metadata=HINT)
    rule: str | None = field(default=None, metadata=HINT)
    count: int = 1
    last_timestamp: str | None = None
    command_digest: str | None = field(default=None, metadata=HINT)
    command: str | None = field(default=None, metadata=HINT)


class Collect(Message):
    """Drop the stored events, and send the rest as a Batch. With `seal`, first stop all that causes events."""

    sandbox_id: str
    stored: dict[str, int]  # The last sequence that the source need not keep, by source.
    seal: bool = False
    # The last sequence that the operator has, by source. It may ask for those again if it loses them.
    received: dict[str, int] = field(default_factory=dict, metadata=HINT)
    is_audit_full: bool = field(default=False, metadata=HINT)  # While it is, a supervisor refuses clients' commands.


class Batch(Message):
    source: str  # Identifies the process that numbered the events. A restarted gateway is a new source.
    events: list[Event]
    sealed: bool  # No more events will follow.
    canary_bytes: int = 0
    watch: WatchReport | None = field(default=None, metadata=HINT)  # From a supervisor.
    has_more: bool = field(default=False, metadata=HINT)  # The rest did not fit into this message.


class AwaitEvents(Message):
    """Answered by Done when there is something that has not been collected, or the source has sealed itself."""

    sandbox_id: str


class Injection(Struct):
    """A credential that user code may use. It says where the gateway finds the value, and never holds that."""

    name: str
    placeholder: str
    source: str  # SECRET/KEY
    header: str
    rules: list[Rule]
    plain_rules: list[Rule]  # Those of `rules` that also hold without TLS.
    ca_bundle: str = ""


class Offer(Message):
    """What a gateway has for credentials and for rules on requests."""

    authorities: list[str]  # The certificates of the proxy's CAs, in PEM. A new sandbox is to trust the last.
    sources: list[str]  # Each SECRET/KEY that has a usable value.
    revision: int = 0  # The resourceVersion of the CAs' Secret, by which the Offer of a gateway that lags is known.


class AwaitOffer(Message):
    """Answered by the gateway's Offer as soon as that is not the known one, or else after `seconds`."""

    known: Offer | None
    seconds: float


class Grant(Message):
    """Serve this sandbox by these rules from now on. Answered by Done once tunnels that they forbid are closed.

    Only the gateway named by `source` accepts it. The operator adds that source to the sandbox's record first, so the
    record lists every gateway whose events it needs.
    """

    sandbox_id: str
    source: str
    namespace: str
    name: str
    address: str
    rules: dict[str, list[Rule]]  # By ProxyScope.
    private_ranges: list[str]
    # A gateway closes egress at the earliest deadline of all grants for a sandbox_id. 0 or less closes it for good.
    seconds_left: float
    pod_name: str = field(default="", metadata=HINT)  # To pass requests for the pod's own servers back to it.
    injections: list[Injection] = field(default_factory=list)  # For user code, whose rules they add to.
    proxy_ca: str = field(default="", metadata=HINT)  # The one of the Offer's authorities that user code trusts.


class Release(Message):
    """The seal has been stored, so the source may forget the sandbox."""

    sandbox_id: str
