"""The path patterns of egress rules, and how a request's path is matched against them.

Servers differ in how they read a path. Some decode %2F before they split it, some decode twice, and some merge doubled
slashes or drop ;parameters. The gateway cannot know which kind it talks to, so a path must match in each reading.
"""

import re
import unicodedata
from collections.abc import Sequence
from urllib.parse import unquote

Segments = Sequence[str]

_MOST_DECODINGS = 3
_MAX_PATH_BYTES = 4096
_NOT_IN_A_PATTERN = re.compile(r"[\x00-\x1f\x7f?#%;\\]")
_CONTROL_OR_WIDE_ESCAPE = re.compile(r"[\x00-\x1f\x7f]|%u[0-9a-f]{4}", re.IGNORECASE)


def check_pattern(pattern: str) -> str:
    """Returns the pattern. A ValueError's text completes a sentence that begins with it."""
    if not pattern.startswith("/"):
        raise ValueError("does not begin with a slash")
    _, *inner, last = pattern.split("/")
    if _NOT_IN_A_PATTERN.search(pattern):
        raise ValueError("has a query, a fragment, an escape, a parameter or a backslash")
    if "" in inner or any(map(_is_dots, [*inner, last])):
        raise ValueError("has a doubled slash or a dot segment")
    if any("*" in each and each != "*" for each in inner) or "*" in last[:-1]:
        raise ValueError("has a * that is neither a whole segment nor its last character")
    return pattern


def covers(outer: str, inner: str) -> bool:
    """Whether the pattern `outer` matches every path that the pattern `inner` matches."""
    return matches(outer, inner.split("/"))


def matches(pattern: str, path: Segments) -> bool:
    *parts, last = pattern.split("/")
    is_open = last.endswith("*")
    if len(path) <= len(parts) or (len(path) > len(parts) + 1 and not is_open):
        return False
    # No part matches an empty segment. So a server that merges doubled slashes finds the same segments in these places.
    if not all(part == each or (part == "*" and each) for part, each in zip(parts, path, strict=False)):
        return False
    return path[len(parts)].startswith(last[:-1]) if is_open else path[-1] == last


def readings(target: bytes) -> list[Segments]:
    """Returns the ways in which a server may split the path of a request's target.

    Raises ValueError, whose text completes a sentence that begins with the path, if it could lead anywhere.
    """
    if len(path := target.partition(b"?")[0]) > _MAX_PATH_BYTES:
        raise ValueError(f"has over {_MAX_PATH_BYTES} bytes")
    try:
        text = decoded = path.decode()
        for _ in range(_MOST_DECODINGS):
            decoded = _without_lookalikes(unquote(decoded, errors="strict"))
    except UnicodeError:
        raise ValueError("is not UTF-8") from None
    if _CONTROL_OR_WIDE_ESCAPE.search(decoded) or unquote(decoded) != decoded:
        raise ValueError("has a control character, or escapes that servers read differently")
    loose = [_split_loosely(decoded), _split_loosely(re.split(r"[?#]", decoded)[0])]
    if any(_is_dots(each) for reading in loose for each in reading):
        raise ValueError("has a dot segment")
    return [list(map(unquote, text.split("/"))), *loose]


def _is_dots(segment: str) -> bool:
    return "." in segment and not segment.strip(". ")  # Windows drops the dots and spaces at the end of a name.


def _without_lookalikes(path: str) -> str:
    """Some servers take a full-width dot or slash for the plain one. Other characters stay as they are."""
    if path.isascii():
        return path
    return "".join(plain if (plain := unicodedata.normalize("NFKC", each)).isascii() else each for each in path)


def _split_loosely(path: str) -> Segments:
    return [each.partition(";")[0] for each in re.split(r"[/\\]", path)]
