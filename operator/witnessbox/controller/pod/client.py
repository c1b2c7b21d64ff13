"""The operator's connection to the supervisor and the sidecar of one pod."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import SandboxStatus
from witnessbox.api.witness_run import WitnessRunStatus
from witnessbox.controller.runtime.connections import ask, open_channel
from witnessbox.kube.api import Manifest
from witnessbox.policy.errors import Requeue
from witnessbox.policy.lifecycle import pod_status
from witnessbox.serving.keys import Keys
from witnessbox.wire.messages.core import Chunk, Message
from witnessbox.wire.messages.workspace import ReadChange
from witnessbox.wire.shared.pod_layout import Listener
from witnessbox.wire.transport.channel import Channel
from witnessbox.wire.transport.codec import ProtocolError

M = TypeVar("M", bound=Message)


@dataclass(frozen=True)
class PodClient:
    namespace: str
    pod_name: str
    node: str | None
    address: str
    keys: Keys
    # The pod's uid, if the key may still be handed to the pod. Once user code exists, that could be what listens.
    introduce_to: str | None = None

    @classmethod
    def before_start(cls, pod: Manifest, keys: Keys) -> "PodClient":
        metadata, node = pod["metadata"], pod["spec"].get("nodeName")
        return cls(metadata["namespace"], metadata["name"], node, pod["status"]["podIP"], keys, metadata["uid"])

    @classmethod
    def after_start(
        cls, status: SandboxStatus | WitnessRunStatus, pod: Manifest | None, keys: Keys | None
    ) -> "PodClient | None":
        """For the pod that has run the resource's user code, or None if no supervisor is left in it, or will be."""
        uid = status.pod_uid or (status.instance.pod_uid if status.instance else None)
        if not (keys and pod and pod["metadata"]["uid"] == uid and pod["status"].get("podIP")):
            return None
        restarts = status.instance.restarts if status.instance else 0
        is_replaced = pod_status.restart_after_kill(pod, restarts) is not None
        if pod_status.termination(pod, restarts) and not (is_replaced and status.ended):
            return None
        # The kill has left no user code, and none is started once the resource has ended.
        is_new = status.ended and (is_replaced or status.pod_uid is None)
        return replace(cls.before_start(pod, keys), introduce_to=uid if is_new else None)

    def open(
        self, listener: Listener = Listener.SUPERVISOR, *, is_new: bool = False
    ) -> AbstractAsyncContextManager[Channel]:
        key = self.keys.of(self.namespace, self.pod_name, listener)
        return open_channel(self.address, listener.port, key, self.introduce_to, is_new=is_new)

    async def greet(self) -> None:
        """Raises OSError unless the supervisor answers a handshake now."""
        async with self.open(is_new=True) as channel:
            channel.is_between_requests = True

    async def ask(
        self, request: Message, answer: type[M], listener: Listener = Listener.SUPERVISOR, seconds: float | None = 30
    ) -> M:
        return await ask(partial(self.open, listener), request, answer, seconds)

    async def read_patch(self, digest: str, size: int) -> AsyncIterator[tuple[int, bytes]]:
        """Yields each piece of the text of a frozen patch, with its offset."""
        offset = 0
        while offset < size:
            piece = (await self.ask(ReadChange(digest, offset), Chunk, Listener.WORKSPACE)).data
            if not piece:
                raise ProtocolError("a patch ends early")
            yield offset, piece
            offset += len(piece)

    def unreachable(self, retry_after: float | None = None) -> Requeue:
        node = f"the node {self.node}" if self.node else "its node"
        message = (
            f"The operator has no connection to the pod at {self.address}. If that lasts, check {node}, "
            "and that no cluster-wide policy keeps the operator out."
        )
        return Requeue(Reason.POD_UNREACHABLE, message, retry_after)
