"""Decides which files to leave out of an upload or a change.

Git's ignore rules apply, and .witnessboxignore, which has the same syntax, overrides them.
"""

import codecs
import os
import re
import string
from dataclasses import dataclass
from pathlib import Path

OWN_IGNORE_FILE = ".witnessboxignore"

_POSIX_CLASS = r"\[:[^\]]*:\]"
_TOKEN = re.compile(rf"\[[!^]?+\]?+(?:{_POSIX_CLASS}|\\.|[^\]\\])*+\]|\\.|\*+|.", re.DOTALL)
_SET_ITEM = re.compile(rf"({_POSIX_CLASS})|\\?(.)(?:-\\?(.))?", re.DOTALL)
_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": re.escape(string.punctuation),
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
_MATCHES_NOTHING = "(?!)"
_MAX_RULE_BYTES = 4096  # Longer rules are skipped: no path is that long, and parsing a rule can take quadratic time.


@dataclass(frozen=True)
class _Rule:
    # The offset in a path at which matching starts: just after the folder of the ignore file. None for a rule without a
    # slash, which is matched against the last name of the path.
    start: int | None
    regex: re.Pattern[str]
    ignores: bool  # False for a rule that starts with "!".
    folders_only: bool


@dataclass(frozen=True)
class IgnoreRules:
    """The rules that apply in one folder. If several rules match a path, the last one wins."""

    _git: tuple[_Rule, ...] = ()
    _own: tuple[_Rule, ...] = ()

    @classmethod
    def above(cls, folder: Path) -> "IgnoreRules":
        """Return the rules that `folder` inherits from the git repository around it.

        They matter when a subfolder is uploaded, because a secret is often ignored only at the top of the repository.
        """
        top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
        rules = cls()
        for parent in reversed(folder.parents[: len(folder.parts) - len(top.parts)]):
            rules = rules.entering(parent)
        return rules

    def entering(self, folder: Path) -> "IgnoreRules":
        """Return these rules plus those of the ignore files in `folder`."""
        rules, place = self, folder.as_posix()
        if (folder / ".git").exists():
            rules = self.in_own_repository().with_contents(place, _read_if_file(folder / ".git/info/exclude"))
        return rules.with_contents(place, _read_if_file(folder / ".gitignore"), _read_if_file(folder / OWN_IGNORE_FILE))

    def in_own_repository(self) -> "IgnoreRules":
        """Return the rules that reach into a nested repository, such as a submodule. Those of git do not."""
        return IgnoreRules((), self._own)

    def with_contents(self, folder: str, git: bytes, own: bytes = b"") -> "IgnoreRules":
        """Like `entering`, for a caller that has read the files itself, such as one that must not follow links."""
        return IgnoreRules(self._git + _parse_rules(git, folder), self._own + _parse_rules(own, folder))

    def ignores(self, path: str, is_folder: bool) -> bool:
        """Return whether to leave out the entry at this absolute path."""
        subject, name_start = f"{_as_latin1(path)}/", _as_latin1(path).rfind("/") + 1
        for rules in (self._own, self._git):
            for rule in reversed(rules):
                if (is_folder or not rule.folders_only) and rule.regex.fullmatch(subject, rule.start or name_start):
                    return rule.ignores
            # .git often holds a CI job's token. It is checked after the rules of .witnessboxignore and before those of
            # git, so that only .witnessboxignore can include it.
            if path.endswith("/.git"):
                return True
        return False


def _read_if_file(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""


def _parse_rules(content: bytes, folder: str) -> tuple[_Rule, ...]:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell's > writes UTF-16.
        content = content.decode("utf-16", "replace").encode()
    lines = content.removeprefix(codecs.BOM_UTF8).decode("latin-1").split("\n")
    start = len(_as_latin1(folder.rstrip("/"))) + 1
    rules = (_parse_rule(line.removesuffix("\r"), start) for line in lines if len(line) <= _MAX_RULE_BYTES)
    return tuple(filter(None, rules))


def _as_latin1(path: str) -> str:
    """Return the path with one character for each byte, because git matches bytes and not characters."""
    return os.fsencode(path).decode("latin-1")


def _parse_rule(line: str, start: int) -> _Rule | None:
    """Parse one line of an ignore file. Return None if the line can match nothing, as a comment cannot."""
    # The pathspec library does not fit: it differs from git on character sets and negated folders, and a pattern with
    # many stars makes it hang.
    tokens = []
    for match in _TOKEN.finditer(line.removeprefix("!")):
        if match[0] in ("[", "\\"):
            return None  # An unclosed set or a trailing backslash. Git matches nothing with such a rule.
        tokens.append(match[0])
    while tokens[-1:] == [" "]:
        tokens.pop()
    if folders_only := tokens[-1:] == ["/"]:
        tokens.pop()
    if not tokens or line.startswith("#"):
        return None
    is_anchored = any("/" in token for token in tokens)
    regex = _path_regex(tokens[1:] if tokens[0] == "/" else tokens)
    return _Rule(start if is_anchored else None, re.compile(regex), not line.startswith("!"), folders_only)


def _path_regex(tokens: list[str]) -> str:
    """Return the regular expression for a whole pattern. It expects a path that ends in a slash."""
    names: list[list[str]] = [[]]
    for token in tokens:
        if token in ("/", "\\/"):
            names.append([])
        else:
            names[-1].append(token)
    parts = [None if len(name) == 1 and name[0].startswith("**") else _name_regex(name) for name in names]
    return _join_with_wildcards(parts if parts[-1] else [*parts, "[^/]+/"], "(?:[^/]+/)*")


def _name_regex(tokens: list[str]) -> str:
    return _join_with_wildcards(
        [*(None if token[0] == "*" else _character_regex(token) for token in tokens), "/"], "[^/]*"
    )


def _join_with_wildcards(parts: list[str | None], wildcard: str) -> str:
    """Join the parts into one regular expression, with `wildcard` in place of each None.

    The text between two wildcards is in an atomic group, so it keeps its first match. Without that, backtracking could
    take exponential time.
    """
    runs = [""]
    for part in parts:
        if part is None:
            runs.append("")
        else:
            runs[-1] += part
    middle = "".join(f"(?>{wildcard}?{run})" for run in runs[1:-1])
    return f"{runs[0]}{middle}{wildcard}{runs[-1]}" if len(runs) > 1 else runs[0]


def _character_regex(token: str) -> str:
    """Return the regular expression for a token that matches one character: a literal, `?` or a set."""
    if not token.startswith("["):
        return "[^/]" if token == "?" else re.escape(token[-1])
    is_negated, members = token[1] in "!^", ""
    for named, low, high in _SET_ITEM.findall(token[1 + is_negated : -1]):
        if named and named[2:-2] not in _POSIX_CLASSES:
            return _MATCHES_NOTHING
        members += _POSIX_CLASSES[named[2:-2]] if named else f"{re.escape(low)}-{re.escape(max(low, high))}"
    return f"(?!/)[{'^' * is_negated}{members}]"
