"""Reports each pod of the stand-in's node as running at once, and confirms each deletion at once."""

import asyncio
import ipaddress
import resource
from contextlib import suppress
from datetime import UTC, datetime

import uvloop

from bench.stand_in import ADDRESSES, NODE
from bench.stand_in.supervisor import Supervisor
from cluster.node import layout
from witnessbox.kube.api import Api, ApiError
from witnessbox.kube.credentials.loading import ClusterCredentials
from witnessbox.kube.kinds import NODES, PODS
from witnessbox.kube.watch import Seen, watch
from witnessbox.wire.shared.pod_layout import Listener

ROOM = {"cpu": "10000", "memory": "10Ti", "ephemeral-storage": "100Ti", "pods": "10000"}


class Kubelet:
    def __init__(self, api):
        self._api = api
        self._free_addresses = map(str, ipaddress.ip_network(ADDRESSES).hosts())
        self._addresses = {}  # By the pod's uid.
        self._supervisors = {}  # By address.

    async def run(self):
        await asyncio.start_server(self._on_connection, "0.0.0.0", Listener.SUPERVISOR.port, backlog=4096)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._stay_ready())
            async for event in watch(self._api, PODS.path(), {"fieldSelector": f"spec.nodeName={NODE}"}):
                if isinstance(event, Seen) and not event.deleted:
                    tasks.create_task(self._sync(event.manifest))

    async def _stay_ready(self):
        while True:
            ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": _now()}
            status = {"capacity": ROOM, "allocatable": ROOM, "conditions": [ready]}
            await self._api.merge(f"{NODES.path(name=NODE)}/status", {"status": status})
            await asyncio.sleep(10)

    async def _sync(self, pod):
        metadata = pod["metadata"]
        path, uid = PODS.path(metadata["namespace"], metadata["name"]), metadata["uid"]
        with suppress(ApiError):  # It has gone meanwhile.
            if "deletionTimestamp" in metadata:
                self._supervisors.pop(self._addresses.pop(uid, None), None)
                await self._api._request("DELETE", path, {"gracePeriodSeconds": 0})
            elif uid not in self._addresses:
                address = self._addresses[uid] = next(self._free_addresses)
                self._supervisors[address] = Supervisor(pod)
                await self._api.merge(f"{path}/status", {"status": _running(pod, address)})

    async def _on_connection(self, reader, writer):
        with suppress(OSError):
            if supervisor := self._supervisors.get(writer.get_extra_info("sockname")[0]):
                await supervisor.serve(reader, writer)
        writer.close()


def _running(pod, address):
    common = {"imageID": f"example.org/runner@sha256:{'0' * 64}", "ready": True, "restartCount": 0}
    containers = [
        {"name": each["name"], "image": each["image"], "state": {"running": {"startedAt": _now()}}, **common}
        for each in pod["spec"]["containers"]
    ]
    return {"phase": "Running", "hostIP": layout.ADDRESS, "podIP": address, "containerStatuses": containers}


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


async def main():
    async with Api(ClusterCredentials.load(str(layout.CONFIG / "admin.conf"))) as api:
        await Kubelet(api).run()


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    uvloop.run(main())
