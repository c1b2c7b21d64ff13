"""Keeps long output, so that a model can be shown a part and ask for more."""

import asyncio
from collections import OrderedDict, deque
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from witnessbox import AsyncProcess, NotFound, WitnessboxError

PAGE_CHARACTERS = 16_000

_HEAD_CHARACTERS = 4000
_MAX_CHARACTERS = 4_000_000  # Of each output. Past that, its beginning is dropped.
_MAX_FINISHED = 32


@dataclass
class Page:
    id: str
    output: str
    exit_code: int | None
    """Null while the command runs, and for what is not a command."""
    is_running: bool
    next_offset: int
    """Pass it to read_output for what follows."""
    note: str


class Output:
    def __init__(self, id: str) -> None:
        self.id = id
        self.size = 0
        self.note = ""
        self.process: AsyncProcess[bytes] | None = None
        self.error: WitnessboxError | None = None  # Why the rest could not be read.
        self.reading: asyncio.Task[None] | None = None
        self._pieces: deque[str] = deque()
        self._dropped = 0

    @property
    def is_running(self) -> bool:
        return self.reading is not None and not self.reading.done()

    def add(self, text: str) -> None:
        self._pieces.append(text)
        self.size += len(text)
        while self.size - self._dropped - len(self._pieces[0]) >= _MAX_CHARACTERS:
            self._dropped += len(self._pieces.popleft())

    def summary(self) -> Page:
        """All of a short output. Of a long one, its beginning and its end, where errors and totals are."""
        if self.size <= PAGE_CHARACTERS:
            return self.page(0)
        text, gap = "".join(self._pieces), self._dropped + _HEAD_CHARACTERS
        missing = self.size - PAGE_CHARACTERS
        cut = f'[{missing:,} characters are cut. Use read_output with id "{self.id}" and offset {gap}.]'
        shown = f"{text[:_HEAD_CHARACTERS]}\n{cut}\n{text[_HEAD_CHARACTERS - PAGE_CHARACTERS :]}"
        return self._page(shown, gap, self._loss(0))

    def page(self, offset: int) -> Page:
        start = min(max(offset, self._dropped), self.size)
        shown = "".join(self._pieces)[start - self._dropped :][:PAGE_CHARACTERS]
        left = self.size - (end := start + len(shown))
        return self._page(shown, end, self._loss(offset), f"{left:,} more characters follow." if left else "")

    def _loss(self, offset: int) -> str:
        if offset >= self._dropped:
            return ""
        return f"The first {self._dropped:,} characters are gone. Send such output to a file."

    def _page(self, text: str, next_offset: int, *notes: str) -> Page:
        exit_code = self.process.exit_code if self.process else None
        return Page(self.id, text, exit_code, self.is_running, next_offset, " ".join(filter(None, (self.note, *notes))))


class Outputs:
    def __init__(self) -> None:
        self._kept: OrderedDict[str, Output] = OrderedDict()
        self._numbers = count(1)

    def new(self) -> Output:
        for finished in [each for each in self._kept.values() if not each.is_running][:-_MAX_FINISHED]:
            del self._kept[finished.id]
        output = Output(f"output-{next(self._numbers)}")
        self._kept[output.id] = output
        return output

    def of_text(self, text: str, note: str = "") -> Page:
        output = self.new()
        output.note = note
        for start in range(0, len(text), _HEAD_CHARACTERS):
            output.add(text[start : start + _HEAD_CHARACTERS])
        return output.summary()

    def find(self, id: str) -> Output:
        if id not in self._kept:
            raise NotFound(
                f"There is no output {id!r:.60}. Only the latest {_MAX_FINISHED} are kept, so repeat the call."
            )
        self.touch(id)
        return self._kept[id]

    def touch(self, id: str) -> None:
        """Makes it the last to be dropped."""
        with suppress(KeyError):
            self._kept.move_to_end(id)


def printable(text: str) -> str:
    """Spells out the bytes of a file's name that are not UTF-8, which JSON cannot carry."""
    return text.encode(errors="backslashreplace").decode()
