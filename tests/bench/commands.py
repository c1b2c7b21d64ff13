"""What one more command costs, in an open sandbox and in a run."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench import processor, workloads
from bench.figures import Figure, in_ms
from e2e.support.harness import restricted_pod
from e2e.support.pools import Pool

WITNESSES = 200
BUSY_SANDBOXES, BUSY_RATE, BUSY_COMMANDS = 10, 3, 180
DIRECTLY = f"""
import subprocess, time
began = time.perf_counter()
for _ in range({WITNESSES}):
    subprocess.run(["true"], capture_output=True, check=True)
print((time.perf_counter() - began) / {WITNESSES})
"""


def commands(person, rounds):
    tenant = person.tenant
    plain = tenant.running_pod(restricted_pod(tenant.cluster.images.runner, ["sleep", "3600"]))["metadata"]["name"]
    with person.client.sandboxes.create() as sandbox:
        ours = [_time(lambda: sandbox.commands.run(["echo", "hello"]).stdout) for _ in range(10 * rounds + 1)]
        theirs = [_time(lambda: tenant.kubectl("exec", plain, "--", "echo", "hello").stdout) for _ in range(rounds + 1)]
    directly = [json.loads(tenant.kubectl("exec", plain, "--", "python3", "-c", DIRECTLY).stdout) for _ in range(5)]
    tenant.delete("Pod", plain)
    workloads.clear(tenant, "Sandbox")
    with Pool.open(tenant) as pool:
        further = [(run_of(pool, WITNESSES) - run_of(pool, 1)) / (WITNESSES - 1) for _ in range(5)]
    return [
        Figure("One command in an open sandbox", "ms", in_ms(ours[1:]), in_ms(theirs[1:]), at_most=0.04),
        Figure(f"Each further witness of {WITNESSES}", "ms", in_ms(further), in_ms(directly), 10, is_difference=True),
    ]


def busy_fleet(person, _rounds):
    """What the control plane spends on sandboxes that are in steady use. Its idle time is taken off."""
    control_plane = partial(processor.of_programs, *processor.CONTROL_PLANE)

    def use(sandbox):
        began = time.perf_counter()
        for number in range(BUSY_COMMANDS):
            time.sleep(max(0, began + number / BUSY_RATE - time.perf_counter()))
            sandbox.commands.run(["echo", str(number)], check=True)

    with ThreadPoolExecutor(BUSY_SANDBOXES) as threads:
        sandboxes = list(threads.map(lambda _: person.client.sandboxes.create(), range(BUSY_SANDBOXES)))
        time.sleep(5)  # Until their starts are no longer felt.
        idle = processor.share_of_a_core(control_plane, seconds=10) * BUSY_COMMANDS / BUSY_RATE
        used = processor.used_by(lambda: list(threads.map(use, sandboxes)), control_plane)
    workloads.clear(person.tenant, "Sandbox")
    for sandbox in sandboxes:
        assert person.tenant.record(sandbox.manifest)["spec"]["counts"]["EXECUTED"] == BUSY_COMMANDS
    each = (used - idle) / BUSY_SANDBOXES / BUSY_COMMANDS
    bare = [float(subprocess.check_output([sys.executable, "-c", DIRECTLY])) for _ in range(5)]
    return [Figure("The control plane's processor time, a command", "ms", in_ms([each]), in_ms(bare), at_most=3)]


def run_of(pool, count):
    pool.full()
    return workloads.runs(pool.tenant, pool, witnesses=[{"name": f"w{n}", "command": ["true"]} for n in range(count)])


def _time(greet):
    began = time.perf_counter()
    assert greet() == "hello\n"
    return time.perf_counter() - began
