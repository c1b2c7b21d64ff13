import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from unit.support.factories import NOW, witness_run
from witnessbox import InputRefused
from witnessbox.api.witness_run import Verdict
from witnessbox.cli.exit_codes import ExitCode
from witnessbox.cli.output.console import print_resource
from witnessbox.cli.output.report_files import ReportFiles
from witnessbox.cli.output.run_table import capsule_report
from witnessbox.policy.lifecycle import transitions
from witnessbox.policy.lifecycle.progress import Progress
from witnessbox.reports.run_junit import junit_report
from witnessbox.reports.run_markdown import summary
from witnessbox.wire.messages.core import Cause, Failure
from witnessbox.wire.messages.evidence import Cases
from witnessbox.wire.messages.results import Ended, Outcome, Planned, WitnessId

PIECES = ["`", "```", "\n", "<img src=x>", "[a](b)", "|", "]]>", "\0", "\x1b", "\ufffe", "# ", "[[ATTACHMENT|/a]]", "a"]
hostile = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join)
PASSES, SKIPS = {"exit_code": 0}, {"exit_code": 0, "declared_status": "SKIP"}
PARTLY = {"exit_code": 0, "deferral": "environment-limited: x", "cases": Cases(2, skipped=1)}


def ended(*outcomes, name="w", failure=None):
    run, ids = witness_run(), [WitnessId(f"{name}{index}", None) for index in range(len(outcomes))]
    seen = [Outcome(index, **fields) for index, fields in enumerate(outcomes)]
    transitions.finish(run, Progress(Planned([], ids), seen, Ended(failure)), NOW)
    return run


def totals(run):
    root = ElementTree.fromstring(junit_report(run))
    counted = [len(root.findall(f".//{tag}")) for tag in ("testcase", "failure", "error", "skipped")]
    assert counted == [int(root.get(key)) for key in ("tests", "failures", "errors", "skipped")]
    return counted


def test_the_junit_report_shows_all_that_was_not_shown():
    assert totals(ended(PASSES, {"exit_code": 1}, SKIPS)) == [3, 1, 0, 1]
    assert totals(ended({"failure": Failure(Cause.TIMEOUT, "Slow.")})) == [1, 1, 0, 0]
    assert totals(ended(PARTLY)) == [2, 0, 0, 1]
    assert totals(ended(PASSES, failure=Failure(Cause.OUT_OF_MEMORY, "Full."))) == [2, 0, 1, 0]
    assert totals(ended()) == [1, 0, 0, 1]


def test_a_verdict_from_a_later_version_is_no_pass():
    run = ended(PASSES)
    run.status.verdict = run.status.results[0].verdict = Verdict("FLAKY")

    assert totals(run) == [1, 0, 1, 0]
    assert ExitCode.of(run.status) is ExitCode.CLUSTER


@pytest.mark.parametrize(("outcomes", "code"), [([PASSES], 0), ([PASSES, SKIPS], 1), ([PARTLY], 1), ([], 1)])
def test_fail_on_skip(outcomes, code):
    status = ended(*outcomes).status
    assert (ExitCode.of(status), ExitCode.of(status, fail_on_skip=True)) == (0, code)


@given(hostile)
def test_a_witness_cannot_put_markup_into_a_report(text):
    def structure(text):
        run = ended({"exit_code": 1, "stdout": text, "deferral": text}, name=text)
        tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(summary(run))
        inline = {child.type for token in tokens for child in token.children or ()}
        assert b"[[ATTACHMENT" not in junit_report(run)
        return [token.type for token in tokens], inline, totals(run)

    assert structure(text) == structure("plain")


def test_the_largest_summary_fits_in_a_comment_and_begins_with_the_failure():
    loud = {"exit_code": 0, "deferral": "environment-limited: " + "|" * 300, "defers_all": True}

    text = summary(ended(*[loud] * 490, *[{"exit_code": 1, "stdout": "x" * 30_000}] * 10, name="n" * 120))

    assert len(text) < 65_536
    assert text.index("| FAIL |") < text.index("| SKIP |") < text.index("more, which")


def test_the_results_by_capsule_are_red_for_a_run_in_error():
    assert [
        each["status"] for each in capsule_report(ended(PASSES, failure=Failure(Cause.OUT_OF_MEMORY, "Full.")))
    ] == ["RED"]


@pytest.mark.parametrize("shape", ["json", "yaml"])
def test_a_printed_resource_reads_back_the_same_and_commands_no_ci_system(shape, capsys):
    resource = {"stdout": "a\n::error::b ###[group] \\##vso[task.complete]", "long": "word ::error::c " * 100}

    print_resource(resource, shape)

    printed = capsys.readouterr().out
    assert yaml.safe_load(printed) == resource
    assert not re.search(r"^\s*::|##(vso)?\[", printed, re.MULTILINE)


@pytest.mark.parametrize("name", ["link", "link/junit.xml"])
def test_no_report_is_written_through_a_link_in_the_checkout(name, tmp_path, monkeypatch):
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout/link").symlink_to(tmp_path / "outside")
    monkeypatch.chdir(tmp_path / "checkout")

    with pytest.raises(InputRefused, match="is a link"), ReportFiles(junit=Path(name)).error_until_written():
        pass
    assert not (tmp_path / "outside").exists()
