"""Forwards the body of one plain HTTP request, and reads the response's head. Later requests are discarded."""

from http import HTTPStatus

from witnessbox.gateway.decisions import Decision, Refusal
from witnessbox.gateway.egress import http_body, http_head
from witnessbox.gateway.egress.stream import LimitExceeded, Stream

_MAX_RESPONSE_HEAD_BYTES = 128 * 2**10


async def forward_body(client: Stream, server: Stream, length: int | None) -> None:
    """Forwards `length` bytes, or a chunked body if that is None. Raises EOFError if the client leaves too early."""
    await http_body.copy(client, server, length)
    client.discard()
    client.pipe_to(server)


async def final_response_head(server: Stream, client: Stream) -> bytes:
    """Returns the head to send to the client. Interim responses, such as 100 Continue, are forwarded on the way."""
    while True:
        head = await read_response_head(server)
        if (status := http_head.status(head)) == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            raise Refusal(Decision.UPSTREAM_REFUSED, "the next proxy wants another credential. Tell an administrator.")
        if status >= HTTPStatus.OK:
            return http_head.forwarded_response(head, is_final=True)
        client.write(http_head.forwarded_response(head, is_final=False))
        await client.drain()


async def read_response_head(server: Stream) -> bytes:
    try:
        return await server.read_through(http_head.END_OF_HEAD, _MAX_RESPONSE_HEAD_BYTES)
    except (EOFError, LimitExceeded):
        raise Refusal(Decision.UNREACHABLE, "no HTTP answer came.") from None
