"""Finds the file that a command runs, and the interpreters that the kernel starts for it."""

import os
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

_SHELL_SYNTAX = re.compile(r"""[|&;<>()$`\\*?\[\]{}~#!'"\r\n]|^\s*\w+=""")
_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*\"""")
_WORD = re.compile(rf"(?:{_QUOTED.pattern}|[^ \t'\"]+)++")
_HELPER_FOLDERS = ("libexec/{}", "libexec/{}-core", "lib/{}-core")
_PT_INTERP = 3
_HEAD_BYTES = 4096
_MAX_INTERPRETER_DEPTH = 5  # The kernel's own limit.


def find(word: str, folders: Iterable[str], cwd: str) -> str | None:
    """Look up a program as a shell does: by its path if it has a slash, and otherwise in `folders`."""
    if "/" in word:
        return path if os.path.lexists(path := os.path.join(cwd, word)) else None
    paths = (os.path.join(cwd, folder, word) for folder in folders)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def split_line(line: str, folders: list[str], cwd: str) -> list[str]:
    """Turn a command line into arguments. Use `sh -c` only if the line needs a shell.

    A simple command then works in an image that has no shell, and can be checked against allowedCommands.
    """
    if not _SHELL_SYNTAX.search(_QUOTED.sub("", line)):
        # Not shlex: it takes most of a minute for one long word, and the isolation watch would stand still meanwhile.
        words = [_QUOTED.sub(lambda quoted: quoted[0][1:-1], word) for word in _WORD.findall(line)]
        if words and find(words[0], folders, cwd):  # A word that is no program may be a shell builtin, such as cd.
            return words
    return ["sh", "-c", line]


def with_interpreters(path: str, folders: list[str], depth: int = _MAX_INTERPRETER_DEPTH) -> Iterator[str]:
    """Yield each file that must be executable to start a program: itself, its #! interpreter and its loader."""
    yield path
    for word in _interpreters(path) if depth else ():
        if found := find(word, folders, "/"):
            yield from with_interpreters(found, folders, depth - 1)


def helper_folders(path: str) -> list[str]:
    """Return where a program such as git may keep the helpers that only it starts."""
    folder, name = os.path.split(os.path.realpath(path))
    return [os.path.join(os.path.dirname(folder), each.format(name)) for each in _HELPER_FOLDERS]


def files_in(folder: str) -> list[str]:
    """Return the files of a folder, if it exists. Links are left out, as one could lead to any other program."""
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry.path for entry in entries if entry.is_file(follow_symlinks=False)]
    return []


def _interpreters(path: str) -> list[str]:
    """Return what a script's #! line names, or the dynamic loader of a 64-bit ELF file."""
    with suppress(OSError, struct.error, OverflowError, ValueError):
        if not os.path.isfile(path):
            return []
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            head = file.read(_HEAD_BYTES) or b""
            if head.startswith(b"#!"):
                first, *rest = os.fsdecode(head[2:].partition(b"\n")[0].partition(b"\0")[0]).split()
                named = [word for word in rest if not word.startswith("-") and "=" not in word][:1]
                return [first, *named] if os.path.basename(first) == "env" else [first]
            if head.startswith(b"\x7fELF\x02"):
                table, entry_size, count = struct.unpack_from("=Q14xHH", head, 32)
                for index in range(count):
                    kind, start, size = struct.unpack_from("=I4xQ16xQ", head, table + index * entry_size)
                    if kind == _PT_INTERP:
                        return [os.fsdecode(os.pread(file.fileno(), min(size, _HEAD_BYTES), start).partition(b"\0")[0])]
    return []
