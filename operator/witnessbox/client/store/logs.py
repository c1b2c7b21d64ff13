"""Reads the log of a run, or of a Sandbox's own command."""

import asyncio
import hashlib
import json
from collections.abc import AsyncGenerator, Iterator
from dataclasses import replace

from pydantic import TypeAdapter

from witnessbox.api.audit_record import AuditRecordSpec
from witnessbox.api.reasons import Reason
from witnessbox.api.stored import StoredStream
from witnessbox.client.errors import ClusterError, NotFound
from witnessbox.client.runs.live_output import LiveOutput
from witnessbox.client.store.progress import POLL_SECONDS, RecordProgress, expired
from witnessbox.client.store.reader import expected_space
from witnessbox.policy.store import layout
from witnessbox.wire.messages.evidence import Case
from witnessbox.wire.shared.log_format import FrameKind, FrameReader

_CASES = TypeAdapter(list[Case])


class _Log:
    """Turns a log's bytes into pieces of output. If it is given `cases`, it puts each step's test cases there."""

    def __init__(self, witness: str | None, cases: dict[int, list[Case]] | None = None) -> None:
        self.size, self.hash, self.has_ended = 0, hashlib.sha256(), False
        self.titles: list[str] = []
        self.has_found = False
        self.cases = cases
        self.witness = witness
        self._frames = FrameReader()
        self._step: LiveOutput | None = None

    def feed(self, data: bytes) -> Iterator[LiveOutput]:
        self.size += len(data)
        self.hash.update(data)
        for kind, content in self._frames.feed(data):
            if kind == FrameKind.STEP:
                step = json.loads(content)
                yield from self._begin(LiveOutput(step["index"], step["name"], step["capsule"]))
            elif self._step and kind in (FrameKind.STDOUT, FrameKind.STDERR):
                yield replace(self._step, is_stderr=kind == FrameKind.STDERR, data=content)
            elif self._step and kind == FrameKind.CUT:
                yield replace(self._step, cut_bytes=int(content))
            elif self._step and kind == FrameKind.CASES and self.cases is not None:
                self.cases[self._step.index] = _CASES.validate_json(content)
            self.has_ended = self.has_ended or kind == FrameKind.END

    def _begin(self, step: LiveOutput) -> Iterator[LiveOutput]:
        self.titles.append(title := f"{step.capsule}/{step.name}" if step.capsule else step.name)
        self._step = step if self.witness in (None, step.name, title) else None
        if self._step:
            self.has_found = True
            yield self._step


def read_log(progress: RecordProgress, witness: str | None, *, follow: bool) -> AsyncGenerator[LiveOutput]:
    return _read(progress, _Log(witness), follow=follow)


async def read_cases(progress: RecordProgress) -> dict[int, list[Case]]:
    """Returns the test cases of each step that wrote a JUnit report, by the step's index."""
    cases: dict[int, list[Case]] = {}
    async for _ in _read(progress, _Log(None, cases), follow=False):
        pass
    return cases


async def _read(progress: RecordProgress, log: _Log, *, follow: bool) -> AsyncGenerator[LiveOutput]:
    """Yields all that is stored, and then raises ClusterError if that is not the whole log of a job that has ended."""
    spec = await progress.until(lambda _: True) if follow else await progress.now()
    if spec is None:
        return
    reader, witness, lives = await expected_space(progress.connection), log.witness, spec.earlier_instances or []
    for life in (each for each in lives if each.log):  # A Sandbox's command starts anew at each resume.
        earlier = _Log(witness)
        async for data in reader.stream(layout.log_stream(progress.name, life.ordinal), 0):
            for piece in earlier.feed(data):
                yield piece
        _check_whole(progress.name, earlier, life.log, spec)
    if lives and spec.children[0].deleted_at and not spec.stored_output:  # It has not run since.
        return
    stream = layout.log_stream(progress.name, lives[-1].ordinal + 1 if lives else 0)
    while True:
        # The record was read first. If it says that the upload is over, the store has all that it will get.
        is_last = progress.is_upload_over(spec) or not (follow or spec.end)
        with progress.riding_out_restarts(unless=is_last):
            async for data in reader.stream(stream, log.size):
                progress.note_progress()
                for piece in log.feed(data):
                    yield piece
        if is_last or log.has_ended:
            break
        await asyncio.sleep(POLL_SECONDS)
        spec = await progress.recent() or spec
    _check_whole(progress.name, log, spec.stored_output.log if spec.stored_output else None, spec)
    if witness is not None and not log.has_found:
        raise NotFound(f"No step that has begun is named {witness}. There are: {', '.join(log.titles[:20]) or 'none'}.")


def _check_whole(name: str, log: _Log, stored: StoredStream | None, spec: AuditRecordSpec) -> None:
    if stored and stored.digest:
        if log.size < stored.size:
            raise expired(f"The log of {name}")
        if log.hash.hexdigest() != stored.digest:
            raise ClusterError(f"The log of {name} does not match its record. Do not use it.", "DigestMismatch")
    elif stored and not log.has_ended:
        raise ClusterError(f"The rest of the log was not stored. {stored.message}", stored.reason)
    elif spec.closed_at and not log.has_ended and (log.size or spec.counts.get("EXECUTED")):
        message = f"The store has no whole log of {name}. It keeps the output of steps, and not of clients' commands."
        raise ClusterError(message, Reason.NOT_STORED)
