"""The proxy's own connections: whether each is allowed, and making it, perhaps through another proxy."""

import asyncio
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field

import h11

from dispatcher.domain.network import AllowList, Destination
from dispatcher.network.upstream_proxy import UpstreamProxy

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Headers = list[tuple[bytes, bytes]]

CHUNK_BYTES = 65_536
_CONNECT_SECONDS = 15


class DestinationRefused(Exception):
    """A destination is not allowed. `entry` is what `network` lacks."""

    def __init__(self, entry: str, reason: str) -> None:
        super().__init__(f"The sandbox refuses this: {reason}. Only the maintainer can allow it")
        self.entry = entry


@dataclass(frozen=True)
class Outbound:
    allowed: AllowList
    environment: Mapping[str, str] = field(repr=False)

    async def connect(self, destination: Destination, *, is_tunnel: bool) -> tuple[Streams, Headers | None]:
        """Raises `DestinationRefused` or `OSError`. There are headers only for an upstream proxy."""
        if not self.allowed.allows(destination):  # before any lookup, since a name can carry a message
            setting = "`network`" if self.allowed.is_in_domains(destination) else "the `domains` constraint"
            raise DestinationRefused(destination.entry, f"{destination} is not in {setting}")
        upstream = UpstreamProxy.to(destination, "https" if is_tunnel else "http", self.environment)
        try:
            addresses = await self._resolve(destination)
        except socket.gaierror:
            if not upstream:  # otherwise, perhaps only that proxy can look names up
                raise
        if not upstream:
            return await _connect_to_any(addresses), None
        opening = asyncio.open_connection(upstream.host, upstream.port, ssl=upstream.is_tls)
        streams = await asyncio.wait_for(opening, _CONNECT_SECONDS)
        login = [(name.encode(), value.encode()) for name, value in upstream.login.items()]
        if is_tunnel:
            await _open_tunnel(streams, destination, login)
        return streams, login

    async def _resolve(self, destination: Destination) -> list[Destination]:
        """Return the addresses that may be used. They are connected to as such, with no second lookup."""
        loop = asyncio.get_running_loop()
        found = await loop.getaddrinfo(destination.host, destination.port, type=socket.SOCK_STREAM)
        addresses = [Destination(str(each[4][0]), destination.port) for each in found]
        if usable := [
            each for each in addresses if destination.is_loopback or self.allowed.allows_address(each)
        ]:
            return usable
        reason = f"{destination.host} is at the private address {addresses[0]}, which is not listed"
        raise DestinationRefused(addresses[0].entry, reason)


async def next_event(protocol: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := protocol.next_event()) is h11.NEED_DATA:
        protocol.receive_data(await reader.read(CHUNK_BYTES))
    return event


async def _connect_to_any(addresses: list[Destination]) -> Streams:
    first, *others = addresses
    try:
        return await asyncio.wait_for(asyncio.open_connection(first.host, first.port), _CONNECT_SECONDS)
    except OSError:
        if not others:
            raise
    return await _connect_to_any(others)


async def _open_tunnel(upstream: Streams, destination: Destination, login: Headers) -> None:
    reader, writer = upstream
    protocol, target = h11.Connection(h11.CLIENT), str(destination).encode()
    try:
        writer.write(
            protocol.send(h11.Request(method="CONNECT", target=target, headers=[(b"Host", target), *login]))
        )
        protocol.receive_data(await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 2 * _CONNECT_SECONDS))
        status = getattr(protocol.next_event(), "status_code", "nothing")
        if status != 200:
            raise ConnectionError(f"the upstream proxy answered {status}")
    except (EOFError, asyncio.LimitOverrunError):
        writer.close()
        raise ConnectionError("the upstream proxy gave no answer") from None
    except BaseException:
        writer.close()
        raise
