"""Keeps the end of a step's output, for when the log cannot take it now."""

from collections import deque
from collections.abc import Iterator

from witnessbox.wire.shared.log_format import TAIL_BYTES, FrameKind

_MERGED_BYTES = 4096  # Shorter pieces of one stream are joined, so that they do not each cost a frame.


class LogTail:
    def __init__(self) -> None:
        self.cut_bytes = 0
        self._pieces: deque[tuple[FrameKind, bytes]] = deque()
        self._size = 0

    def add(self, is_stderr: bool, data: bytes) -> None:
        kind, pieces = FrameKind.STDERR if is_stderr else FrameKind.STDOUT, self._pieces
        self._size += len(data)
        if pieces and pieces[-1][0] is kind and len(pieces[-1][1]) < _MERGED_BYTES:
            data = pieces.pop()[1] + data
        pieces.append((kind, data))
        while self._size > TAIL_BYTES or len(pieces) > TAIL_BYTES // 16:
            first_kind, first = pieces.popleft()
            dropped = min(len(first), max(self._size - TAIL_BYTES, 0) or len(first))
            if first[dropped:]:
                pieces.appendleft((first_kind, first[dropped:]))
            self._size -= dropped
            self.cut_bytes += dropped

    def frames(self) -> Iterator[tuple[FrameKind, bytes]]:
        if self.cut_bytes:
            yield FrameKind.CUT, b"%d" % self.cut_bytes
        yield from self._pieces
