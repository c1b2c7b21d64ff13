"""PID 1 of the user's container: proves the guards, runs the job once, and ends it on time."""

import asyncio
import os

from witnessbox.sandbox import guards, network_probe
from witnessbox.sandbox.children import Children
from witnessbox.sandbox.journal import Journal
from witnessbox.sandbox.server import TERMINATED, Routes, serve, unexpected
from witnessbox.sandbox.shield import Signals, raise_shield
from witnessbox.sandbox.work import Work
from witnessbox.wire.channel import Channel
from witnessbox.wire.layout import Listener
from witnessbox.wire.messages import (
    Cause,
    Confine,
    Done,
    Ended,
    Failed,
    Failure,
    Follow,
    GuardReport,
    NetworkReport,
    ProbeNetwork,
    Role,
    SetDeadline,
    Start,
    Stop,
    Watch,
)

_LAST_WORDS_SECONDS = 1


class Supervisor:
    def __init__(self, status_at_start: dict[str, str], signals: Signals) -> None:
        self._status_at_start = status_at_start
        self._signals = signals
        self._loop = asyncio.get_running_loop()
        self._children = Children()
        self._journal = Journal()
        self._halted: asyncio.Future[Failure] = self._loop.create_future()
        self._limits: Confine | None = None
        self._work: asyncio.Task[None] | None = None
        self._is_run = False
        self._deadline: asyncio.TimerHandle | None = None
        self._loop.add_reader(signals.descriptor, self._on_signal)

    def routes(self) -> Routes:
        return {
            Role.OPERATOR: {
                Confine: self._confine,
                ProbeNetwork: self._probe_network,
                SetDeadline: self._set_deadline,
                Start: self._start,
                Stop: self._stop,
                Follow: lambda _, channel: self._journal.send_results(channel),
            },
            Role.CLIENT: {Watch: lambda _, channel: self._journal.send_live(channel)},
        }

    async def _confine(self, limits: Confine, _: Channel) -> GuardReport:
        self._limits = limits
        return GuardReport(guards.observe(limits, self._status_at_start))

    async def _probe_network(self, request: ProbeNetwork, _: Channel) -> NetworkReport:
        return await network_probe.probe(request)

    async def _set_deadline(self, request: SetDeadline, _: Channel) -> Done:
        if self._deadline:
            self._deadline.cancel()
        if request.seconds_left > 0:
            self._deadline = self._loop.call_later(request.seconds_left, self._expire)
        else:
            self._expire()  # At once, so that a Start that follows starts nothing.
        return Done()

    async def _start(self, job: Start, _: Channel) -> Done:
        if self._limits is None:
            raise Failed(Cause.INTERNAL_ERROR, "The pod was told to start before its guards were observed.")
        if self._work is None and not self._halted.done():
            self._is_run = job.is_run
            self._work = asyncio.create_task(self._carry_out(job, self._limits))
        return Done()

    async def _stop(self, _request: Stop, _: Channel) -> Done:
        self._halt(Failure(Cause.DELETED, "The resource was deleted."))
        if self._work:
            await self._work
        return Done()

    async def _carry_out(self, job: Start, limits: Confine) -> None:
        try:
            failure = await Work(job, limits, self._children, self._journal, self._halted).carry_out()
        except Exception as error:
            failure = unexpected(error)
            await self._children.kill_all()
        self._journal.end(Ended(failure))

    def _expire(self) -> None:
        holds_results = self._is_run or self._journal.ended is not None
        self._halt(Failure(Cause.TIMEOUT, "The run's timeout passed." if self._is_run else "The ttl passed."))
        if not holds_results:
            self._loop.call_later(_LAST_WORDS_SECONDS, os._exit, 0)

    def _halt(self, failure: Failure) -> None:
        if not self._halted.done():
            self._halted.set_result(failure)
        if self._work is None:
            self._journal.end(Ended(failure))

    def _on_signal(self) -> None:
        if self._signals.told_to_exit():
            # The kernel kills the rest. Reporting that as the witness's own exit would be a false FAIL.
            os._exit(TERMINATED)
        self._children.reap()


def supervise(key_hash: str) -> None:
    status_at_start = guards.process_status()
    raise_shield()
    signals = Signals()

    async def run() -> None:
        await serve(Listener.SUPERVISOR, key_hash, Supervisor(status_at_start, signals).routes())

    asyncio.run(run())
