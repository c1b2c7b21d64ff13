"""Prints each fault as it is dealt and then the tallies, and exits 1 if an invariant is broken."""

import argparse
import sys
import time
from collections import Counter
from functools import partial

from chaos import invariants, script, storm
from cluster import Cluster


def report(aftermath, dealt):
    records = [subject.record["spec"] for subject in aftermath.subjects if subject.record]
    tallies = {
        "Faults": dealt,
        "Ends": Counter(f"{each.kind} {each.end.get('reason', 'without a record')}" for each in aftermath.subjects),
        "Records": Counter("complete" if each.get("complete") else "marked incomplete" for each in records),
        "Logs": Counter(
            each["storedOutput"]["log"].get("reason", "whole") for each in records if "storedOutput" in each
        ),
        "Counted outside": {
            "executions": len({call.execution for call in aftermath.calls}),
            "resources that ran in a warm pod": len(aftermath.warm_starts),
        },
        "Long sessions": sum((each.steps for each in aftermath.sessions), Counter()),
        "Breaches": {check.__name__.replace("_", " "): len(list(check(aftermath))) for check in invariants.CHECKS},
    }
    for title, tally in tallies.items():
        print(f"\n{title}", *(f"{count:6}  {name}" for name, count in sorted(tally.items())), sep="\n")


def main():
    parser = argparse.ArgumentParser(prog="make chaos ARGS=", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="decides the work and the faults (default: 1)")
    parser.add_argument("--count", type=int, default=200, help="WitnessRuns and Sandboxes in all (default: 200)")
    options = parser.parse_args()
    if options.count < script.FEWEST:
        parser.error(f"--count must be at least {script.FEWEST}, so that every kind of fault has a victim")
    began = time.monotonic()
    aftermath, dealt = storm.play(
        Cluster.current(), script.draw(options.seed, options.count), partial(print, flush=True)
    )
    report(aftermath, dealt)
    breaches = invariants.breaches(aftermath)
    print("", *breaches, sep="\n")
    print(f"Seed {options.seed}: {options.count} resources, {len(breaches)} breaches, {time.monotonic() - began:.0f} s")
    return int(bool(breaches))


if __name__ == "__main__":
    sys.exit(main())
