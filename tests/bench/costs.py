"""What sandboxes cost: memory, writes to the API server, and the operator's processor time."""

import time
from functools import partial

from bench import processor, workloads
from bench.figures import Figure
from e2e.support.harness import EXAMPLES, until
from e2e.support.pod_processes import processor_seconds
from e2e.support.pools import Pool, writes_for_a_warm_run

_IDLE_SECONDS = 75  # Past the operator's periodic look at everything.
_RUNS = 20


def idle(person, _rounds):
    tenant, cluster = person.tenant, person.tenant.cluster
    tenant.admin.request("DELETE", tenant.url("AuditRecord"))  # Or each run would also prune an earlier part's.
    with Pool.open(tenant) as pool:
        writes = [len(writes_for_a_warm_run(pool)) for _ in range(5)]
        workloads.clear(tenant, "WitnessRun")
        sandboxes = [person.client.sandboxes.create(upload=EXAMPLES, writable_paths=["."]) for _ in range(5)]
        for sandbox in sandboxes:
            sandbox.commands.run(["true"], check=True)
            until(lambda sandbox=sandbox: "EXECUTED" in [each.action for each in sandbox.events()], "its event")
        pool.edit(requiredGuards=["filesystem"])  # Without the guard `network`, a pod is not watched.
        unwatched = [tenant.reaches(tenant.sandbox(**pool.sandbox()), "Running") for _ in range(5)]
        pool.full()
        pods = [*(tenant.get("Pod", each.status.pod_name) for each in sandboxes), *map(tenant.pod_of, unwatched)]
        before, used = len(cluster.operator_writes()), list(map(processor_seconds, pods))
        time.sleep(_IDLE_SECONDS)
        percent = [
            100 * (processor_seconds(pod) - start) / _IDLE_SECONDS for pod, start in zip(pods, used, strict=True)
        ]
        idle_writes = cluster.operator_writes()[before:]
        memory = [_working_set(tenant, each.status.pod_name) for each in sandboxes]
    workloads.clear(tenant, "Sandbox")
    return [
        Figure("An idle sandbox, supervisor and sidecar", "MiB", memory, at_most=30),
        Figure(
            "The watch of an idle sandbox", "% of a core", percent[:5], percent[5:], at_most=0.1, is_difference=True
        ),
        Figure(f"An idle operator, in {_IDLE_SECONDS} s", "writes", [len(idle_writes)], at_most=0),
        Figure("One warm run, with the pool's refill", "writes", writes, at_most=12),
    ]


def processor_time(person, _rounds):
    tenant, operator = person.tenant, partial(processor.of_programs, processor.OPERATOR)

    def each_ms(work, clock):
        return [1000 * processor.used_by(work, clock) / _RUNS for _ in range(3)]

    def warm_runs():
        workloads.runs(tenant, pool, count=_RUNS)
        pool.full()

    job = each_ms(lambda: workloads.jobs(tenant, _RUNS), processor.of_machine)
    cold = each_ms(lambda: workloads.runs(tenant, count=_RUNS), operator)
    with Pool.open(tenant, size=_RUNS) as pool:
        pool.full()
        warm = each_ms(warm_runs, operator)
    return [
        Figure("The operator's processor time, a cold run", "ms", cold, job, at_most=0.10),
        Figure("The same, a warm run with its refill", "ms", warm, job),
    ]


def _working_set(tenant, pod_name):
    """As `kubectl top` counts it: all that is charged to the two containers, less the page cache that is not in use."""
    node = tenant.get("Pod", pod_name)["spec"]["nodeName"]
    summary = tenant.admin.request("GET", f"{tenant.server}/api/v1/nodes/{node}/proxy/stats/summary")
    (pod,) = (each for each in summary["pods"] if each["podRef"]["name"] == pod_name)
    assert len(pod["containers"]) == 2, pod
    return sum(each["memory"]["workingSetBytes"] for each in pod["containers"]) / 2**20
