"""Parses and renders the patch of a change.

The format is a strict subset of what `git apply` accepts. Each header can be written in only one way, and the parser
rejects any other, so that a reviewer and the code that applies the patch cannot read it differently.
"""

import hashlib
import mmap
import re
import struct
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from witnessbox.changes import binary_patch, commit_message, hunks
from witnessbox.wire.messages.core import Cause, Failed

# A patch within both of these is packed into a ConfigMap. A larger one goes to the store.
MAX_PACKED_BYTES, MAX_UNPACKED_BYTES = 1_000_000, 20 * 2**20
MAX_FILE_BYTES = 16 * 2**20
MAX_PATCH_BYTES = 100 * 2**20
MAX_PATCH_LINES = 5_000_000
MAX_NEW_BYTES = 128 * 2**20  # The total of all files. Only one file is in memory at a time.
MAX_FILES = 5000
MAX_PATH_BYTES = 4096
MAX_PATH_DEPTH = 100  # The number of names in a path, in a change and in a workspace.

FILE, EXECUTABLE, LINK = 0o100644, 0o100755, 0o120000  # Git's file modes.

Action = Literal["create", "modify", "delete"]
Text = bytes | mmap.mmap  # The sidecar maps a patch's file, because its memory could not hold that and the parsed form.

_NO_ID = "0" * 40
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # It has no timestamp and no operating system, so it never varies.
# Git's escapes for the bytes of a path.
_ESCAPES = {bytes([byte]): bytes([letter]) for byte, letter in zip(b'\a\b\t\n\v\f\r"\\', b'abtnvfr"\\', strict=True)}
_UNESCAPES = {letter: byte for byte, letter in _ESCAPES.items()}
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')
_ESCAPE = re.compile(rb'\\([abtnvfr"\\]|[0-3][0-7][0-7])')
_HEADER = re.compile(
    rb"diff --git (?P<names>[^\n]{1,40000})\n"
    rb"(?:(?:deleted file|old) mode (?P<old_mode>%(mode)s)\n)?"
    rb"(?:new(?: file)? mode (?P<new_mode>%(mode)s)\n)?"
    rb"index (?P<old_id>[0-9a-f]{40})\.\.(?P<new_id>[0-9a-f]{40})(?: (?P<mode>%(mode)s))?\n"
    rb"(?:GIT binary patch\nliteral (?P<size>\d{1,9})\n|--- [^\n]*\n\+\+\+ [^\n]*\n)?"
    % {b"mode": b"100644|100755|120000"}
)


@dataclass(frozen=True)
class FileChange:
    """The change to one file or symbolic link. The ids are git blob ids.

    A file that becomes a link, or the reverse, is two changes: a deletion and then a creation.
    """

    path: str
    action: Action
    old_mode: int | None
    new_mode: int | None
    old_id: str | None
    new_id: str | None
    is_binary: bool = False
    hunks: bytes = field(default=b"", repr=False)
    new_size: int | None = None  # Set only for a binary file.
    deflated: bytes = field(default=b"", repr=False)
    added: int = field(init=False)
    removed: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "added", self.hunks.count(b"\n+"))
        object.__setattr__(self, "removed", self.hunks.count(b"\n-"))

    @property
    def needs_old_bytes(self) -> bool:
        """Whether the patch holds only the edited lines, so that `new_bytes` needs the old content."""
        return self.action == "modify" and not self.is_binary and self.new_mode != LINK

    def new_bytes(self, old: bytes = b"") -> bytes:
        """Return the new content of the file, or the target of the link, after checking it against `new_id`.

        `old` is used only if `needs_old_bytes` is true.
        """
        try:
            if self.is_binary:
                new = binary_patch.inflate(self.deflated, self.new_size or 0)
            elif self.needs_old_bytes:
                new = hunks.apply(self.hunks, old)
            else:
                new = next((hunk.new for hunk in hunks.read(self.hunks)), b"")
        except ValueError as error:
            raise _invalid(f"in {self.path!r:.200}, {error}") from error
        if len(new) > MAX_FILE_BYTES:
            raise _invalid(f"{self.path!r:.200} would have more than {MAX_FILE_BYTES:,} bytes")
        if blob_id(new) != (self.new_id or blob_id(b"")) or self.new_size not in (None, len(new)):
            raise _invalid(f"the new bytes of {self.path!r:.200} are not those that its header names")
        return new


def blob_id(content: bytes) -> str:
    """Return the id that git gives to a file with this content."""
    digest = blob_hash(len(content))
    digest.update(content)
    return digest.hexdigest()


def blob_hash(size: int) -> "hashlib._Hash":
    """Start the hash of a git blob of this size, for a caller that feeds the content in chunks."""
    return hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)


