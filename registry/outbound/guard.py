"""The address guard: which addresses the portal may connect to."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Self

from registry.protocol.failures import Unreachable

SETTING = "PORTAL_ALLOWED_NETWORKS"
LOCAL_NETWORKS = "127.0.0.0/8,::1,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,fc00::/7"

_HOST_NAME = re.compile(r"[\w-]+(\.[\w-]+)*\.?", re.ASCII)
# IPv6 addresses whose last 32 bits are an IPv4 address.
_NAT64 = ip_network("64:ff9b::/96")
# Cloud metadata services that sit outside the link-local ranges.
_METADATA = {ip_address("fd00:ec2::254"), ip_address("100.100.100.200")}


class AddressRefused(Unreachable):
    """The address policy does not allow the host."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, "address")


def is_numeric(host: str) -> bool:
    """Whether the HTTP client connects to this host without asking a resolver."""
    return ":" in host or host.replace(".", "").isdigit()


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Return the IPv4 address that an IPv6 address stands for, or else the address itself."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.ipv4_mapped or address.sixtofour or address


@dataclass(frozen=True)
class AddressPolicy:
    """Allows public addresses, and the private networks and hosts that it lists."""

    networks: tuple[IPv4Network | IPv6Network, ...] = ()
    hosts: frozenset[str] = frozenset()
    # Single ports that the portal itself serves, such as the sample servers'.
    sockets: frozenset[tuple[str, int]] = frozenset()

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a comma-separated list of CIDRs and host names. Raises ValueError."""
        networks = []
        hosts = set()
        entries = [entry.strip() for entry in text.split(",")]
        for entry in filter(None, entries):
            try:
                networks.append(ip_network(entry, strict=False))
            except ValueError:
                if is_numeric(entry) or not _HOST_NAME.fullmatch(entry):
                    raise ValueError(f"{entry!r} is neither a CIDR nor a host name") from None
                hosts.add(entry.lower().rstrip("."))
        return cls(tuple(networks), frozenset(hosts))

    def check(self, host: str, resolved: str, port: int) -> None:
        """Raise AddressRefused unless the portal may connect to `host` at `resolved`."""
        try:
            address = _unwrapped(ip_address(resolved))
        except ValueError:
            raise AddressRefused(f"the host {host} is not a well-formed IP address") from None
        place = f"the host {host}" if host == resolved else f"the host {host} ({resolved})"
        if address.is_link_local or address in _METADATA:
            raise AddressRefused(
                f"{place} has a link-local or cloud metadata address, "
                f"which is refused whatever {SETTING} says"
            )
        if address.is_multicast or address.is_unspecified:
            raise AddressRefused(
                f"{place} has a multicast or unspecified address, which {SETTING} cannot allow"
            )
        is_listed = (
            any(address in network for network in self.networks)
            or host.lower().rstrip(".") in self.hosts
            or (resolved, port) in self.sockets
        )
        if not is_listed and (not address.is_global or address.is_reserved):
            raise AddressRefused(f"{place} is not public, and {SETTING} does not list it")
