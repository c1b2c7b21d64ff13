"""Passes one step's output, with its secrets masked, to every place that keeps or shows it."""

import time
from collections.abc import Callable
from dataclasses import replace

from witnessbox.sandbox.process.masking import Secrets, StreamMasker
from witnessbox.sandbox.witnesses.container_log import ContainerLog
from witnessbox.sandbox.witnesses.log_spool import LogSpool
from witnessbox.sandbox.witnesses.log_tail import LogTail
from witnessbox.sandbox.witnesses.output_capture import OutputCapture
from witnessbox.sandbox.witnesses.result_log import ResultLog
from witnessbox.wire.messages.results import Outcome, Output


class StepOutput:
    def __init__(
        self, index: int, secrets: Secrets, results: ResultLog, spool: LogSpool, container_log: ContainerLog
    ) -> None:
        self.stdout, self.stderr = OutputCapture(), OutputCapture()  # For status.
        self.later: LogTail | None = None  # Set once other steps have the log, and a background step goes on.
        self._index = index
        self._began = time.monotonic()
        self._maskers = StreamMasker(secrets), StreamMasker(secrets)
        self._results = results
        self._spool = spool
        self._container_log = container_log

    def write(self, is_stderr: bool, data: bytes) -> None:
        self._pass_on(is_stderr, self._maskers[is_stderr].feed(data))

    def finish(self) -> None:
        for is_stderr in (False, True):
            self._pass_on(is_stderr, self._maskers[is_stderr].feed(b"", is_last=True))

    def added_to(self, outcome: Outcome, shorten: Callable[[OutputCapture], str]) -> Outcome:
        """Return the outcome with the output and the duration so far."""
        return replace(
            outcome,
            stdout=shorten(self.stdout),
            stderr=shorten(self.stderr),
            stdout_bytes=self.stdout.total,
            stderr_bytes=self.stderr.total,
            seconds=time.monotonic() - self._began,
        )

    def _pass_on(self, is_stderr: bool, data: bytes) -> None:
        if not data:
            return
        (self.stderr if is_stderr else self.stdout).feed(data)
        if self.later:
            self.later.add(is_stderr, data)
            return
        self._results.show(Output(self._index, is_stderr, data))
        self._container_log.write(is_stderr, data)
        self._spool.write(is_stderr, data)
