"""The rows of a tree's listing. They come in the order of a walk, and each folder comes before its contents."""

import json
from typing import NamedTuple

MAX_DEPTH = 256
BLOCK_BYTES = 2**20

FOLDER, FILE, LINK, HARD_LINK, PIPE = "folder", "file", "link", "hard link", "pipe"
DATA = "data"  # A block of the file before it. What no block covers is a hole.
END = "end"


class Row(NamedTuple):
    kind: str
    depth: int = 0  # The top folder has 0.
    name: str = ""
    mode: int = 0
    mtime_ns: int = 0
    size: int = 0  # Of a file, or of a block.
    offset: int = 0  # Of a block.
    target: str = ""  # Of a link. For a hard link, the path of an earlier file in the tree.


def encode(rows: list[Row]) -> bytes:
    return json.dumps(rows, separators=(",", ":")).encode()


def decode(listing: bytes) -> list[Row]:
    return [Row(*each) for each in json.loads(listing)]
