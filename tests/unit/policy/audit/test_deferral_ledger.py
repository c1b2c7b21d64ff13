import io
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unit.support.factories import NOW, plan_of, witness_run
from witnessbox.api.audit_record import AuditRecord
from witnessbox.policy.audit import deferrals, record, size_limits
from witnessbox.policy.audit.deferral_ledger import LedgerSummary
from witnessbox.policy.audit.retention import Decided, RecordEntry, ledger_of, prune
from witnessbox.policy.lifecycle import transitions
from witnessbox.policy.lifecycle.progress import Progress
from witnessbox.sandbox.witnesses import junit
from witnessbox.sandbox.witnesses.output_capture import ReasonBudget
from witnessbox.wire.messages.evidence import Cases
from witnessbox.wire.messages.results import Ended, Outcome, Planned, WitnessId
from witnessbox.wire.shared.text_size import stored_size

DAY = timedelta(days=1)


def history(*steps, replay_by=None):
    """Each step is a record a day after the one before: small letters defer, and capitals close."""
    entries = []
    for day, step in enumerate(steps, -len(steps)):
        defers, closes = (frozenset(each.lower() for each in step if kind(each)) for kind in (str.islower, str.isupper))
        ledger_summary = LedgerSummary.from_text(
            LedgerSummary(NOW + day * DAY, defers, closes - defers, replay_by).to_text()
        )
        entries.append(
            RecordEntry(f"{len(entries)}", f"{len(entries)}", ledger_summary.at, ledger_summary=ledger_summary)
        )
    return entries


def still_open(entries):
    return {
        each.key: (each.deferred_in[0].name, each.deferred_in[-1].name)
        for each in ledger_of(entries)
        if not each.closed_in
    }


def test_a_witness_is_one_entry_until_it_is_closed_and_then_a_new_one():
    assert still_open(history("ab", "a", "a")) == {"a": ("0", "2"), "b": ("0", "0")}
    assert still_open(history("ab", "A")) == {"b": ("0", "0")}
    assert still_open(history("a", "A", "a")) == {"a": ("2", "2")}
    assert still_open(history("A", "a")[::-1]) == {"a": ("1", "1")}


def test_an_open_entry_is_overdue_from_the_day_after_its_date():
    def overdue(steps, replay_by):
        return ledger_of(history(*steps, replay_by=replay_by))[0].is_overdue(NOW)

    assert [overdue("a", day) for day in ("2029-12-31", "2030-01-01", None)] == [True, False, False]
    assert not overdue("aA", "2029-12-31")


@given(st.lists(st.text("abcABC", max_size=3), max_size=12), st.integers(0, 12), st.integers(0, 13))
def test_pruning_neither_loses_an_open_entry_nor_reopens_a_closed_one_at_any_moment(steps, most, days):
    entries = history(*steps)
    before = still_open(entries)

    for doomed in prune(list(entries), days * DAY, most, NOW)[0]:
        entries.remove(doomed)
        assert still_open(entries) == before


def test_a_deferral_that_failed_a_criterion_is_deleted_before_its_replay():
    deferral, replay, latest = history("a", "A", "")
    deferral, latest = (replace(each, decided=(Decided("X", False, each.closed_at),)) for each in (deferral, latest))

    assert prune([deferral, replay, latest], 0 * DAY, 100, NOW)[0] == [deferral, replay]


def test_records_that_the_ledger_no_longer_needs_are_pruned():
    doomed, _ = prune(history("a", "a", "a", "b", "B"), 0 * DAY, 100, NOW)
    assert [each.name for each in doomed] == ["1", "3", "4"]


@given(st.lists(st.text(max_size=30), min_size=1, max_size=3), st.integers(1, 300))
def test_a_short_reason_is_verbatim_and_all_of_a_run_fit(texts, times):
    budget, reasons = ReasonBudget(), [text * times for text in texts] * 100

    kept = [budget.take(reason) for reason in reasons]

    assert sum(map(stored_size, kept)) <= 48 * 1024 + 128 * len(kept)
    for reason, text in zip(reasons, kept, strict=True):
        assert text == reason or (stored_size(reason) > 128 and reason.startswith(text.removesuffix(" [cut]")))


def test_deferring_again_without_terms_does_not_lift_the_date():
    entries = history("a", "a", "a")
    dated = replace(entries[1].ledger_summary, replay_by="2020-01-01", terms=frozenset({"replay_by"}))
    entries[1] = replace(entries[1], ledger_summary=LedgerSummary.from_text(dated.to_text()))

    assert ledger_of(entries)[0].is_overdue(NOW)
    assert prune(entries, 0 * DAY, 0, NOW)[0] == []


def report(**cases):
    skips = {"passes": "", "defers": "<skipped message='environment-limited: x'/>", "skips": "<skipped/>"}
    text = "".join(f"<testcase name='{name}'>{skips[what]}</testcase>" for name, what in cases.items())
    read = junit.read(io.BytesIO(f"<testsuite>{text}</testsuite>".encode()))
    return Outcome(0, 0, deferral=read.deferral or None, cases=read.cases)


def concluded(*outcomes, replay=None, name="w", **spec):
    run = witness_run(**spec)
    run.status.plan = plan_of(run).frozen
    run.status.plan.replay = replay
    ids = [WitnessId(f"{name}{index}", None, f"{index:064}") for index in range(len(outcomes))]
    transitions.finish(
        run,
        Progress(Planned([], ids), [replace(each, index=index) for index, each in enumerate(outcomes)], Ended()),
        NOW,
    )
    record.conclude(kept := record.opened(run, "now"), run, NOW.isoformat())
    return run, AuditRecord(metadata=run.metadata, spec=kept)


@pytest.mark.parametrize(
    ("cases", "closes"),
    [
        ({"a": "passes", "gpu": "passes", "other": "skips"}, 1),
        ({"a": "passes", "gpu": "passes", "other": "passes"}, 1),
        ({"a": "passes", "gpu": "skips", "other": "skips"}, 0),
        ({"a": "passes", "gpu": "skips", "other": "passes"}, 0),
        ({"a": "passes", "gpu": "defers", "other": "passes"}, 0),
        ({"a": "passes", "other": "skips"}, 0),
    ],
)
def test_a_replay_closes_deferred_cases_only_if_they_ran(cases, closes):
    _, original = concluded(report(a="passes", gpu="defers", other="skips"))

    _, replayed = concluded(report(**cases), replay=deferrals.to_replay("demo", original))

    assert len(replayed.spec.replay.closes) == closes


def test_the_largest_run_still_fits_in_its_objects():
    cases = Cases(9, 1, 1, "<" * 200, 1, "<" * 200)
    outcome = Outcome(0, 0, deferral="<" * 21, cases=cases, stdout="<" * 64, stderr="<" * 64)
    spec = {
        "deferral": {"owner": "<" * 253, "summary": "<" * 256},
        "sandbox": {"env": [{"name": f"V{n}", "value": "x" * 100_000} for n in range(5)]},
    }

    run, kept = concluded(*[outcome] * 500, name="n" * 300, **spec)
    assert stored_size(run.to_json()) > size_limits.MAX_OBJECT_BYTES
    size_limits.fit_status(run)

    assert max(stored_size(run.to_json()), stored_size(kept.to_json())) < size_limits.MAX_OBJECT_BYTES
    assert (len(kept.spec.deferrals), {each.verdict for each in run.status.results}) == (500, {"FAIL"})
