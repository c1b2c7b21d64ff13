"""Checking a command against allowedCommands, and finding the program that it runs."""

import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from witnessbox.sandbox.process import executables
from witnessbox.sandbox.process.allowlist import Allowlist
from witnessbox.wire.messages.core import Cause, Failed


@pytest.fixture
def root(tmp_path):
    """A folder in which `bin` stands for the image's programs, and `work` for a folder that user code can write to."""
    for name in ("bin/git", "bin/python3", "work/python3", "work/run.sh"):
        program(tmp_path / name, "")
    return tmp_path


def program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return str(path)


def admit(root, entries, command, path="bin", image_path="bin", env=None):
    argv, work = command.format(root=root).split(), str(root / "work")
    found = executables.find(argv[0], [str(root / path)], work)
    listed = Allowlist(entries, str(root / image_path), work, [work]).admit(argv, found, env or {})
    return listed and os.path.relpath(listed, root)


@pytest.mark.parametrize(
    ("entry", "command", "started"),
    [
        ("git", "git status", "bin/git"),
        ("git", "{root}/bin/git", "bin/git"),
        ("python3 -m pytest", "python3 -m pytest -q", "bin/python3"),
        ("./run.sh", "{root}/work/run.sh", "work/run.sh"),
        ("missing", "missing", None),
    ],
)
def test_a_listed_command_starts_the_listed_program(root, entry, command, started):
    assert admit(root, ["other", entry], command) == started


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("python3", {}),
        ("python3 -m", {}),
        ("python3 -m pytest2", {}),
        ("python3 -c 1 -m pytest", {}),
        ("git -m pytest", {}),
        ("./python3 -m pytest", {}),
        ("python3 -m pytest", {"path": "work"}),
        ("python3 -m pytest", {"path": "work", "image_path": "work"}),
        ("python3 -m pytest", {"env": {"LD_PRELOAD": ""}}),
    ],
)
def test_anything_else_is_denied(root, command, options):
    with pytest.raises(Failed) as denied:
        admit(root, ["python3 -m pytest"], command, **options)
    assert denied.value.failure.cause is Cause.COMMAND_DENIED


def test_a_listed_program_is_never_started_through_a_link_that_user_code_owns(root):
    (root / "work/link").symlink_to(root / "bin")

    assert admit(root, ["git"], "link/git") == "bin/git"
    with pytest.raises(Failed):
        admit(root, ["git"], "git", image_path="work/link")


def test_children_may_start_the_listed_programs_and_their_interpreters(root):
    env = program(root / "bin/env", "")
    tool = program(root / "bin/tool", f"#!{env} -S A=b python3 -u\n")
    loop = program(root / "bin/loop", f"#!{root}/bin/loop\n")

    found = Allowlist(["tool --flag", "loop", "missing"], str(root / "bin"), "/", []).executables()

    assert found == {tool, env, str(root / "bin/python3"), loop}


def test_a_dynamic_program_needs_its_loader():
    _, loader = executables.with_interpreters(shutil.which("sh"), [])

    assert os.path.basename(loader).startswith("ld-")


@given(start=st.sampled_from([b"#!", b"\x7fELF\x02"]), rest=st.binary(max_size=200))
def test_no_file_breaks_the_search_for_interpreters(tmp_path_factory, start, rest):
    (path := tmp_path_factory.getbasetemp() / "program").write_bytes(start + rest)

    assert str(path) in set(executables.with_interpreters(str(path), []))


@pytest.mark.parametrize("line", ["git a | b", "git $A", 'git "$A"', "git *", "A=b git", "cd x", "git 'a", "git\ngit"])
def test_a_line_that_needs_a_shell_gets_one(root, line):
    assert executables.split_line(line, [str(root / "bin")], "/") == ["sh", "-c", line]


def test_quoted_syntax_needs_no_shell(root):
    assert executables.split_line("""git 'a; $b' "c|d" e=f""", [str(root / "bin")], "/") == [
        "git",
        "a; $b",
        "c|d",
        "e=f",
    ]


@given(st.lists(st.sampled_from([*"a= \t\r\xa0%,", "''", '""', "'a \"'", '"a \'"', "'$\\'", "'\n'"]), max_size=8))
def test_a_line_that_gets_no_shell_has_the_words_that_a_shell_would_find(parts):
    line = f"printf '[%s]' {''.join(parts)}"
    words = executables.split_line(line, os.defpath.split(":"), "/")

    assert subprocess.check_output(words) == subprocess.check_output(["sh", "-c", line])


@pytest.mark.parametrize("is_writable", [False, True])
def test_a_listed_program_may_start_its_private_helpers_unless_user_code_could_replace_them(root, is_writable):
    (root / "libexec").mkdir()
    helper = program(root / "libexec/git-core/git-stash", "#!/bin/sh\n")
    (root / "libexec/git-core/other").symlink_to(root / "bin/python3")

    found = Allowlist(["git"], str(root / "bin"), "/", [str(root / "libexec")] * is_writable).executables()

    assert found == {str(root / "bin/git"), *([] if is_writable else [helper])}
