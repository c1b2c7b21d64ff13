"""Runs a command: the event loop, signals, and how an error ends the program."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Coroutine

import typer

from witnessbox import InputRefused, WitnessboxError
from witnessbox.cli.crash import report_crash
from witnessbox.cli.exit_codes import ExitCode
from witnessbox.reports.sanitize import one_line

_BROKEN_PIPE = 141


def on_signals(names: tuple[str, ...], handle: Callable[[int], object], *, once: bool = False) -> None:
    """Calls `handle` in the event loop on each of these signals. An ignored SIGHUP, as under nohup, stays ignored."""
    loop = asyncio.get_running_loop()

    def on_signal(number: int, _: object) -> None:
        if once:
            signal.signal(number, signal.SIG_DFL)  # A second signal ends the program without cleaning up.
        if not loop.is_closed():
            loop.call_soon_threadsafe(handle, number)

    for name in names:
        if hasattr(signal, name) and (name != "SIGHUP" or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN):
            signal.signal(getattr(signal, name), on_signal)


async def _until_interrupted(work: Coroutine[None, None, int]) -> int:
    """Runs the work. A signal cancels it, and its clean-up is waited for."""
    task, signals = asyncio.create_task(work), []

    def interrupt(number: int) -> None:
        signals.append(number)
        task.cancel()

    on_signals(("SIGINT", "SIGTERM", "SIGHUP"), interrupt, once=True)
    await asyncio.wait([task])
    return 128 + signals[0] if task.cancelled() else task.result()


def run_command(work: Coroutine[None, None, int], error_code: Callable[[str], int] | None) -> int:
    """Runs a command and returns its exit code. An error never gives 1, which a pipeline reads as FAIL."""
    try:
        code = asyncio.run(_until_interrupted(work))
        sys.stdout.flush()
        return int(code)
    except WitnessboxError as error:
        reason = "" if error.reason == type(error).__name__ else f"{error.reason}: "
        print(f"ERROR  {one_line(f'{reason}{error}')}", file=sys.stderr)
        usual = ExitCode.REFUSED if isinstance(error, InputRefused) else ExitCode.CLUSTER
        return error_code(error.reason) if error_code else usual.value
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit would fail again.
        if isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE
        print(f"ERROR  The output cannot be written: {error.strerror}.", file=sys.stderr)
        return error_code("") if error_code else ExitCode.CLUSTER.value
    except typer.BadParameter:
        raise  # Typer prints the usage, and exits 2.
    except Exception as error:
        code = report_crash(error)
        return error_code("") if error_code else code
