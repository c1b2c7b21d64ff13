"""An object as the backend holds it: a format mark, the SHA-256 of the content, and the content in Zstandard."""

import hashlib

import zstandard

from witnessbox.policy.store.protocol import MAX_OBJECT_BYTES

_MARK = b"WBX1"
_HEADER_BYTES = len(_MARK) + hashlib.sha256().digest_size


def encode(content: bytes) -> bytes:
    return _header(content) + zstandard.compress(content)


def decode(stored: bytes, digest: str | None = None) -> bytes:
    """Returns the content. Raises ValueError if it is damaged, or is not the content with this digest."""
    try:
        frame = memoryview(stored)[_HEADER_BYTES:]
        if zstandard.frame_content_size(frame) > MAX_OBJECT_BYTES:  # A damaged frame can claim any size.
            raise ValueError("it claims to be larger than any object")
        content = zstandard.decompress(frame)
    except zstandard.ZstdError as error:
        raise ValueError("it cannot be decompressed") from error
    header = _header(content)
    if stored[:_HEADER_BYTES] != header or digest not in (None, header.removeprefix(_MARK).hex()):
        raise ValueError("it does not match its digest")
    return content


def _header(content: bytes) -> bytes:
    return _MARK + hashlib.sha256(content).digest()
