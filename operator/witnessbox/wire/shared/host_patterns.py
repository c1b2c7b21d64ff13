"""Matches a host against the pattern of an egress rule, in the same way in the pod and in the servers.

The arguments must be normalised already: lower case, with no brackets and no trailing dot.
"""

import ipaddress
from collections.abc import Iterable

from witnessbox.wire.messages.core import Rule


def is_address(host: str) -> bool:
    """Return whether the host is an IP address rather than a name."""
    return ":" in host or host.rpartition(".")[2].isdecimal()


def covers(outer: str, inner: str) -> bool:
    """Return whether the pattern `outer` matches every host that `inner` matches. No wildcard matches an address."""
    return outer == inner or (outer.startswith("*") and inner.endswith(outer[1:]) and not is_address(inner))


def allows(rules: Iterable[Rule], host: str, port: int) -> bool:
    """Return whether any rule allows the host and port. `host` may itself be a pattern."""
    return any(port in rule.ports and covers(rule.host, host) for rule in rules)


def is_own_address(host: str, pod_address: str) -> bool:
    """Return whether a connection to this host, from the pod that has `pod_address`, stays in that pod."""
    if not is_address(host):
        return False
    address = ipaddress.ip_address(host)
    return address.is_loopback or address.is_unspecified or host == pod_address
