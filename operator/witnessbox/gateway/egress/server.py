"""Accepts connections on the proxy's port, and closes those that are still open at shutdown."""

from witnessbox.api.base import seconds
from witnessbox.gateway.credentials.keychain import Keychain
from witnessbox.gateway.decisions import Decision, Refusal
from witnessbox.gateway.egress.connection import ProxyConnection, ProxyContext
from witnessbox.gateway.egress.decision_log import DecisionLog
from witnessbox.gateway.egress.limits import ConnectionLimits
from witnessbox.gateway.egress.route import AddressRule, Router
from witnessbox.gateway.egress.stream import Stream
from witnessbox.gateway.egress.upstream import UpstreamProxy
from witnessbox.gateway.resolver import Lookup, system_lookup
from witnessbox.gateway.sandbox_registry import SandboxRegistry
from witnessbox.gateway.settings import GatewaySettings
from witnessbox.policy.network import addresses
from witnessbox.policy.network.cluster_addresses import ClusterAddresses
from witnessbox.serving.keys import Keyring


class EgressProxy:
    def __init__(
        self,
        settings: GatewaySettings,
        keyring: Keyring,
        keychain: Keychain,
        registry: SandboxRegistry,
        cluster: ClusterAddresses,
        lookup: Lookup = system_lookup,
        address_rule: AddressRule = addresses.permits,
    ) -> None:
        self.context = ProxyContext(
            keyring=keyring,
            keychain=keychain,
            usual_trust=settings.tls_context(),
            registry=registry,
            router=Router(lookup, address_rule, settings.denied_ranges, UpstreamProxy.from_settings(settings), cluster),
            limits=ConnectionLimits(settings.max_connections_per_sandbox, settings.connection_limit),
            decisions=DecisionLog(registry),
            pod_addresses=settings.pod_ips,
            idle_seconds=seconds(settings.idle_timeout),
            buffer_bytes=settings.socket_buffer_bytes,
        )
        self._connections: set[ProxyConnection] = set()
        keychain.on_new_values = registry.close_forbidden_connections  # That also updates their scrubbers.

    def protocol(self) -> Stream:
        """The protocol factory for `loop.create_server`."""
        return Stream(self._accept)

    def close(self) -> None:
        for connection in list(self._connections):
            connection.close()
        self.context.decisions.flush()

    def _accept(self, client: Stream) -> None:
        if not self.context.limits.has_room_for(client.peer):
            self.context.decisions.record(Decision.TOO_MANY_CONNECTIONS, client.peer)
            client.write(Refusal(Decision.TOO_MANY_CONNECTIONS, "too many connections from this address.").response())
            client.close()
            return
        self.context.limits.make_room()
        connection = ProxyConnection(self.context, client)
        self._connections.add(connection)
        self.context.limits.add_pending(connection)
        connection.task.add_done_callback(lambda _: self._forget(connection))

    def _forget(self, connection: ProxyConnection) -> None:
        self._connections.remove(connection)
        self.context.limits.remove_pending(connection)
