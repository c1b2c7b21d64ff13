"""The ConfigMap that holds a frozen change, so that reading it needs neither the pod nor the right to enter it."""

import base64
from typing import Any

from witnessbox.api import names
from witnessbox.api.sandbox import Sandbox
from witnessbox.builders.pod import owner_reference


def patch_store(sandbox: Sandbox, digest: str, packed: bytes) -> dict[str, Any]:
    """Without `packed`, the patch is in the store."""
    note = "The patch is too large for a ConfigMap, and is in the store. Read it with `witnessbox diff`, in a"
    note += " version later than 0.1.0.\n"
    content = {"binaryData": {names.PATCH_KEY: base64.b64encode(packed).decode()}}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": sandbox.status.new_patch_store(digest),
            "labels": {**names.MANAGED_BY, names.SANDBOX_LABEL: sandbox.metadata.uid},
            "ownerReferences": [owner_reference(sandbox)],
        },
        "immutable": True,
        **(content if packed else {"data": {names.PATCH_NOTE_KEY: note}}),
    }
