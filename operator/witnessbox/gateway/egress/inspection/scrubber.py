"""Replaces secrets in a stream of bytes, wherever the stream is split."""

from collections.abc import Sequence

from witnessbox.gateway.egress.inspection.placeholders import Replacement

_PRINTABLE = bytes(range(0x20, 0x7F))  # A value has no other bytes.


class Scrubber:
    def __init__(self, *stages: Sequence[Replacement]) -> None:
        """Each stage gets what the one before has left, so a longer match can go before one that is a part of it."""
        self._stages = [_Stage(each) for each in stages if each]

    def __bool__(self) -> bool:
        return bool(self._stages)

    def extend(self, replacements: Sequence[Replacement]) -> None:
        """Adds to the last stage, for a value that became known after the stream began."""
        self._stages[-1].extend(replacements)

    def feed(self, data: bytes, *, is_last: bool = False) -> bytes:
        """Returns what can be passed on so far."""
        for stage in self._stages:
            data = stage.feed(data, is_last)
        return data

    def whole(self, data: bytes) -> bytes:
        """Scrubs something that is no part of the stream."""
        for stage in self._stages:
            data = stage.replace(data)
        return data


class _Stage:
    def __init__(self, replacements: Sequence[Replacement]) -> None:
        self._replacements: list[Replacement] = []
        self._held = b""
        self.extend(replacements)

    def extend(self, replacements: Sequence[Replacement]) -> None:
        known = dict.fromkeys([*self._replacements, *replacements])
        self._replacements = sorted(known, key=lambda each: len(each[0]), reverse=True)
        self._most_held = len(self._replacements[0][0]) - 1

    def replace(self, data: bytes) -> bytes:
        for secret, harmless in self._replacements:
            data = data.replace(secret, harmless)
        return data

    def feed(self, data: bytes, is_last: bool) -> bytes:
        data = self.replace(self._held + data)
        # Any unfinished line is held back, and not only one that ends like the start of a secret. Otherwise user code
        # could have guesses echoed, and learn the secret byte by byte from which of them are delayed.
        tail = b"" if is_last else data[-self._most_held :]
        cut = len(data) - len(tail) + len(tail.rstrip(_PRINTABLE))
        self._held = data[cut:]
        return data[:cut]
