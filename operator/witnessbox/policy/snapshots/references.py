"""Which objects of the store a resource needs. They are read unparsed, so that an unreadable one keeps its files."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from witnessbox.api import names
from witnessbox.api.change import ApprovalPhase
from witnessbox.policy.store import layout

Manifest = dict[str, Any]


def of_owner(owner: Manifest) -> Iterator[str]:
    """Yields the key of a snapshot that it has yet to open, and the folder of each patch that can still be read."""
    metadata, status = owner["metadata"], owner.get("status", {})
    if "snapshot" in status.get("plan", {}) and not status.keys() & {"startedAt", "finishedAt"}:
        yield layout.snapshot_key(status["plan"]["snapshot"]["digest"])
    is_over = "finishedAt" in status and names.FINALIZER not in metadata.get("finalizers", ())
    if "suspension" in status and not is_over:
        yield layout.snapshot_key(status["suspension"]["snapshot"])
    approved = [each for each in status.get("approvals", ()) if ApprovalPhase(each["phase"]).is_success]
    for change in (*approved, *filter(None, [status.get("change")])):
        yield layout.patch_stream(metadata["uid"], change["digest"])


def of_snapshot(snapshot: Manifest) -> Iterator[str]:
    if digest := snapshot.get("status", {}).get("digest"):
        yield layout.snapshot_key(digest)


def unneeded(stored: Iterable[str], needed: Collection[str]) -> list[str]:
    """`needed` holds keys, and folders of keys."""
    return [key for key in stored if key not in needed and key.rpartition("/")[0] not in needed]
