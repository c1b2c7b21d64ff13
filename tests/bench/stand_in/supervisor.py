"""Answers the operator as a supervisor would. Every guard holds, and every witness passes."""

import asyncio
import hashlib

from witnessbox.sandbox.server import serve_requests
from witnessbox.sandbox.witnesses.result_log import ResultLog
from witnessbox.wire.messages import core, gateway, proof
from witnessbox.wire.messages.greeting import Role
from witnessbox.wire.messages.job import Allow, Follow, LogPiece, ReadLog, SetDeadline, Start
from witnessbox.wire.messages.results import Ended, Outcome, Planned, WitnessId
from witnessbox.wire.shared.event_buffer import SUPERVISOR_SOURCE, EventBuffer
from witnessbox.wire.shared.log_format import FrameKind, frame
from witnessbox.wire.transport.channel import Channel
from witnessbox.wire.transport.handshake import Authenticator

HELD = [proof.Observation(each, []) for each in core.Guard if each not in (core.Guard.NETWORK, core.Guard.NODE)]
LOG = frame(FrameKind.END, b"")
SILENCE_SECONDS = 0.1  # As long as a real one waits for the canary.


class Supervisor:
    def __init__(self, pod):
        (container,) = (each for each in pod["spec"]["containers"] if each["name"] == "sandbox")
        self._authenticator = Authenticator(pod["metadata"]["uid"], key_hash=container["command"][-1])
        self._events, self._results = EventBuffer(SUPERVISOR_SOURCE), ResultLog()

    async def serve(self, reader, writer):
        channel = Channel(reader, writer)
        handlers = {
            proof.Confine: _always(proof.GuardReport(HELD, "stand-in", has_name_server=True)),
            proof.ProbeNetwork: self._probe,
            Start: self._start,
            Follow: self._results.send_results,
            ReadLog: _always(LogPiece(LOG, hashlib.sha256(LOG).hexdigest())),
            gateway.Collect: self._collect,
            gateway.AwaitEvents: self._await_events,
            **dict.fromkeys((Allow, SetDeadline, gateway.Release), _always(core.Done())),
        }
        await serve_requests(channel, await self._authenticator.admit(channel), {Role.OPERATOR: handlers})

    async def _probe(self, request, _):
        await asyncio.sleep(0 if request.is_glance else SILENCE_SECONDS)
        return proof.NetworkReport(proxy_reached=True, canary_reached=False)

    async def _start(self, job, _):
        if job.is_run and not self._results.ended:
            self._results.record(Planned([], [WitnessId(each.name, None) for each in job.witnesses]))
            for index, witness in enumerate(job.witnesses):
                self._events.add_command(core.Action.EXECUTED, "Witness", witness.name, " ".join(witness.command))
                self._results.record(Outcome(index, exit_code=0))
            self._results.end(Ended())
        return core.Done()

    async def _collect(self, request, _):
        if request.seal:
            self._results.end(Ended())
        return self._events.collect(request)

    async def _await_events(self, *_):
        await self._events.wait_for_news()
        return core.Done()


def _always(answer):
    async def handler(*_):
        return answer

    return handler
