"""What other tests take for granted about the cluster."""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest

from cluster import Cluster, ClusterError
from cluster.lab import Lab
from cluster.settings import ALTERNATE_RUNTIME
from cluster.shell import wait_for


@pytest.fixture(scope="module")
def lab(cluster: Cluster) -> Iterator[Lab]:
    with Lab.open(cluster, "x") as lab:
        yield lab


def output_of(lab: Lab, pod: str) -> str:
    wait_for(f"{pod} to end", lambda: lab.field(pod, ".status.phase") in ("Succeeded", "Failed"))
    return lab.kubectl("logs", pod)


def test_a_pod_finds_a_service_by_name(lab: Lab) -> None:
    lab.apply(lab.agent("x/server"), lab.service("x/server", 80, 8000))
    lab.address("x/server")
    targets = (f"tcp:server.{lab.namespace('x')}:80", "tcp:kubernetes.default.svc:443")
    wait_for("both services", lambda: set(lab.probe("x/server", *targets).values()) == {"open"}, timeout=60)


def test_a_missing_image_is_reported(lab: Lab) -> None:
    lab.apply(lab.pod("x/missing", {"image": "localhost/no-such-image:1"}))
    reasons = ("ErrImagePull", "ImagePullBackOff")
    wait_for("the failure", lambda: lab.field("x/missing", ".status..waiting.reason") in reasons, timeout=60)


def test_node_files_and_the_alternate_runtime(lab: Lab) -> None:
    folder = f"/var/lib/test-volumes/{lab.id}"
    lab.cluster.write_node_file(f"{folder}/deep/note", "hello\n", mode=0o755)
    lab.cluster.write_node_file(
        f"/var/lib/kubelet/seccomp/{lab.id}.json", json.dumps({"defaultAction": "SCMP_ACT_ALLOW"})
    )
    assert not Path(folder).exists()

    container = {
        "image": lab.cluster.images.busybox,
        "command": ["sh", "-c", "cat /data/deep/note; stat -c %a /data/deep/note"],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "securityContext": {"seccompProfile": {"type": "Localhost", "localhostProfile": f"{lab.id}.json"}},
    }
    volumes = [{"name": "data", "hostPath": {"path": folder}}]
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": ALTERNATE_RUNTIME}
    lab.apply({**runtime, "metadata": {"name": lab.id}})
    try:
        lab.apply(lab.pod("x/reader", container, volumes=volumes, runtimeClassName=lab.id))
        assert output_of(lab, "x/reader") == "hello\n755\n"
    finally:
        lab.cluster.kubectl("delete", "runtimeclass", lab.id)


def test_a_node_file_cannot_land_on_the_machine(cluster: Cluster, tmp_path: Path) -> None:
    if not cluster.is_kind:
        with pytest.raises(ClusterError, match="shares"):
            cluster.write_node_file(f"/var/lib/../..{tmp_path}/file", "")
    assert not (tmp_path / "file").exists()


def test_the_bundle_runs_in_an_image_with_no_c_library(lab: Lab) -> None:
    script = """
import argparse, asyncio, ctypes, dataclasses, glob, gzip, hashlib, hmac, json, resource, secrets, shutil
import subprocess, sys, tarfile, tempfile, zlib, witnessbox.wire, yaml
assert all(path.startswith("/.witnessbox/") for path in sys.path), sys.path
assert ctypes.CDLL(None).getuid() and hmac.new(b"key", b"text", "sha256").digest()
assert asyncio.run(asyncio.to_thread(subprocess.call, ["true"])) == 0
print(yaml.load("it: works", yaml.CSafeLoader))
"""
    copy = {
        "name": "copy",
        "image": lab.cluster.images.runner,
        "command": ["cp", "-r", "/.witnessbox/bin", "/.witnessbox/lib", "/bundle"],
        "volumeMounts": [{"name": "bundle", "mountPath": "/bundle"}],
    }
    python = ["/.witnessbox/lib/ld.so", "--library-path", "/.witnessbox/lib", "/.witnessbox/bin/python3", "-I", "-S"]
    container = {
        "image": lab.cluster.images.busybox,
        "command": [*python, "-c", script],
        "volumeMounts": [{"name": "bundle", "mountPath": "/.witnessbox"}],
    }
    lab.apply(lab.pod("x/bundle", container, initContainers=[copy], volumes=[{"name": "bundle", "emptyDir": {}}]))
    assert output_of(lab, "x/bundle") == "{'it': 'works'}\n"
