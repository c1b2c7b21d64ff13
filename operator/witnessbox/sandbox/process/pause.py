"""Stops all user code for a snapshot, holds clients' writes back meanwhile, and knows how long nothing has happened."""

import asyncio
import os
import signal
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from witnessbox.sandbox.process import process_table
from witnessbox.wire.messages.core import Cause, Failed

_WRITES_SECONDS = 20
_STOP_SECONDS = 8
_GENERATION_SECONDS = 1  # The parent in a vfork cannot stop before its child has called exec.
_POLL_SECONDS = 0.002


class Activity:
    """Counts the clients' requests and commands that are under way."""

    def __init__(self) -> None:
        self._count = 0
        self._ended_at = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        return 0 if self._count else time.monotonic() - self._ended_at

    @contextmanager
    def busy(self) -> Iterator[None]:
        self._count += 1
        try:
            yield
        finally:
            self._count, self._ended_at = self._count - 1, time.monotonic()


class Pauser:
    """User code is stopped while anyone holds it."""

    def __init__(self) -> None:
        self._holders: set[object] = set()
        self._stopped: list[int] = []  # Parents come first. It lacks those that user code had stopped itself.
        self._writes = 0
        self._is_open = asyncio.Event()
        self._is_open.set()

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Wait for the end of any pause, and keep the next one waiting until the block has ended."""
        while not self._is_open.is_set():
            await self._is_open.wait()
        self._writes += 1
        try:
            yield
        finally:
            self._writes -= 1

    async def hold(self, holder: object) -> None:
        self._holders.add(holder)
        self._is_open.clear()
        try:
            give_up_at = time.monotonic() + _WRITES_SECONDS
            while self._writes:
                if time.monotonic() > give_up_at:
                    raise Failed(Cause.SNAPSHOT_FAILED, "A client is still writing files. Try again when it is done.")
                await asyncio.sleep(_POLL_SECONDS)
            await self._stop_all(holder)
        except BaseException:
            self.release(holder)
            raise

    def release(self, holder: object) -> None:
        self._holders.discard(holder)
        if not self._holders:
            while self._stopped:
                with suppress(ProcessLookupError):
                    os.kill(self._stopped.pop(), signal.SIGCONT)
            self._is_open.set()

    def let_writers_go(self) -> None:
        """End the wait of the requests that are held back. The processes stay stopped, to be killed."""
        self._is_open.set()

    async def _stop_all(self, holder: object) -> None:
        """A parent stops before its children and goes on after them, so that a shell never sees its job stopped."""
        give_up_at = time.monotonic() + _STOP_SECONDS
        while not all(map(process_table.is_stopped, process_table.descendants_except(()))):
            if time.monotonic() > give_up_at:
                raise Failed(Cause.SNAPSHOT_FAILED, "A process of the sandbox does not stop. End it, and try again.")
            for generation in process_table.generations():
                if holder not in self._holders:  # It was released meanwhile, and nobody would let these go on.
                    raise Failed(Cause.SNAPSHOT_FAILED, "The snapshot was called off.")
                running = [pid for pid in generation if not process_table.is_stopped(pid)]
                for pid in running:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGSTOP)
                self._stopped += running
                go_on_at = min(time.monotonic() + _GENERATION_SECONDS, give_up_at)
                while not all(map(process_table.is_stopped, running)) and time.monotonic() < go_on_at:  # noqa: ASYNC110
                    await asyncio.sleep(_POLL_SECONDS)
