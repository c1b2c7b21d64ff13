"""Paging loses nothing, and an edit changes only what it names."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from witnessbox import InputRefused, NotFound
from witnessbox.mcp.outputs import PAGE_CHARACTERS, Outputs
from witnessbox.mcp.tools.files import edited, excerpt_of


@given(
    st.lists(st.sampled_from([b"\n", b"a\r\n", b"\x0c", "é".encode(), b"x" * 7000 + b"\n"]), max_size=12),
    st.integers(1, 4),
)
def test_the_pages_of_a_file_add_up_to_it(pieces, count):
    data, text, line = b"".join(pieces), "", 1
    while line:
        excerpt = excerpt_of(data, line, count)
        assert len(excerpt.text) <= PAGE_CHARACTERS
        text, line = text + excerpt.text, excerpt.next_line
    assert text == data.decode()


def test_a_line_that_is_too_long_and_a_line_past_the_end_say_so():
    assert "Line 1 is cut" in excerpt_of(b"x" * 20000, 1, 9).note
    assert excerpt_of(b"a\nb\n", 5, 9).note == "The file has 2 lines."


@pytest.mark.parametrize(
    ("data", "old", "new", "result"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\n\xff", b"a\nb", b"c\nd", b"\xef\xbb\xbfc\r\nd\r\n\xff"),
        (b"a\r\nb\r\n", b"a", b"c\nd", b"c\r\nd\r\nb\r\n"),
        (b"a\r\nb\n", b"b\n", b"c\n", b"a\r\nc\n"),
    ],
)
def test_an_edit_keeps_the_files_line_ends_and_other_bytes(data, old, new, result):
    assert edited(data, old, new, replace_all=False) == result


def test_an_edit_must_be_found_and_unambiguous():
    for old, words in ((b"c", "not in the file"), (b"a", "occurs 2 times")):
        with pytest.raises(InputRefused, match=words):
            edited(b"aba", old, b"x", replace_all=False)
    assert edited(b"aba", b"a", b"x", replace_all=True) == b"xbx"


def test_what_is_kept_is_bounded_and_a_loss_is_told():
    outputs = Outputs()
    first = outputs.of_text("a" * 5_000_000 + "end")
    assert (first.output[-3:], "are gone" in first.note) == ("end", True)
    assert outputs.find(first.id).page(4_999_999).output == "aend"
    for _ in range(40):
        outputs.of_text("")
    with pytest.raises(NotFound, match="repeat the call"):
        outputs.find(first.id)


def test_an_edit_that_would_make_a_huge_file_is_refused():
    with pytest.raises(InputRefused, match="larger than 16 MiB"):
        edited(b"a" * 2**15, b"a", b"b" * 1000, replace_all=True)


def test_an_output_that_is_in_use_outlasts_newer_ones():
    outputs = Outputs()
    first, second = outputs.of_text("first").id, outputs.of_text("second").id
    for _ in range(40):
        outputs.of_text(outputs.find(first).page(0).output)
    with pytest.raises(InputRefused, match="no output"):
        outputs.find(second)
