"""One end of a TLS connection, as a function from bytes to bytes.

asyncio's own TLS cannot begin with bytes that were read already, as the ClientHello is when its server name is checked.
"""

import ssl
from contextlib import suppress

_RECORD_BYTES = 2**14


class TlsLayer:
    def __init__(self, context: ssl.SSLContext, server_name: str | None) -> None:
        """With a server name, this is the client's end, and checks the server's certificate against that name."""
        self.is_established = False
        self.has_ended = False  # Nothing more will arrive.
        self.error: ssl.SSLError | None = None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._ssl = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)

    def decrypt(self, data: bytes) -> bytes:
        self._incoming.write(data)
        pieces = []
        try:
            if not self.is_established:
                self._ssl.do_handshake()
                self.is_established = True
            while self._incoming.pending and not self.has_ended:
                pieces.append(self._ssl.read(_RECORD_BYTES))
                self.has_ended = not pieces[-1]
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self.has_ended = True
        except ssl.SSLError as error:
            self.has_ended, self.error = True, error.with_traceback(None)
        return b"".join(pieces)

    def encrypt(self, data: bytes) -> bytes:
        """Returns what is to be sent, with any messages of the handshake. A broken connection drops `data`."""
        if data and self.is_established and not self.error:
            with suppress(ssl.SSLError):
                self._ssl.write(data)
        return self._outgoing.read()

    def end(self) -> bytes:
        """Returns the alert that tells the peer that nothing more will be sent."""
        with suppress(ssl.SSLError):  # It also waits for the peer's alert.
            self._ssl.unwrap()
        return self._outgoing.read()
