"""Tools that run commands, and read their output."""

import asyncio
import codecs
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from witnessbox import AsyncProcess, AsyncSandbox, CommandTimeout, WitnessboxError
from witnessbox.mcp.outputs import Output, Outputs, Page
from witnessbox.mcp.session import Session

_BASH = "/bin/bash"
_GREP = ("grep", "-rnHIE", "--exclude-dir=.git", "--exclude-dir=node_modules")
_USUAL_SECONDS = 300
_LIMITS = {"memory": "It ran out of memory. Use less.", "disk": "The disk is full. Remove some files."}


@dataclass
class CommandTools:
    session: Session
    outputs: Outputs
    _shell: dict[str, str | None] = field(default_factory=dict)  # By the sandbox's name.

    async def run_command(
        self,
        command: Annotated[str, Field(description="A shell command line.")],
        cwd: Annotated[str | None, Field(description="Where it starts. Default: the working folder.")] = None,
        timeout: Annotated[  # noqa: ASYNC109
            float | None,
            Field(gt=0, description="Seconds until it is killed. Default: 300, and none in the background."),
        ] = None,
        background: Annotated[bool, Field(description="Return at once, as for a server. See read_output.")] = False,
    ) -> Page:
        """Run a command in the sandbox, and return its exit code and its output, with stderr merged in.

        Each command has a new shell, and no input. Files persist. You are not root, and only some hosts can be reached.
        """
        sandbox, seconds = await self.session.sandbox(), timeout or (None if background else _USUAL_SECONDS)
        output = await self._start(sandbox, command, cwd, seconds, await self._shell_of(sandbox))
        return output.page(0) if background else await self._finish(output)

    async def read_output(
        self,
        id: Annotated[str, Field(description="The id in an earlier result.")],
        offset: Annotated[int, Field(ge=0, description="In characters, such as the last next_offset.")] = 0,
        wait: Annotated[float, Field(ge=0, le=3600, description="Seconds to wait for the command to end.")] = 0,
    ) -> Page:
        """Read a page of output that was cut, or of a command that runs in the background."""
        output = self.outputs.find(id)
        if output.reading:
            await asyncio.wait([output.reading], timeout=wait)
        return output.page(offset)

    async def kill_command(self, id: Annotated[str, Field(description="The id from run_command.")]) -> Page:
        """Kill a command that runs in the background, with its children."""
        output = self.outputs.find(id)
        if output.process and output.is_running:
            await output.process.kill()
        return await self._finish(output)

    async def search_files(
        self,
        pattern: Annotated[str, Field(description="An extended regular expression, as for grep -E.")],
        path: Annotated[str, Field(description="A file or a folder.")] = ".",
        glob: Annotated[str | None, Field(description="Only files whose name matches, such as *.py.")] = None,
        ignore_case: bool = False,
    ) -> Page:
        """Find the lines that match, as PATH:LINE:TEXT. Binary files, .git and node_modules are left out."""
        options = [*([f"--include={glob}"] if glob else ()), *(["-i"] if ignore_case else ())]
        line = shlex.join([*_GREP, *options, "-e", pattern, "--", path])
        page = await self._finish(await self._start(await self.session.sandbox(), line, None, _USUAL_SECONDS))
        if page.exit_code == 1:
            page.note = "No line matches."
        elif page.exit_code and not page.note:
            page.note = "Not all could be searched. Check the pattern and the path."
        return page

    async def _shell_of(self, sandbox: AsyncSandbox) -> str | None:
        """Models write for bash. Under allowedCommands, though, a plain command must not be wrapped in a shell."""
        if sandbox.name not in self._shell:
            has_bash = sandbox.status.allowed_commands is None and await sandbox.files.exists(_BASH)
            self._shell = {sandbox.name: _BASH if has_bash else None}
        return self._shell[sandbox.name]

    async def _start(
        self, sandbox: AsyncSandbox, line: str, cwd: str | None, seconds: float | None, shell: str | None = None
    ) -> Output:
        process = await sandbox.commands.start(line, cwd=cwd, timeout=seconds, shell=shell, merge_stderr=True)
        output = self.outputs.new()
        output.process, output.reading = process, asyncio.create_task(_read(process, output))
        output.reading.add_done_callback(lambda _: self.outputs.touch(output.id))
        return output

    async def _finish(self, output: Output) -> Page:
        """Waits for the command's end. If the call is cancelled, the command is killed."""
        if output.reading:
            try:
                await asyncio.wait([output.reading])
            except asyncio.CancelledError:
                output.reading.cancel()
                raise
        if output.error:
            raise output.error
        return output.summary()


async def _read(process: AsyncProcess[bytes], output: Output) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    try:
        async for piece in process.output():
            output.add(decoder.decode(piece.data))
        output.add(decoder.decode(b"", final=True))
        output.note = _LIMITS.get((await process.wait()).exceeded or "", "")
    except CommandTimeout:
        output.note = "It was killed at its timeout. Give it a longer one, or run it in the background."
    except WitnessboxError as error:
        output.note, output.error = str(error), error
    except asyncio.CancelledError:
        with suppress(WitnessboxError):
            await process.kill()
        raise
