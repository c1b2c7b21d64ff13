"""Lets a test make the enforcer misbehave.

A fault is one line of JSON, and lasts as long as the connection that asked for it, so a test that is killed
cannot leave one behind. The enforcer answers with a line when the fault is in effect, and another when it is over.
"""

import json
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from cluster.shell import ClusterError


@dataclass(frozen=True)
class Fault:
    off: bool = False
    delay: float = 0
    leaking_port: int | None = None


class Switch:
    def __init__(self, socket_path: Path) -> None:
        self.socket_path = socket_path

    def off(self) -> AbstractContextManager[None]:
        """Nothing is enforced."""
        return self._inject(Fault(off=True))

    def delayed(self, seconds: float) -> AbstractContextManager[None]:
        """Each new pod stays unisolated for this long after the API reports its address."""
        return self._inject(Fault(delay=float(seconds)))

    def leaking(self, port: int) -> AbstractContextManager[None]:
        """Traffic to this port is always let through. For a Service, the port is the pod's."""
        if not 0 < port < 65536:
            raise ValueError(f"{port} is not a port number")
        return self._inject(Fault(leaking_port=port))

    @contextmanager
    def _inject(self, fault: Fault) -> Iterator[None]:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(30)
            connection.connect(str(self.socket_path))
            connection.sendall(f"{json.dumps(asdict(fault))}\n".encode())
            _await_answer(connection)
            try:
                yield
            finally:
                connection.shutdown(socket.SHUT_WR)
                _await_answer(connection)


def _await_answer(connection: socket.socket) -> None:
    if not connection.recv(1):
        raise ClusterError("The enforcer hung up. See .cluster/logs/enforcer.log.")
