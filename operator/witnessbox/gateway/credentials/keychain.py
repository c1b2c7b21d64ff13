"""The credentials' values and the proxy's CAs, as one gateway knows them now."""

import asyncio
import os
import re
import ssl
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache

from witnessbox.gateway.credentials.authority import Authority
from witnessbox.wire.messages.gateway import Offer

# A shorter value would be found in every answer. Anything but printable ASCII could end its header.
_VALUE = re.compile(rb"[ -~]{8,8192}")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_PROTOCOLS = ["http/1.1"]


class Keychain:
    def __init__(self) -> None:
        self.on_new_values: Callable[[], None] = lambda: None
        self._values: dict[str, bytes] = {}  # By SECRET/KEY.
        self._replaced: dict[str, bytes] = {}
        self._authorities: Sequence[Authority] = ()
        self._revision = 0
        self._changed = asyncio.Event()

    @property
    def offer(self) -> Offer:
        return Offer([each.root for each in self._authorities], sorted(self._values), self._revision)

    async def next_offer(self, known: Offer | None, seconds: float) -> Offer:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.offer == known:
                    await self._changed.wait()
        return self.offer

    def set_values(self, stored: Mapping[str, bytes]) -> list[str]:
        """Replaces all values. Returns the sources of those that cannot be used."""
        # An editor, or `echo`, adds these to a file from which a Secret is made.
        trimmed = {source: value.removeprefix(_BYTE_ORDER_MARK).strip() for source, value in stored.items()}
        usable = {source: value for source, value in trimmed.items() if _VALUE.fullmatch(value)}
        self._replaced |= {source: value for source, value in self._values.items() if usable.get(source) != value}
        has_changed, self._values = usable != self._values, usable
        if has_changed:
            self.on_new_values()
        self._notify()
        return sorted(trimmed.keys() - usable.keys())

    def set_authorities(self, authorities: Sequence[Authority], revision: int = 0) -> None:
        """The last one is for new sandboxes."""
        self._authorities, self._revision = authorities, revision
        self._notify()

    def value(self, source: str) -> bytes | None:
        return self._values.get(source)

    def recent_values(self, source: str) -> list[bytes]:
        """The value and the one before it, which may still be valid, and which a server may still echo."""
        return [each for each in (self._values.get(source), self._replaced.get(source)) if each]

    def server_context(self, host: str, trusted: str) -> ssl.SSLContext | None:
        """Returns what the proxy needs to stand in for the host, towards a sandbox that trusts this certificate."""
        fitting = [each for each in self._authorities if each.root == trusted] or self._authorities
        return _server_context(fitting[-1], host, datetime.now(UTC).date()) if fitting else None

    def _notify(self) -> None:
        self._changed.set()
        self._changed.clear()


@lru_cache(maxsize=64)
def client_context(ca_bundle: str) -> ssl.SSLContext:
    """Returns a context that trusts these certificates alone, or none if they cannot be read."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with suppress(ssl.SSLError):
        context.load_verify_locations(cadata=ca_bundle.encode("ascii", "ignore").decode())
    return context


@lru_cache(maxsize=256)
def _server_context(authority: Authority, host: str, _day: date) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(_PROTOCOLS)
    context.num_tickets = 0
    with open(os.memfd_create("certificate"), "wb", buffering=0) as file:  # ssl reads a key only from a file.
        file.write(authority.issue(host, datetime.now(UTC)))
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context
