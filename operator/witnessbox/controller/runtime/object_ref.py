"""Identifies the owner of a sandbox pod."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from witnessbox.api import names
from witnessbox.api.owner import OWNER_KINDS, Owner
from witnessbox.kube.kinds import ours
from witnessbox.policy.pod_name import is_pod_name, pod_name


@dataclass(frozen=True)
class ObjectRef:
    kind: type[Owner]
    namespace: str
    name: str
    uid: str

    @classmethod
    def to(cls, kind: type[Owner], metadata: Mapping[str, Any]) -> "ObjectRef":
        return cls(kind, metadata["namespace"], metadata["name"], metadata["uid"])

    @classmethod
    def to_owner_of(cls, pod_metadata: Mapping[str, Any]) -> "ObjectRef | None":
        """Finds the owner by label and annotation, because an orphaning delete removes the owner reference."""
        kind_name, _, name = pod_metadata.get("annotations", {}).get(names.OWNER_ANNOTATION, "").partition("/")
        uid = pod_metadata.get("labels", {}).get(names.SANDBOX_LABEL, "")
        kind = next((kind for kind in OWNER_KINDS if kind.kind == kind_name), None)
        was_warm = names.POOL_LABEL in pod_metadata.get("labels", {}) and uid != names.NOT_ADOPTED
        if kind is None or not name or not (was_warm or is_pod_name(pod_metadata["name"], name, uid)):
            return None
        return cls(kind, pod_metadata["namespace"], name, uid)

    @property
    def path(self) -> str:
        return ours(self.kind.plural).path(self.namespace, self.name)

    @property
    def child_name(self) -> str:
        """The name of its AuditRecord, and of its first pod unless that came from a pool."""
        return pod_name(self.name, self.uid)

    def __str__(self) -> str:
        return f"{self.kind.kind} {self.namespace}/{self.name}"
