import asyncio
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import match
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash, python, text_editor

SAMPLES = 20
INSPECT = Path(sys.executable).with_name("inspect")
SLEEPER = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample

@task
def sleeper():
    return Task(dataset=[Sample("a", setup="touch begun; sleep 600") for _ in range(2)], sandbox="witnessbox")
"""


def scripted(*calls):
    """A model that makes these calls in turn, and then answers with the last result."""

    def answer(messages, *_):
        results = [each for each in messages if each.role == "tool"]
        if len(results) < len(calls):
            return ModelOutput.for_tool_call("mockllm/model", *calls[len(results)])
        return ModelOutput.from_content(
            "mockllm/model", " ".join(str(each.error or "") for each in results) + results[-1].text
        )

    return get_model("mockllm/model", custom_outputs=answer)


@solver
def wait_for_all(barrier):
    async def solve(state, _generate):
        await barrier.wait()
        return state

    return solve


def until(probe):
    deadline = time.monotonic() + 180
    while not probe():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.5)


@pytest.fixture(autouse=True)
def quiet_and_offline(monkeypatch, tmp_path):
    monkeypatch.setenv("INSPECT_DISPLAY", "none")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)


def test_twenty_samples_at_once_use_bash_python_and_the_editor(client, snippet):
    Path("witnessbox.yaml").write_text(snippet("inspect.md", "yaml"))
    model = scripted(
        (
            "bash",
            {"command": "cat given prepared > /scratch/sum; curl -s http://blocked.example.org/ > /dev/null; true"},
        ),
        ("text_editor", {"command": "str_replace", "path": "/scratch/sum", "old_str": "+", "new_str": "*"}),
        ("python", {"code": "print('is', eval(open('/scratch/sum').read()))"}),
    )
    samples = [
        Sample("Multiply.", target=f"is {3 * each}", files={"given": f"{each} + "}, setup="echo 3 > prepared")
        for each in range(SAMPLES)
    ]
    steps = [wait_for_all(asyncio.Barrier(SAMPLES)), use_tools(bash(), python(), text_editor()), generate()]
    task = Task(samples, solver=steps, scorer=match("exact"), sandbox=("witnessbox", "witnessbox.yaml"))

    (log,) = eval(task, model=model, max_samples=SAMPLES)

    assert [each.output.completion.strip() for each in log.samples] == [each.target for each in samples], log.error
    assert log.results.scores[0].metrics["accuracy"].value == 1
    noted = [each.store["witnessbox"] for each in log.samples]
    assert len({each["record"] for each in noted}) == SAMPLES
    assert noted[0]["egress"] == [{"host": "example.org", "ports": [80, 443], "methods": ["GET"]}]
    until(lambda: not client.sandboxes.list())
    events = client.records.get(noted[0]["record"]).parsed().spec.events
    assert [each.destination_host for each in events if each.action == "BLOCKED"] == ["blocked.example.org"]


def test_the_pages_task_runs(snippet, capsys):
    names = {"model": scripted(("bash", {"command": "cat answer"}))}
    exec(snippet("inspect.md"), names)
    assert names["log"].results.scores[0].metrics["accuracy"].value == 1
    assert "'record': " in capsys.readouterr().out


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_after_an_interrupt_or_after_the_cleanup_command(client, stop):
    def have_begun():
        running = [each for each in client.sandboxes.list() if each.status.phase == "Running"]
        return [each.files.exists("begun") for each in running] == [True, True]

    until(lambda: not client.sandboxes.list())
    Path("task.py").write_text(SLEEPER)
    with subprocess.Popen([INSPECT, "eval", "task.py", "--model", "mockllm/model"]) as process:
        try:
            until(have_begun)
        finally:
            process.send_signal(stop)
    if stop == signal.SIGKILL:
        assert have_begun()
        subprocess.run([INSPECT, "sandbox", "cleanup", "witnessbox"], check=True)
    until(lambda: not client.sandboxes.list())
