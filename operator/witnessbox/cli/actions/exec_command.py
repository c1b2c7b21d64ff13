"""`exec`, `shell` and `logs`: connects a command in a sandbox to this program's input, output, window and signals."""

import asyncio
import codecs
import os
import shutil
import signal
import sys
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, aclosing, contextmanager, suppress
from typing import Any, TextIO

from witnessbox import AsyncProcess, AsyncSandbox, WitnessboxError
from witnessbox.cli.actions.cluster import connected
from witnessbox.cli.exit_codes import ExitCode
from witnessbox.cli.options import KubeTarget
from witnessbox.cli.running import on_signals
from witnessbox.reports.sanitize import printable

Options = dict[str, Any]  # Keyword arguments for `commands.run` and `commands.start`.

_INPUT_BYTES = 2**18
_KILL_SECONDS = 5


class OutputWriter:
    """Writes a command's output. On a terminal it escapes control characters, unless the command has a tty."""

    def __init__(self, stream: TextIO, *, is_raw: bool = False) -> None:
        self._stream = stream
        self._decoder = None if is_raw or not stream.isatty() else codecs.getincrementaldecoder("utf-8")("replace")

    def write(self, data: bytes) -> None:
        if self._decoder:
            self._stream.write(printable(self._decoder.decode(data)))
        else:
            self._stream.buffer.write(data)
        self._stream.flush()


async def execute(target: KubeTarget, name: str, choices: list[list[str]], options: Options, passes_stdin: bool) -> int:
    """Runs the first of `choices` that can start."""
    has_terminal = bool(options.get("tty"))
    if has_terminal:
        options["tty"] = _window()
        options["env"] = {"TERM": os.environ.get("TERM") or "xterm", **(options.get("env") or {})}
    async with connected(target, name) as sandbox:
        process = await _start(sandbox, choices, options, passes_stdin)
        try:
            with ExitStack() as stack:
                _pass_signals(process, has_terminal)
                if passes_stdin and has_terminal and os.isatty(0):
                    stack.enter_context(_raw_input())
                if passes_stdin:
                    threading.Thread(
                        target=_pass_input, args=(process, asyncio.get_running_loop()), daemon=True
                    ).start()
                await _show(process, is_raw=has_terminal)
        except (asyncio.CancelledError, OSError):
            with suppress(WitnessboxError, TimeoutError):
                async with asyncio.timeout(_KILL_SECONDS):
                    await process.kill()
            raise
        result = await process.wait()
    if result.exceeded:
        print(
            f"The sandbox ran out of {result.exceeded}. It lives on; --{result.exceeded} gives a new one more.",
            file=sys.stderr,
        )
    return result.exit_code


async def leave_running(target: KubeTarget, name: str, argv: list[str], options: Options) -> int:
    async with connected(target, name) as sandbox:
        process = await sandbox.commands.run(argv, background=True, **options)
        if not options.get("tty"):
            await process.close_stdin()
    print(process.id)
    return ExitCode.OK


async def show_logs(target: KubeTarget, name: str, process_id: str | None, follow: bool) -> int:
    async with connected(target, name) as sandbox:
        if process_id is not None:
            await _show(await sandbox.commands.connect(process_id, text=False), follow=follow)
            return ExitCode.OK
        writer = OutputWriter(sys.stdout)
        async with aclosing(sandbox.logs(follow=follow)) as texts:
            async for text in texts:
                writer.write(text.encode())
    return ExitCode.OK


async def _start(
    sandbox: AsyncSandbox, choices: list[list[str]], options: Options, has_stdin: bool
) -> AsyncProcess[bytes]:
    allowed = sandbox.status.allowed_commands
    listed = [argv for argv in choices if allowed is None or argv[0] in map(os.path.basename, allowed)]
    *preferred, last = listed or choices[-1:]  # Trying a denied one would only add a denial to the audit record.
    for argv in preferred:
        try:
            return await sandbox.commands.start(argv, keep_stdin_open=has_stdin, **options)
        except WitnessboxError as error:
            if error.reason != "CannotStart":
                raise
    return await sandbox.commands.start(last, keep_stdin_open=has_stdin, **options)


async def _show(process: AsyncProcess[bytes], *, is_raw: bool = False, follow: bool = True) -> None:
    writers = [OutputWriter(stream, is_raw=is_raw) for stream in (sys.stdout, sys.stderr)]
    async with aclosing(process.output(follow=follow)) as pieces:
        async for piece in pieces:
            writers[piece.is_stderr].write(piece.data)


def _pass_signals(process: AsyncProcess[bytes], has_terminal: bool) -> None:
    """Forwards the first Ctrl-C to the command. A second one, or any other signal, kills it and ends this program."""
    sending: set[asyncio.Task[None]] = set()
    previous_handler = signal.getsignal(signal.SIGINT)

    def send(request: Coroutine[Any, Any, None]) -> None:
        sending.add(task := asyncio.create_task(request))
        task.add_done_callback(sending.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # Reading the output reports the error.

    def interrupt(number: int) -> None:
        signal.signal(number, previous_handler)
        send(process.kill(number))

    on_signals(("SIGINT",), interrupt)
    if has_terminal:
        on_signals(("SIGWINCH",), lambda _: send(process.resize(*_window())))


def _pass_input(process: AsyncProcess[bytes], loop: asyncio.AbstractEventLoop) -> None:
    """Copies stdin to the command. It runs in a daemon thread, because a read of stdin cannot be cancelled."""
    with suppress(WitnessboxError, CancelledError, RuntimeError):
        with suppress(OSError):
            while data := os.read(0, _INPUT_BYTES):
                asyncio.run_coroutine_threadsafe(process.send_stdin(data), loop).result()
        asyncio.run_coroutine_threadsafe(process.close_stdin(), loop).result()


def _window() -> tuple[int, int]:
    for descriptor in (1, 0, 2):
        with suppress(OSError):
            if (size := os.get_terminal_size(descriptor)).lines:
                return size.lines, size.columns
    size = shutil.get_terminal_size()
    return size.lines, size.columns


@contextmanager
def _raw_input() -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    import termios
    import tty

    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        with suppress(termios.error):  # The terminal may have been closed.
            termios.tcsetattr(0, termios.TCSADRAIN, before)
