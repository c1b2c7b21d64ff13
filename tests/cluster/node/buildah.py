"""Builds images with no container engine and no registry."""

import json
import subprocess
import tarfile
import tempfile
from collections.abc import Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import paths
from cluster.images import RUNNER, SERVER, Build
from cluster.shell import run, step

BASE = "localhost/witnessbox/base:bookworm"
STORAGE = paths.CACHE / "buildah"
# Layers as plain files. Exporting here writes only the ones that are new.
LAYOUT = STORAGE / "oci"


def build(builds: Sequence[Build]) -> None:
    """Puts the images in LAYOUT, building those that are not there yet."""
    exported = _manifests()
    missing = [build for build in builds if build.reference not in exported]
    if not missing:
        return
    stored = _buildah("images", "--format={{.Name}}:{{.Tag}}").stdout.split()
    if BASE not in stored:
        _build_base()
    # The test images share one stage and the product's share another. Side by side, each would build it.
    product = [build for build in missing if build.image in (SERVER, RUNNER)]
    with ThreadPoolExecutor() as pool:
        others = pool.submit(lambda: [_build(build) for build in missing if build not in product])
        if len(product) > 1:
            with step("Preparing the Python layer"):
                _build_stage(product[0], "--target=python")
        list(pool.map(_build, product))
        others.result()
    for build in missing:
        _buildah("push", "--disable-compression", build.reference, f"oci:/var/lib/containers/oci:{build.reference}")
    # Every stored image slows the search for a cached layer.
    repositories = {build.image.repository for build in missing}
    current = {build.reference for build in builds}
    if outdated := [name for name in stored if name.rpartition(":")[0] in repositories and name not in current]:
        _buildah("rmi", *outdated, check=False)


def write_archive(references: Sequence[str], archive: Path, without: Container[str]) -> None:
    """Writes an OCI archive of built images, less the layers whose digests the reader already has."""
    manifests = [_manifests()[reference] for reference in references]
    digests = set()
    for descriptor in manifests:
        manifest = json.loads((LAYOUT / _blob(descriptor["digest"])).read_text())
        digests |= {descriptor["digest"], manifest["config"]["digest"]}
        digests |= {layer["digest"] for layer in manifest["layers"] if layer["digest"] not in without}
    with tarfile.open(archive, "w") as tar, tempfile.NamedTemporaryFile("w") as index:
        json.dump({"schemaVersion": 2, "manifests": manifests}, index)
        index.flush()
        tar.add(index.name, "index.json")
        for name in ("oci-layout", *map(_blob, digests)):
            tar.add(LAYOUT / name, name)


def _blob(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def _manifests() -> dict[str, dict[str, str]]:
    index = LAYOUT / "index.json"
    entries = json.loads(index.read_text())["manifests"] if index.exists() else []
    return {entry.get("annotations", {}).get("org.opencontainers.image.ref.name"): entry for entry in entries}


def _build(build: Build) -> None:
    with step(f"Building the {build.image.target} image"):
        _build_stage(build, f"--target={build.image.target}", f"--tag={build.reference}")


def _build_stage(build: Build, *options: str) -> None:
    with build.arguments() as arguments:
        common = ("--isolation=chroot", "--layers", "--force-rm", "--pull-never", f"--build-arg=BASE={BASE}")
        _buildah("build", *common, *options, *arguments)


def _build_base() -> None:
    """Makes a stand-in for debian:bookworm-slim from Debian's packages."""
    with step("Building the Debian base image"), tempfile.TemporaryDirectory() as folder:
        run(
            *("unshare", "--mount", "mmdebstrap", "--variant=apt", "--mode=root"),
            "--dpkgopt=force-unsafe-io",
            *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "info", "locale", "man")),
            "--dpkgopt=path-include=/usr/share/doc/*/copyright",
            '--aptopt=Acquire::Languages "none"',
            # mmdebstrap copies both from this machine.
            '--customize-hook=rm -f "$1/etc/resolv.conf" "$1/etc/hostname"',
            *("bookworm", f"{folder}/root.tar"),
        )
        Path(folder, "Dockerfile").write_text(
            "FROM scratch\nADD root.tar /\nENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n"
        )
        _buildah("build", "--isolation=chroot", f"--tag={BASE}", folder)


def _buildah(*args: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    # In a mount namespace of its own, buildah finds the cache where it expects its machine-wide files,
    # and an interrupted build leaves no mount behind.
    STORAGE.mkdir(parents=True, exist_ok=True)
    script = 'mount --bind -o X-mount.mkdir "$0" /var/lib/containers && exec buildah "$@"'
    options = ("--root=/var/lib/containers/storage", "--runroot=/var/lib/containers/run", "--storage-driver=overlay")
    return run("unshare", "--mount", "sh", "-c", script, STORAGE, *options, *args, check=check)
