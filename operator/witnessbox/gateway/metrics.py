"""The gateway's metrics. No label names a sandbox or a host."""

from prometheus_client import Counter, Gauge

from witnessbox.gateway.decisions import Decision
from witnessbox.serving.tenant_metrics import TenantCounter

DECISIONS = TenantCounter(
    "witnessbox_egress_decisions",
    "Decisions of the egress proxy.",
    ["action", "reason"],
    [[decision.action, decision] for decision in Decision],
)
BYTES = TenantCounter(
    "witnessbox_egress_bytes",
    "Bytes that sandboxes sent and received by the proxy.",
    ["direction"],
    [["sent"], ["received"]],
)
CREDENTIAL_USES = TenantCounter("witnessbox_credential_uses", "Requests that got a credential's value.", ["credential"])
CA_EXPIRY = Gauge("witnessbox_proxy_ca_expiry_timestamp_seconds", "When the proxy's CA expires, or 0 without one.")
CONNECTIONS = Gauge("witnessbox_egress_connections", "Allowed connections that are open or being dialled.")
RELAY_CONNECTIONS = Gauge(
    "witnessbox_relay_connections", "Clients' connections to pods that are open or being dialled."
)
RELAY_REFUSALS = Counter("witnessbox_relay_refusals", "Clients' connections that were over their namespace's share.")
MAX_CONNECTIONS = Gauge("witnessbox_gateway_max_connections", "The limit on the proxy's connections, and the relay's.")
CLUSTER_RANGES = Gauge(
    "witnessbox_gateway_cluster_ranges", "Ranges that the gateway learned or was told to keep out of."
)
SANDBOXES = Gauge("witnessbox_gateway_sandboxes", "Sandboxes whose rules or events this gateway holds.")
