"""Which hosts and ports a command may reach."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass

from dispatcher.domain.constraints import Constraints, matches_host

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

    entries: tuple[Destination, ...] | None  # None if only the domains limit it
    domains: tuple[tuple[str, ...], ...] = ()  # from a mission's constraints

    @classmethod
    def of(
        cls, *lists: Iterable[str] | None, domains: tuple[tuple[str, ...], ...] = ()
    ) -> "AllowList | None":
        """Join `network` settings. Return None if nothing limits the network."""
        given = [entries for entries in lists if entries is not None]
        if not given:
            return cls(None, domains) if domains else None
        return cls(tuple(dict.fromkeys(Destination.parse(text) for each in given for text in each)), domains)

    def allows(self, destination: Destination) -> bool:
        return self._lists(destination) and self.is_in_domains(destination)

    def allows_address(self, resolved: Destination) -> bool:
        """Return whether a name that is allowed may lead to this address."""
        if not resolved.is_private:
            return True
        return self.is_in_domains(resolved) if self.entries is None else self._lists(resolved)

    def is_in_domains(self, destination: Destination) -> bool:
        return all(Constraints(domains=domains).allows_host(destination.host) for domains in self.domains)

    def names(self) -> list[str]:
        """Return what may be reached, as it was written."""
        entries = (
            [Destination(host) for each in self.domains for host in each]
            if self.entries is None
            else self.entries
        )
        return list(dict.fromkeys(str(entry) for entry in entries if self.is_in_domains(entry)))

    def loopback_ports(self) -> list[Destination]:
        """Return the ports of this machine that are listed."""
        on_loopback = (
            entry for entry in self.entries or () if entry.is_loopback and self.is_in_domains(entry)
        )
        return [Destination(entry.host, port) for entry in on_loopback for port in entry.ports]

    def _lists(self, destination: Destination) -> bool:
        return self.entries is None or any(
            matches_host(entry.host, destination.host) and destination.port in entry.ports
            for entry in self.entries
        )
