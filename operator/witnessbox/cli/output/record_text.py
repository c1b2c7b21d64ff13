"""One AuditRecord in words, as `audit show` prints it."""

from collections.abc import Iterable, Iterator

from witnessbox.api.audit_event import AuditEvent
from witnessbox.api.audit_record import AuditRecord, AuditRecordSpec, RecordedResult, RecordedWatch
from witnessbox.api.check_leg import CheckLeg
from witnessbox.cli.output.record_summary import RecordSummary
from witnessbox.cli.output.tables import print_rows
from witnessbox.reports.sanitize import one_line, witness_title


def print_record(summary: RecordSummary, record: AuditRecord) -> None:
    for label, text in facts(summary, record):
        print(f"{label + ':':15}{one_line(text)}")
    print_rows(("VERDICT", "STEP", "REASON", "EXIT"), map(_result_row, record.spec.results))
    events = sorted(record.spec.events, key=lambda event: event.timestamp)
    print_rows(("ACTION", "AT", "REASON", "WHAT", "COUNT", "SOURCE"), map(_event_row, events))


def facts(summary: RecordSummary, record: AuditRecord) -> list[tuple[str, str]]:
    """Labels and values for all but the results and the events. Those without a value are left out."""
    spec, labels = record.spec, summary.labels
    state = "open" if spec.complete is None else "complete" if spec.complete else f"INCOMPLETE. {' '.join(spec.gaps)}"
    known = {
        "Record": record.metadata.name,
        "Of": f"{spec.owner.kind} {spec.owner.namespace}/{spec.owner.name} ({spec.sandbox_id})",
        "Requester": spec.requester or "none that was verified",
        "Labels": labels and _listing(f"{key}={value}" for key, value in labels.items()),
        "Repository": summary.repository,
        "Commit": summary.commit,
        "Check": spec.check and _check(spec.check),
        "Time": f"{spec.opened_at} to {spec.closed_at or 'now'}",
        "End": spec.end and f"{spec.end.verdict or spec.end.phase} ({spec.end.reason})",
        **dict(spec.scope.facts() if spec.scope else ()),
        "Watched": _watched(spec.isolation_watch) if spec.isolation_watch else spec.end and "never",
        "Wet run": spec.wet_run and "yes",
        "Deferred": spec.deferrals and _listing(f"{each.witness} ({each.reason})" for each in spec.deferrals),
        "Replay of": spec.replay and f"{spec.replay.run}, closing {len(spec.replay.closes or ())}",
        "Artifacts": spec.artifacts and _listing(f"{each.name} {each.digest or 'none'}" for each in spec.artifacts),
        "Children": _listing(f"{child.kind} {child.name}" for child in spec.children),
        "DoD": spec.dod_results
        and _listing(f"{each.phase}/{each.criterion} {each.result}" for each in spec.dod_results),
        "Counts": _listing(f"{count:,} {action}" for action, count in spec.counts.items()),
        "Omitted": spec.omitted
        and f"{spec.omitted:,} of those are only counted here. `witnessbox audit events` has all.",
        "Events": state,
        "Not stored": " ".join(_not_stored(spec)),
        "Digest": summary.digest if summary.intact else f"{summary.digest}, WHICH DOES NOT MATCH THE RECORD",
    }
    return [(label, str(text)) for label, text in known.items() if text]


def _check(check: CheckLeg) -> str:
    change = f", with the change {check.change}" if check.change else ""
    return f"{check.name}, leg {check.leg}, on {check.ref}{change} (digest {check.digest})"


def _not_stored(spec: AuditRecordSpec) -> Iterator[str]:
    if (events := spec.stored_events) and events.missing:
        yield f"{events.missing:,} events: {events.problem}"
    if output := spec.stored_output:
        streams = [
            ("The log", output.log),
            *zip((each.name for each in spec.artifacts), output.artifacts, strict=False),
        ]
        yield from (f"{name}: {stream.reason}: {stream.message}" for name, stream in streams if stream.reason)


def _result_row(result: RecordedResult) -> tuple[str, ...]:
    exit_code = "" if result.exit_code is None else str(result.exit_code)
    return (result.verdict or "not run", witness_title(result.capsule, result.name), result.reason or "", exit_code)


def _watched(watch: RecordedWatch) -> str:
    periods = ", ".join(f"{each.start} to {each.end}" for each in watch.periods) or "never, as no gateway answered"
    lost = f"; ISOLATION LOST at {watch.lost_at}" if watch.lost_at else ""
    return f"{periods}, every {watch.interval_ms / 1000:g} s{lost}"


def _event_row(event: AuditEvent) -> tuple[str, ...]:
    what = (
        event.command
        or event.subject
        or (f"{event.destination_host}:{event.destination_port}" if event.destination_host else "")
    )
    if event.method:
        what = f"{event.method} {what}" + (f" with {event.credential}" if event.credential else "")
    return (event.action, event.timestamp, event.reason, what, f"{event.count:,}", event.source.partition("/")[0])


def _listing(items: Iterable[str]) -> str:
    return ", ".join(items) or "none"
