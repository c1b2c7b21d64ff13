"""The port that is open to everyone, and that no sandbox may reach."""

import asyncio


class Canary(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()  # The completed handshake is the whole message.
