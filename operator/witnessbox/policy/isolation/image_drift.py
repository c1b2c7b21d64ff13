"""Notices that an image tag has moved, by remembering its digest in the newest pod that used it."""

from typing import Any

from witnessbox.api.names import SANDBOX_CONTAINER
from witnessbox.policy.lifecycle import pod_status

Manifest = dict[str, Any]

_MAX_TAGS = 4096


class LatestImages:
    """The latest digest of each tag on each node. Nodes are kept apart, because two can disagree on a tag for ever."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], tuple[str, str]] = {}  # (node, tag): (pod's creation time, digest)

    def note(self, pod: Manifest) -> bool:
        """Remembers the pod's digest if the pod is the newest with its tag. Returns whether the tag has moved."""
        key, digest, created = _key(pod), pod_status.image_digest(pod), pod["metadata"]["creationTimestamp"]
        before = self._seen.get(key)
        if digest is None or (before and before[0] >= created):
            return False
        if before is None and len(self._seen) >= _MAX_TAGS:
            del self._seen[next(iter(self._seen))]
        self._seen[key] = created, digest
        return before is not None and before[1] != digest

    def is_outdated(self, pod: Manifest) -> bool:
        """Whether a newer pod on the same node got another digest for the same tag."""
        digest, latest = pod_status.image_digest(pod), self._seen.get(_key(pod))
        return bool(digest and latest and latest[1] != digest)


def _key(pod: Manifest) -> tuple[str, str]:
    image = next(each["image"] for each in pod["spec"]["containers"] if each["name"] == SANDBOX_CONTAINER)
    return pod["spec"].get("nodeName", ""), image
