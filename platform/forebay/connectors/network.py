"""Which addresses an account that a tenant typed may reach."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

Network = IPv4Network | IPv6Network

# IPv6 ranges whose last 32 bits are an IPv4 address: mapped, compatible and NAT64.
_WRAPPERS = (IPv6Network("::ffff:0:0/96"), IPv6Network("::/96"), IPv6Network("64:ff9b::/96"))
# Not the internet, although not every Python release says so. The last is Azure's host agent.
_INTERNAL = (
    IPv6Network("64:ff9b:1::/48"),
    IPv6Network("2002::/16"),
    IPv6Network("fec0::/10"),
    IPv4Network("192.0.0.0/24"),
    IPv4Network("168.63.129.16/32"),
)


class AddressRefused(Exception):
    pass


def is_allowed(text: str, networks: Sequence[Network]) -> bool:
    address = ip_address(text)
    if any(address in network for network in networks):
        return True
    if isinstance(address, IPv6Address) and any(address in wrapper for wrapper in _WRAPPERS):
        return is_allowed(str(IPv4Address(address.packed[-4:])), networks)
    internal = address.is_multicast or any(address in network for network in _INTERNAL)
    return address.is_global and not internal


def resolve(host: str, networks: Sequence[Network] | None) -> list[str]:
    """The host's addresses that are public or in `networks`. None allows every address."""
    found = (str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
    allowed = [address for address in found if networks is None or is_allowed(address, networks)]
    if not allowed:
        raise AddressRefused(
            f"{host} is not a public address. The operator can allow its network for this "
            "organisation in the admin, or for all with FOREBAY_ALLOWED_NETWORKS."
        )
    return allowed


def connect(host: str, port: int, networks: Sequence[Network], timeout: float) -> socket.socket:
    """Connects to an address that was checked, so a second look-up cannot give another."""
    allowed = resolve(host, networks)
    for address in allowed[:-1]:
        with suppress(OSError):
            return socket.create_connection((address, port), timeout)
    return socket.create_connection((allowed[-1], port), timeout)
