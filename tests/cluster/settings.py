"""Settings that tests may rely on, whichever kind of cluster runs."""

KUBELET = {
    "volumeStatsAggPeriod": "5s",  # How soon a pod is evicted for overfilling a volume.
    "maxPods": 250,
    "podPidsLimit": 2048,
    # Never delete an unused image: there is no registry to pull it from again.
    "imageGCHighThresholdPercent": 100,
}
# A second name for runc, so that a test can use a RuntimeClass.
ALTERNATE_RUNTIME = "alternate"
# Runtime handlers of the private node that call a program in place of runc. A test writes that program to this path.
SCRIPTED_RUNTIMES = {name: f"/var/lib/runtimes/{name}" for name in ("like-crio", "like-kata", "gvisor")}
# Marks the node and the pods of the benchmark's stand-in for a kubelet. They have no network for the enforcer to guard.
STAND_IN_LABEL = "example.org/stand-in"
