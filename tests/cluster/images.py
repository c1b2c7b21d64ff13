"""The images to build. Each is tagged with a hash of its inputs, so an unchanged image is not built again."""

import hashlib
import os
import shutil
import ssl
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from cluster import paths
from cluster.shell import run

PACKAGE = "operator/witnessbox"
_IN_THE_POD = ("__init__.py", "wire", "changes", "sandbox")


@dataclass(frozen=True)
class Image:
    """A target of a Dockerfile, and the files and folders that it is built from. Paths are relative to `root`."""

    target: str
    dockerfile: str
    inputs: tuple[str, ...] = ()
    root: Path = paths.ROOT
    version: str = ""  # Set for a release's image, so that it is cached beside the checkout's and not in its place.

    @property
    def name(self) -> str:
        return f"{self.target}-{self.version}" if self.version else self.target

    @property
    def repository(self) -> str:
        return f"localhost/witnessbox/{self.name}"

    def read(self) -> "Build":
        found = (file for name in (self.dockerfile, *self.inputs) for file in _files(self.root / name))
        return Build(self, {str(file.relative_to(self.root)): file.read_bytes() for file in sorted(found)})


@dataclass(frozen=True)
class Build:
    """A snapshot of an image's inputs. A file that is edited during the build cannot end up under the old tag."""

    image: Image
    files: dict[str, bytes]

    @property
    def reference(self) -> str:
        return f"{self.image.repository}:{self.tag}"

    @cached_property
    def tag(self) -> str:
        digest = hashlib.sha256()
        for name, content in self.files.items():
            digest.update(f"{name}\0{len(content)}\0".encode() + content)
        return digest.hexdigest()[:16]

    @contextmanager
    def arguments(self) -> Iterator[list[str]]:
        """Yields the arguments for `docker build` or `buildah build`, except the target and the tag."""
        with tempfile.TemporaryDirectory() as folder:
            context = Path(folder, "context")
            for name, content in self.files.items():
                (context / name).parent.mkdir(parents=True, exist_ok=True)
                (context / name).write_bytes(content)
            yield [*_pip_secrets(Path(folder)), f"--file={context / self.image.dockerfile}", str(context)]


SERVER = Image("server", "Dockerfile", ("image/apt-install", "requirements/server.txt", PACKAGE))
RUNNER = Image("runner", "Dockerfile", ("image", *(f"{PACKAGE}/{part}" for part in _IN_THE_POD)))
BUSYBOX = Image("busybox", "tests/cluster/Dockerfile")
PAUSE = Image("pause", "tests/cluster/Dockerfile")
PYPY = Image("pypy", "tests/cluster/Dockerfile")
PROJECT = Image("project", "tests/cluster/Dockerfile")
SERVICES = Image("services", "tests/cluster/Dockerfile")
SQUID = Image("squid", "tests/bench/Dockerfile")

FOR_THE_CHART = (SERVER, RUNNER)
FOR_TESTS = (BUSYBOX, PAUSE, PYPY, PROJECT)


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    return [file for file in path.rglob("*") if file.is_file() and "__pycache__" not in file.parts]


def _pip_secrets(folder: Path) -> list[str]:
    """Lets pip in the build use the index and the certificates that pip on this machine uses."""
    config = _pip_config()

    def setting(name: str) -> str | None:
        return next(filter(None, (config.get(f"{scope}.{name}") for scope in (":env:", "install", "global"))), None)

    lines = [f"{name} = {value}" for name in ("index-url", "trusted-host") if (value := setting(name))]
    (folder / "pip.conf").write_text("\n".join(["[global]", *lines, ""]))
    secrets = ["pip.conf"]
    if bundle := setting("cert") or os.environ.get("REQUESTS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile:
        shutil.copyfile(bundle, folder / "ca.crt")
        secrets.append("ca.crt")
    return [f"--secret=id={name},src={folder / name}" for name in secrets]


@cache
def _pip_config() -> dict[str, str]:
    listing = run(sys.executable, "-m", "pip", "config", "list").stdout
    return {name: value.strip("'") for name, _, value in (line.partition("=") for line in listing.splitlines())}
