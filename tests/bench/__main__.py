"""Prints each workload beside its baseline, and exits 1 if a ratio misses its target."""

import argparse
import json
import math
import random
import statistics
import sys
import time
from contextlib import closing

from bench import workloads
from cluster import Cluster
from e2e.harness import Tenant

# What is measured, its baseline, and the highest ratio of their medians that is acceptable.
COMPARISONS = [("Cold run, one trivial witness", workloads.cold_run, workloads.job, 0.6)]


def measure(rounds):
    samples = {work: [] for _, *pair, _ in COMPARISONS for work in pair}
    jitter = random.Random(0)
    with closing(Tenant(Cluster.current())) as tenant:
        for work in samples:
            work(tenant)  # The first use of a namespace and of an image is not typical.
        for _ in range(rounds):
            for work, times in samples.items():
                # The kubelet looks at its containers once a second. Without this, every round meets the same phase.
                time.sleep(jitter.random())
                times.append(work(tenant))
    return samples


def summary(times):
    return {"median": statistics.median(times), "p95": sorted(times)[math.ceil(0.95 * len(times)) - 1]}


def main():
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    samples, rows = measure(options.rounds), []
    for title, work, baseline, target in COMPARISONS:
        ours, theirs = summary(samples[work]), summary(samples[baseline])
        ratio = ours["median"] / theirs["median"]
        rows.append({"work": title, "seconds": ours, "baselineSeconds": theirs, "ratio": ratio, "target": target})
    if options.json:
        print(json.dumps(rows, indent=2))
    else:
        print(f"{'WORK':34}{'MEDIAN':>8}{'P95':>8}{'BASELINE':>10}{'P95':>8}{'RATIO':>7}{'TARGET':>8}")
        for row in rows:
            ours, theirs = row["seconds"], row["baselineSeconds"]
            print(
                f"{row['work']:34}{ours['median']:7.2f}s{ours['p95']:7.2f}s{theirs['median']:9.2f}s"
                f"{theirs['p95']:7.2f}s{row['ratio']:7.2f}{row['target']:8.2f}"
            )
    sys.exit(any(row["ratio"] > row["target"] for row in rows))


if __name__ == "__main__":
    main()
