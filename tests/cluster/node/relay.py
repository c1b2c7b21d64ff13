"""The only way into the node: passes connections from a port on the machine's loopback to the API server.

A socket belongs to the network namespace in which it was made. The listener is made outside and inherited,
while the connections made here are the node's.
"""

import socket
import sys
import threading
from contextlib import suppress

from cluster.node import layout


def serve(listener: socket.socket) -> None:
    while True:
        client, _ = listener.accept()
        threading.Thread(target=relay, args=(client,), daemon=True).start()


def relay(client: socket.socket) -> None:
    with client, suppress(OSError), socket.create_connection(("127.0.0.1", layout.API_PORT)) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies = threading.Thread(target=copy, args=(server, client), daemon=True)
        replies.start()
        copy(client, server)
        replies.join()


def copy(source: socket.socket, sink: socket.socket) -> None:
    buffer = memoryview(bytearray(256 * 1024))
    with suppress(OSError):
        while size := source.recv_into(buffer):
            sink.sendall(buffer[:size])
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
