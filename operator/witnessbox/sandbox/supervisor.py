"""PID 1 of the user's container: proves the guards, runs the job once, and ends it on time or if isolation is lost."""

import asyncio
import os
from contextlib import nullcontext, suppress
from dataclasses import replace
from urllib.parse import urlsplit

from witnessbox.sandbox.directories import empty
from witnessbox.sandbox.egress import tunnel
from witnessbox.sandbox.egress.loopback_hosts import LoopbackHosts
from witnessbox.sandbox.egress.name_server import start_name_server
from witnessbox.sandbox.exec.routes import client_handlers
from witnessbox.sandbox.home import make_home
from witnessbox.sandbox.isolation import guards, network_probe
from witnessbox.sandbox.isolation.watch import IsolationWatch
from witnessbox.sandbox.linux.self_protection import SignalReader, protect_supervisor, shield_from_signals
from witnessbox.sandbox.process.connection_log import ConnectionLog
from witnessbox.sandbox.process.launcher import Launcher
from witnessbox.sandbox.process.limit_keeper import LimitKeeper
from witnessbox.sandbox.process.run_control import RunControl
from witnessbox.sandbox.process.spawner import Spawner
from witnessbox.sandbox.server import TERMINATED, Handler, Handlers, Routes, serve, unexpected
from witnessbox.sandbox.snapshot.pause_requests import PauseHandler
from witnessbox.sandbox.snapshot.requests import SnapshotHandler
from witnessbox.sandbox.usage_server import start_usage_server
from witnessbox.sandbox.witnesses import artifacts
from witnessbox.sandbox.witnesses.log_spool import LogSpool
from witnessbox.sandbox.witnesses.result_log import ResultLog
from witnessbox.sandbox.witnesses.runner import WitnessRunner
from witnessbox.sandbox.writable_folders import WritableFolders
from witnessbox.wire.messages import commands, core, gateway, proof, snapshot
from witnessbox.wire.messages.core import Cause, Done, Failed, Failure, Guard
from witnessbox.wire.messages.gateway import Batch
from witnessbox.wire.messages.greeting import Role
from witnessbox.wire.messages.job import Allow, Follow, ReadLog, Recover, SetDeadline, Start, Watch
from witnessbox.wire.messages.proof import Confine, GuardReport
from witnessbox.wire.messages.results import Ended
from witnessbox.wire.shared import supervisor_breaches
from witnessbox.wire.shared.event_buffer import SUPERVISOR_SOURCE, EventBuffer
from witnessbox.wire.shared.pod_layout import SCRATCH, Listener
from witnessbox.wire.transport.channel import Channel

_LAST_COLLECTION_SECONDS = 1.5  # Within the pod's grace period.
_WRITES = (commands.Launch, commands.Put, commands.Remove, commands.AppendRecord, commands.Signal)
_SUSPENDED = Failure(Cause.SUSPENDED, "The sandbox was suspended, and its processes with it. Its files are kept.")
_AFTER_LOSS = (
    "User code was killed, and may have had an open network until then. Ask an administrator to check the network "
    "plugin on the pod's node, and any cluster-wide policy."
)


