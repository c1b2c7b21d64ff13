"""The operator with 100 live sandboxes and 10,000 finished runs, each with its record."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime

from bench import workloads
from bench.figures import Figure
from bench.memory import peak_of
from cluster import chart
from e2e.support.harness import SYSTEM, Kube, Tenant, condition, shell, until
from e2e.support.servers import Server

LIVE, FINISHED, NAMESPACES = 100, 10_000, 10
_RESTARTS = 3


def crowd(person, _rounds):
    tenant, cluster = person.tenant, person.tenant.cluster
    operator = Server(Kube(cluster, SYSTEM), "operator")
    with ExitStack() as stack:
        stack.enter_context(_keeping_records(cluster))
        run = tenant.retired(tenant.start_run(shell("echo hello")))
        record = tenant.record(run)
        homes = [stack.enter_context(closing(Tenant(cluster))) for _ in range(NAMESPACES)]
        for index in range(LIVE):
            homes[index % NAMESPACES].sandbox(sandboxClassName="default")
        until(lambda: _count(operator, "Sandbox", "Running") == LIVE, "the sandboxes", seconds=600)
        print(f"Copying {FINISHED:,} finished runs and their records, which takes some minutes", flush=True)
        with operator.stopped(), ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda home: _copy(run, record, home), homes))
        print("Restarting the operator", flush=True)
        restarts = [_restart(operator, tenant) for _ in range(_RESTARTS)]
    workloads.clear(tenant, "WitnessRun")
    working, knowing, memory = map(list, zip(*restarts, strict=True))
    return [
        Figure(f"The operator, {LIVE} live and {FINISHED:,} finished", "MiB", memory, at_most=150),
        Figure("The same, from a restart to new work done", "s", working, at_most=5),
        Figure("The same, to all of them counted in its metrics", "s", knowing),
    ]


@contextmanager
def _keeping_records(cluster):
    chart.install(cluster.images, f"--set=audit.maxRecordsPerNamespace={2 * FINISHED // NAMESPACES}")
    try:
        yield
    finally:
        chart.install(cluster.images)


def _copy(run, record, home):
    """Making so many for real would take hours."""
    closed_now = {"witnessbox.dev/closed-at": datetime.now(UTC).isoformat()}
    for index in range(FINISHED // NAMESPACES):
        copy = home.create("WitnessRun", f"finished-{index}", spec=run["spec"])
        home.patch(copy, {"status": run["status"]}, "/status")
        uid = copy["metadata"]["uid"]
        home.patch(copy, {"metadata": {"labels": {**run["metadata"]["labels"], "witnessbox.dev/retired": uid}}})
        marks = {
            "labels": {**record["metadata"]["labels"], "witnessbox.dev/sandbox": uid},
            "annotations": record["metadata"]["annotations"] | closed_now,
        }
        home.create("AuditRecord", f"finished-{index}", marks, spec=record["spec"], status=record["status"])


def _restart(operator, tenant):
    """From the request for a new pod, until its operator has taken a dry run to its end, and until it knows all."""
    deployment = operator.system.get("Deployment", "witnessbox-operator")
    with operator.stopped():
        run = tenant.start_run(shell("true"), dryRun=True)
        began = time.perf_counter()
        operator.system.patch(deployment, {"spec": {"replicas": 1}})
        assert condition(tenant.ended(run))["reason"] == "DryRun"
        working = time.perf_counter() - began
    until(lambda: _count(operator, "WitnessRun", "Succeeded") > FINISHED, "every finished run to be counted")
    until(lambda: _count(operator, "Sandbox", "Running") == LIVE, "every sandbox to be counted")
    knowing = time.perf_counter() - began
    workloads.runs(tenant)
    return working, knowing, peak_of(operator)


def _count(operator, kind, phase):
    return operator.metrics().get(("witnessbox_sandboxes", kind, phase), 0)
