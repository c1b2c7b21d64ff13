from pathlib import Path
from typing import Annotated, Literal

import typer

from witnessbox.cli import help_pages
from witnessbox.cli.app import app, command
from witnessbox.cli.commands.shared import Everywhere, option
from witnessbox.cli.options import Invocation

group = typer.Typer(cls=help_pages.Group, no_args_is_help=True, help="Read, export and check AuditRecords.")
app.add_typer(group, name="audit", rich_help_panel="Evidence")

_RECORD_NAME = "A record, or the Sandbox or WitnessRun that it belongs to."
_EXIT_CODES = "Exit codes: 1 a record does not match its digest; 3 one cannot be read."

Export = Annotated[Path | None, option("--filename", "-f", metavar="FILE", help="Read an export, with no cluster.")]
Selector = Annotated[
    str, option("--selector", "-l", metavar="LABELS", help="By the labels of the run or sandbox, such as team=a.")
]
Key = Annotated[Path | None, option("--key", metavar="PEM", help="Check signatures with these public keys.")]
Since = Annotated[str | None, option("--since", metavar="TIME", help="Opened since, such as 7d or 2027-01-01.")]
Until = Annotated[str | None, option("--until", metavar="TIME", help="Opened before.")]


@command("list", group, epilog=_EXIT_CODES)
async def audit_list(
    invocation: Invocation,
    everywhere: Everywhere = False,
    selector: Selector = "",
    since: Since = None,
    until: Until = None,
    file: Export = None,
    output: Annotated[Literal["table", "json"], option("--output", "-o", help="Default: table.")] = "table",
) -> int:
    """List who ran what, and how it ended, oldest first."""
    from witnessbox.cli.actions.audit_overview import list_records
    from witnessbox.cli.actions.record_selection import Selection, moment_of

    period = moment_of("--since", since), moment_of("--until", until)
    return await list_records(Selection(invocation.target, None, file, everywhere, selector, *period), output)


@command("show", group)
async def audit_show(
    invocation: Invocation,
    name: Annotated[str, typer.Argument(metavar="NAME", help=_RECORD_NAME)],
    file: Export = None,
    output: Annotated[Literal["json", "yaml"] | None, option("--output", "-o", help="Print the resource.")] = None,
) -> int:
    """Print a record, with its verdicts and events."""
    from witnessbox.cli.actions.audit import show
    from witnessbox.cli.actions.record_selection import Selection

    return await show(Selection(invocation.target, name, file), output)


@command("report", group, epilog=_EXIT_CODES)
async def audit_report(
    invocation: Invocation,
    html: Annotated[Path, option("--html", metavar="FILE", help="Where to write the page.")],
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help=f"{_RECORD_NAME} Default: all.")] = None,
    everywhere: Everywhere = False,
    selector: Selector = "",
    since: Since = None,
    until: Until = None,
    file: Export = None,
    key: Key = None,
) -> int:
    """Write one self-contained page about a run or a period."""
    from witnessbox.cli.actions.audit_overview import report
    from witnessbox.cli.actions.record_selection import Selection, moment_of

    period = moment_of("--since", since), moment_of("--until", until)
    return await report(Selection(invocation.target, name, file, everywhere, selector, *period), html, key)


@command("export", group)
async def audit_export(
    invocation: Invocation,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help=f"{_RECORD_NAME} Default: all.")] = None,
    spec: Annotated[bool, option("--spec", help="Print only the bytes that are hashed.")] = False,
    signed: Annotated[
        bool, option("--signed", help="Add the signatures, and the signed index of all records.")
    ] = False,
) -> int:
    """Print the namespace's closed records as JSON Lines."""
    from witnessbox.cli.actions.audit import export
    from witnessbox.cli.actions.signatures import export_signed

    if signed and (name or spec):
        raise typer.BadParameter("--signed exports the whole namespace. For one run, use `witnessbox attest NAME`.")
    if signed:
        return await export_signed(invocation.target)
    return await export(invocation.target, name, spec)


@command("verify", group)
async def audit_verify(
    invocation: Invocation,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help=f"{_RECORD_NAME} Default: all.")] = None,
    file: Annotated[Path | None, option("--filename", "-f", help="Check an export, with no cluster.")] = None,
    key: Key = None,
) -> int:
    """Recompute digests. Exit 1 if any record was changed, or there is none. With --key, also if one is missing."""
    from witnessbox.cli.actions.audit import verify
    from witnessbox.cli.actions.signatures import verify_signed

    if key:
        return await verify_signed(invocation.target, name, file, key)
    return await verify(invocation.target, name, file)


@command("events", group, epilog="Exit code: 3 if some events are missing.")
async def audit_events(
    invocation: Invocation, name: Annotated[str, typer.Argument(metavar="NAME", help=_RECORD_NAME)]
) -> int:
    """Print every event of a record as JSON Lines, also those that the record had no room for."""
    from witnessbox.cli.actions.audit import events

    return await events(invocation.target, name)


@command("key", group)
async def audit_key(
    invocation: Invocation,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Only the key that signed this record.")] = None,
) -> int:
    """Print the public keys that verify signatures, in PEM. The one that signs now comes first."""
    from witnessbox.cli.actions.signatures import print_keys

    return await print_keys(invocation.target, name)


@command("attest", rich_help_panel="Evidence")
async def attest(
    invocation: Invocation,
    name: Annotated[str, typer.Argument(metavar="NAME", help=_RECORD_NAME)],
    change: Annotated[
        str | None, option("--change", metavar="DIGEST", help="Which change, if a Sandbox applied several.")
    ] = None,
    commit: Annotated[str | None, option("--commit", metavar="SHA", help="The same, by its pushed commit.")] = None,
) -> int:
    """Print the signed statement about a run or an applied change, as a Sigstore bundle."""
    from witnessbox.cli.actions.signatures import print_attestation

    return await print_attestation(invocation.target, name, change, commit)
