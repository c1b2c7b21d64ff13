"""Registers the tools, and gives each call progress reports and errors that a model can act on."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp.types import CallToolResult, InputRequiredResult, ToolAnnotations

from witnessbox import SandboxEnded, WitnessboxError, __version__
from witnessbox.mcp.outputs import Outputs, printable
from witnessbox.mcp.session import Session
from witnessbox.mcp.tools.commands import CommandTools
from witnessbox.mcp.tools.files import FileTools
from witnessbox.mcp.tools.work import WorkTools

_INSTRUCTIONS = (
    "These tools work in an isolated Linux sandbox, and never on the user's machine. A workspace, if there is one, is "
    "a private copy in /work. To hand in your edits, call diff and give the user its digest. The sandbox reaches only "
    "the hosts that show_blocked lists, and you cannot change that."
)
_AFTER_THE_END = "Call restore with one of your snapshots. Any other call starts a new sandbox, without your edits."
_PROGRESS_SECONDS = 2


class Server(MCPServer[None]):
    def __init__(self, session: Session, checks: Sequence[str]) -> None:
        super().__init__("witnessbox", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING")
        self._session, outputs = session, Outputs()
        commands, files, work = CommandTools(session, outputs), FileTools(session), WorkTools(session, outputs, checks)
        self._add(commands.run_command, destructive_hint=True, open_world_hint=True)
        self._add(commands.read_output, commands.search_files, read_only_hint=True)
        self._add(files.read_file, files.list_files, work.show_blocked, read_only_hint=True)
        self._add(commands.kill_command, files.write_file, files.edit_file, work.restore, destructive_hint=True)
        self._add(work.diff, work.snapshot)
        self._add(work.run_check, open_world_hint=True)

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[None, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        reporting = asyncio.create_task(_report_progress(name, context))
        try:
            with self._session.call():
                return await super().call_tool(name, arguments, context)
        except UnexpectedToolError as crash:
            if not isinstance(error := crash.__cause__, WitnessboxError):
                raise
            message = printable(f"{error.reason}: {error}")
            with suppress(WitnessboxError):
                if isinstance(error, SandboxEnded) and await self._session.forget_if_ended():
                    message += f" {_AFTER_THE_END}"
            raise ToolError(message) from None
        finally:
            reporting.cancel()

    def _add(self, *tools: Callable[..., Any], **hints: bool) -> None:
        hints = dict.fromkeys(("read_only_hint", "destructive_hint", "open_world_hint"), False) | hints
        annotations = ToolAnnotations.model_validate(hints)
        for tool in tools:
            title = tool.__name__.replace("_", " ").capitalize()
            self.add_tool(tool, title=title, description=inspect.getdoc(tool), annotations=annotations)


async def _report_progress(name: str, context: Context[None, Any] | None) -> None:
    """Many clients give up on a call that stays silent, and the first call has to wait for a pod."""
    seconds = 0
    while context:
        await asyncio.sleep(_PROGRESS_SECONDS)
        seconds += _PROGRESS_SECONDS
        await context.report_progress(seconds, message=f"{name} has been at work for {seconds} s.")
