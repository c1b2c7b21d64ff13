"""Tools that read, write, edit and list files."""

import asyncio
import base64
import io
import mimetypes
from dataclasses import dataclass, field
from typing import Annotated

from mcp.types import CallToolResult, ImageContent, TextContent
from pydantic import BaseModel, Field

from witnessbox import InputRefused
from witnessbox.mcp.outputs import PAGE_CHARACTERS, printable
from witnessbox.mcp.session import Session

Path = Annotated[str, Field(description="Absolute, or relative to the working folder.")]

_MAX_TEXT_BYTES, _MAX_IMAGE_BYTES = 16 * 2**20, 3 * 2**20
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_PAGE_ENTRIES = 200


class Excerpt(BaseModel):
    text: str
    next_line: int | None = Field(None, description="Where to go on, if the file has more.")
    note: str = ""


class Entry(BaseModel):
    name: str
    kind: str
    size: int


class Listing(BaseModel):
    entries: list[Entry]
    next_offset: int | None = Field(description="Where to go on, if the folder has more.")


class Written(BaseModel):
    path: str
    size: int


@dataclass
class FileTools:
    session: Session
    _editing: asyncio.Lock = field(default_factory=asyncio.Lock)  # A model may send several edits to one file at once.

    async def read_file(
        self,
        path: Path,
        line: Annotated[int, Field(ge=1, description="The first line to read.")] = 1,
        count: Annotated[int, Field(ge=1, description="How many lines at most.")] = 2000,
    ) -> Annotated[CallToolResult, Excerpt]:
        """Read a text file a page at a time, or look at a PNG, JPEG, GIF or WebP image."""
        content: list[TextContent | ImageContent]
        if (kind := mimetypes.guess_type(path)[0] or "") in _IMAGE_TYPES:
            image = await self._read(path, _MAX_IMAGE_BYTES, "Scale it down first.")
            excerpt = Excerpt(text="", note=f"It is an image of {len(image):,} bytes.")
            content = [ImageContent(type="image", data=base64.b64encode(image).decode(), mime_type=kind)]
        else:
            data = await self._read(path, _MAX_TEXT_BYTES, "Read a part with run_command, as with sed -n or tail.")
            if b"\0" in data[:8000]:
                raise InputRefused(f"{path} is not text. Look at it with run_command, as with od -c.")
            excerpt = excerpt_of(data, line, count)
            content = [TextContent(type="text", text=each) for each in (excerpt.text, excerpt.note) if each]
        return CallToolResult(content=list(content), structured_content=excerpt.model_dump())

    async def write_file(self, path: Path, content: str) -> Written:
        """Create or replace a text file, with any folders that are missing."""
        async with self._editing:
            return await self._write(path, content.encode())

    async def edit_file(
        self,
        path: Path,
        old_text: Annotated[str, Field(min_length=1, description="Exactly as in the file, with its white space.")],
        new_text: str,
        replace_all: Annotated[bool, Field(description="Otherwise old_text must occur exactly once.")] = False,
    ) -> Written:
        """Replace a piece of text in a file."""
        async with self._editing:
            data = await self._read(path, _MAX_TEXT_BYTES, "Edit it with run_command, as with sed -i.")
            return await self._write(path, edited(data, old_text.encode(), new_text.encode(), replace_all=replace_all))

    async def list_files(
        self, path: Path = ".", offset: Annotated[int, Field(ge=0, description="How many entries to skip.")] = 0
    ) -> Listing:
        """List what is directly in a folder."""
        found, end = await (await self.session.sandbox()).files.list(path), offset + _PAGE_ENTRIES
        entries = [Entry(name=printable(each.name), kind=each.kind, size=each.size) for each in found[offset:end]]
        return Listing(entries=entries, next_offset=end if end < len(found) else None)

    async def _read(self, path: str, limit: int, way_out: str) -> bytes:
        data = await (await self.session.sandbox()).files.read(path, text=False, max_bytes=limit + 1)
        if len(data) > limit:
            raise InputRefused(f"{path} is larger than {limit // 2**20} MiB. {way_out}")
        return data

    async def _write(self, path: str, data: bytes) -> Written:
        await (await self.session.sandbox()).files.write(path, data, force=False)
        return Written(path=path, size=len(data))


def excerpt_of(data: bytes, first: int, count: int) -> Excerpt:
    """Lines end at a line feed, as they do for grep and sed."""
    lines, size, end = io.BytesIO(data).readlines(), 0, first - 1
    while end < min(len(lines), first - 1 + count) and (not size or size + len(lines[end]) <= PAGE_CHARACTERS):
        size, end = size + len(lines[end]), end + 1
    text = b"".join(lines[first - 1 : end])[:PAGE_CHARACTERS].decode(errors="replace")
    notes = [
        f"Line {first} is cut. Read the rest with run_command, as with cut -c." * (size > PAGE_CHARACTERS),
        f"The file has {len(lines):,} lines." * (end < len(lines) or not text),
        f"Go on with line {end + 1}." * (end < len(lines)),
    ]
    return Excerpt(text=text, next_line=end + 1 if end < len(lines) else None, note=" ".join(filter(None, notes)))


def edited(data: bytes, old: bytes, new: bytes, *, replace_all: bool) -> bytes:
    """In a file with CRLF line ends, the texts may have plain line feeds."""
    if 0 < data.count(b"\n") == data.count(b"\r\n"):
        old, new = (each.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for each in (old, new))
    if not (found := data.count(old)):
        raise InputRefused("old_text is not in the file. Read the file, and copy the text exactly.")
    if found > 1 and not replace_all:
        raise InputRefused(f"old_text occurs {found} times. Add the lines around it, or set replace_all.")
    if len(data) + found * (len(new) - len(old)) > _MAX_TEXT_BYTES:
        raise InputRefused(f"The file would be larger than {_MAX_TEXT_BYTES // 2**20} MiB. Edit it with run_command.")
    return data.replace(old, new)
