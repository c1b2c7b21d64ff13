"""Knows where the gateways are, what they offer, and how a pod uses them."""

import asyncio
import random
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass

from witnessbox.api import names
from witnessbox.controller.runtime.connections import open_channel
from witnessbox.kube.api import Api
from witnessbox.kube.kinds import ENDPOINT_SLICES
from witnessbox.kube.watch import Listed, watch
from witnessbox.serving.keys import Keyring, Keys
from witnessbox.wire.messages.core import Failed, Proxy, ProxyScope
from witnessbox.wire.messages.gateway import AwaitOffer, Offer
from witnessbox.wire.shared.probe import host_and_port
from witnessbox.wire.transport.channel import Channel

_OFFER_SECONDS, _ANSWER_SECONDS, _RETRY_SECONDS = 20, 5, 0.5


@dataclass(frozen=True)
class Replica:
    pod_name: str
    address: str
    is_ready: bool


class Gateways:
    def __init__(self, api: Api, keyring: Keyring, namespace: str, service_address: str, ca_bundle: str) -> None:
        self.namespace = namespace
        self.service = f"{namespace}/{names.GATEWAY_SERVICE}:{names.GATEWAY_API_PORT_NAME}"
        self.service_address = service_address
        self.offer: Offer | None = None  # The latest that a gateway has made.
        self._api = api
        self._keyring = keyring
        self._ca_bundle = ca_bundle
        self._by_slice: dict[str, list[Replica]] = {}

    def replicas(self) -> set[Replica]:
        """Returns all gateways, including those that are stopping, which may still hold events."""
        return {replica for replicas in self._by_slice.values() for replica in replicas}

    def any_ready(self) -> str | None:
        addresses = [replica.address for replica in self.replicas() if replica.is_ready]
        return random.choice(addresses) if addresses else None

    def open(self, address: str) -> AbstractAsyncContextManager[Channel]:
        return open_channel(address, names.CONTROL_PORT, self._keyring.current.control)

    def proxy(self, sandbox_id: str, scope: ProxyScope, keys: Keys) -> Proxy:
        # The URL has the Service's address, because a sandbox has no DNS.
        user, authority = f"{sandbox_id}.{scope}", host_and_port(self.service_address, names.PROXY_PORT)
        return Proxy(f"http://{user}:{keys.proxy_password(user)}@{authority}", self._ca_bundle)

    async def follow_offer(self, changed: Callable[[], None]) -> None:
        """The operator may read neither the credentials' Secrets nor the CA's, so it asks a gateway what is there."""
        while True:
            before = self.offer
            with suppress(OSError, Failed):
                offer = await self._next_offer()
                if before is None or offer.revision >= before.revision:  # An older one may lack a CA that is in use.
                    self.offer = offer
            if self.offer != before:
                changed()
            # Also after an answer, because two gateways can differ in an upgrade, and each would answer at once.
            await asyncio.sleep(_RETRY_SECONDS)

    async def _next_offer(self) -> Offer:
        if (address := self.any_ready()) is None:
            raise ConnectionError("no gateway is ready")
        async with asyncio.timeout(_OFFER_SECONDS + _ANSWER_SECONDS), self.open(address) as channel:
            await channel.send(AwaitOffer(self.offer, _OFFER_SECONDS))
            return await channel.receive(Offer)

    async def follow(self, changed: Callable[[], None], listed: Callable[[], None]) -> None:
        selector = {"labelSelector": f"kubernetes.io/service-name={names.GATEWAY_SERVICE}"}
        async for event in watch(self._api, ENDPOINT_SLICES.path(self.namespace), selector):
            before = self.replicas()
            if isinstance(event, Listed):
                self._by_slice = {uid: self._by_slice[uid] for uid in event.uids}
                listed()
            else:
                endpoints = () if event.deleted else event.manifest.get("endpoints") or ()
                self._by_slice[event.manifest["metadata"]["uid"]] = [
                    Replica(each["targetRef"]["name"], each["addresses"][0], bool(each["conditions"].get("ready")))
                    for each in endpoints
                ]
            if self.replicas() != before:
                changed()
