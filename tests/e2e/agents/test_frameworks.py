"""Runs tests/integrations as a user with the `edit` role, in the environment that has the frameworks."""

import fcntl
import os
import re
import subprocess

import pytest

from e2e.support.harness import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

ENVIRONMENT = ".cache/integrations"


@pytest.fixture(scope="module")
def python():
    with open(ROOT / "requirements/integrations.txt") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another worker may be installing it.
        subprocess.run(["make", "--quiet", f"{ENVIRONMENT}/installed"], cwd=ROOT, check=True)
    return ROOT / ENVIRONMENT / "bin/python"


@pytest.mark.parametrize(
    ("module", "tally"),
    [
        ("deepagents", "82 passed, 7 xfailed"),
        ("inspect_self_check", "48 passed, 3 xfailed"),
        ("pydantic_ai", "51 passed"),
        pytest.param("inspect", "4 passed", marks=pytest.mark.disruptive),  # Its 20 samples fill the machine.
    ],
)
def test_a_frameworks_suite(python, author, module, tally):
    command = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--disable-warnings", f"test_{module}.py"]
    env = {**os.environ, "KUBECONFIG": str(author.kubeconfig)}

    done = subprocess.run(command, cwd=ROOT / "tests/integrations", env=env, capture_output=True, text=True)

    counts = re.findall(r"\d+ (?:passed|xfailed|skipped)", done.stdout.splitlines()[-1])
    assert (done.returncode, ", ".join(counts)) == (0, tally), done.stdout + done.stderr


def test_the_adapters_fit_the_frameworks_types(python, tmp_path):
    command = [
        python,
        "-m",
        "mypy",
        f"--cache-dir={tmp_path}",
        "--follow-imports=silent",
        "-p",
        "witnessbox.integrations",
    ]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
