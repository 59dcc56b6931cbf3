"""Which hosts and ports a command may reach."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass

from dispatcher.domain.constraints import Constraints, Domains, matches_host

EVERY_PUBLIC_HOST = "*"
_WEB_PORTS = 80, 443  # what an entry with no port allows
_ENTRY = re.compile(
    r"(?P<host>(\*\.)?[a-z\d_][a-z\d_.-]{0,252}|\[[\da-f:.]+\])(:(?P<port>\d{1,5}))?", re.ASCII
)
# This machine, the networks around it, and link-local addresses, where a cloud serves its credentials.
_PRIVATE = [
    ipaddress.ip_network(network)
    for network in (
        *("0.0.0.0/8", "127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"),
        *("169.254.0.0/16", "192.0.0.0/24", "224.0.0.0/3", "::/96", "fc00::/7", "fe80::/9", "ff00::/8"),
    )
]
_IPV4_IN_IPV6 = ipaddress.ip_network("::ffff:0:0/96"), ipaddress.ip_network("64:ff9b::/96")

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


@dataclass(frozen=True)
class Destination:
    host: str  # a name in lower case, or an address without brackets
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Destination":
        """Read a host with or without a port. Raises `ValueError`."""
        match = _ENTRY.fullmatch(text.strip().lower())
        if not match or not 0 < int(match["port"] or 1) < 2**16:
            raise ValueError(
                'must be a host, or a host and a port, such as "packages.example.org" or "127.0.0.1:5432"'
            )
        host = match["host"].rstrip(".")
        if host.startswith("["):
            host = str(ipaddress.IPv6Address(host[1:-1]))
        return cls(host, int(match["port"]) if match["port"] else None)

    @property
    def address(self) -> Address | None:
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None

    @property
    def is_loopback(self) -> bool:
        return self.host == "localhost" or bool(self.address and self.address.is_loopback)

    @property
    def is_private(self) -> bool:
        """Whether the host is an address of this machine or of a private network."""
        address = self.address
        if address and any(address in network for network in _IPV4_IN_IPV6):
            address = ipaddress.IPv4Address(address.packed[-4:])
        return bool(address and any(address in network for network in _PRIVATE))

    @property
    def ports(self) -> tuple[int, ...]:
        return (self.port,) if self.port else _WEB_PORTS

    @property
    def entry(self) -> str:
        """The entry of `network` that allows it."""
        return str(Destination(self.host) if self.port in _WEB_PORTS else self)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


@dataclass(frozen=True)
class AllowList:
    """A destination has to be among the entries, and in each list of domains."""

    entries: tuple[Destination, ...]
    has_every_public_host: bool
    domains: Domains

    @classmethod
    def of(cls, *lists: Iterable[str], domains: Domains = ()) -> "AllowList":
        """Join `network` settings."""
        written = dict.fromkeys(text for each in lists for text in each)
        entries = tuple(Destination.parse(text) for text in written if text != EVERY_PUBLIC_HOST)
        return cls(entries, EVERY_PUBLIC_HOST in written, domains)

    def allows(self, destination: Destination) -> bool:
        return self._lists(destination) and self.is_in_domains(destination)

    def allows_address(self, resolved: Destination) -> bool:
        """Return whether a name that is allowed may lead to this address."""
        return not resolved.is_private or self._lists(resolved)

    def is_in_domains(self, destination: Destination) -> bool:
        return all(Constraints(domains=domains).allows_host(destination.host) for domains in self.domains)

    def names(self) -> list[str]:
        """Return what may be reached, in words for a person or an agent."""
        names = [str(entry) for entry in self.entries if self.is_in_domains(entry)]
        if self.has_every_public_host and not self.domains:
            names.append("every public host")
        domains = (Destination(host) for each in self.domains for host in each)
        return list(dict.fromkeys([*names, *(str(domain) for domain in domains if self.allows(domain))]))

    def loopback_ports(self) -> list[Destination]:
        """Return the ports of this machine that are listed."""
        on_loopback = (entry for entry in self.entries if entry.is_loopback and self.is_in_domains(entry))
        return [Destination(entry.host, port) for entry in on_loopback for port in entry.ports]

    def _lists(self, destination: Destination) -> bool:
        if self.has_every_public_host and not (destination.is_loopback or destination.is_private):
            return True
        return any(
            matches_host(entry.host, destination.host) and destination.port in entry.ports
            for entry in self.entries
        )
