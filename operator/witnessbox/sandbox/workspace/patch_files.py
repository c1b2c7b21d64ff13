"""Keeps patches on the sidecar's disk, where they take no memory and are part of a snapshot."""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from witnessbox.changes import patch
from witnessbox.wire.messages.core import Cause, Failed

_PIECE_BYTES = 2**20


class FrozenPatches:
    """A folder of patches, each named after its digest."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._draft = f"{folder}/draft"

    def begin(self, keep: str) -> IO[bytes]:
        """Open the file for the next patch. Only the patch with the digest `keep` stays beside it."""
        os.makedirs(self._folder, exist_ok=True)
        for name in set(os.listdir(self._folder)) - {keep}:
            os.unlink(f"{self._folder}/{name}")
        return open(self._draft, "wb")

    def finish(self) -> str:
        """Give the patch that was written its name, and return its digest."""
        with open(self._draft, "rb") as file, mapped(file) as text:
            digest = patch.digest_of(text)
        os.rename(self._draft, f"{self._folder}/{digest}")
        return digest

    @contextmanager
    def opened(self, digest: str) -> Iterator[patch.Text]:
        if not (os.path.isdir(self._folder) and digest in os.listdir(self._folder)):
            raise Failed(Cause.APPLY_FAILED, "The pod no longer holds that change. Freeze it again.")
        with open(f"{self._folder}/{digest}", "rb") as file, mapped(file) as text:
            yield text

    def read(self, digest: str, offset: int | None) -> bytes:
        """Return the packed patch or, given an offset, a piece of its text."""
        with self.opened(digest) as text:
            return patch.pack(text) if offset is None else text[offset : offset + _PIECE_BYTES]


@contextmanager
def mapped(file: IO[bytes]) -> Iterator[patch.Text]:
    if not os.fstat(file.fileno()).st_size:  # An empty file cannot be mapped.
        yield b""
        return
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        yield text
