"""The released versions of Witnessbox, taken from git history.

What was written against a release must keep working. Two tests hold the checkout to that, for each release listed
here: `unit/repo/test_released_surface.py` compares names, and `e2e/install/test_upgrade.py` upgrades a live cluster.
"""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cluster import Cluster, chart, paths
from cluster.images import Image
from cluster.record import ChartImages
from cluster.shell import locked


class MissingHistory(Exception):
    """The clone does not hold a release's commit."""


@dataclass(frozen=True)
class Release:
    version: str
    commit: str

    def __str__(self) -> str:
        return self.version

    def source(self) -> Path:
        """Returns a folder with the release's files. They are unpacked on first use, and must not be changed."""
        folder = paths.CACHE / "releases" / self.commit
        with locked("releases"):
            if not folder.exists():
                folder.parent.mkdir(exist_ok=True)
                # Unpacked under another name, so that an interrupted test leaves no half-filled folder.
                with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
                    self.unpack(Path(draft, "source")).rename(folder)
        return folder

    def unpack(self, folder: Path, repository: Path = paths.ROOT) -> Path:
        """Writes the release's files into a new folder, and returns that."""
        archive = subprocess.run(["git", "-C", repository, "archive", self.commit], capture_output=True)
        if archive.returncode:
            raise MissingHistory(
                f"Release {self.version} is commit {self.commit[:7]}, which git cannot read in {repository}: "
                f"{archive.stderr.decode(errors='replace').strip()}\n"
                "The tests need a clone with the full history. In a shallow clone, run `git fetch --unshallow`."
            )
        folder.mkdir()
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        return folder

    def images(self, cluster: Cluster) -> ChartImages:
        """Builds the release's images with its own Dockerfile."""
        source, inputs = self.source(), ("image", "operator", "requirements")
        server, runner = (Image(target, "Dockerfile", inputs, source, self.version) for target in ("server", "runner"))
        return ChartImages(cluster.load(server), cluster.load(runner))

    def install(self, cluster: Cluster) -> ChartImages:
        """Puts the release's chart in place of the installed one."""
        chart.install(images := self.images(cluster), source=self.source())
        return images


# Add each new release here, with its full commit id.
RELEASES = (Release("0.1.0", "814d52bbf12df21126632c09916df98c2b6f10a2"),)
