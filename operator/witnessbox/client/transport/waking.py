"""Waits until a Sandbox has a pod, and asks for one if it is idle."""

import secrets
from typing import Any

from witnessbox.api import names
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.client.errors import ClusterError, error_for
from witnessbox.client.transport.resource_handle import ResourceHandle


def wake_request() -> dict[str, Any]:
    return {"metadata": {"annotations": {names.WAKE_ANNOTATION: secrets.token_hex(8)}}}


async def until_reachable(handle: ResourceHandle[Any], *, has_asked: bool = False) -> None:
    """Raises if its spec keeps it suspended, or if it cannot be resumed. `has_asked` says that it was just woken."""
    while not (resource := await handle.until(lambda each: each.status.pod_ip or _stays_suspended(each))).status.pod_ip:
        from witnessbox.policy.snapshots.wishes import standing_failure

        if resource.spec.suspended:
            way_out = f"Resume it with `witnessbox resume {handle.name}`, or with resume() in the SDK."
            raise ClusterError(f"The Sandbox {handle.name} is suspended. {way_out}", Reason.SUSPENDED)
        if has_asked and (failure := standing_failure(resource)):
            message = f"{handle.name} could not be resumed, and its files are kept. {failure.message}"
            raise error_for(message, failure.reason or "")
        await handle.patch(wake_request())
        has_asked = True


def _stays_suspended(resource: object) -> bool:
    if not (isinstance(resource, Sandbox) and resource.status.suspension) or resource.status.ended:
        return False
    from witnessbox.policy.snapshots.wishes import wants_pod  # It takes long to import, and few programs need it.

    return bool(resource.spec.suspended) or not wants_pod(resource)
