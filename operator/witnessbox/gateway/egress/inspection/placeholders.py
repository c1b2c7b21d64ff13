"""Finds a credential's placeholder in its header, and lists the forms in which a server may send the value back."""

import base64
import binascii
import json
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote

from witnessbox.gateway.egress import http_head
from witnessbox.wire.messages.gateway import Injection

Replacement = tuple[bytes, bytes]  # What to look for, and what to put in its place.


def is_in(fields: http_head.Fields, injection: Injection) -> bool:
    placeholder = injection.placeholder.encode()
    return any(
        placeholder in each or placeholder in _login(each)
        for each in http_head.values(fields, injection.header.encode())
    )


def fill_in(fields: http_head.Fields, injection: Injection, value: bytes) -> tuple[http_head.Fields, list[Replacement]]:
    """Returns the fields with the value in place, and how to undo that for Basic authentication, which encodes it."""
    placeholder, filled, undo = injection.placeholder.encode(), [], []
    for name, content in fields:
        if name.lower() != injection.header.encode():
            filled.append((name, content))
        elif placeholder in (login := _login(content)):
            encoded = base64.b64encode(login.replace(placeholder, value, 1))
            filled.append((name, b"Basic " + encoded))
            undo.append((encoded, base64.b64encode(login)))
        else:
            filled.append((name, content.replace(placeholder, value, 1)))
    return filled, undo


def replacements(value: bytes, injection: Injection) -> list[Replacement]:
    return [(each, injection.placeholder.encode()) for each in _spellings(value)]


@lru_cache(maxsize=256)
def _spellings(value: bytes) -> list[bytes]:
    in_json, in_url = json.dumps(value.decode())[1:-1], quote(value, safe="")
    texts = (in_json, in_json.replace("/", r"\/"), in_url, in_url.replace("%20", "+"), quote(value))
    return list(dict.fromkeys([value, *map(str.encode, texts), *_in_base64(value)]))


def _in_base64(value: bytes) -> Iterator[bytes]:
    """Yields the characters that depend on the value alone, for each of its three possible places in longer data.

    A server can keep one request's Basic header, and show it in the answer to another.
    """
    for offset, skipped in enumerate((0, 2, 3)):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(offset) + value)[skipped : (offset + len(value)) * 8 // 6]


def _login(content: bytes) -> bytes:
    """Returns USER:PASSWORD from a header for Basic authentication, and nothing from any other."""
    scheme, _, encoded = content.partition(b" ")
    try:
        return base64.b64decode(encoded) if scheme.lower() == b"basic" else b""
    except binascii.Error:
        return b""
