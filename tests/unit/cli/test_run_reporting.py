import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unit.support.factories import NOW, witness_run
from witnessbox.api.reasons import Reason
from witnessbox.cli.exit_codes import ExitCode
from witnessbox.cli.output.progress import Display
from witnessbox.cli.output.run_table import capsule_report, print_table
from witnessbox.client.runs.live_output import LiveOutput
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle import transitions
from witnessbox.policy.lifecycle.progress import Progress
from witnessbox.reports.sanitize import one_line, printable
from witnessbox.wire.messages.core import Cause, Failure
from witnessbox.wire.messages.results import Ended, Outcome, Planned, WitnessId


def finished(*witnesses, capsules=()):
    """Each witness is its capsule, its name, and the fields of its outcome."""
    run = witness_run()
    planned = Planned(list(capsules), [WitnessId(name, capsule) for capsule, name, _ in witnesses])
    outcomes = [Outcome(index, **fields) for index, (_, _, fields) in enumerate(witnesses)]
    transitions.finish(run, Progress(planned, outcomes, Ended()), NOW)
    return run


def live(data, index=0, is_stderr=False):
    return LiveOutput(index=index, capsule=None, name=f"w{index}", is_stderr=is_stderr, data=data)


def test_exit_codes_of_verdicts():
    runs = [finished(), finished((None, "a", {"exit_code": 0})), finished((None, "a", {"exit_code": 3}))]
    assert [ExitCode.of(run.status) for run in runs] == [0, 0, 1]
    assert ExitCode.of(witness_run().status) == 3


@pytest.mark.parametrize(
    ("reason", "code"),
    [
        *((reason, 2) for reason in ("InvalidCapsule", "NothingSelected", "ClassNotFound", "InvalidWorkspace")),
        *((reason, 3) for reason in ("NetworkNotIsolated", "Evicted", "OutOfMemory", "ImagePullFailed")),
    ],
)
def test_exit_codes_of_errors(reason, code):
    run = witness_run()
    transitions.fail(run, TerminalError(Reason(reason), "Why."), NOW)
    assert ExitCode.of(run.status) == code


def test_json_has_the_capsule_runners_shape():
    run = finished(("c", "n", {"exit_code": 0, "stdout": "raw\x1b"}), capsules=["c"])
    witness = {"name": "n", "status": "PASS", "returncode": 0, "stdout": "raw\x1b", "stderr": ""}
    assert capsule_report(run) == [{"capsule": "c", "status": "GREEN", "witness_results": [witness]}]


def test_json_colours_and_return_codes():
    run = finished(
        ("slow", "a", {"exit_code": 0}),
        ("slow", "b", {"failure": Failure(Cause.TIMEOUT, "")}),
        ("broken", "a", {"failure": Failure(Cause.CANNOT_START, "")}),
        ("skipped", "a", {"exit_code": 0, "deferral": "environment-limited: no GPU", "defers_all": True}),
        (None, "inline", {"exit_code": 7}),
        capsules=["bare", "slow", "broken", "skipped"],
    )
    assert [
        (each["capsule"], each["status"], [witness["returncode"] for witness in each["witness_results"]])
        for each in capsule_report(run)
    ] == [
        ("bare", "SKIP", []),
        ("slow", "RED", [0, 124]),
        ("broken", "RED", [-1]),
        ("skipped", "SKIP", [0]),
        ("demo", "RED", [7]),
    ]


def test_the_table_takes_names_literally(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    print_table(finished(("c", "[red]a", {"exit_code": 0, "seconds": 1.5}), (None, "b\x1b[2J", {"exit_code": 2})))
    assert capsys.readouterr().out.splitlines() == [
        "",
        "VERDICT  WITNESS      TIME  DETAIL",
        "PASS     c / [red]a  1.50s",
        "FAIL     b\\x1b[2J    0.00s  It exited with code 2.",
        "",
        "FAIL  demo: 1 PASS, 1 FAIL",
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("é\t漢 ## [x]\n", "é\t漢 ## [x]\n"),
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("FAIL\rPASS\r\n", "FAIL\nPASS\n"),
        ("\x1b]0;title\x07", "\\x1b]0;title\\x07"),
        ("\x9b2J\b", "\\x9b2J\\x08"),
        ("\u202egnp\udcff", "\\u202egnp\\udcff"),
        ("x ##[error] ##vso[task.complete]", "x ##\\x5berror] ##vso\\x5btask.complete]"),
    ],
)
def test_text_is_made_safe_for_a_terminal(text, shown):
    assert printable(text) == shown


@given(st.text(st.characters(max_codepoint=0xFF) | st.characters()))
def test_no_control_character_survives(text):
    assert {each for each in printable(text) if unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp")} <= {"\n", "\t"}
    assert len(one_line(text).splitlines()) <= 1


@pytest.mark.parametrize("size", [1, 2, 3, 100])
def test_live_output_is_the_same_however_it_is_cut(capsys, size):
    display, data = Display(sys.stdout), "café\r\n\r\n::error::x\rPASS ##vso[a]\nend".encode()
    for start in range(0, len(data), size):
        display.show_output(live(data[start : start + size]))
    display.say("done")
    assert capsys.readouterr() == ("  | café\n  | \n  | ::error::x\n  | PASS ##vso\\x5ba]\n  | end\n", "> w0\ndone\n")


def test_streams_and_witnesses_never_share_a_line(capsys):
    display = Display(sys.stderr)
    for output in (live(b"a"), live(b"b\n", index=1)):
        display.show_output(output)
    assert capsys.readouterr() == ("", "> w0\n  | a\n> w1\n  | b\n")
    display = Display(sys.stdout)
    for output in (live(b"out"), live(b"err\n", is_stderr=True), live(b"more\n")):
        display.show_output(output)
    assert capsys.readouterr() == ("  | out\n  | more\n", "> w0\n  | err\n")


def test_only_missed_output_is_shown_from_status(capsys):
    display, fields = Display(sys.stderr), {"exit_code": 0, "stdout": "ab", "stdout_bytes": 2}
    display.show_output(live(b"ab"))
    display.show_output(live(b"a", index=1))
    capsys.readouterr()
    display.show_what_was_missed(finished(*((None, f"w{index}", fields) for index in range(3))))
    assert (
        capsys.readouterr().err
        == "\n> w1 (some live output was missed; `witnessbox logs` has all of it)\n  | ab\n> w2\n  | ab\n"
    )


def test_a_wait_is_announced_once(capsys):
    display, run = Display(sys.stdout), witness_run()
    transitions.wait(run, Requeue(Reason.QUOTA_EXCEEDED, "The quota\nis full."), NOW)
    display.show_state(run.status)
    display.show_state(run.status)
    assert capsys.readouterr() == ("", "Waiting: QuotaExceeded: The quota is full.\n")
