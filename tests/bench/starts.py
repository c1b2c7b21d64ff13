"""How long work takes from its create request, beside a plain Job."""

import os
import random
import statistics
import subprocess
import time
import timeit
from functools import partial

from bench import workloads
from bench.figures import Figure, in_ms
from e2e.support.harness import WITNESSBOX
from e2e.support.pools import Pool

AT_ONCE = 40
_ROUNDS_AT_ONCE = 3
_NO_PYTHON = [{"name": "trivial", "command": ["true"]}]


def starts(person, rounds):
    tenant = person.tenant
    own_image = Pool.open(tenant, size=0, defaults={"image": tenant.cluster.images.busybox})
    with Pool.open(tenant) as pool, _without_helper(tenant) as plain, own_image as other:
        targets = {
            "Cold run": (partial(workloads.runs, tenant), 0.40),
            "Cold run with an upload": (partial(workloads.uploaded_run, person), 0.55),
            "Cold run without the helper": (partial(workloads.runs, tenant, plain), None),
            "Cold run in another image": (partial(workloads.runs, tenant, other, witnesses=_NO_PYTHON), None),
            "Warm run": (partial(workloads.runs, tenant, pool), 0.035),
            "Warm Sandbox, to first output": (partial(workloads.first_output, person, pool), 0.025),
            "`witnessbox run`, warm": (partial(workloads.command_line, person, pool), 0.22),
        }
        works = {"Job": partial(workloads.jobs, tenant), **{title: work for title, (work, _) in targets.items()}}
        times = {title: [] for title in works}
        for pause in _pauses(rounds):
            for title, work in works.items():
                pool.full()
                time.sleep(pause)
                times[title].append(work())
    # The first use of a namespace, an image or a client is not typical.
    job = in_ms(times["Job"][1:])
    return [Figure(title, "ms", in_ms(times[title][1:]), job, at_most=most) for title, (_, most) in targets.items()]


def burst(person, rounds):
    tenant, usual, plainer, jobs = person.tenant, [], [], []
    with _without_helper(tenant) as plain:
        for _ in range(min(rounds, _ROUNDS_AT_ONCE)):
            usual.append(workloads.runs(tenant, count=AT_ONCE))
            jobs.append(workloads.jobs(tenant, AT_ONCE))
            plainer.append(workloads.runs(tenant, plain, AT_ONCE))
    return [
        Figure(f"{AT_ONCE} cold runs at once", "s", usual, jobs, at_most=1.2),
        Figure("The same without the helper", "s", plainer, jobs),
    ]


def help_and_completion(_person, rounds):
    def median_ms(*words, **variables):
        run = partial(subprocess.run, [WITNESSBOX, *words], env=os.environ | variables, capture_output=True, check=True)
        return [1000 * statistics.median(timeit.repeat(run, number=1, repeat=rounds))]

    completing = {"_WITNESSBOX_COMPLETE": "complete_bash", "COMP_WORDS": "witnessbox r", "COMP_CWORD": "1"}
    return [
        Figure("`witnessbox --help`", "ms", median_ms("--help"), at_most=200),
        Figure("`witnessbox run --help`", "ms", median_ms("run", "--help"), at_most=200),
        Figure("Completing a command's name", "ms", median_ms(**completing), at_most=200),
    ]


def _without_helper(tenant):
    """A class whose pods have no helper to give the uid its name and its folders."""
    return Pool.open(tenant, size=0, subPathMounts=False)


def _pauses(rounds):
    """The kubelet looks at its containers once a second. These spread the rounds evenly over that second."""
    pauses = [(step + 0.5) / rounds for step in range(rounds)]
    random.Random(0).shuffle(pauses)
    return [0, *pauses]
