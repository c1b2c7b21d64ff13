"""Records the proxy's decisions: in the metrics, and as audit events of the sandbox or, failing that, in the log."""

import asyncio
from collections import Counter

from witnessbox.gateway import metrics
from witnessbox.gateway.decisions import Decision
from witnessbox.gateway.sandbox_registry import SandboxEntry, SandboxRegistry
from witnessbox.serving.audit_log import print_event
from witnessbox.wire.shared.event_buffer import RequestFacts, timestamp

LINES_PER_SECOND = 10


class DecisionLog:
    def __init__(self, registry: SandboxRegistry) -> None:
        self._registry = registry
        self._unattributed = UnattributedLog(registry.source)

    def record(
        self,
        decision: Decision,
        peer: str,
        entry: SandboxEntry | None = None,
        host: str | None = None,
        port: int | None = None,
        subject: str | None = None,
        request: RequestFacts | None = None,
    ) -> None:
        """Adds an event for the authenticated sandbox `entry`, or else for the sandbox at the peer's address."""
        entry = entry or self._registry.find_by_address(peer)
        metrics.DECISIONS.inc(entry.namespace if entry else "", decision.action, decision)
        if entry and request and request.credential and decision is Decision.CREDENTIAL_USED:
            metrics.CREDENTIAL_USES.inc(entry.namespace, request.credential)
        if entry and not entry.events.sealed:
            entry.events.add(
                decision.action, decision.value, host=host, port=port, protocol="TCP", subject=subject, request=request
            )
        else:
            self._unattributed.add(decision, peer, host, port)

    def flush(self) -> None:
        self._unattributed.flush()


class UnattributedLog:
    """Logs denials that belong to no sandbox's record. Any pod can cause them, so the log is rate-limited."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._printed = 0
        self._suppressed: Counter[Decision] = Counter()

    def add(self, decision: Decision, peer: str, host: str | None, port: int | None) -> None:
        if self._printed >= LINES_PER_SECOND:
            self._suppressed[decision] += 1
            return
        if not self._printed:
            asyncio.get_running_loop().call_later(1, self.flush)
        self._printed += 1
        self._print(decision, destinationHost=host, destinationPort=port, peer=peer, count=1)

    def flush(self) -> None:
        for decision, count in self._suppressed.items():
            self._print(decision, count=count)
        self._suppressed.clear()
        self._printed = 0

    def _print(self, decision: Decision, **details: object) -> None:
        event = {"timestamp": timestamp(), "source": self._source, "action": decision.action, "reason": decision}
        known = {key: value for key, value in details.items() if value is not None}
        print_event({**event, "protocol": "TCP", **known}, None, None)
