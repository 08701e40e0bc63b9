"""Which addresses `read_url` may connect to."""

from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from gofer.core.errors import UsageError

Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")


def read_networks(entries: str | Iterable[str]) -> list[Network]:
    """Read addresses and networks, from a list or from one string with commas or spaces."""
    if isinstance(entries, str):
        entries = entries.replace(",", " ").split()
    try:
        return [ip_network(entry, strict=False) for entry in entries]
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"`allow` takes addresses and networks, such as 127.0.0.1 or 10.0.0.0/8: {error}."
        ) from None


def is_permitted(address: str, allowed: Sequence[Network] = ()) -> bool:
    """Tell whether an address is on the public internet, or in a network that the user allowed."""
    target = _unwrapped(ip_address(address))
    if any(target in network for network in allowed):
        return True
    if isinstance(target, IPv6Address) and target.is_site_local:
        return False
    return target.is_global and not (target.is_multicast or target.is_reserved)


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Some IPv6 addresses are only a way to reach an IPv4 one, which is then what counts."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address
