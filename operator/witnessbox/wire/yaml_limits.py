"""Bounds on YAML from strangers, shared by the capsule loader in the pod and by the command line."""

from collections.abc import Iterable
from typing import Any

MAX_YAML_BYTES = 2**20
MAX_DEPTH = 64
MAX_EXPANDED_VALUES = 200_000
MAX_EXPANDED_CHARACTERS = 4 * MAX_YAML_BYTES


class YamlTooLarge(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


def check_expansion(events: Iterable[Any]) -> None:
    """Given PyYAML's parser events, refuse what is too deep or too large with its aliases written out."""
    values = characters = 0
    anchored: dict[str, tuple[int, int]] = {}
    open_collections: list[tuple[str | None, int, int]] = []
    for event in events:
        kind, line = type(event).__name__, event.start_mark.line + 1
        if kind == "AliasEvent":
            if any(anchor == event.anchor for anchor, _, _ in open_collections):
                raise YamlTooLarge(line, "an alias refers to a value that contains it. Write the value out")
            more_values, more_characters = anchored.get(event.anchor, (0, 0))
            values, characters = values + more_values, characters + more_characters
        elif kind == "ScalarEvent":
            values, characters = values + 1, characters + len(event.value)
            if event.anchor:
                anchored[event.anchor] = (1, len(event.value))
        elif kind in ("MappingStartEvent", "SequenceStartEvent"):
            open_collections.append((event.anchor, values, characters))
            values += 1
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            anchor, values_before, characters_before = open_collections.pop()
            if anchor:
                anchored[anchor] = (values - values_before, characters - characters_before)
        if len(open_collections) > MAX_DEPTH:
            raise YamlTooLarge(line, f"values are nested more than {MAX_DEPTH} deep. Flatten them")
        if values > MAX_EXPANDED_VALUES or characters > MAX_EXPANDED_CHARACTERS:
            raise YamlTooLarge(
                line,
                f"with its aliases expanded, the file has more than {MAX_EXPANDED_VALUES:,} values or "
                f"{MAX_EXPANDED_CHARACTERS:,} characters. Use fewer aliases, or split it",
            )
