"""Cuts a tree into packs, and remembers which packs need not be read again."""

import hashlib
import time
import zlib
from collections.abc import Generator, Iterable, Iterator

from witnessbox.sandbox.snapshot import rows
from witnessbox.sandbox.snapshot.rows import BLOCK_BYTES
from witnessbox.sandbox.snapshot.walk import Entry, TreeReader
from witnessbox.wire.messages.snapshot import Capture, Pack

_FULL_PACK_BYTES = 3 * BLOCK_BYTES // 2
_PACKS_PER_GROUP = 16  # On average.
_ROW_BYTES = 100
_MOST_LISTING_CHARACTERS = 300_000  # JSON spells a character in at most 12 bytes, so a listing always fits a frame.
_CLOCK_TICK_NS = 20_000_000  # A file that changes twice within one tick of the kernel's clock keeps its time.


class Packer:
    def __init__(self) -> None:
        self._digests: dict[bytes, str] = {}  # Of the last capture's packs, by the state of their files.

    def packs(self, request: Capture) -> Generator[Pack]:
        known, self._digests = self._digests if request.skips_unchanged else {}, {}
        mapped, settled_before = set(request.mapped or ()), time.time_ns() - _CLOCK_TICK_NS
        for tree in request.trees:
            with TreeReader(tree.path) as reader:
                for listing, packs in _groups(reader.entries()):
                    yield _pack(tree.name, rows.encode(listing))
                    for blocks in packs:
                        if digest := known.get(state := _state_of(blocks)):
                            pack = Pack(tree.name, digest, sum(each.row.size for each in blocks), b"")
                        else:
                            pack = _pack(tree.name, b"".join(map(reader.read, blocks)))
                        files = (each.details for each in blocks)
                        if request.mapped is not None and all(
                            each.st_ctime_ns < settled_before and each.st_ino not in mapped for each in files
                        ):
                            self._digests[state] = pack.digest
                        yield pack


def _groups(entries: Iterable[Entry]) -> Iterator[tuple[list[rows.Row], list[list[Entry]]]]:
    """Yield each listing, with the blocks of each of its packs."""
    listing, packs, blocks = list[rows.Row](), list[list[Entry]](), list[Entry]()
    characters = size = 0
    for entry in entries:
        row, ends_group = entry.row, False
        listing.append(row)
        characters += _ROW_BYTES + len(row.name) + len(row.target)
        if row.kind == rows.DATA:
            blocks.append(entry)
            size += row.size
            # A pack ends here with a chance that grows with the block's size. The draw is the same every time.
            draw = zlib.crc32(f"{row.offset}/{entry.path}".encode(errors="surrogateescape"))
            is_drawn = draw % BLOCK_BYTES < row.size + 10 * _ROW_BYTES
            ends_group = is_drawn and draw // BLOCK_BYTES % _PACKS_PER_GROUP == 0
            if is_drawn or size > _FULL_PACK_BYTES:
                packs.append(blocks)
                blocks, size = [], 0
        if ends_group or characters > _MOST_LISTING_CHARACTERS or row.kind == rows.END:
            yield listing, [*packs, blocks] if blocks else packs
            listing, packs, blocks, characters, size = [], [], [], 0, 0


def _state_of(blocks: list[Entry]) -> bytes:
    """Return a digest that changes when a file is written to. No program can set a file's ctime."""
    facts = [(path, row.offset, row.size, details.st_ino, details.st_ctime_ns) for row, path, details in blocks]
    return hashlib.sha256(repr(facts).encode()).digest()


def _pack(tree: str, data: bytes) -> Pack:
    return Pack(tree, hashlib.sha256(data).hexdigest(), len(data), data)
