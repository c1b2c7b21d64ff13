"""Installs or upgrades the Helm chart."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from cluster import kind, paths, store_volume, uids
from cluster.record import ChartImages, Record
from cluster.shell import ClusterError, kubectl, run, say, step

_CHART_FOLDER = "helm/witnessbox"
VALUES_FILE = "tests/cluster/values.yaml"
CHART = paths.ROOT / _CHART_FOLDER
RELEASE = "witnessbox"
NAMESPACE = "witnessbox-system"


def install(images: ChartImages, *flags: str, source: Path = paths.ROOT) -> None:
    """Installs the chart of a source tree, and waits until the pods that it replaces are gone. `flags` go to Helm."""
    with step("Installing the chart"):
        _restrict_namespace()
        store_volume.provide(NAMESPACE)
        _forget_interrupted_revision()
        try:
            _helm(
                *("upgrade", "--install", RELEASE, str(source / _CHART_FOLDER), "--create-namespace"),
                *("--wait", "--timeout=2m", *value_flags(images, source)),
                "--force-conflicts",  # Overwrites fields that a test or a developer changed with kubectl.
                *flags,
            )
            _await_old_pods()
        except ClusterError:
            _show_pods()
            raise
        # kubectl would go on using a list of kinds that it has cached before the CRDs were there.
        shutil.rmtree(paths.KUBECTL_CACHE / "discovery", ignore_errors=True)


def value_flags(images: ChartImages, source: Path = paths.ROOT) -> list[str]:
    values = []
    for key, reference in (("image", images.server), ("runnerImage", images.runner)):
        repository, _, tag = reference.rpartition(":")
        values += [f"{key}.repository={repository}", f"{key}.tag={tag}"]
    record = Record.load()
    if record and record.is_kind and (uid_range := uids.range_for(kind.uid_map())):
        values.append(f"sandboxes.uidRange={uid_range}")
    return [f"--set-string={','.join(values)}", f"--values={source / VALUES_FILE}"]


def uninstall() -> None:
    _helm("uninstall", RELEASE, "--wait", "--timeout=2m")


def _await_old_pods() -> None:
    # Helm does not wait for terminating pods, and an old operator may still hold the Lease.
    pods = json.loads(kubectl("get", "pods", f"--namespace={NAMESPACE}", "--output=json").stdout)["items"]
    if going := [f"pod/{pod['metadata']['name']}" for pod in pods if "deletionTimestamp" in pod["metadata"]]:
        kubectl("wait", "--for=delete", "--timeout=1m", f"--namespace={NAMESPACE}", *going)


def _restrict_namespace() -> None:
    # The label is set before the chart is installed, so that Pod Security checks its very first pods.
    metadata = {"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    kubectl("apply", "--server-side", "--filename=-", input=json.dumps(namespace))


def _forget_interrupted_revision() -> None:
    # After a Ctrl-C, Helm refuses to go on, believing that the earlier command still runs.
    pending = f"owner=helm,name={RELEASE},status in (pending-install,pending-upgrade,pending-rollback)"
    kubectl("delete", "secrets", f"--namespace={NAMESPACE}", f"--selector={pending}")


def _show_pods() -> None:
    def show(*args: str) -> None:
        result = kubectl(f"--namespace={NAMESPACE}", *args, check=False)
        if result.returncode == 0:
            say(f"--- kubectl {' '.join(args)}\n{result.stdout}")

    show("get", "pods", "--output=wide")
    show("events", "--types=Warning")
    for pod in kubectl(f"--namespace={NAMESPACE}", "get", "pods", "--output=name", check=False).stdout.split():
        show("logs", pod, "--all-containers", "--tail=40")
        show("logs", pod, "--all-containers", "--tail=40", "--previous")


def _helm(*args: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "KUBECONFIG": str(paths.KUBECONFIG), "KUBECACHEDIR": str(paths.KUBECTL_CACHE)}
    return run(paths.BIN / "helm", *args, f"--namespace={NAMESPACE}", env=environment)
