"""Name lookups that one sandbox cannot take from another."""

import asyncio
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

LOOKUPS_PER_SANDBOX = 8
_SECONDS = 15

Lookup = Callable[[str], list[str]]


def system_lookup(name: str) -> list[str]:
    # The final dot keeps the pod's search domains out of it: `kubernetes.default` is not the API server.
    found = socket.getaddrinfo(f"{name}.".encode(), None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


async def resolve(name: str, lookup: Lookup, turns: asyncio.Semaphore) -> list[str]:
    """Returns no address if the lookup fails.

    Each lookup has a thread of its own, as slow names would fill a shared pool. A thread cannot be interrupted, so it
    keeps its sandbox's turn until it ends, also if nobody waits for it any more.
    """
    loop = asyncio.get_running_loop()
    answer: asyncio.Future[list[str]] = loop.create_future()

    def deliver(addresses: list[str]) -> None:
        turns.release()
        if not answer.done():
            answer.set_result(addresses)

    def work() -> None:
        addresses: list[str] = []
        try:
            with suppress(OSError):
                addresses = lookup(name)
        finally:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(deliver, addresses)

    with suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS):
            await turns.acquire()
            try:
                threading.Thread(target=work, name="lookup", daemon=True).start()
            except RuntimeError:  # Out of threads.
                deliver([])
            return await answer
    return []
