"""The entry point of `witnessbox` and `kubectl witnessbox`."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import TYPE_CHECKING

from witnessbox.cli.crash import report_crash

if TYPE_CHECKING:
    import typer

_COMMANDS = ("runs", "sandboxes", "snapshots", "changes", "deferrals", "checkup", "audit")  # As on the help page.
# Imports take most of a short command's time. They create fewer objects than this, so no collection slows them down.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


def load() -> "typer.Typer":
    from witnessbox.cli.app import app

    for name in _COMMANDS:
        import_module(f"witnessbox.cli.commands.{name}")
    return app


def main() -> None:
    try:
        _parse_and_run()
    except Exception as error:  # Such as a broken installation. Python would exit 1, which a pipeline reads as FAIL.
        sys.exit(report_crash(error))


def _parse_and_run() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Skips the garbage collection at exit.
    load()
    from witnessbox.cli.app import parser_for
    from witnessbox.cli.options import Invocation

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # The locale may not be able to encode a witness's output.
    # Split at -- here, because the parser would take the next word for the argument CAPSULES.
    words = sys.argv[1:]
    dashes = words.index("--") if "--" in words else len(words)
    parser_for(words).main(args=words[:dashes], obj=Invocation(after_dashes=words[dashes + 1 :]))
