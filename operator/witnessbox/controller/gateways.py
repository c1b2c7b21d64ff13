"""Knows where the gateways are."""

import random

from witnessbox.api import names
from witnessbox.kube.api import Api
from witnessbox.kube.kinds import ENDPOINT_SLICES
from witnessbox.kube.watch import Listed, watch


def host_and_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


class Gateways:
    def __init__(self, api: Api, namespace: str, service_address: str) -> None:
        self.namespace = namespace
        self.service = f"{namespace}/{names.GATEWAY_SERVICE}:{names.GATEWAY_API_PORT_NAME}"
        # By address, because a sandbox has no DNS.
        self.proxy_url = f"http://{host_and_port(service_address, names.PROXY_PORT)}"
        self._api = api
        self._ready_by_slice: dict[str, list[str]] = {}

    def any_ready(self) -> str | None:
        addresses = [address for addresses in self._ready_by_slice.values() for address in addresses]
        return random.choice(addresses) if addresses else None

    async def follow(self) -> None:
        selector = {"labelSelector": f"kubernetes.io/service-name={names.GATEWAY_SERVICE}"}
        async for event in watch(self._api, ENDPOINT_SLICES.path(self.namespace), selector):
            if isinstance(event, Listed):
                self._ready_by_slice = {uid: self._ready_by_slice[uid] for uid in event.uids}
                continue
            endpoints = () if event.deleted else event.manifest.get("endpoints") or ()
            self._ready_by_slice[event.manifest["metadata"]["uid"]] = [
                endpoint["addresses"][0] for endpoint in endpoints if endpoint.get("conditions", {}).get("ready")
            ]