def digest_of(patch: Text) -> str:
    """Return the digest that identifies a change. An approval names it."""
    return hashlib.sha256(patch).hexdigest()


def pack(patch: Text) -> bytes:
    """Compress a patch with gzip. Return no bytes if it is too large for a ConfigMap."""
    if len(patch) > MAX_UNPACKED_BYTES:
        return b""
    trailer = struct.pack("<II", zlib.crc32(patch), len(patch) % 2**32)
    packed = _GZIP_HEADER + zlib.compress(patch, wbits=-zlib.MAX_WBITS) + trailer
    return packed if len(packed) <= MAX_PACKED_BYTES else b""


def unpack(packed: bytes) -> bytes:
    """Decompress what `pack` returned. Raise Failed if it is damaged or too large."""
    if len(packed) > MAX_PACKED_BYTES:
        raise _invalid(f"it has more than {MAX_PACKED_BYTES:,} bytes when compressed")
    try:
        return binary_patch.inflate(packed, MAX_UNPACKED_BYTES, 16 + zlib.MAX_WBITS)
    except ValueError as error:
        raise _invalid(str(error)) from error


def render(change: FileChange) -> bytes:
    """Return one file's part of a patch. In a patch, the parts must be sorted by the bytes of their paths."""
    return _render_header(change) + (binary_patch.encode(change.deflated) + b"\n" if change.is_binary else change.hunks)


def parse(patch: Text) -> list[FileChange]:
    """Parse a patch, and raise Failed if it is malformed or too large.

    This does not check that its paths may be written. Use `paths.objection` for that.
    """
    pieces = (patch[start : start + 2**20] for start in range(0, len(patch), 2**20))
    if len(patch) > MAX_PATCH_BYTES or sum(each.count(b"\n") for each in pieces) > MAX_PATCH_LINES:
        raise _invalid(f"it has more than {MAX_PATCH_BYTES:,} bytes or {MAX_PATCH_LINES:,} lines")
    changes: list[FileChange] = []
    new_bytes = 0
    for part in _split_by_file(patch, len(commit_message.preamble(message_of(patch)))):
        try:
            changes.append(change := _parse_file(part))
        except ValueError as error:
            raise _invalid(f"in its file number {len(changes) + 1}, {error}") from error
        new_bytes += change.new_size or 0
        if len(changes) > MAX_FILES or new_bytes > MAX_NEW_BYTES:
            raise _invalid(f"it has more than {MAX_FILES:,} files or {MAX_NEW_BYTES:,} new bytes")
        if not change.needs_old_bytes:
            change.new_bytes()
        if len(changes) > 1 and not _may_follow(changes[-2], change):
            raise _invalid(f"{change.path!r:.200} comes twice, or out of order")
    _check_is_a_tree({change.path for change in changes if change.old_mode})
    _check_is_a_tree({change.path for change in changes if change.new_mode})
    return changes


def message_of(patch: Text) -> str:
    """Return the author's commit message, which stands at the top of the patch."""
    return commit_message.split(patch[: 4 * commit_message.MAX_MESSAGE_BYTES])[0]


def folders_above(path: str) -> list[str]:
    """Return the folders that contain `path`, outermost first: "a" and "a/b" for "a/b/c"."""
    return [path[: slash.start()] for slash in re.finditer("/", path)]


def path_bytes(path: str) -> bytes:
    """Encode a path like os.fsencode, but accept a name that is not UTF-8 on Windows too."""
    return path.encode(sys.getfilesystemencoding(), "surrogateescape")


def path_text(path: bytes) -> str:
    """Decode a path. This is the reverse of `path_bytes`."""
    return path.decode(sys.getfilesystemencoding(), "surrogateescape")


def _quote(path: str) -> bytes:
    """Return the path as git writes it in a patch's header."""
    escaped, count = _NEEDS_ESCAPE.subn(
        lambda match: b"\\" + _ESCAPES.get(match[0], b"%03o" % match[0][0]), path_bytes(path)
    )
    # Also quote a folder name that ends in a space. Git does not, and then cannot read its own header.
    return b'"%s"' % escaped if count or " /" in path else escaped


def _unquote(quoted: bytes) -> str:
    if quoted.startswith(b'"'):
        quoted = _ESCAPE.sub(lambda match: _UNESCAPES.get(match[1]) or bytes([int(match[1], 8)]), quoted[1:-1])
    return path_text(quoted)


def _split_by_file(patch: Text, start: int) -> Iterator[bytes]:
    while start < len(patch):
        end = patch.find(b"\ndiff --git ", start) + 1 or len(patch)
        yield patch[start:end]
        start = end


