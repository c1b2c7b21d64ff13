"""The enforcer's loop: `python -m cluster.enforcer API_URL CA_FILE CERT_FILE KEY_FILE CONTROL_SOCKET`."""

import asyncio
import json
import logging
import ssl
import sys
import time
from contextlib import suppress
from typing import NoReturn

import aiohttp

from cluster import settings
from cluster.enforcer import model, nftables
from cluster.enforcer.rules import Network
from cluster.enforcer.switch import Fault
from cluster.enforcer.watch import Mirror
from cluster.shell import run

log = logging.getLogger("enforcer")


class Enforcer:
    def __init__(self) -> None:
        self.changed = asyncio.Event()
        self.pods = Mirror(f"/api/v1/pods?labelSelector=!{settings.STAND_IN_LABEL}", model.read_pod, self.changed.set)
        self.namespaces = Mirror("/api/v1/namespaces", model.read_namespace, self.changed.set)
        self.policies = Mirror("/apis/networking.k8s.io/v1/networkpolicies", model.read_policy, self.changed.set)
        self.faults: list[Fault] = []
        self.enforced_from: dict[str, float] = {}  # By pod uid.
        self.applied = ""

    async def serve(self, api: aiohttp.ClientSession, control_socket: str) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            mirrors = (self.pods, self.namespaces, self.policies)
            for mirror in mirrors:
                tasks.create_task(mirror.follow(api))
            for mirror in mirrors:  # After a restart, keep the old rules until everything has been listed.
                await mirror.synced.wait()
            self.apply()
            await asyncio.start_unix_server(self.hold_fault, control_socket)
            while True:
                await self.changed.wait()
                self.changed.clear()
                self.apply()

    def apply(self) -> None:
        """Updates nftables. It blocks the event loop on purpose: updates never overlap, and events are batched."""
        started = time.monotonic()
        network = Network(self.pods.items.values(), self.namespaces.items.values())
        policies = [] if any(fault.off for fault in self.faults) else list(self.policies.items.values())
        late = self.late_pods()
        script = nftables.render(
            egress=network.filter("egress", policies, exempt=late),
            ingress=network.filter("ingress", policies, exempt=late),
            leaking={fault.leaking_port for fault in self.faults if fault.leaking_port},
        )
        if script != self.applied:
            run("nft", "--file", "-", input=script)
            self.applied = script
            took = (time.monotonic() - started) * 1000
            log.info("Applied %d policies to %d pods in %.0f ms", len(policies), len(network.holders), took)

    def late_pods(self) -> set[str]:
        loop = asyncio.get_running_loop()
        now, delay = loop.time(), max((fault.delay for fault in self.faults), default=0)
        if not delay:
            self.enforced_from = dict.fromkeys(self.pods.items, now)
            return set()
        self.enforced_from = {uid: self.enforced_from.get(uid, now + delay) for uid in self.pods.items}
        late = {uid: moment for uid, moment in self.enforced_from.items() if moment > now}
        if late:
            loop.call_at(min(late.values()), self.changed.set)
        return set(late)

    async def hold_fault(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        fault = Fault(**json.loads(await reader.readline()))
        self.faults.append(fault)
        try:
            self.apply()
            writer.write(b"\n")
            with suppress(ConnectionError):
                await reader.read()
        finally:
            self.faults.remove(fault)
            self.apply()
            writer.write(b"\n")
            writer.close()


async def main(url: str, ca: str, certificate: str, key: str, control_socket: str) -> None:
    context = ssl.create_default_context(cafile=ca)
    context.load_cert_chain(certificate, key)
    async with aiohttp.ClientSession(
        url,
        connector=aiohttp.TCPConnector(ssl=context),
        timeout=aiohttp.ClientTimeout(connect=5),
        read_bufsize=4 * 1024 * 1024,  # This also limits a line's length, and a watch sends one object a line.
        raise_for_status=True,
    ) as api:
        await Enforcer().serve(api, control_socket)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    asyncio.run(main(*sys.argv[1:]))
