"""Which files of a folder stay at home: git's rules, and then those of .witnessboxignore."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from pathspec.patterns.gitignore import GitIgnorePatternError
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

OWN_IGNORE_FILE = ".witnessboxignore"
_END = "\0"  # No file name holds it.


@dataclass(frozen=True)
class _Rule:
    base: str  # The folder of its file, ending in a slash.
    regex: re.Pattern[str]
    ignores: bool
    folders_only: bool


@dataclass(frozen=True)
class IgnoreRules:
    """The rules in force in one folder. Of those that match, the last decides."""

    _git: tuple[_Rule, ...] = ()
    _own: tuple[_Rule, ...] = ()

    @classmethod
    def above(cls, folder: Path) -> "IgnoreRules":
        """What the repository around a folder says about it. A secret is often ignored only at the top."""
        top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
        rules = cls(_read(top / ".git/info/exclude", top))
        for parent in reversed(folder.parents[: len(folder.parts) - len(top.parts)]):
            rules = rules.entering(parent)
        return rules

    def entering(self, folder: Path) -> "IgnoreRules":
        return IgnoreRules(
            self._git + _read(folder / ".gitignore", folder), self._own + _read(folder / OWN_IGNORE_FILE, folder)
        )

    def ignores(self, path: str, is_folder: bool) -> bool:
        for rules in (self._own, self._git):
            for rule in reversed(rules):
                if (is_folder or not rule.folders_only) and rule.regex.search(f"{path[len(rule.base) :]}/{_END}"):
                    return rule.ignores
            # Between the two sets, so that only .witnessboxignore can let it in: it often holds a CI job's token.
            if path.endswith("/.git"):
                return True
        return False


def _read(file: Path, base: Path) -> tuple[_Rule, ...]:
    if not file.is_file():
        return ()
    content = file.read_bytes()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # As PowerShell's > writes.
    text = content.decode("utf-16", "replace") if is_wide else content.decode("utf-8-sig", "surrogateescape")
    return tuple(filter(None, (_rule(line, f"{base.as_posix().rstrip('/')}/") for line in text.splitlines())))


def _rule(line: str, base: str) -> _Rule | None:
    line = line if line.endswith("\\ ") else line.rstrip(" ")
    if not line.strip("!/") or line.startswith("#"):
        return None
    # pathspec lets a pattern match all that is below a match. Git does not, and `!folder` shows the difference.
    # So the pattern gets one more segment, which only the marker after a whole path can match.
    pattern = line.removeprefix("!").removesuffix("/")
    if pattern.endswith("/**"):
        pattern += "/*"
    anchored = pattern if "/" in pattern else f"**/{pattern}"
    try:
        regex, _ = GitIgnoreSpecPattern.pattern_to_regex(f"/{anchored.removeprefix('/')}/{_END}")
    except GitIgnorePatternError:
        return None  # Git skips it too.
    return _Rule(base, re.compile(regex, re.DOTALL), not line.startswith("!"), line.endswith("/")) if regex else None
