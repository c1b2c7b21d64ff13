"""Host names, and the rules that allow them. Rules and requests pass through the same normalisation."""

import ipaddress
import re
from functools import lru_cache

import idna

from witnessbox.wire.shared.host_patterns import allows as allows
from witnessbox.wire.shared.host_patterns import covers as covers
from witnessbox.wire.shared.host_patterns import is_address as is_address

_MAX_NAME_LENGTH = 253
_LABEL = re.compile(r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?")
# Resolvers read a name that ends in a number as an address: 0x7f.1 and 2130706433 are both 127.0.0.1.
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_NOT_A_HOST = "is not a host name or an IP address (give no scheme, port or path)"


@lru_cache(maxsize=1024)  # The proxy sees the same few hosts again and again.
def normalise(text: str) -> str:
    """The canonical spelling of a host. A ValueError's text completes a sentence that begins with the host."""
    if not text:
        raise ValueError("is empty")
    if len(text) > _MAX_NAME_LENGTH + 1:
        raise ValueError(f"is longer than {_MAX_NAME_LENGTH} characters")
    if ":" in text:
        return _ipv6(text[1:-1] if text[0] + text[-1] == "[]" else text)
    name = (text.lower() if text.isascii() else _punycode(text)).removesuffix(".")
    labels = name.split(".")
    if len(name) > _MAX_NAME_LENGTH or not all(map(_LABEL.fullmatch, labels)):
        raise ValueError(_NOT_A_HOST)
    return _ipv4(name) if _NUMBER.fullmatch(labels[-1]) else name


def normalise_pattern(text: str) -> str:
    """Like `normalise`, for the host of a rule, which may have a wildcard."""
    if text == "*":
        return text
    rest = text.removeprefix("*.")
    if "*" in rest:
        raise ValueError("may have a wildcard only as its whole first label, as in *.example.org")
    host = normalise(rest)
    if rest == text:
        return host
    if is_address(host):
        raise ValueError("puts a wildcard before an IP address")
    return f"*.{host}"


def authority(host: str, port: int) -> str:
    """HOST:PORT, with brackets around an IPv6 address."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _punycode(text: str) -> str:
    try:
        labels = idna.uts46_remap(text, std3_rules=False).split(".")
        # Label by label, because IDNA alone would refuse an underscore elsewhere in the name.
        return ".".join(label if label.isascii() else idna.alabel(label).decode() for label in labels)
    except ValueError:
        raise ValueError("is not a valid international host name") from None


def _ipv4(text: str) -> str:
    try:
        return str(ipaddress.IPv4Address(text))
    except ValueError:
        raise ValueError("ends in a number, but is not an IPv4 address of four decimal parts") from None


def _ipv6(text: str) -> str:
    try:
        address = ipaddress.IPv6Address(text)
    except ValueError:
        raise ValueError(_NOT_A_HOST) from None
    if address.scope_id:
        raise ValueError("names a network interface")
    # Python versions differ in how they print a mapped address.
    return f"::ffff:{address.ipv4_mapped}" if address.ipv4_mapped else str(address)
