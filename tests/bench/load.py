"""More runs than the node can hold, and with a stand-in for the kubelet, as many as the operator can."""

from contextlib import ExitStack, closing, contextmanager
from functools import partial

from bench import processor, stand_in, workloads
from bench.figures import Figure, in_ms
from bench.memory import peak_of
from bench.traffic import Traffic, throughput
from e2e.support.harness import SYSTEM, Kube, Tenant, until
from e2e.support.pools import Pool
from e2e.support.servers import Server

LIVE = 2000
_LIVE_IN_A_NAMESPACE = 100  # Its quota.


def overload(person, _rounds):
    tenant, operator = person.tenant, Server(Kube(person.tenant.cluster, SYSTEM), "operator")
    (before,) = operator.pods()
    with Pool.open(tenant, size=4) as pool, Traffic.open([tenant], pool.name) as traffic:
        pool.full()
        peak = throughput(traffic.keep_busy(at_once=10, seconds=36))
        overloaded = throughput(traffic.poisson(2 * peak, seconds=60))
    restarts = [pod["status"]["containerStatuses"][0]["restartCount"] for pod in (*operator.pods(), before)]
    return [
        Figure("Throughput at twice the rate that the node holds", "runs/s", [overloaded], [peak], at_least=0.8),
        Figure("The Lease meanwhile", "times lost", [restarts[0] - restarts[1]], at_most=0),
    ]


def ceiling(person, _rounds):
    with _on_stand_in(person, namespaces=4) as (homes, class_name), Traffic.open(homes, class_name) as traffic:
        traffic.keep_busy(at_once=4, seconds=2)  # The first run of a namespace also makes its policy and its quota.
        before = processor.of_programs(processor.OPERATOR)
        sent = traffic.keep_busy(at_once=32, seconds=30)
        leader_seconds, peak = processor.of_programs(processor.OPERATOR) - before, throughput(sent)
        latencies = {
            percent: in_ms(each.verdict - each.sent for each in traffic.poisson(peak * percent / 100, seconds=20))
            for percent in (40, 80)
        }
    return [
        Figure("The ceiling of this machine", "runs/s", [peak]),
        Figure("The same, for each core that the leader uses", "runs/s", [len(sent) / leader_seconds], at_least=30),
        *(Figure(f"Time to the verdict, at {percent}% of it", "ms", each) for percent, each in latencies.items()),
    ]


def fleet(person, _rounds):
    system = Kube(person.tenant.cluster, SYSTEM)
    operator, gateway = Server(system, "operator"), Server(system, "gateway")
    for server in (operator, gateway):
        server.replace()  # So that the peak of its memory is from this work.
    with _on_stand_in(person, LIVE // _LIVE_IN_A_NAMESPACE) as (homes, class_name):
        for home in homes * _LIVE_IN_A_NAMESPACE:
            home.sandbox(sandboxClassName=class_name)
        running = ("witnessbox_sandboxes", "Sandbox", "Running")
        until(lambda: operator.metrics().get(running) == LIVE, "the sandboxes", seconds=900)
        idle = processor.share_of_a_core(partial(processor.of_programs, processor.OPERATOR), seconds=60)
        memory = {name: peak_of(server) for name, server in (("operator", operator), ("gateway", gateway))}
        for home in homes:
            workloads.clear(home, "Sandbox")
    return [
        *(Figure(f"The {name} with {LIVE:,} live sandboxes", "MiB", [each]) for name, each in memory.items()),
        Figure("The leader while they are idle", "% of a core", [100 * idle]),
    ]


@contextmanager
def _on_stand_in(person, namespaces):
    cluster = person.tenant.cluster
    with ExitStack() as stack:
        stack.enter_context(stand_in.running(cluster))
        placed = stack.enter_context(Pool.open(person.tenant, size=0, **stand_in.PLACEMENT))
        homes = [stack.enter_context(closing(Tenant(cluster))) for _ in range(namespaces)]
        yield homes, placed.name
    # Their removal would weigh on the next measurement.
    until(lambda: not any(home.admin.get("Namespace", home.namespace) for home in homes), "them to go", seconds=600)
