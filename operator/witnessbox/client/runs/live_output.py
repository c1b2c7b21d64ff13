"""Streams the output of a run's steps from its pod."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass

from witnessbox.api.witness_run import WitnessRun
from witnessbox.client.errors import ClusterError
from witnessbox.client.transport.resource_handle import ResourceHandle
from witnessbox.client.transport.tunnel import TunnelPool
from witnessbox.wire.messages.job import Watch
from witnessbox.wire.messages.results import Began, Ended, Output


@dataclass(frozen=True)
class LiveOutput:
    """A piece of one step's output. `index` is the step's place in `status.steps`."""

    index: int
    name: str
    capsule: str | None
    is_stderr: bool = False
    data: bytes = b""  # Empty in the piece that announces the step.
    cut_bytes: int = 0  # Only in a stored log: this piece stands for that much output, which was past the limit.


async def live_output(run: ResourceHandle[WitnessRun]) -> AsyncGenerator[LiveOutput]:
    """Ends quietly if the pod cannot be reached, because status has the results anyway."""
    with suppress(ClusterError, ConnectionError):
        async with aclosing(await TunnelPool(run).open()) as tunnel:
            await tunnel.send(Watch())
            began: Began | None = None
            while not isinstance(event := await tunnel.receive(), Ended):
                if isinstance(event, Began):
                    began = event
                    yield LiveOutput(began.index, began.witness.name, began.witness.capsule)
                elif isinstance(event, Output) and began and began.index == event.index:
                    witness = began.witness
                    yield LiveOutput(began.index, witness.name, witness.capsule, event.is_stderr, event.data)
