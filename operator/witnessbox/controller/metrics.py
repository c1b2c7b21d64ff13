"""The operator's metrics. No label names a single sandbox."""

from prometheus_client import Counter, Histogram

from witnessbox.api.witness_run import Verdict

RUNS = Counter("witnessbox_runs", "WitnessRuns that ended, by verdict.", ["verdict"])
RECONCILE_SECONDS = Histogram("witnessbox_reconcile_duration_seconds", "Time of one reconcile.")
RECONCILE_ERRORS = Counter("witnessbox_reconcile_errors", "Reconciles that failed, and were retried.")

for _verdict in set(Verdict) - {Verdict.TIMEOUT}:
    RUNS.labels(_verdict)  # A series that starts at 1 shows no increase.
