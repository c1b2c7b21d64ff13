"""Starts, feeds, signals and lists the commands of a sandbox's clients."""

import asyncio
import signal
import time

from witnessbox.sandbox.exec.execution import Execution
from witnessbox.sandbox.exec.request_log import RequestLog
from witnessbox.sandbox.process.launcher import Command, Launcher
from witnessbox.sandbox.process.limit_keeper import LimitKeeper
from witnessbox.sandbox.process.pause import Activity
from witnessbox.sandbox.server import Handlers
from witnessbox.wire.messages import commands
from witnessbox.wire.messages.core import Cause, Done, Failed, Message
from witnessbox.wire.transport.channel import Channel

MAX_RUNNING = 64
_KEPT_ENDED = 128
_KEPT_ENDED_BYTES = 8 * 2**20


class CommandTable:
    """Holds every running command, and the latest of those that have ended."""

    def __init__(self, launcher: Launcher, requests: RequestLog, keeper: LimitKeeper, activity: Activity) -> None:
        self._activity = activity
        self._keeper = keeper
        self._launcher = launcher
        self._requests = requests
        self._executions: dict[str, Execution] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._starting = 0
        self._has_forgotten = False

    def handlers(self) -> Handlers:
        return {
            commands.Launch: self._launch_once,
            commands.Read: self._read,
            commands.Feed: self._requests.at_most_once(self._feed),
            commands.Signal: self._signal_once,
            commands.Resize: self._resize,
            commands.ListCommands: self._list,
        }

    async def _launch_once(self, launch: commands.Launch, channel: Channel) -> Message:
        if launch.id not in self._executions:
            await self._requests.run(launch, channel.opened_at, self._launch)
        if (execution := self._executions.get(launch.id)) is None:
            raise Failed(Cause.OUTCOME_UNKNOWN, commands.RESULT_LOST)
        return await execution.first_read() if launch.is_first_read else Done()

    async def _launch(self, launch: commands.Launch) -> Message:
        if self._launcher.control.is_audit_full:
            raise Failed(Cause.AUDIT_UNAVAILABLE, commands.AUDIT_BUDGET_USED)
        # RLIMIT_NPROC does not apply to the supervisor's own forks, so they are counted here.
        if len(self._running) + self._starting >= (limit := min(MAX_RUNNING, self._launcher.limits.pids)):
            raise Failed(Cause.TOO_MANY_COMMANDS, f"{limit} commands are running already. Wait for one, or kill it.")
        command = Command("Exec", launch.argv, launch.line, workdir=launch.cwd, override_env=launch.env)
        command.merges_stderr = launch.merges_stderr
        if launch.terminal:
            command.terminal, command.default_env = launch.terminal, {"TERM": "xterm"}
        execution = Execution(launch)
        self._starting += 1
        try:
            await self._keeper.before_start()
            execution.started_at = time.monotonic()
            execution.child = await self._launcher.start(command, execution.add_output)
        finally:
            self._starting -= 1
        if not (launch.has_stdin or launch.terminal):
            execution.child.close_input()
        self._forget_old()
        self._executions[launch.id] = execution
        self._running.add(task := asyncio.create_task(self._wait_for_exit(execution)))
        task.add_done_callback(self._running.discard)
        return Done()

    async def _wait_for_exit(self, execution: Execution) -> None:
        with self._activity.busy():
            await execution.wait_for_exit(self._launcher.control, self._keeper)

    async def _read(self, request: commands.Read, _: Channel) -> commands.Printed:
        limit = self._launcher.job.lost_to
        # A command that this supervisor has never known was running when the kernel killed the one before.
        if limit and request.id not in self._executions and not self._has_forgotten:
            return commands.Printed(request.position, [], [], b"", commands.Exit(128 + signal.SIGKILL, limit=limit))
        return await self._find(request.id).read(request.position, request.may_wait)

    async def _feed(self, request: commands.Feed) -> Message:
        await self._find(request.id).child.feed(request.data, request.is_last)
        return Done()

    async def _signal_once(self, request: commands.Signal, channel: Channel) -> Done:
        if request.once:
            return await self._requests.run(request, channel.opened_at, self._signal)
        return await self._signal(request)

    async def _signal(self, request: commands.Signal) -> Done:
        execution = self._find(request.id)
        if request.number not in signal.valid_signals():
            raise Failed(Cause.NOT_FOUND, f"There is no signal {request.number}. Use 15 to end it, or 9 to kill it.")
        if not execution.child.exited.done():  # After the exit, its pid may belong to another process.
            execution.child.signal(request.number)
        return Done()

    async def _resize(self, request: commands.Resize, _: Channel) -> Done:
        self._find(request.id).child.resize(request.window)
        return Done()

    async def _list(self, _request: commands.ListCommands, _: Channel) -> commands.CommandList:
        known = self._executions.items()
        return commands.CommandList(
            [commands.Launched(id, each.description, each.exit.code if each.exit else None) for id, each in known]
        )

    def _find(self, id: str) -> Execution:
        if id not in self._executions:
            message = f"The sandbox has no process {id!r:.40}. Only the latest of those that have ended are kept."
            if self._launcher.job.source_bytes is not None:
                message += " No process outlasts a suspension or a restart."
            raise Failed(Cause.NOT_FOUND, message)
        return self._executions[id]

    def _forget_old(self) -> None:
        ended = {id: each for id, each in self._executions.items() if each.exit}
        count, size = len(ended), sum(each.output.size for each in ended.values() if not each.is_result_awaited)
        # Drop first the commands whose exit was sent to a client. A client may still ask for the others.
        for id, each in sorted(ended.items(), key=lambda item: (item[1].is_result_awaited, not item[1].was_delivered)):
            if count > _KEPT_ENDED or (size > _KEPT_ENDED_BYTES and not each.is_result_awaited):
                del self._executions[id]
                self._has_forgotten = True
                count, size = count - 1, size - each.output.size
