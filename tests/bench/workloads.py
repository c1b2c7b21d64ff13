"""The work that is timed. Each function does it once, checks that it was done, and returns its seconds."""

import json
import secrets
import time

from e2e.support.harness import EXAMPLES, condition, restricted_pod, until
from e2e.support.pools import start_of

TRIVIAL = ["python3", "-c", "pass"]
DEMO = ("capsules", "--capsule", "llm.citation_required_v1", "--witness", "citations_cover_claims")


def jobs(tenant, count=1):
    template = {"spec": restricted_pod(tenant.cluster.images.runner, TRIVIAL)}
    return _time_until(tenant, "Job", {"template": template}, count, lambda job: condition(job, "Complete"))[0]


def runs(tenant, pool=None, count=1, witnesses=None):
    spec = {"witnesses": witnesses or [{"name": "trivial", "command": TRIVIAL}]}
    spec |= {"sandbox": pool.sandbox()} if pool else {}
    seconds, ended = _time_until(tenant, "WitnessRun", spec, count, has_verdict)
    for run in ended:
        check(run, "Warm" if pool and pool.size else "Cold")
    return seconds


def uploaded_run(person, folder=EXAMPLES, pool=None):
    name, fields = f"bench-{secrets.token_hex(4)}", {"sandbox_class_name": pool.name} if pool else {}

    def create():
        person.client.runs.create(name=name, witnesses=[{"name": "a", "command": TRIVIAL}], upload=folder, **fields)

    seconds, (run,) = _watch(person.tenant, "WitnessRun", {name: create}, has_verdict)
    check(run, "Warm" if pool else "Cold")
    return seconds


def first_output(person, pool):
    began = time.perf_counter()
    with person.client.sandboxes.create(sandbox_class_name=pool.name) as sandbox:
        output = sandbox.commands.run(["echo", "hello"]).stdout
        seconds = time.perf_counter() - began
        assert (output, sandbox.status.start.mode) == ("hello\n", "Warm"), sandbox.status
    clear(person.tenant, "Sandbox")
    return seconds


def command_line(person, pool):
    began = time.perf_counter()
    finished = person.cli("run", *DEMO, "--class", pool.name)
    seconds = time.perf_counter() - began
    assert finished.returncode == 0, finished.stderr
    check(person.tenant.list("WitnessRun")[0], "Warm")
    clear(person.tenant, "WitnessRun")
    return seconds


def has_verdict(run):
    return run["status"].get("verdict")


def check(run, mode):
    assert (run["status"]["verdict"], start_of(run)[0]) == ("PASS", mode), run["status"]
    assert run["status"]["guards"]["absent"] == [] or run["status"]["guards"]["absent"] == ["node"], run["status"]


def clear(tenant, kind):
    tenant.delete(kind, propagationPolicy="Background")
    others = "witnessbox.dev/sandbox!=warm"
    until(lambda: not (tenant.list(kind) or tenant.list("Pod", labelSelector=others)), "the pods to go", seconds=300)


def _time_until(tenant, kind, spec, count, is_done):
    names = [f"bench-{secrets.token_hex(4)}" for _ in range(count)]
    return _watch(
        tenant, kind, {name: lambda name=name: tenant.create(kind, name, spec=spec) for name in names}, is_done
    )


def _watch(tenant, kind, creators, is_done):
    """From before the first create request until a watch shows the last end. The clean-up is not timed."""
    version = tenant.request("GET", tenant.url(kind))["metadata"]["resourceVersion"]
    ended, params = {}, {"watch": "1", "resourceVersion": version}
    with tenant.http.get(tenant.url(kind), params=params, stream=True, timeout=300) as watch:
        tenant.list(kind)  # The watch has taken the open connection, and opening another is not the work.
        began = time.perf_counter()
        for create in creators.values():
            create()
        for line in filter(None, watch.iter_lines(chunk_size=None)):
            if is_done(state := json.loads(line)["object"]) and state["metadata"]["name"] in creators:
                ended[state["metadata"]["name"]] = state
            if len(ended) == len(creators):
                break
        seconds = time.perf_counter() - began
    assert len(ended) == len(creators), "the watch ended first"
    clear(tenant, kind)
    return seconds, list(ended.values())
