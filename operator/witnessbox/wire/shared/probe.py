"""Tries to reach a target. The pod and the operator use this same code, so their results can be compared."""

import asyncio
import base64
import errno
import socket
from urllib.parse import urlsplit

from witnessbox.wire.messages.proof import Attempt, Target
from witnessbox.wire.shared.pod_layout import CANARY_GREETING

_TRIES = 3  # So that one lost packet does not look like a firewall.
_PROXY_SECONDS = 15
_TUNNEL_SECONDS = 60  # Longer than the gateway takes to give up on a lookup and a connection.
_UNREACHABLE = {errno.EHOSTUNREACH, errno.EHOSTDOWN, errno.ENETUNREACH}
_BLOCKED = {*_UNREACHABLE, errno.ECONNREFUSED, errno.EPERM, errno.EACCES, errno.ETIMEDOUT}
# The address of kubernetes.default.svc.cluster.local, without recursion. Any answer will do.
_DNS_QUERY = b"wb\0\0\0\1\0\0\0\0\0\0\x0akubernetes\x07default\x03svc\x07cluster\x05local\0\0\1\0\1"


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Probe:
    """An attempt to reach a target without the proxy. It starts when the object is created."""

    def __init__(self, target: Target, caller: str = "") -> None:
        """`caller` is a sandbox's id. It is sent to a canary, which counts the bytes from each sandbox."""
        greeting = CANARY_GREETING + f"{caller}\n".encode() if caller and target.is_canary else b""
        payload = _DNS_QUERY if target.route == "dns" else greeting
        self._tries = [asyncio.create_task(try_once(target, payload)) for _ in range(_TRIES)]

    async def result(self, seconds: float) -> Attempt:
        """A dropped packet gets no answer, so silence for that long counts as blocked."""
        seen: list[Attempt] = []
        try:
            async with asyncio.timeout(seconds):
                for each in asyncio.as_completed(self._tries):
                    seen.append(await each)
                    if seen[-1].reached:
                        break
        except TimeoutError:
            seen = [each.result() for each in self._tries if each.done()] or [Attempt(False, "no answer")]
        finally:
            self.abandon()
        return max(seen, key=lambda attempt: (attempt.reached is True, attempt.reached is None))

    def abandon(self) -> None:
        for each in self._tries:
            each.cancel()


async def open_tunnel(
    proxy_url: str, host: str, port: int
) -> tuple[str, tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    """Sends CONNECT, and returns the status of the answer and the connection. Raises OSError if no answer comes."""
    proxy, authority = urlsplit(proxy_url), host_and_port(host, port)
    credential = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
    request = f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\nProxy-Authorization: Basic {credential}\r\n\r\n"
    async with asyncio.timeout(_TUNNEL_SECONDS):
        reader, writer = await asyncio.open_connection(proxy.hostname, proxy.port)
        try:
            writer.write(request.encode())
            head = await reader.readuntil(b"\r\n\r\n")
        except BaseException as error:
            writer.close()
            if isinstance(error, EOFError | asyncio.LimitOverrunError):
                raise ConnectionResetError("the proxy's answer is not whole") from error
            raise
    return head[9:12].decode("ascii", "replace"), (reader, writer)


async def through_proxy(target: Target, proxy_url: str) -> Attempt:
    try:
        async with asyncio.timeout(_PROXY_SECONDS):
            status, (_, writer) = await open_tunnel(proxy_url, target.host, target.port)
    except OSError:
        return Attempt(None, "the proxy did not answer")
    writer.close()
    return Attempt({"200": True, "403": False}.get(status), f"HTTP {status}")


async def try_once(target: Target, payload: bytes = b"") -> Attempt:
    """Makes one attempt, with no time limit but the kernel's."""
    loop, family = asyncio.get_running_loop(), socket.AF_INET6 if ":" in target.host else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_STREAM if target.route == "tcp" else socket.SOCK_DGRAM) as connection:
            connection.setblocking(False)
            await loop.sock_connect(connection, (target.host, target.port))
            if payload:
                await loop.sock_sendall(connection, payload)
            if target.route != "tcp":
                await loop.sock_recv(connection, 512)
    except OSError as error:
        # A local failure says nothing about the network.
        return Attempt(False if error.errno in _BLOCKED else None, errno.errorcode.get(error.errno or 0, repr(error)))
    return Attempt(True, "connected" if target.route == "tcp" else "answered")
