"""Finds a credential's placeholder in its header, and lists the forms in which a server may send the value back."""

import base64
import binascii
import html
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

from witnessbox.gateway.egress import http_head
from witnessbox.wire.messages.gateway import Injection

Replacement = tuple[bytes, bytes]  # What to look for, and what to put in its place.

# The further characters that the JSON encoders of Go, Gson and .NET escape, and how.
_JSON_ESCAPES = (("<>&", r"\u%04x"), ("<>&='", r"\u%04x"), ("<>&+'\"`", r"\u%04X"))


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
    text = value.decode()
    texts = [text, html.escape(text), *_in_json(text), *_in_url(text)]
    return list(dict.fromkeys([*map(str.encode, texts), *_in_base64(value)]))


def _in_json(value: str) -> Iterator[str]:
    yield (plain := json.dumps(value)[1:-1])
    yield plain.replace("/", r"\/")
    for escaped, form in _JSON_ESCAPES:
        yield "".join(form % ord(each) if each in escaped else json.dumps(each)[1:-1] for each in value)


def _in_url(value: str) -> Iterator[str]:
    for text in (quote(value), quote(value, safe=""), quote_plus(value)):
        yield text
        yield re.sub("%..", lambda escape: escape[0].lower(), text)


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
