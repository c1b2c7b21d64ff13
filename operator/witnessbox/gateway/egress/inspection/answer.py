"""Passes a server's answer on to the client. If it may hold a credential's value, it is decoded and scrubbed."""

import zlib
from collections.abc import AsyncIterator
from http import HTTPStatus

from witnessbox.gateway.decisions import Decision, Refusal
from witnessbox.gateway.egress import http_body, http_head
from witnessbox.gateway.egress.http_forward import read_response_head
from witnessbox.gateway.egress.http_head import Fields, RequestLine
from witnessbox.gateway.egress.inspection.request_head import CLOSE, WEBSOCKET, Outgoing
from witnessbox.gateway.egress.inspection.scrubber import Scrubber
from witnessbox.gateway.egress.stream import Stream

_WITHOUT_A_BODY = (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED)
_READABLE_ENCODINGS = ([b"gzip"], [b"x-gzip"], [b"deflate"])
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Answer:
    """Raises a Refusal for an answer that it cannot pass on, and EOFError for one that is cut short."""

    def __init__(self, server: Stream, client: Stream, line: RequestLine, sent: Outgoing, scrubber: Scrubber) -> None:
        self.has_begun = False  # The client has the head, and so cannot be given another.
        self.is_last = sent.is_last
        self.is_websocket = False
        self._server = server
        self._client = client
        self._line = line
        self._sent = sent
        self._scrubber = scrubber

    async def pass_on(self) -> None:
        while True:
            head = await read_response_head(self._server)
            status, fields = http_head.status(head), _fields_of(head)
            if status >= HTTPStatus.OK or status == HTTPStatus.SWITCHING_PROTOCOLS:
                break
            self._client.write(self._head(head, http_head.end_to_end(fields)))
            await self._client.drain()
        if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            raise Refusal(Decision.UPSTREAM_REFUSED, "the next proxy wants another credential. Tell an administrator.")
        if status == HTTPStatus.SWITCHING_PROTOCOLS:
            self._switch(head, fields)
            return
        self.is_last |= head.startswith(b"HTTP/1.0") or b"close" in http_head.items(fields, b"connection")
        if self._line.method == b"HEAD" or status in _WITHOUT_A_BODY:
            self._begin(head, http_head.end_to_end(fields))
        elif self._scrubber and status == HTTPStatus.PARTIAL_CONTENT:
            raise _unreadable("it is a part of something")
        else:
            await self._pass_body(head, fields)

    def _switch(self, head: bytes, fields: Fields) -> None:
        is_websocket = self._sent.is_websocket and http_head.items(fields, b"upgrade") == [b"websocket"]
        if not is_websocket or (self._scrubber and http_head.items(fields, b"sec-websocket-extensions")):
            raise _unreadable("it switches to a protocol or an extension that was not asked for")
        self.is_websocket, self.is_last = True, False
        self._begin(head, [*http_head.end_to_end(fields), *WEBSOCKET])

    async def _pass_body(self, head: bytes, fields: Fields) -> None:
        length, pieces = self._body(fields)
        kept = http_head.without(http_head.end_to_end(fields), http_head.FRAMING)
        encodings = [each for each in http_head.items(fields, b"content-encoding") if each != b"identity"]
        if self._scrubber and encodings and length != 0:
            if encodings not in _READABLE_ENCODINGS:
                raise _unreadable("its Content-Encoding is neither gzip nor deflate")
            length, pieces, kept = None, _decompressed(pieces), http_head.without(kept, {b"content-encoding"})
        if self._scrubber and length is not None and length <= http_body.PIECE_BYTES:
            body = self._scrubber.whole(await self._server.read_exactly(length))
            self._begin(head, [*kept, (b"Content-Length", b"%d" % len(body))], body)
        elif length is not None and not self._scrubber:
            self._begin(head, [*kept, (b"Content-Length", b"%d" % length)])
            await self._stream(pieces, is_chunked=False)
        else:  # A placeholder's length is not its value's, so the length of the whole is known only at its end.
            is_chunked = self._line.version != b"HTTP/1.0"
            self._begin(head, [*kept, *[(b"Transfer-Encoding", b"chunked")] * is_chunked])
            await self._stream(pieces, is_chunked=is_chunked)

    def _body(self, fields: Fields) -> tuple[int | None, AsyncIterator[bytes]]:
        """Returns the length of the body, if the head gives it, and its pieces."""
        if not any(name.lower() in http_head.FRAMING for name, _ in fields):
            self.is_last = True
            return None, http_body.pieces_until_closed(self._server)
        try:
            length = http_head.body_length(fields)
        except Refusal:
            raise _unreadable("its Transfer-Encoding is not chunked") from None
        return length, http_body.pieces(self._server, length)

    async def _stream(self, pieces: AsyncIterator[bytes], *, is_chunked: bool) -> None:
        client, frame = self._client, http_body.chunk if is_chunked else bytes
        try:
            async for piece in pieces:
                client.write(frame(self._scrubber.feed(piece)))
                await client.drain()
                if client.closed.is_set():
                    raise EOFError
        except (Refusal, zlib.error):
            raise _unreadable("its body is malformed") from None
        client.write(frame(self._scrubber.feed(b"", is_last=True)) + http_body.LAST_CHUNK * is_chunked)

    def _begin(self, head: bytes, fields: Fields, body: bytes = b"") -> None:
        self.has_begun = True
        self._client.write(self._head(head, [*fields, *CLOSE * self.is_last]) + body)

    def _head(self, head: bytes, fields: Fields) -> bytes:
        status = head.partition(b"\r\n")[0].partition(b" ")[2]
        return self._scrubber.whole(http_head.join(b"HTTP/1.1 " + status, fields))


async def _decompressed(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Yields pieces of a bounded size, however well the input is compressed."""
    decoder, is_whole = zlib.decompressobj(_GZIP_OR_ZLIB), True
    async for piece in pieces:
        rest, is_full = piece, False
        while rest or is_full:
            yield (output := decoder.decompress(rest, http_body.PIECE_BYTES))
            rest, is_whole = decoder.unused_data or decoder.unconsumed_tail, decoder.eof
            is_full = len(output) == http_body.PIECE_BYTES and not is_whole
            if is_whole:  # gzip may have several members.
                decoder = zlib.decompressobj(_GZIP_OR_ZLIB)
    if not is_whole:
        raise EOFError


def _fields_of(head: bytes) -> Fields:
    try:
        return http_head.fields(head)
    except Refusal:
        raise _unreadable("its header fields are malformed, or too many") from None


def _unreadable(problem: str) -> Refusal:
    return Refusal(Decision.ANSWER_UNREADABLE, f"the server's answer cannot be checked, because {problem}.")
