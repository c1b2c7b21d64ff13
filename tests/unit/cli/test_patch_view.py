import contextlib
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unit.support.change_rig import frozen, replant, staged
from witnessbox.cli.output.patch import print_patch

HEAD = b"diff --git a/f b/f\n@@ -0,0 +1 @@\n"


def shown(patch):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        print_patch(patch)
    return output.getvalue().split("\n")[:-1]


@pytest.fixture(autouse=True, scope="module")
def plain_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE"):
            patch.delenv(name, raising=False)
        patch.setenv("TERM", "xterm")
        yield


@pytest.mark.parametrize(
    ("line", "spelled"),
    [
        ("\tcafé 漢字".encode(), "\tcafé 漢字"),
        (b"a\rb\r", "a^Mb^M"),
        (b"\x1b[31m\x08\x7f", "<U+001B>[31m<U+0008><U+007F>"),
        (b"\xff\xc3", "<0xFF><0xC3>"),
        *(
            (chr(code).encode(), f"<U+{code:04X}>")
            for code in (0x9B, 0xA0, 0x34F, 0x17B4, 0x200B, 0x2028, 0x202E, 0x2800, 0x3164, 0xFE0F, 0xE0041)
        ),
    ],
)
def test_what_a_terminal_would_hide_or_obey_is_spelled_out(line, spelled):
    assert shown(HEAD + b"+" + line + b"\n")[2:] == [f"+{spelled}"]


@given(st.lists(st.binary().map(lambda line: line.replace(b"\n", b"")), max_size=5))
def test_each_line_of_a_hunk_is_one_printable_line(lines):
    hunk = shown(HEAD + b"".join(b"+%s\n" % line for line in lines))[2:]
    assert len(hunk) == len(lines)
    assert all(line.replace("\t", "").isprintable() for line in hunk)


def test_a_binary_file_hides_nothing_but_itself(tmp_path):
    work, staging = staged(tmp_path, {"kept": b""})
    replant(work, {"kept": b"", "a": b"\0" * 9, "b": b"GIT binary patch\nliteral 5\nevil()\n"})
    lines = shown(frozen(staging))
    assert lines[lines.index("GIT binary patch") + 1 :][:2] == ["9 bytes, not shown", "diff --git a/b b/b"]
    assert lines[-3:] == ["+GIT binary patch", "+literal 5", "+evil()"]


def test_colours_follow_the_part_and_not_the_first_character(monkeypatch):
    patch = b"diff --git a/f b/f\n--- a/f\n@@ -1 +1 @@\n--- a/f\n+new\n same\n"
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert [line.partition("m")[0] for line in shown(patch)[:5]] == [f"\x1b[{code}" for code in (1, 1, 36, 31, 32)]
    monkeypatch.setenv("NO_COLOR", "1")
    assert shown(patch) == patch.decode().splitlines()
