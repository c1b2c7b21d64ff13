"""A snapshot's manifest, as the store holds it. The snapshot's digest is the SHA-256 of these bytes."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from witnessbox.api.base import Model
from witnessbox.api.snapshot_origin import SnapshotOrigin
from witnessbox.policy.digests import canonical

LONGEST_COPY_SECONDS = 15 * 60
MAX_PACKS = 50_000  # So that the manifest fits one object. Packs average about 1 MiB.


class StoredTree(Model):
    size: int = 0
    packs: list[str] = Field(default_factory=list)


class SnapshotManifest(Model):
    version: Literal[1] = 1  # Of the manifest, and of the listings in its packs.
    origin: SnapshotOrigin | None = None  # Unset for the result of a setup step.
    trees: dict[str, StoredTree]

    @property
    def size(self) -> int:
        return sum(each.size for each in self.trees.values())

    @property
    def packs(self) -> set[str]:
        return {digest for each in self.trees.values() for digest in each.packs}

    def encode(self) -> bytes:
        return canonical(self.to_json())


@dataclass(frozen=True)
class Saved:
    """A snapshot that the store has."""

    digest: str
    size: int
    origin: SnapshotOrigin | None
