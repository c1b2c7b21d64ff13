"""Prints each figure beside its baseline, and exits 1 if one misses its target."""

import argparse
import json
import sys
import tempfile
from contextlib import closing, redirect_stdout
from pathlib import Path

from bench import (
    backlog,
    chart,
    commands,
    costs,
    credentials,
    crowd,
    figures,
    growth,
    load,
    proxy,
    snapshots,
    starts,
    store,
)
from cluster import Cluster
from e2e.support.harness import Tenant
from e2e.support.people import Person

PARTS = {
    "starts": starts.starts,
    "burst": starts.burst,
    "help": starts.help_and_completion,
    "commands": commands.commands,
    "busy": commands.busy_fleet,
    "proxy": proxy.proxy,
    "credentials": credentials.credentials,
    "flood": proxy.neighbours,
    "idle": costs.idle,
    "processor": costs.processor_time,
    "growth": growth.growth,
    "store": store.store,
    "snapshots": snapshots.snapshots,
    "backlog": backlog.neighbour_of_a_backlog,
    "overload": load.overload,
    "ceiling": load.ceiling,
    "crowd": crowd.crowd,
    "fleet": load.fleet,  # Last, as it leaves the API server and the operator larger and slower.
}


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="default: all of them")
    parser.add_argument("--rounds", type=int, default=20, help="of the shorter measurements (default: 20)")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the starts, as SVG")
    options = parser.parse_args()
    if options.rounds < 1 or (options.chart and "starts" not in options.only):
        parser.error("--rounds must be at least 1, and --chart needs the part `starts`")

    cluster, rows = Cluster.current(), []
    if cluster.is_kind:
        parser.error("it needs the local node, whose API server logs writes: see docs/development/test-cluster.md")
    with closing(Tenant(cluster)) as tenant, tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        person = Person(tenant, "edit", Path(folder))
        for name in options.only:
            print(f"Measuring: {name}")
            rows += (found := [each.to_json() for each in PARTS[name](person, options.rounds)])
            print(figures.table(found), flush=True)  # At once, so that a later part's failure does not lose it.
            if options.chart and name == "starts":
                options.chart.write_text(chart.svg(found))
    print(json.dumps(rows, indent=2) if options.json else figures.table(rows))
    return int(not all(row["met"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
