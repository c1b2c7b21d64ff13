"""Whatever a witness reports or prints, its result gets through the codec and into status."""

import io
import json
from contextlib import suppress
from xml.sax.saxutils import quoteattr

from hypothesis import example, given
from hypothesis import strategies as st

from witnessbox.policy.digests import canonical
from witnessbox.policy.lifecycle import verdicts
from witnessbox.sandbox.witnesses import junit
from witnessbox.sandbox.witnesses.declared_result import DeclarationReader, deferral_in
from witnessbox.sandbox.witnesses.output_capture import OutputCapture
from witnessbox.wire.messages.core import Failed
from witnessbox.wire.messages.results import Outcome, WitnessId
from witnessbox.wire.transport.codec import decode, encode

TAGS = st.sampled_from(["testsuite", "testcase", "failure", "error", "skipped", "system-out"])
VALUES = st.sampled_from(["0", "1", "-1", "9" * 40, "notrun", "environment-limited: é"]) | st.text(max_size=5)
ATTRIBUTES = st.dictionaries(st.sampled_from(["name", "errors", "failures", "tests", "status", "message"]), VALUES)


def element(tag, attributes, children):
    written = "".join(f" {name}={quoteattr(value)}" for name, value in attributes.items())
    return f"<{tag}{written}>{''.join(children)}</{tag}>"


ELEMENTS = st.recursive(st.just(""), lambda inner: st.builds(element, TAGS, ATTRIBUTES, st.lists(inner)), max_leaves=8)
STATUSES = st.text(st.characters() | st.just("\ud800")) | st.integers() | st.none() | st.lists(st.booleans())
PIECES = st.one_of(
    st.binary(max_size=6),
    st.sampled_from([b"\n", b"\r", b"\x1b[0m", b"environment-limited: ", b"999999999 skipped in 1s", b"ss [100%]"]),
    STATUSES.map(lambda status: json.dumps({"status": status}).encode()),
)


def stored(outcome):
    result = verdicts.judge(WitnessId("a", None, ""), decode(encode(outcome)))
    return json.loads(canonical(result.to_json()))


@given(st.builds(element, st.just("testsuite"), ATTRIBUTES, st.lists(ELEMENTS, max_size=3)))
@example('<testsuite errors="1"><testcase name="a"/></testsuite>')
def test_any_report_is_refused_or_gives_a_verdict(text):
    with suppress(Failed):
        report = decode(encode(junit.read(io.BytesIO(text.encode()))))
        verdict = stored(Outcome(0, 0, cases=report.cases, deferral=report.deferral or None))["verdict"]
        assert verdict == "FAIL" or not ("<failure" in text or "<error" in text or report.cases.failed)


@given(st.lists(PIECES, max_size=6))
def test_any_output_is_refused_or_gives_a_verdict(pieces):
    reader, capture = DeclarationReader(), OutputCapture()
    for piece in pieces:
        reader.feed(piece)
        capture.feed(piece)
    with suppress(Failed):
        reader.finish().put_into(outcome := Outcome(0, 0, stdout=capture.text(128)))
        outcome.deferral = outcome.deferral or deferral_in(capture.tail)
        assert stored(outcome)["verdict"] in ("PASS", "FAIL", "SKIP", "ERROR")
