"""Answers the operator's Capture and Restore."""

import asyncio
from contextlib import closing

from witnessbox.sandbox.snapshot.capture import Packer
from witnessbox.sandbox.snapshot.restore import restore
from witnessbox.wire.messages.core import Cause, Chunk, Done, Failed
from witnessbox.wire.messages.snapshot import Capture, Restore
from witnessbox.wire.transport.channel import Channel


class SnapshotHandler:
    def __init__(self) -> None:
        self._packer = Packer()
        self._restoring_from: Channel | None = None

    async def capture(self, request: Capture, channel: Channel) -> Done:
        try:
            with closing(self._packer.packs(request)) as packs:
                for pack in packs:
                    await channel.send(pack)
                    await asyncio.sleep(0)  # Sending may never have to wait, and the isolation watch must go on.
        except (ConnectionError, TimeoutError):
            raise
        except OSError as error:
            problem = f"{error.filename or '.'!r:.200} cannot be saved: {error.strerror}. Remove it, or try again."
            raise Failed(Cause.SNAPSHOT_FAILED, problem) from error
        return Done()

    async def restore(self, request: Restore, channel: Channel) -> Done:
        async def next_pack() -> bytes:
            chunk = await channel.receive(Chunk)
            if self._restoring_from is not channel:
                raise ConnectionResetError("another operator has begun anew")
            return chunk.data

        self._restoring_from = channel
        try:
            for tree in request.trees:
                await restore(tree, next_pack)
        except (ConnectionError, TimeoutError):
            raise
        except OSError as error:
            advice = "Check that writablePaths names only folders of it, and that the node's disk has room"
            problem = f"{error.filename or '.'!r:.200} of the snapshot cannot be written: {error.strerror}. {advice}."
            raise Failed(Cause.INVALID_WORKSPACE, problem) from error
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise Failed(Cause.INVALID_WORKSPACE, f"The snapshot is malformed: {error!s:.200}. Use another.") from error
        return Done()
