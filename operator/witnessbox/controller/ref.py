"""Identifies the owner of a sandbox pod."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from witnessbox.api import names
from witnessbox.api.owner import OWNER_KINDS, Owner
from witnessbox.builders.pod import pod_name
from witnessbox.kube.kinds import PODS, ours


@dataclass(frozen=True)
class Ref:
    kind: type[Owner]
    namespace: str
    name: str
    uid: str

    @classmethod
    def to(cls, kind: type[Owner], metadata: Mapping[str, Any]) -> "Ref":
        return cls(kind, metadata["namespace"], metadata["name"], metadata["uid"])

    @classmethod
    def to_owner_of(cls, pod_metadata: Mapping[str, Any]) -> "Ref | None":
        """Not by the owner reference, which an orphaning delete removes."""
        kind_name, _, name = pod_metadata.get("annotations", {}).get(names.OWNER_ANNOTATION, "").partition("/")
        uid = pod_metadata.get("labels", {}).get(names.SANDBOX_LABEL, "")
        kind = next((kind for kind in OWNER_KINDS if kind.kind == kind_name), None)
        if kind is None or not name or pod_metadata["name"] != pod_name(name, uid):
            return None
        return cls(kind, pod_metadata["namespace"], name, uid)

    @property
    def path(self) -> str:
        return ours(self.kind.plural).path(self.namespace, self.name)

    @property
    def pod_name(self) -> str:
        return pod_name(self.name, self.uid)

    @property
    def pod_path(self) -> str:
        return PODS.path(self.namespace, self.pod_name)

    def __str__(self) -> str:
        return f"{self.kind.kind} {self.namespace}/{self.name}"
