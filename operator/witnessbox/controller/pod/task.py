"""Runs a slow exchange with a pod in the background, so that it holds up no worker of the queue."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

from witnessbox.api.reasons import Reason
from witnessbox.controller.pod.client import PodClient
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle.observed import Work
from witnessbox.policy.store.protocol import StoreError
from witnessbox.wire.messages.core import Failed

log = logging.getLogger(__name__)
T = TypeVar("T")
Report = Callable[[Requeue | None], None]

_SETTLE_SECONDS = 0.5
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.01, 1


class PodTask(Generic[T]):
    """Calls `work` until it gets through, and holds the result.

    `work` gets a function by which it reports what it is waiting for, or None when it is connected and waits no more.
    """

    def __init__(self, client: PodClient, work: Callable[[Report], Awaitable[T]], wake: Callable[[], None]) -> None:
        self.result: T | None = None
        self.problem: Requeue | TerminalError | None = None
        self._client = client
        self._wake = wake
        self._pause = 0.0  # Before the next attempt. It is 0 while the connection holds.
        self._settled = asyncio.Event()
        self._task = asyncio.create_task(self._run(work))

    async def settle(self, seconds: float = _SETTLE_SECONDS) -> None:
        """Gives the task a moment to end or to report a wait, which saves storing a status that would not last."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._settled.wait()

    async def finish(self, seconds: float) -> None:
        """Waits for the task to end, unless it has lost its connection."""
        if not self._pause:
            await asyncio.wait([self._task], timeout=seconds)

    def cancel(self) -> None:
        self._task.cancel()

    async def _run(self, work: Callable[[Report], Awaitable[T]]) -> None:
        try:
            self.result, self.problem = await self._retry(work), None
        except Failed as error:
            self.problem = TerminalError.of(error.failure)
        except StoreError as error:
            self.problem = TerminalError(error.reason, error.message)
        except TerminalError as error:
            self.problem = error.with_traceback(None)
        except Exception as error:
            log.exception("The exchange with the pod %s failed", self._client.pod_name)
            self.problem = TerminalError(Reason.INTERNAL_ERROR, f"The operator failed: {error!r}. Please report this.")
        self._announce()

    async def _retry(self, work: Callable[[Report], Awaitable[T]]) -> T:
        while True:
            try:
                return await work(self._report)
            except OSError as error:
                self._pause = min(2 * self._pause + _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
                if self._pause == _LONGEST_PAUSE_SECONDS:  # A supervisor that has just started may not listen yet.
                    log.debug("No connection to the pod %s: %r", self._client.pod_name, error)
                    self._set_problem(self._client.unreachable())
                await asyncio.sleep(self._pause)

    def _report(self, waiting_for: Requeue | None) -> None:
        self._pause = 0
        self._set_problem(waiting_for)

    def _set_problem(self, problem: Requeue | None) -> None:
        if str(problem) != str(self.problem):
            self.problem = problem
            self._announce()

    def _announce(self) -> None:
        self._settled.set()
        self._wake()


def state_of(task: PodTask[T] | None) -> Work:
    if task is None:
        return Work.DUE
    return Work.UNDER_WAY if task.result is None else Work.DONE
