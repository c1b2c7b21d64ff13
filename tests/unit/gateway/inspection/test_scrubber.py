"""Where a stream is split makes no difference to what comes out, and what is held back says nothing of a secret."""

import base64
import itertools

from hypothesis import given
from hypothesis import strategies as st

from witnessbox.gateway.egress.inspection.placeholders import replacements
from witnessbox.gateway.egress.inspection.scrubber import Scrubber
from witnessbox.wire.messages.gateway import Injection

INJECTION = Injection("api", "PLACEHOLDER", "secret/key", "authorization", [], [])
VALUES = st.text("ab/ ", min_size=8, max_size=12).map(str.encode)


@given(VALUES, st.data())
def test_no_split_lets_a_value_through(value, data):
    parts = data.draw(st.lists(st.sampled_from([value, value[:5], value[3:], b"\n", b"x", b"\xff"]), max_size=8))
    text = b"".join(parts)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=8)))
    scrubber = Scrubber([(value, b"PLACEHOLDER")])

    output = b"".join(scrubber.feed(text[start:end]) for start, end in itertools.pairwise([0, *cuts, len(text)]))

    assert output + scrubber.feed(b"", is_last=True) == text.replace(value, b"PLACEHOLDER")


@given(st.binary(max_size=7), st.text("abc~?>", min_size=8, max_size=20).map(str.encode), st.binary(max_size=4))
def test_a_value_is_found_at_any_place_in_base64(before, value, after):
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        assert b"PLACEHOLDER" in Scrubber(replacements(value, INJECTION)).whole(encode(before + value + after))


def test_a_right_guess_is_delayed_like_a_wrong_one_and_a_whole_line_is_not():
    def passed(guess):
        return Scrubber([(b"sk-0123456789", b"PLACEHOLDER")]).feed(b"line\n" + guess)

    assert passed(b"sk-01") == passed(b"zz-zz") == b"line\n"
    assert passed(b"sk-01\n") == b"line\nsk-01\n"
