"""Finds what a witness declares about its own result in its output.

A witness can print a JSON object with a `status`, or end with a line that defers it. A pytest summary that has only
skipped tests is recognised too. The memory used is bounded, however much the witness prints.
"""

import codecs
import json
import re
from dataclasses import dataclass

from witnessbox.wire.messages.core import Cause, Failed
from witnessbox.wire.messages.evidence import DEFERRAL_PHRASE, Cases
from witnessbox.wire.messages.results import Outcome

MAX_RESULT_BYTES = 4 * 2**20
_DEFERRAL = DEFERRAL_PHRASE.encode()
_MAX_REASON_BYTES = 4096
# The last line of pytest when no test passed or failed. Its exit code is still 0.
_ONLY_SKIPS = re.compile(
    rb"(?:=+ )?(\d{1,9}) skipped(?:, \d+ (?:deselected|xfailed|warnings?))* in [\d.]+ ?s[^\n]{0,500}"
)
_ONLY_SKIP_MARKS = re.compile(rb"\s*+(?:s++ *+\[[ \d]++%\]\s*+)++")  # With -qq, pytest prints only these marks.
# Also matches the escape codes that clear a line or move the cursor.
_COLOUR = re.compile(rb"\x1b(\[[0-9;?]{0,32}[A-Za-z]|\(B)")
_UNFINISHED_COLOUR = re.compile(rb"\x1b(\[[0-9;?]{0,32}|\()?\Z")


@dataclass
class Declaration:
    """What a witness declared. `all_skipped` is the number of tests if pytest skipped all of them, or else 0."""

    status: str | None = None
    deferral: str | None = None
    all_skipped: int = 0

    def put_into(self, outcome: Outcome) -> None:
        outcome.declared_status, outcome.deferral, outcome.defers_all = self.status, self.deferral, bool(self.deferral)
        outcome.cases = Cases(total=self.all_skipped, skipped=self.all_skipped) if self.all_skipped else None


@dataclass
class _JsonObject:
    """Replaces each object during parsing, and keeps only its status, so that a large result needs little memory."""

    status: str | None

    @classmethod
    def of(cls, pairs: list[tuple[str, object]]) -> "_JsonObject":
        status = dict(pairs).get("status")
        return cls(status.strip().encode(errors="replace").decode()[:64] if isinstance(status, str) else None)


class DeclarationReader:
    """Reads stdout as it arrives, and keeps about its last `limit` bytes.

    The JSON result is all of stdout if that is one JSON object, and otherwise the last line if that is one.
    """

    def __init__(self, limit: int = MAX_RESULT_BYTES) -> None:
        self._limit = limit
        self._kept = bytearray()
        self._unfinished_colour = b""
        self._stdout_start = b""  # The start of stdout. It is set once anything but white space has been dropped.
        self._line_start = b""  # The start of the first kept line, if that part has been dropped.

    def feed(self, data: bytes) -> None:
        # Read the output as a terminal shows it: a carriage return starts a line, and colour codes are not text.
        data = _COLOUR.sub(b"", self._unfinished_colour + data).replace(b"\r", b"\n")
        unfinished = _UNFINISHED_COLOUR.search(data, max(0, len(data) - 40))
        self._unfinished_colour = unfinished[0] if unfinished else b""
        self._kept += data.removesuffix(self._unfinished_colour)
        if len(self._kept) > 2 * self._limit:
            self._shrink()

    def finish(self) -> Declaration:
        """Return the declaration. Raise Failed if there seems to be a JSON result that cannot be parsed."""
        self._shrink()
        kept = bytes(self._kept).rstrip()
        is_whole = not self._stdout_start
        _, newline, last_line = kept.rpartition(b"\n")
        is_line_whole = is_whole or bool(newline) or not self._line_start
        line_start = _leading_text(last_line) if is_line_whole else _leading_text(self._line_start + last_line)

        # Try the last line first, as that is cheaper. The order cannot change the result: if the last line is an
        # object, all of stdout is either that same object or not valid JSON.
        result = self._parse(last_line) if is_line_whole else None
        if result is None and is_whole and newline:
            result = self._parse(kept)
        if result is None and kept.endswith(b"}"):
            unparsed_starts = (
                b"" if is_whole else _leading_text(self._stdout_start + kept),
                b"" if is_line_whole else line_start,
            )
            if any(start.startswith(b"{") for start in unparsed_starts):
                raise _unreadable(f"is larger than {self._limit // 2**20} MiB")
        deferral = line_start.decode(errors="replace") if line_start.startswith(_DEFERRAL) else None
        only_skips = _ONLY_SKIPS.fullmatch(line_start)
        marks = kept.count(b"s") if is_whole and _ONLY_SKIP_MARKS.fullmatch(kept) else 0
        return Declaration(result.status if result else None, deferral, int(only_skips[1]) if only_skips else marks)

    def _shrink(self) -> None:
        """Drop the oldest bytes beyond the limit, and remember how the dropped text started."""
        # Collapse trailing white space, so that it cannot push the last line out of the buffer.
        end = len(self._kept.rstrip())
        if end < len(self._kept):
            self._kept[end:] = b"\n" if b"\n" in self._kept[end:] else b" "
        if end <= self._limit:
            return
        dropped = bytes(self._kept[: end - self._limit])
        self._stdout_start = _leading_text(self._stdout_start + dropped)
        _, newline, line = dropped.rpartition(b"\n")
        self._line_start = _leading_text(line if newline else self._line_start + line)
        del self._kept[: len(dropped)]

    @staticmethod
    def _parse(candidate: bytes) -> _JsonObject | None:
        if not _leading_text(candidate).startswith(b"{"):
            return None
        text = candidate.strip().decode("utf-8-sig", errors="replace")
        try:
            # Not strict, because JSON that a shell script builds often has a raw tab in a string.
            result: _JsonObject = json.loads(
                text, object_pairs_hook=_JsonObject.of, parse_int=len, parse_float=len, strict=False
            )
        except ValueError:
            return None
        except RecursionError:
            raise _unreadable("is nested too deeply") from None
        return result


def deferral_in(end_of_stderr: bytes) -> str | None:
    """Return the last line of stderr if it is a deferral."""
    last_line = _leading_text(_COLOUR.sub(b"", end_of_stderr).replace(b"\r", b"\n").rstrip().rpartition(b"\n")[2])
    return last_line.decode(errors="replace") if last_line.startswith(_DEFERRAL) else None


def _leading_text(text: bytes) -> bytes:
    """Return the start of the text, without leading white space or a byte order mark."""
    return text.lstrip().removeprefix(codecs.BOM_UTF8).lstrip()[:_MAX_REASON_BYTES]


def _unreadable(problem: str) -> Failed:
    return Failed(
        Cause.RESULT_UNREADABLE,
        f"Its JSON result {problem}, so its status is unknown. End the output with a short result on one line.",
    )
