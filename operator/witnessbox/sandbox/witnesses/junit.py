"""Counts the test cases in a JUnit report.

This runs as a short-lived child process, so that the supervisor neither loads an XML parser nor parses an untrusted
file.
"""

import hashlib
import os
import pyexpat
import stat
import sys
from typing import IO, NoReturn

from witnessbox.sandbox.witnesses.case_list import CaseList
from witnessbox.wire.messages.core import Cause, Failed, Message
from witnessbox.wire.messages.evidence import DEFERRAL_PHRASE, Cases
from witnessbox.wire.messages.job import JunitRead
from witnessbox.wire.transport.codec import encode

MAX_BYTES = 64 * 2**20
MAX_XML_DEPTH = 64
_MAX_TEXT_LENGTH = 4096
_MAX_REASONS = 20
_PROBLEMS = ("failure", "error", "skipped")
_CHUNK_BYTES = 2**21  # Large, because expat parses a long attribute again from its start with each chunk.


def print_report(path: str) -> None:
    """Entry point: read the report at `path`, and write JunitRead or a Failure to stdout."""
    result: Message
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            details = os.fstat(file.fileno())
            if not stat.S_ISREG(details.st_mode) or details.st_size > MAX_BYTES:
                _refuse(f"is not a file of at most {MAX_BYTES // 2**20} MiB")
            result = read(file)
    except OSError as error:
        result = _unreadable(f"cannot be read at {path!r:.200}: {error.strerror}").failure
    except Failed as error:
        result = error.failure
    sys.stdout.buffer.write(encode(result))


def read(file: IO[bytes]) -> JunitRead:
    """Count the cases in a report.

    A suite's own totals are often wrong, so they are ignored, with one exception: a suite that reports a failure counts
    as failed even if none of its cases does.
    """
    counter, parser = _CaseCounter(), pyexpat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler, parser.EndElementHandler = counter.enter, counter.leave
    parser.CharacterDataHandler, parser.buffer_text = counter.text, True
    parser.StartDoctypeDeclHandler = lambda *_: _refuse("has a DOCTYPE")
    try:
        while chunk := file.read(_CHUNK_BYTES):
            parser.Parse(chunk, False)
        parser.Parse(b"", True)
    except (pyexpat.ExpatError, LookupError, ValueError) as error:
        _refuse(f"is not XML ({error!s:.200})")
    counter.cases.failed = max(counter.cases.failed, int(counter.suite_has_failed))
    return JunitRead(counter.cases, "\n".join(counter.reasons), counter.listed.cases)


class _CaseCounter:
    """The handlers for expat, which count cases as the XML is read."""

    def __init__(self) -> None:
        self.cases = Cases()
        self.listed = CaseList()
        self.reasons: dict[str, None] = {}
        self.suite_has_failed = False
        self._open_tags: list[str] = []
        self._name = self._skip_message = self._skip_text = ""
        self._has_failed = self._is_skipped = False

    def enter(self, tag: str, attributes: dict[str, str]) -> None:
        tag, parent = tag.rpartition(" ")[2].lower(), self._open_tags[-1] if self._open_tags else None
        if parent is None and tag not in ("testsuites", "testsuite"):
            _refuse("does not begin with testsuites or testsuite")
        if len(self._open_tags) >= MAX_XML_DEPTH:
            _refuse("is nested too deeply")
        self._open_tags.append(tag)
        if tag in _PROBLEMS and parent == "testcase":
            self.listed.mark(tag, attributes.get("message", ""))
        if tag == "testcase":
            self._name = ".".join(filter(None, (attributes.get("classname"), attributes.get("name"))))[:200]
            self._has_failed, self._skip_message, self._skip_text = False, "", ""
            self._is_skipped = attributes.get("status", "").lower() in ("notrun", "disabled", "skipped")
            self.listed.begin(attributes, is_skipped=self._is_skipped)
        elif tag in ("failure", "error"):
            self._has_failed |= parent == "testcase"
            self.suite_has_failed = True
        elif tag == "skipped" and parent == "testcase":
            self._is_skipped, self._skip_message = True, attributes.get("message", "")
        elif tag in ("testsuites", "testsuite"):
            self.suite_has_failed |= any(attributes.get(key, "").strip("0 ") for key in ("failures", "errors"))

    def text(self, data: str) -> None:
        if self._open_tags and self._open_tags[-1] in _PROBLEMS:
            self.listed.add_text(data)
        if self._open_tags[-1:] == ["skipped"]:
            self._skip_text = _shorten_keeping_phrase(self._skip_text + data)

    def leave(self, _: str) -> None:
        if self._open_tags.pop() != "testcase":
            return
        self.listed.end()
        cases = self.cases
        cases.total += 1
        if self._has_failed:
            cases.failed, cases.first_failed = cases.failed + 1, cases.first_failed or self._name
        elif self._is_skipped:
            cases.skipped += 1
            if reason := next((each for each in (self._skip_message, self._skip_text) if DEFERRAL_PHRASE in each), ""):
                cases.deferred, cases.first_deferred = cases.deferred + 1, cases.first_deferred or self._name
                if len(self.reasons) < _MAX_REASONS:
                    self.reasons[_shorten_keeping_phrase(reason).strip()[:_MAX_TEXT_LENGTH]] = None
            else:  # Fingerprint the ordinary skips. The hashes are added, so their order does not matter.
                name_hash = int(hashlib.sha256(self._name.encode()).hexdigest(), 16)
                cases.other_skips = f"{(int(cases.other_skips or '0', 16) + name_hash) % 2**64:016x}"


def _shorten_keeping_phrase(text: str) -> str:
    """Shorten a long text without losing the deferral phrase.

    If the phrase is not there, keep only the end of the text, because the next chunk may complete the phrase.
    """
    if len(text) <= _MAX_TEXT_LENGTH:
        return text
    start = text.find(DEFERRAL_PHRASE)
    return text[-len(DEFERRAL_PHRASE) :] if start < 0 else text[start : start + _MAX_TEXT_LENGTH]


def _unreadable(problem: str) -> Failed:
    return Failed(Cause.RESULT_UNREADABLE, f"Its JUnit report {problem}. Have the witness write it where `junit` says.")


def _refuse(problem: str) -> NoReturn:
    raise _unreadable(problem)
