"""Posts a Kubernetes Event for each transition, beside the work and never in its way."""

import asyncio
import logging
from datetime import UTC, datetime

from witnessbox.api import names
from witnessbox.api.reasons import Outlook, Reason
from witnessbox.controller.ref import Ref
from witnessbox.kube.api import TROUBLE, Api, Manifest
from witnessbox.kube.kinds import EVENTS

log = logging.getLogger(__name__)

_ORDINARY = (Reason.WAITING_FOR_UPLOAD, Reason.EXPIRED, Reason.DELETED)


class Events:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._posting: set[asyncio.Task[None]] = set()

    def post(self, ref: Ref, reason: str, message: str) -> None:
        log.info(
            message, extra={"kind": ref.kind.kind, "namespace": ref.namespace, "resource": ref.name, "reason": reason}
        )
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        is_normal = reason in _ORDINARY or Reason(reason).outlook is Outlook.PROGRESS
        about = {"apiVersion": names.API_VERSION, "kind": ref.kind.kind, "name": ref.name, "uid": ref.uid}
        event = {
            "metadata": {"generateName": f"{ref.pod_name[:50]}-"},  # The owner's own name may leave no room.
            "involvedObject": {**about, "namespace": ref.namespace},
            "type": "Normal" if is_normal else "Warning",
            "reason": reason,
            "message": message[:1024],
            "source": {"component": "witnessbox"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        self._posting.add(task := asyncio.create_task(self._send(ref, event)))
        task.add_done_callback(self._posting.discard)

    async def _send(self, ref: Ref, event: Manifest) -> None:
        try:
            await self._api.create(EVENTS.path(ref.namespace), event)
        except TROUBLE as error:  # A namespace that is being deleted takes none.
            log.debug("No Event for %s: %r", ref, error)
