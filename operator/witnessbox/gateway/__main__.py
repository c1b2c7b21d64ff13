"""Starts the gateway: `python -m witnessbox.gateway`."""

import asyncio
import resource
import secrets
import sys
from contextlib import aclosing

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from witnessbox.gateway import metrics
from witnessbox.gateway.address_watch import AddressWatch
from witnessbox.gateway.control import ControlServer
from witnessbox.gateway.credentials.keychain import Keychain
from witnessbox.gateway.credentials.secret_watch import SecretWatch
from witnessbox.gateway.egress.server import EgressProxy
from witnessbox.gateway.listeners import ListenSockets, listening
from witnessbox.gateway.relay import Relay
from witnessbox.gateway.sandbox_registry import SandboxRegistry
from witnessbox.gateway.settings import GatewaySettings
from witnessbox.gateway.store_proxy import StoreProxy
from witnessbox.kube.api import Api
from witnessbox.kube.credentials.loading import ClusterCredentials
from witnessbox.kube.watch import broken_watches
from witnessbox.serving import health
from witnessbox.serving.keys import Keyring
from witnessbox.serving.process import listen, run_server
from witnessbox.serving.startup import eventually
from witnessbox.serving.store_access import StoreConnection


async def serve(settings: GatewaySettings, ready: asyncio.Event) -> None:
    api = Api(ClusterCredentials.load())
    async with api, aclosing(StoreConnection(api, settings.namespace)) as store:
        keyring = await eventually("read the operator's key", lambda: Keyring.read(api, settings.namespace))
        registry = SandboxRegistry(f"gateway/{settings.pod_name}/{secrets.token_hex(4)}")
        cluster = AddressWatch(api, settings)
        # A gateway that may no longer watch would miss new addresses. After a restart it knows that it does not know.
        health.WATCHED.append(broken_watches)
        metrics.MAX_CONNECTIONS.set(settings.connection_limit)
        keychain = Keychain()
        secret_watch, control = SecretWatch(api, settings, keychain), ControlServer(registry, keyring, keychain)
        proxy = EgressProxy(settings, keyring, keychain, registry, cluster.addresses)
        relay = Relay(api, keyring, settings.connection_limit, settings.socket_buffer_bytes)
        application = relay.application()
        application.add_routes(StoreProxy(store, keyring).routes())
        relay_server = await listen(application, settings.api_port)
        try:
            async with listening(ListenSockets.bind(), registry, proxy, control):
                try:
                    async with asyncio.TaskGroup() as tasks:
                        tasks.create_task(keyring.follow(api, settings.namespace))
                        tasks.create_task(secret_watch.follow())
                        await secret_watch.has_read_all.wait()
                        tasks.create_task(cluster.follow(ready.set, registry.close_forbidden_connections))
                finally:
                    ready.clear()
        finally:
            await relay_server.cleanup()


def main() -> None:
    try:
        settings = GatewaySettings()
    except ValidationError as error:
        # Name each setting in camel case, as the chart's values do.
        problems = (": ".join([*(to_camel(str(part)) for part in each["loc"]), each["msg"]]) for each in error.errors())
        sys.exit(f"The gateway's settings are invalid. {'; '.join(problems)}")
    # Each tunnel takes two file descriptors, and some container runtimes set a soft limit of only 1,024.
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    run_server(settings, lambda ready: serve(settings, ready))


if __name__ == "__main__":
    main()
