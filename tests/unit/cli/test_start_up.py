"""Help and completion load little, and a command builds only its own options."""

import os
import subprocess
import sys

import pytest

PROGRAM = [sys.executable, "-X", "importtime", "-c", "from witnessbox.cli.main import main; main()"]


def call(*words):
    return subprocess.run([*PROGRAM, *words], capture_output=True, text=True, env={**os.environ, "COLUMNS": "200"})


@pytest.mark.parametrize("words", [["--help"], ["run", "--help"], ["audit", "--help"]])
def test_help_loads_neither_the_sdk_nor_an_event_loop(words):
    done = call(*words)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    assert (done.returncode, "typer" in loaded) == (0, True)
    assert not loaded & {"asyncio", "aiohttp", "witnessbox.client"}


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        (["-n", "run", "--help"], "doctor"),
        (["-n", "run", "doctor", "--help"], "doctor [OPTIONS]"),
        (["--help", "run"], "doctor"),
    ],
)
def test_only_a_word_in_the_commands_place_names_the_command(words, shown):
    assert shown in call(*words).stdout
