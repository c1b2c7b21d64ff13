"""Plain help pages, with options and commands under headings. Typer's own take longer to load than all the rest."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

_Row = tuple[str, str]


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_sections(formatter, _parameter_rows(self, ctx))


class Group(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        commands = [(_heading(each, "Commands"), (name, _summary(each))) for name, each in self.commands.items()]
        _write_sections(formatter, [*commands, *_parameter_rows(self, ctx)])


def _parameter_rows(command: TyperCommand | TyperGroup, ctx: Any) -> Iterable[tuple[str, _Row]]:
    for parameter in command.get_params(ctx):
        if row := parameter.get_help_record(ctx):
            yield _heading(parameter, "Arguments" if parameter.param_type_name == "argument" else "Options"), row


def _heading(item: object, usual: str) -> str:
    return getattr(item, "rich_help_panel", None) or usual


def _summary(command: Any) -> str:
    return " ".join(command.help.partition("\n\n")[0].split())


def _write_sections(formatter: Any, rows: Iterable[tuple[str, _Row]]) -> None:
    sections: defaultdict[str, list[_Row]] = defaultdict(list)
    for heading, row in rows:
        sections[heading].append(row)
    for heading, section in sections.items():
        with formatter.section(heading):
            formatter.write_dl(section)
