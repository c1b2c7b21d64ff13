"""The operator's one cache: a part for each kind that Kopf watches, and the indexes on them."""

import asyncio
import json

from witnessbox.api import names
from witnessbox.api.change_approval import ChangeApproval
from witnessbox.api.owner import OWNER_KINDS
from witnessbox.api.sandbox_class import SandboxClass
from witnessbox.api.sandbox_snapshot import SandboxSnapshot
from witnessbox.controller.runtime.kind_cache import Index, KindCache
from witnessbox.controller.runtime.object_ref import ObjectRef
from witnessbox.kube.api import Manifest
from witnessbox.kube.checks import CHECKS
from witnessbox.kube.kinds import LIMIT_RANGES, NETWORK_POLICIES, PODS, RESOURCE_QUOTAS, ours

_LARGEST_OWNER_BYTES = 32 * 1024
_PARTIAL = "isPartial"


class Cache:
    def __init__(self) -> None:
        self.synced = asyncio.Event()  # Set once every part holds all that existed when the watches began.
        # Resources that have ended can number tens of thousands, so a label takes them out of the watch.
        self.owners = {
            kind: KindCache(ours(kind.plural), f"!{names.RETIRED_LABEL}", _trim_owner) for kind in OWNER_KINDS
        }
        self.pods = KindCache(PODS, names.SANDBOX_LABEL)
        self.policies = KindCache(NETWORK_POLICIES)
        self.quotas = KindCache(RESOURCE_QUOTAS)
        self.limit_ranges = KindCache(LIMIT_RANGES)
        self.classes = KindCache(ours(SandboxClass.plural))
        self.approvals = KindCache(ours(ChangeApproval.plural))
        self.checks = KindCache(CHECKS)
        self.snapshots = KindCache(ours(SandboxSnapshot.plural))

        self.pods_by_owner = Index(self.pods, lambda pod: pod["metadata"]["labels"][names.SANDBOX_LABEL])
        self.approvals_by_sandbox = Index(
            self.approvals, lambda each: (each["metadata"]["namespace"], each["spec"].get("sandboxName"))
        )
        self._by_user_id = [Index(self.pods, user_id_of), *(Index(each, _planned_uid) for each in self.owners.values())]

    @property
    def kind_caches(self) -> list[KindCache]:
        namespace_rules = self.policies, self.quotas, self.limit_ranges
        requests = self.approvals, self.checks, self.snapshots
        return [*self.owners.values(), self.pods, *namespace_rules, self.classes, *requests]

    def owner(self, ref: ObjectRef) -> Manifest | None:
        """Returns the resource if it is cached, which for a large one is only in part."""
        found = self.owners[ref.kind].get(ref.namespace, ref.name)
        return found if found and found["metadata"]["uid"] == ref.uid else None

    def is_uid_in_use(self, uid: int) -> bool:
        """Tells whether a pod runs under this user id, or a plan names it."""
        return any(uid in index for index in self._by_user_id)


def is_partial(owner: Manifest) -> bool:
    return _PARTIAL in owner


def user_id_of(pod: Manifest) -> int:
    return int(pod["spec"].get("securityContext", {}).get("runAsUser", 0))


def _planned_uid(owner: Manifest) -> int | None:
    uid: int | None = owner.get("status", {}).get("plan", {}).get("uid")
    return uid


def _trim_owner(owner: Manifest) -> Manifest:
    """Keeps only the outline of a large resource, so that a tenant's queue of them cannot fill the memory."""
    if len(json.dumps(owner)) <= _LARGEST_OWNER_BYTES:
        return owner
    metadata, status = owner["metadata"], owner.get("status", {})
    return {
        _PARTIAL: True,
        "metadata": {key: metadata[key] for key in ("namespace", "name", "uid", "resourceVersion")},
        "status": {
            "phase": status.get("phase"),
            "audit": status.get("audit"),
            **({"suspension": {"stage": status["suspension"]["stage"]}} if "suspension" in status else {}),
            "plan": {"uid": _planned_uid(owner)},
            "approvals": [{"reason": each.get("reason")} for each in status.get("approvals", [])[-1:]],
        },
    }
