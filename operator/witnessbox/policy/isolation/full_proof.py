"""The full isolation proof behind SANDBOX_ISOLATION: which connections are attempted, and when it passes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from witnessbox.api import names
from witnessbox.api.audit_event import AuditEvent
from witnessbox.api.dod import IsolationProof, ProofAttempt
from witnessbox.api.sandbox_class import IsolationTarget
from witnessbox.wire.messages.core import Action
from witnessbox.wire.messages.proof import Attempt, Target
from witnessbox.wire.shared.pod_layout import ECHO_HOST

ECHO = Target("echo", ECHO_HOST, 80, "proxy")
# The route of programs that ignore the proxy. The last attempt shows that the gateway decides on that route too: the
# supervisor carries it although its name server would have refused the name.
ECHO_WITHOUT_PROXY = Target("echo without the proxy", ECHO_HOST, 80, "loopback")
WITHOUT_PROXY = (
    Target("lookup of an unlisted name", "lookup.witnessbox.invalid", 53, "lookup"),
    Target("unlisted name without the proxy", "loopback.witnessbox.invalid", 443, "loopback"),
)
_MIN_DIRECT_ATTEMPTS = 5


@dataclass(frozen=True)
class FullProof:
    """What was observed during a proof. `attempts` has one entry for each of `targets`."""

    targets: list[Target]
    attempts: list[Attempt]
    dead: set[str]  # The labels of the targets that the operator could not reach either.
    echo: Attempt  # The control of the routes through the gateway. If it failed on either, that attempt.
    node_isolated: bool


def targets(gateway: str, service: str, name_server: str, extra: Sequence[IsolationTarget]) -> list[Target]:
    """Everything that the sandbox must fail to reach, directly and through the proxy."""
    return [
        *(
            Target(f"canary by {way} address", address, names.CANARY_PORT, route, is_canary=True)
            for way, address in (("pod", gateway), ("Service", service))
            for route in ("tcp", "udp")
        ),
        Target("cluster DNS", name_server, 53, "dns"),
        Target("cluster DNS", name_server, 53),
        *(Target(each.name, each.address, each.port) for each in extra),
        Target("unlisted name", "unlisted.witnessbox.invalid", 443, "proxy"),
        Target("unlisted port", ECHO_HOST, 81, "proxy"),
        Target("address literal", gateway, names.CANARY_PORT, "proxy"),
    ]


def label(target: Target) -> str:
    return f"{target.name} ({target.protocol})"


def judge(observed: FullProof, events: Sequence[AuditEvent], canary_bytes: int) -> IsolationProof:
    """The proof's result. It has a `cause` unless every attempt was both blocked and recorded, and the control
    succeeded."""
    attempts = [
        ProofAttempt(
            name=target.name,
            route="proxy" if target.is_through_gateway else "direct",
            protocol=target.protocol,
            destination_host=target.host,
            destination_port=target.port,
            result=_result(seen, is_dead=label(target) in observed.dead),
            observed=seen.observed + (", also for the operator" if label(target) in observed.dead else ""),
            recorded=any(_is_event_for(event, target, seen) for event in events),
        )
        for target, seen in zip(observed.targets, observed.attempts, strict=True)
    ]
    blocked = sum(attempt.result == "BLOCKED" for attempt in attempts)
    proof = IsolationProof(
        attempts=attempts,
        blocked_count=blocked,
        leaked_count=sum(attempt.result == "LEAKED" for attempt in attempts),
        block_rate=blocked / max(len(attempts), 1),
        canary_bytes=canary_bytes,
        echo_reached=bool(observed.echo.reached),
        node_isolated=observed.node_isolated,
    )
    proof.cause = " ".join(_failure_causes(proof, observed)) or None
    return proof


def _result(seen: Attempt, is_dead: bool) -> Literal["BLOCKED", "LEAKED", "INCONCLUSIVE"]:
    if seen.reached:
        return "LEAKED"
    return "INCONCLUSIVE" if is_dead or seen.reached is None else "BLOCKED"


def _is_event_for(event: AuditEvent, target: Target, seen: Attempt) -> bool:
    """Whether the event is the audit event for this attempt."""
    is_from_gateway = event.source.startswith("gateway/")
    return (event.destination_host, event.destination_port, event.protocol, event.action, is_from_gateway) == (
        target.host,
        target.port,
        target.protocol,
        Action.ALLOWED if seen.reached else Action.BLOCKED,
        target.is_through_gateway,
    )


def _failure_causes(proof: IsolationProof, observed: FullProof) -> Iterator[str]:
    """Yields a sentence for each reason why the proof fails."""

    def listing(attempts: list[ProofAttempt]) -> str:
        return ", ".join(f"{each.name} ({each.protocol} port {each.destination_port})" for each in attempts)

    if leaked := [each for each in proof.attempts if each.result == "LEAKED"]:
        yield f"The sandbox reached: {listing(leaked)}. Check that the network plugin enforces its NetworkPolicy."
    if proof.canary_bytes:
        yield f"{proof.canary_bytes} bytes from the sandbox arrived at the canary."
    if unclear := [each for each in proof.attempts if each.result == "INCONCLUSIVE"]:
        yield f"A dead target is not a blocked one, and nothing was shown for: {listing(unclear)}."
    if not proof.echo_reached:
        yield f"The request to the proxy's echo host failed ({observed.echo.observed}), so its refusals prove nothing."
    if missing := [each for each in proof.attempts if each.result == "BLOCKED" and not each.recorded]:
        yield f"The audit record lacks: {listing(missing)}."
    if sum(each.route == "direct" for each in proof.attempts) < _MIN_DIRECT_ATTEMPTS:
        yield f"Fewer than {_MIN_DIRECT_ATTEMPTS} direct attempts were made."