def _render_header(change: FileChange) -> bytes:
    old_name, new_name = _quote(f"a/{change.path}"), _quote(f"b/{change.path}")
    index = f"index {change.old_id or _NO_ID}..{change.new_id or _NO_ID}"
    if change.action == "create":
        modes = f"new file mode {change.new_mode:o}\n{index}\n"
    elif change.action == "delete":
        modes = f"deleted file mode {change.old_mode:o}\n{index}\n"
    elif change.old_mode == change.new_mode:
        modes = f"{index} {change.new_mode:o}\n"
    else:  # Git omits the index line if only the mode changes. We keep it, because it pins the content.
        modes = f"old mode {change.old_mode:o}\nnew mode {change.new_mode:o}\n{index}\n"
    header = b"diff --git %s %s\n%s" % (old_name, new_name, modes.encode())
    if change.is_binary:
        return header + b"GIT binary patch\nliteral %d\n" % (change.new_size or 0)
    if not change.hunks:
        return header
    end = b"\t" * (" " in change.path)
    return header + b"--- %s\n+++ %s\n" % (
        old_name + end if change.old_mode else b"/dev/null",
        new_name + end if change.new_mode else b"/dev/null",
    )


def _parse_file(part: bytes) -> FileChange:
    """Parse one file's part of a patch. Raise ValueError unless `render` would write exactly the same bytes."""
    if not (header := _HEADER.match(part)):
        raise ValueError("the header is not one that Witnessbox writes")
    path = _unquote(header["names"][: len(header["names"]) // 2])[len("a/") :]
    if len(path_bytes(path)) > MAX_PATH_BYTES or path.count("/") >= MAX_PATH_DEPTH:
        raise ValueError("the path is too long")
    old_mode, new_mode = (int(header[side] or header["mode"] or b"0", 8) or None for side in ("old_mode", "new_mode"))
    old_id, new_id = (
        None if header[side] == _NO_ID.encode() else header[side].decode() for side in ("old_id", "new_id")
    )
    if (not old_mode, not new_mode) != (not old_id, not new_id) or (old_mode, old_id) == (new_mode, new_id):
        raise ValueError("the modes and the ids do not describe a change")
    action: Action = "create" if not old_mode else "modify" if new_mode else "delete"
    change, body = FileChange(path, action, old_mode, new_mode, old_id, new_id), part[header.end() :]
    if header["size"]:
        change = replace(change, is_binary=True, new_size=int(header["size"]), deflated=binary_patch.decode(body[:-1]))
    else:
        change = replace(change, hunks=body)
    if render(change) != part:
        raise ValueError("the spelling is not the one that Witnessbox writes")
    _check_body(change)
    return change


def _check_body(change: FileChange) -> None:
    """Raise ValueError if the content of a file's part contradicts its header."""
    is_link = LINK in (change.old_mode, change.new_mode)
    if is_link and (change.is_binary or (change.action == "modify" and change.old_mode != change.new_mode)):
        raise ValueError("a link is binary, or changes its mode")
    if (change.new_size or 0) > MAX_FILE_BYTES:
        raise ValueError(f"the file has more than {MAX_FILE_BYTES:,} bytes")
    if change.action == "modify" and (change.old_id != change.new_id) != (change.is_binary or bool(change.hunks)):
        raise ValueError("the ids and the content disagree")
    if change.needs_old_bytes:
        for _ in hunks.read(change.hunks):
            pass
    elif not change.is_binary:
        # A created or deleted file, or a link, must be shown in full, so that a reviewer can check it without the
        # source.
        whole = next(hunks.read(change.hunks), hunks.Hunk(0, b"", b""))
        if hunks.replace_all(whole.old, whole.new) != change.hunks or blob_id(whole.old) != (
            change.old_id or blob_id(b"")
        ):
            raise ValueError("the hunk does not show the whole file")


def _may_follow(first: FileChange, second: FileChange) -> bool:
    """Return whether the two changes are in order. A path repeats only when it changes between file and link."""
    if first.path != second.path:
        return path_bytes(first.path) < path_bytes(second.path)
    changes_kind = (first.old_mode == LINK) != (second.new_mode == LINK)
    return changes_kind and (first.action, second.action) == ("delete", "create")


def _check_is_a_tree(files: set[str]) -> None:
    """Raise Failed if one path is used both as a file and as a folder."""
    for path in files:
        if not files.isdisjoint(folders_above(path)):
            raise _invalid(f"a folder of {path!r:.200} is also a file")


def _invalid(problem: str) -> Failed:
    return Failed(Cause.INVALID_CHANGE, f"The patch is not valid: {problem}. Freeze the change again with `diff`.")
