"""Runs the console blocks of a page of the docs, and compares what they print with what the page shows."""

import os
import re
import subprocess
from dataclasses import dataclass

from markdown_it import MarkdownIt

from e2e.support.harness import ROOT

SHOW_EXIT_CODE = "echo $?"
# Prints a separator with the last command's exit code, and keeps that code in $? for the next command.
END_OF_COMMAND = """code=$?; printf '\\0%s\\0' "$code"; (exit "$code")"""


@dataclass
class Step:
    command: str
    shown: str


def code_blocks(page):
    return [token for token in MarkdownIt().parse(page) if token.type == "fence"]


def steps_of(page):
    """Each `$ command` of the page's console blocks, with the output that the page shows below it."""
    session = "".join(block.content for block in code_blocks(page) if block.info == "console")
    return [Step(*step.split("\n", 1)) for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]]


def matches(shown, printed):
    """A line of `...` stands for any number of lines, and `...` within a line for any text. Padding is ignored."""
    pattern = "".join(
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in _without_padding(shown)
    )
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in _without_padding(printed))))


def _without_padding(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def run_in_one_shell(steps, variables):
    """Returns the output and the exit code of each step."""
    script = "".join(f"{step.command}\n{END_OF_COMMAND}\n" for step in steps)
    finished = subprocess.run(
        ["bash", "-c", script],
        cwd=ROOT,
        # Unbuffered, stdout and stderr come in the order in which a terminal shows them.
        env={**os.environ, **variables, "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return [(output, int(code)) for output, code in re.findall(r"([^\0]*)\0(\d+)\0", finished.stdout)]


def follow(page, **variables):
    steps = steps_of(page)
    outcomes = run_in_one_shell(steps, variables)
    assert len(outcomes) == len(steps) > 0
    for step, following, (printed, code) in zip(steps, [*steps[1:], None], outcomes, strict=True):
        print(f"$ {step.command}\n{printed}", end="")  # pytest shows the commands up to the one that failed.
        assert matches(step.shown, printed), f"The page shows:\n{step.shown}"
        assert code == 0 or (following and following.command == SHOW_EXIT_CODE), "The page does not show this failure."
