"""Prints each workload beside its baseline, and exits 1 if a ratio misses its target."""

import argparse
import json
import math
import random
import statistics
import sys
import time
from contextlib import closing

from bench import flood, workloads
from cluster import Cluster
from e2e.harness import Tenant


def start_up(tenant, rounds):
    runs, jobs, jitter = [], [], random.Random(0)
    for _ in range(rounds + 1):
        for work, times in ((workloads.cold_run, runs), (workloads.job, jobs)):
            # The kubelet looks at its containers once a second. Without this, every round meets the same phase.
            time.sleep(jitter.random())
            times.append(work(tenant))
    return runs[1:], jobs[1:]  # The first use of a namespace and of an image is not typical.


def beside_a_flood(tenant, _rounds):
    quiet = flood.request_times(tenant)
    return flood.request_times_during_a_flood(tenant), quiet


# What is measured beside its baseline, and the highest ratio of their medians that is acceptable, if there is one.
COMPARISONS = [
    ("Cold run, one trivial witness", start_up, 0.6),
    ("Proxy request beside a flood", beside_a_flood, None),
]


def summary(times):
    return {"median": statistics.median(times), "p95": sorted(times)[math.ceil(0.95 * len(times)) - 1]}


def main():
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    rows = []
    with closing(Tenant(Cluster.current())) as tenant:
        for title, measure, target in COMPARISONS:
            ours, theirs = map(summary, measure(tenant, options.rounds))
            ratio = ours["median"] / theirs["median"]
            rows.append({"work": title, "seconds": ours, "baselineSeconds": theirs, "ratio": ratio, "target": target})
    if options.json:
        print(json.dumps(rows, indent=2))
    else:
        print(f"{'WORK':32}{'MEDIAN':>12}{'P95':>12}{'BASELINE':>12}{'P95':>12}{'RATIO':>7}{'TARGET':>8}")
        for row in rows:
            times = "".join(
                f"{1000 * each:9.2f} ms" for key in ("seconds", "baselineSeconds") for each in row[key].values()
            )
            print(f"{row['work']:32}{times}{row['ratio']:7.2f}{row['target'] or '':>8}")
    sys.exit(any(row["target"] and row["ratio"] > row["target"] for row in rows))


if __name__ == "__main__":
    main()
