"""A node that runs no container, so that the operator can be given more work than a kubelet could start.

One process plays its kubelet and the supervisors of all its pods. It lives in the network namespace of the test
cluster's node, where a block of addresses is routed to it.
"""

import subprocess
import sys
from contextlib import contextmanager

from cluster import paths, settings
from cluster.node import layout
from cluster.node.process import Process
from e2e.support.harness import Kube, until

NODE = "stand-in"
ADDRESSES = "10.245.0.0/16"
MARK = {settings.STAND_IN_LABEL: "true"}
# The settings of a SandboxClass whose pods go there.
PLACEMENT = {
    "podLabels": MARK,
    "scheduling": {"nodeSelector": MARK, "tolerations": [{"key": settings.STAND_IN_LABEL, "operator": "Exists"}]},
}


@contextmanager
def running(cluster):
    """Delete its pods before this ends, as nothing else would confirm that they are gone."""
    admin, inside = Kube(cluster), ["nsenter", f"--target={Process.load(layout.INIT_RECORD).pid}", "--net"]
    subprocess.run([*inside, "ip", "route", "replace", "local", ADDRESSES, "dev", "lo"], check=True)
    taint = {"key": settings.STAND_IN_LABEL, "effect": "NoSchedule"}
    admin.create("Node", NODE, {"labels": MARK}, spec={"taints": [taint]})
    command = [*inside, sys.executable, "-m", "bench.stand_in.kubelet"]
    with subprocess.Popen(command, env={"PYTHONPATH": str(paths.ROOT / "tests"), "PATH": "/usr/bin:/bin"}) as process:
        try:
            until(lambda: admin.get("Node", NODE)["spec"]["taints"] == [taint], "the stand-in to be ready")
            yield
        finally:
            process.kill()
            admin.delete("Node", NODE)
            subprocess.run([*inside, "ip", "route", "del", "local", ADDRESSES, "dev", "lo"], check=True)
