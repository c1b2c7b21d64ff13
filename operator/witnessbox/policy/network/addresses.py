"""Which IP addresses the gateway may connect to for a sandbox."""

from collections.abc import Container, Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Network, ip_address, ip_network

from witnessbox.policy.network.range_set import Address, Network, RangeSet


def networks(ranges: Iterable[str]) -> tuple[Network, ...]:
    return tuple(ip_network(text, strict=False) for text in ranges)


_SPECIAL_PURPOSE = [
    *("0.0.0.0/8", "::/96", "127.0.0.0/8"),  # Unspecified and loopback.
    *("169.254.0.0/16", "fe80::/10"),  # Link-local, where most clouds keep their metadata service.
    *("224.0.0.0/4", "ff00::/8", "255.255.255.255"),  # Multicast and broadcast.
]
# These hand out a node's credentials or configuration. Most lie inside ranges that a class may have reason to open.
_METADATA_SERVICES = [
    "168.63.129.16",  # Azure.
    *("fd00:ec2::254", "fd00:ec2::23"),  # AWS, and EKS Pod Identity.
    "fd20:ce::254",  # Google Cloud.
    *("192.0.0.192", "fd00:c1::a9fe:a9fe"),  # Oracle Cloud.
    "100.100.100.200",  # Alibaba Cloud.
    "fd00:a9fe:a9fe::1",  # Akamai.
    "fd00:42::42",  # Scaleway.
]
# Spelled out, because `is_global` gives different answers in different patch releases of Python.
_NOT_GLOBAL = [
    *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"),
    *("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20"),  # Documentation.
    *("192.0.0.0/24", "192.88.99.0/24", "198.18.0.0/15", "240.0.0.0/4", "2001::/23"),  # Reserved.
    *("::/3", "4000::/2", "8000::/1"),  # All of IPv6 but global unicast.
]
# These look public, but their owners use them only inside their clouds.
_CLOUD_INTERNAL = [
    *("34.118.224.0/20", "2600:2d00:0:4::/64"),  # GKE's Services.
    *("161.26.0.0/16", "166.8.0.0/14"),  # IBM Cloud's private endpoints.
]

_NEVER_ALLOWED = RangeSet(networks(_SPECIAL_PURPOSE + _METADATA_SERVICES))
PRIVATE = RangeSet(networks(_NOT_GLOBAL + _CLOUD_INTERNAL))
_NAT64 = IPv6Network("64:ff9b::/96")
_parse = lru_cache(maxsize=1024)(ip_address)


def permits(
    address: str,
    private_ranges: Iterable[Network],
    denied_ranges: Iterable[Network] = (),
    cluster: Container[Address] = (),
) -> bool:
    """Whether the gateway may connect to the address. If it is private or the `cluster`'s own, it must be in
    `private_ranges`. A special-purpose address, a metadata service and `denied_ranges` are refused even then."""
    written = _parse(address)
    meant = _embedded_ipv4(written)
    if meant in _NEVER_ALLOWED or any(written in denied or meant in denied for denied in denied_ranges):
        return False
    is_internal = meant in PRIVATE or meant in cluster or written in cluster
    return not is_internal or any(meant in network for network in private_ranges)


def _embedded_ipv4(address: Address) -> Address:
    """The IPv4 address inside a NAT64, IPv4-mapped or 6to4 address, which is where a packet would end up. Any other
    address is returned as it is."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address
