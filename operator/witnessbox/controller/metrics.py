"""The operator's metrics. No label names a single sandbox or host."""

from collections import Counter as Tally
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from prometheus_client import REGISTRY, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from witnessbox.api.change import ApprovalPhase
from witnessbox.api.owner import OWNER_KINDS
from witnessbox.api.status import Phase, StartReason
from witnessbox.api.witness_run import Verdict
from witnessbox.policy.lifecycle.conditions import ISOLATION_FAULTS
from witnessbox.serving.tenant_metrics import TenantCounter, TenantHistogram
from witnessbox.wire.messages.core import Action

_POD_SECONDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 1.5, 2, 3, 5, 10, 30, 60, 300)


def _counter(name: str, meaning: str, label: str, values: Iterable[str]) -> Counter:
    counter = Counter(name, meaning, [label])
    for value in values:
        counter.labels(value)  # A series that starts at 1 shows no increase.
    return counter


def _tenant_counter(name: str, meaning: str, label: str, values: Iterable[str]) -> TenantCounter:
    return TenantCounter(name, meaning, [label], [[value] for value in values])


RUNS = _tenant_counter("witnessbox_runs", "WitnessRuns that ended.", "verdict", set(Verdict) - {Verdict.TIMEOUT})
WITNESSES = _counter("witnessbox_witnesses", "Witnesses of the runs that ended.", "verdict", Verdict)
ISOLATION_FAILURES = _tenant_counter(
    "witnessbox_isolation_failures", "Sandboxes that were ended for lack of isolation.", "reason", ISOLATION_FAULTS
)
AUDIT_EVENTS = _tenant_counter(
    "witnessbox_audit_events", "Occurrences that were stored in AuditRecords.", "action", Action
)
APPROVALS = _counter(
    "witnessbox_approvals", "ChangeApprovals that ended.", "phase", set(ApprovalPhase) - {ApprovalPhase.APPLYING}
)
STARTS = _tenant_counter(
    "witnessbox_starts", "Sandboxes and WitnessRuns, by why they were warm or cold.", "reason", StartReason
)
AUDIT_DROPS = TenantCounter("witnessbox_audit_events_dropped", "Occurrences that a full record could only count.")
INCOMPLETE_RECORDS = TenantCounter("witnessbox_audit_records_incomplete", "Records that were closed with a gap.")
STORE_UP = Gauge("witnessbox_store_up", "1 while the store answers this operator.")
UNARCHIVED_RECORDS = Gauge("witnessbox_unarchived_records", "Closed records that wait to be signed and archived.")
OUTPUT_LOSSES = TenantCounter("witnessbox_output_not_stored", "Logs and artifacts that the store did not get whole.")
EVENT_LOSSES = TenantCounter("witnessbox_audit_events_not_stored", "Events of closed records that the store lacks.")
SNAPSHOTS = _tenant_counter("witnessbox_snapshots", "SandboxSnapshots that ended.", "result", ("saved", "failed"))
SUSPENSIONS = _tenant_counter(
    "witnessbox_suspensions", "Steps of suspensions.", "event", ("suspended", "refused", "resumed", "resume_failed")
)
RESTARTS = TenantCounter("witnessbox_sandbox_restarts", "Sandboxes that went on after their container was killed.")
CACHED_STEPS = _tenant_counter("witnessbox_cached_steps", "Setup steps with a cache.", "result", ("hit", "miss"))
LEADER = Gauge("witnessbox_leader", "1 in the operator that holds the Lease.")
OLDEST_TEARDOWN = Gauge("witnessbox_teardown_oldest_seconds", "How long the oldest unfinished teardown has taken.")
QUOTA_WAITS = TenantCounter("witnessbox_quota_waits", "Times that a sandbox began to wait for quota.")
STARTUP_SECONDS = TenantHistogram(
    "witnessbox_startup_duration_seconds", "From first sight to user code.", buckets=_POD_SECONDS
)
TEARDOWN_SECONDS = TenantHistogram(
    "witnessbox_teardown_duration_seconds", "From the end to the release.", buckets=_POD_SECONDS
)
RECONCILE_SECONDS = Histogram("witnessbox_reconcile_duration_seconds", "Time of one reconcile.")
QUEUE_DEPTH = Gauge("witnessbox_queue_depth", "Keys that wait for a worker.", ["queue"])
RECONCILE_ERRORS = Counter("witnessbox_reconcile_errors", "Reconciles that failed, and were retried.")


class Computed(Collector):
    """Gauges that are worked out at each scrape from what the watches hold, and so are right after a restart."""

    def __init__(self, compute: Callable[[], Iterable[Metric]]) -> None:
        self._compute = compute
        REGISTRY.register(self)

    def collect(self) -> Iterable[Metric]:
        return self._compute()


def watch_phases(phases: Callable[[], Iterable[tuple[str, str]]]) -> None:
    """Registers the gauge of resources. `phases` yields the kind and the phase of each."""

    def compute() -> Iterable[Metric]:
        tally, meaning = Tally(phases()), "Sandboxes and WitnessRuns that exist."
        gauge = GaugeMetricFamily("witnessbox_sandboxes", meaning, labels=["kind", "phase"])
        for kind in OWNER_KINDS:
            for phase in Phase:
                gauge.add_metric([kind.kind, phase], tally[kind.kind, phase])
        return [gauge]

    Computed(compute)


def watch_live(resources: Callable[[], Iterable[tuple[str, str, str]]]) -> None:
    """Registers the gauge of resources by tenant. `resources` yields the namespace, the kind and the phase of each."""

    def compute() -> Iterable[Metric]:
        meaning = "Sandboxes and WitnessRuns that have not ended."
        gauge = GaugeMetricFamily("witnessbox_tenant_sandboxes", meaning, labels=["tenant", "kind", "phase"])
        for (tenant, kind, phase), count in Tally(resources()).items():
            if phase in (Phase.PENDING, Phase.RUNNING):
                gauge.add_metric([tenant, kind, phase], count)
        return [gauge]

    Computed(compute)


def watch_suspended(namespaces: Callable[[], Iterable[str]]) -> None:
    """Registers the gauge of suspended Sandboxes. `namespaces` yields the namespace of each."""

    def compute() -> Iterable[Metric]:
        meaning = "Sandboxes whose files are in the store, and in no pod."
        gauge = GaugeMetricFamily("witnessbox_tenant_suspended_sandboxes", meaning, labels=["tenant"])
        for tenant, count in Tally(namespaces()).items():
            gauge.add_metric([tenant], count)
        return [gauge]

    Computed(compute)


def watch_teardowns(began: Callable[[], Iterable[tuple[str, datetime]]]) -> None:
    """Feeds the gauges of the oldest teardown. `began` yields the namespace and the start of each unfinished one."""

    def oldest() -> dict[str, float]:
        newest_first = sorted(began(), reverse=True)  # So the oldest of a namespace is the one that stays.
        return {tenant: (datetime.now(UTC) - start).total_seconds() for tenant, start in newest_first}

    def compute() -> Iterable[Metric]:
        meaning = "How long the oldest unfinished teardown has taken."
        gauge = GaugeMetricFamily("witnessbox_tenant_teardown_oldest_seconds", meaning, labels=["tenant"])
        for tenant, seconds in oldest().items():
            gauge.add_metric([tenant], seconds)
        return [gauge]

    OLDEST_TEARDOWN.set_function(lambda: max(oldest().values(), default=0))
    Computed(compute)