class Supervisor:
    """Answers the operator, which sends Confine, then Start, and at the end a Collect that seals the audit events."""

    def __init__(self, status_at_start: dict[str, str], signals: SignalReader) -> None:
        self._status_at_start = status_at_start
        self._signals = signals
        self._loop = asyncio.get_running_loop()
        self._spawner = Spawner()
        self._results = ResultLog()
        self._spool = LogSpool()
        self._artifact_paths: list[str] = []  # Set once no user code is left to change them.
        self._events = EventBuffer(SUPERVISOR_SOURCE)
        self._hosts = LoopbackHosts(self._events)
        self._has_name_server = False
        self._control = RunControl()
        self._pauses = PauseHandler(self._events)
        self._snapshots = SnapshotHandler()
        self._released = asyncio.Event()
        self._is_set_up = asyncio.Event()
        self._client_handlers: Handlers = {}
        self._is_stopping = False
        self._has_cached_files = False  # Perhaps only some of them.
        self._limits: Confine | None = None
        self._report = GuardReport([])
        self._prober = network_probe.NetworkProber()
        self._watch: IsolationWatch | None = None
        self._isolation_lost: Failure | None = None
        self._job: asyncio.Task[None] | None = None
        self._usage_server: asyncio.Task[None] | None = None
        self._exit: asyncio.Task[None] | None = None
        self._deadline: asyncio.TimerHandle | None = None
        self._loop.add_reader(signals.descriptor, self._on_signal)

    def routes(self) -> Routes:
        return {
            Role.OPERATOR: {
                Confine: self._confine,
                proof.ProbeNetwork: lambda request, _: self._prober.probe(request),
                proof.TryTargets: lambda request, _: network_probe.try_targets(request, self._events, self._hosts),
                SetDeadline: self._set_deadline,
                Allow: self._allow,
                Start: self._start,
                Follow: self._once_confined(self._results.send_results),
                ReadLog: self._once_confined(lambda request, _: self._spool.read(request)),
                Recover: self._recover,
                **self._pauses.handlers(),
                snapshot.Capture: self._snapshots.capture,
                snapshot.Restore: self._restore,
                commands.Get: self._send_artifact,
                commands.ConnectBack: self._connect_back,
                gateway.Collect: self._once_confined(self._collect),
                gateway.AwaitEvents: self._await_events,
                gateway.Release: self._release,
            },
            Role.CLIENT: {
                Watch: lambda _, channel: self._results.send_live(channel),
                **dict.fromkeys(commands.REQUESTS, self._serve_client),
            },
        }

    def _once_confined(self, handler: Handler) -> Handler:
        """After a restart of the container, an empty answer would pass for that of the earlier supervisor."""

        async def guarded(request: core.Message, channel: Channel) -> core.Message:
            if self._limits is None:
                raise Failed(Cause.STOPPED, "The rest was lost when the sandbox's container was killed.")
            return await handler(request, channel)

        return guarded

    async def _serve_client(self, request: core.Message, channel: Channel) -> core.Message:
        with self._pauses.activity.busy():
            # A client can see Ready a moment before the operator's Start arrives.
            if await self._control.wait_for_stage(stage=0):
                await self._is_set_up.wait()
            async with self._pauses.pauser.writing() if isinstance(request, _WRITES) else nullcontext():
                is_suspended = self._control.halted.done() and self._control.halted.result() is _SUSPENDED
                handler = self._client_handlers.get(type(request))
                if handler and (not is_suspended or isinstance(request, commands.Read)):
                    return await handler(request, channel)
        self._control.raise_if_halted()
        raise Failed(Cause.ACCESS_DENIED, "A WitnessRun takes no commands, files or connections. Use a Sandbox.")

    async def _restore(self, request: snapshot.Restore, channel: Channel) -> Done:
        if self._limits is None or self._spawner.reap():
            raise Failed(Cause.INTERNAL_ERROR, "A snapshot is opened only in a proven pod, while no user code runs.")
        self._has_cached_files = self._job is not None
        return await self._snapshots.restore(request, channel)

    async def _recover(self, request: Recover, _: Channel) -> Ended:
        if self._job:
            raise Failed(Cause.INTERNAL_ERROR, "The pod was told that its container has restarted, and it has not.")
        self._halt(Failure(Cause.STOPPED, "The run has ended."))
        collected = [await artifacts.collect(path) for path in request.artifacts]
        self._offer_artifacts(request.artifacts)
        return Ended(None, collected)

    def _offer_artifacts(self, paths: list[str]) -> None:
        self._artifact_paths, self._client_handlers = paths, {commands.Get: self._send_artifact}

    async def _send_artifact(self, request: commands.Get, channel: Channel) -> Done:
        return await artifacts.send_artifact(self._artifact_paths, request, channel)

    async def _allow(self, request: Allow, _: Channel) -> Done:
        if self._control.allow(request):
            self._hosts.set_rules(request.egress)
        return Done()

    async def _connect_back(self, request: commands.ConnectBack, channel: Channel) -> core.Message:
        return await tunnel.connect_back(request, channel, self._limits.address if self._limits else "")

    async def _confine(self, limits: Confine, _: Channel) -> GuardReport:
        if self._job is None:  # The checks fork this process, which is safe only before user code runs.
            if self._limits is None:
                self._spool.open(SCRATCH)
                # These outlast a restart, and may hold what filled the memory.
                for folder in WritableFolders.of(limits).in_memory:
                    with suppress(OSError):
                        empty(folder)
            self._limits, self._report = limits, guards.observe(limits, self._status_at_start)
            self._has_name_server = self._has_name_server or await start_name_server(self._events, self._hosts)
        return replace(self._report, has_name_server=self._has_name_server)

    async def _set_deadline(self, request: SetDeadline, _: Channel) -> Done:
        if self._deadline:
            self._deadline.cancel()
        expiry = Failure(Cause.TIMEOUT, "The time for the whole run passed.")
        if request.seconds_left > 0:
            self._deadline = self._loop.call_later(request.seconds_left, self._halt, expiry)
        else:
            self._halt(expiry)  # Not through a timer, or the next Start could still start user code.
        return Done()

    async def _start(self, job: Start, _: Channel) -> Done:
        if self._limits is None:
            raise Failed(Cause.INTERNAL_ERROR, "The pod was told to start before its guards were observed.")
        if self._has_cached_files and job.cleared_stages and not job.reused_steps:
            self._halt(Failure(Cause.SETUP_FAILED, "A cached step was lost while it was being restored. Run it again."))
        self._control.clear(job.cleared_stages, job.reused_steps)
        if self._job is None and not self._control.halted.done():
            self._job = asyncio.create_task(self._run_job(job, self._limits))
        return Done()

    async def _collect(self, request: gateway.Collect, _: Channel) -> Batch:
        self._control.is_audit_full = request.is_audit_full
        if request.seal:
            await self._stop()
        return replace(self._events.collect(request), watch=self._watch.report() if self._watch else None)

    async def _await_events(self, _request: gateway.AwaitEvents, _: Channel) -> Done:
        await self._events.wait_for_news()
        return Done()

    async def _release(self, _request: gateway.Release, _: Channel) -> Done:
        self._released.set()
        return Done()

    async def _run_job(self, job: Start, limits: Confine) -> None:
        """Run the setup steps and witnesses, kill what they left running, and collect the artifacts."""
        runner: WitnessRunner | None = None
        try:
            proxy, self._hosts.proxy_url = urlsplit(job.proxy.url), job.proxy.url
            if job.watch_interval:
                self._start_watch(proxy.hostname or "", job.watch_interval)
            held = {each.guard for each in self._report.observations if not each.breaches}
            if any(supervisor_breaches.SIGNALS in each.breaches for each in self._report.observations):
                shield_from_signals()
            if Guard.CONNECTION_LOG in held:
                way_out = (proxy.hostname or "", proxy.port or 0)
                self._spawner.connection_log = ConnectionLog(self._events, limits.address, way_out, self._hosts.refuses)
            if job.source_bytes is None:
                make_home(job)
            launcher = Launcher(job, limits, self._spawner, self._events, self._control, Guard.LANDLOCK in held)
            keeper = LimitKeeper(job, limits, launcher.folders, self._spawner)
            self._usage_server = start_usage_server(keeper)
            self._client_handlers = {} if job.is_run else client_handlers(launcher, keeper, self._pauses.activity)
            self._is_set_up.set()
            runner = WitnessRunner(launcher, keeper, self._results, self._spool, self._hosts)
            failure = await runner.run()
        except Exception as error:
            failure = unexpected(error)
        self._control.halt(failure or Failure(Cause.STOPPED, "It was stopped, as the sandbox's own command has ended."))
        self._is_set_up.set()
        await self._spawner.kill_all()
        background = runner.finish_background() if runner else []
        self._spool.end()
        if self._watch:
            await self._watch.finish()
        collected = [await artifacts.collect(path) for path in job.artifacts if not self._is_stopping]
        if collected:
            self._offer_artifacts(job.artifacts)
        self._results.end(Ended(self._isolation_lost or failure, collected, background))

    def _start_watch(self, gateway_service: str, interval: float) -> None:
        if self._prober.gateway is None:
            raise Failed(Cause.INTERNAL_ERROR, "The pod was told to start before its network was proven.")
        self._watch = IsolationWatch(self._prober.gateway, gateway_service, interval, self._on_isolation_lost)

    def _on_isolation_lost(self, seen: str) -> None:
        self._isolation_lost = Failure(Cause.ISOLATION_LOST, f"{seen} {_AFTER_LOSS}")
        self._control.halt(self._isolation_lost)
        self._spawner.send_kill()  # The job does that too, but it may be in the middle of something slow.
        self._events.add(core.Action.CHANGED, Cause.ISOLATION_LOST, subject=seen)

    async def _stop(self) -> None:
        self._is_stopping = True
        stopped = Failure(Cause.STOPPED, "It was stopped, with the rest of its sandbox.")
        self._halt(_SUSPENDED if self._pauses.is_suspending else stopped)
        self._pauses.pauser.let_writers_go()
        if self._job:
            await self._job

    def _halt(self, failure: Failure) -> None:
        """End user code. The supervisor keeps running, as it holds results and events until they are stored."""
        self._control.halt(failure)
        if self._job is None:
            self._spool.end()
            self._results.end(Ended(failure))

    def _on_signal(self) -> None:
        if self._signals.take_sigterm() and self._exit is None:
            if self._job is None or self._released.is_set():
                os._exit(TERMINATED)
            if self._watch:
                self._watch.abandon()
            self._results.muted = True  # Report no result: only the pod's status says why it is being stopped.
            self._loop.call_later(_LAST_COLLECTION_SECONDS, os._exit, TERMINATED)
            self._exit = asyncio.create_task(self._exit_after_collection())
        self._spawner.reap()

    async def _exit_after_collection(self) -> None:
        await self._stop()
        self._events.seal()
        await self._released.wait()
        os._exit(TERMINATED)


def supervise(key_hash: str) -> None:
    """Run the supervisor until the pod is stopped."""
    status_at_start = guards.process_status()
    protect_supervisor()
    signals = SignalReader()

    async def run() -> None:
        await serve(Listener.SUPERVISOR, key_hash, Supervisor(status_at_start, signals).routes())

    asyncio.run(run())
