"""The state that decides whether user code may start."""

import asyncio

from witnessbox.wire.messages.core import Failed, Failure
from witnessbox.wire.messages.job import Allow


class RunControl:
    """Holds what the operator has allowed so far, and the reason for stopping once the work is halted.

    A job has stages: one for each setup step, and a last one for the witnesses. The operator clears a stage when the
    egress of the stage before it has been closed. Halting is final.
    """

    def __init__(self) -> None:
        self.halted: asyncio.Future[Failure] = asyncio.get_running_loop().create_future()
        self.is_audit_full = False  # While it is, clients may start no command.
        self.reused_steps = 0
        self._allowed = Allow(-1, [])  # Allow no command until the operator has sent the list.
        self._cleared_stages = 0
        self._changed = asyncio.Event()

    @property
    def allowed_commands(self) -> list[str] | None:
        """The entries of allowedCommands, or None if any command may run."""
        return self._allowed.commands

    @property
    def proxy_ca(self) -> str:
        return self._allowed.proxy_ca

    def allow(self, request: Allow) -> bool:
        """Replace the allowed commands, unless the request is older than the one in force. Return whether it counts."""
        if request.generation >= self._allowed.generation:
            self._allowed = request
        return self._allowed is request

    def raise_if_halted(self) -> None:
        if self.halted.done():
            raise Failed.of(self.halted.result())

    def halt(self, failure: Failure) -> None:
        """Stop the work. If this is called several times, the first reason is kept."""
        if not self.halted.done():
            self.halted.set_result(failure)
            self._changed.set()

    def clear(self, stages: int, reused_steps: int = 0) -> None:
        """Let the first `stages` stages begin. The first `reused_steps` of them have nothing to do."""
        self.reused_steps = max(self.reused_steps, reused_steps)
        self._cleared_stages = max(self._cleared_stages, stages)
        self._changed.set()

    async def wait_for_stage(self, stage: int) -> bool:
        """Wait until the stage, counted from 0, may begin. Return False if the work was halted instead."""
        while stage >= self._cleared_stages and not self.halted.done():
            self._changed.clear()
            await self._changed.wait()
        return not self.halted.done()
