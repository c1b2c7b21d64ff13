"""The work that is timed. Each function does it once, and returns its seconds."""

import json
import secrets
import time

from e2e.harness import condition, restricted_pod, until

TRIVIAL = ["python3", "-c", "pass"]


def job(tenant):
    template = {"spec": restricted_pod(tenant.cluster.images.runner, TRIVIAL)}
    seconds, _ = _time_until(tenant, "Job", {"template": template}, lambda job: condition(job, "Complete"))
    return seconds


def cold_run(tenant):
    spec = {"witnesses": [{"name": "trivial", "command": TRIVIAL}]}
    seconds, run = _time_until(tenant, "WitnessRun", spec, lambda run: run["status"].get("verdict"))
    assert run["status"]["verdict"] == "PASS", run["status"]
    assert set(run["status"]["guards"]["absent"]) <= {"node"}, run["status"]
    return seconds


def _time_until(tenant, kind, spec, is_done):
    """From before the create request until a watch shows the end. The clean-up is not timed."""
    name = f"bench-{secrets.token_hex(4)}"
    selector = {"watch": "1", "resourceVersion": "0", "fieldSelector": f"metadata.name={name}"}
    with tenant.http.get(tenant.url(kind), params=selector, stream=True, timeout=120) as watch:
        began = time.perf_counter()
        tenant.create(kind, name, spec=spec)
        states = (json.loads(line)["object"] for line in watch.iter_lines(chunk_size=None) if line)
        last = next(filter(is_done, states))
        seconds = time.perf_counter() - began
    tenant.delete(kind, name, propagationPolicy="Background")
    until(lambda: not tenant.list("Pod"), "the pod to go")
    return seconds, last
