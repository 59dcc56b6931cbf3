"""The proxy's own connections: whether each is allowed, and making it, perhaps through another proxy."""

import asyncio
import base64
import os
import socket
import urllib.request
from collections.abc import Mapping
from urllib.parse import SplitResult, unquote, urlsplit

import h11

from dispatcher.domain.network import AllowList, Destination

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Headers = list[tuple[bytes, bytes]]

CHUNK_BYTES = 65_536
_CONNECT_SECONDS = 15


class Refused(Exception):
    """A destination is not allowed. `entry` is what `network` lacks."""

    def __init__(self, entry: str, reason: str) -> None:
        super().__init__(f"The sandbox refuses this: {reason}. Only the maintainer can allow it")
        self.entry = entry


class Outbound:
    def __init__(self, allowed: AllowList, environment: Mapping[str, str]) -> None:
        self._allowed = allowed
        variables = (*sorted(os.environ.items()), *sorted(environment.items()))  # lower case comes last
        self._proxies = {
            name[:-6].lower(): value for name, value in variables if name.lower().endswith("_proxy")
        }

    async def connect(self, destination: Destination, *, is_tunnel: bool) -> tuple[Streams, Headers | None]:
        """Raises `Refused` or `OSError`. Headers are returned if the streams lead to an upstream proxy."""
        if not self._allowed.allows(destination):  # before any lookup, since a name can carry a message
            setting = "`network`" if self._allowed.is_in_domains(destination) else "the mission's `domains`"
            raise Refused(destination.entry, f"{destination} is not in {setting}")
        upstream = self._upstream_for(destination, "https" if is_tunnel else "http")
        try:
            addresses = await self._resolve(destination)
        except socket.gaierror:
            if not upstream:  # otherwise, perhaps only that proxy can look names up
                raise
        if not upstream:
            return await _connect_to_any(addresses), None
        is_tls = upstream.scheme == "https"
        opening = asyncio.open_connection(
            upstream.hostname, upstream.port or (443 if is_tls else 80), ssl=is_tls
        )
        streams = await asyncio.wait_for(opening, _CONNECT_SECONDS)
        if is_tunnel:
            await _open_tunnel(streams, destination, _login_for(upstream))
        return streams, _login_for(upstream)

    async def _resolve(self, destination: Destination) -> list[Destination]:
        """Return the addresses that may be used. They are connected to as such, with no second lookup."""
        loop = asyncio.get_running_loop()
        found = await loop.getaddrinfo(destination.host, destination.port, type=socket.SOCK_STREAM)
        addresses = [Destination(str(each[4][0]), destination.port) for each in found]
        if usable := [
            each for each in addresses if destination.is_loopback or self._allowed.allows_address(each)
        ]:
            return usable
        reason = f"{destination.host} is at the private address {addresses[0]}, which is not listed"
        raise Refused(addresses[0].entry, reason)

    def _upstream_for(self, destination: Destination, scheme: str) -> SplitResult | None:
        address = self._proxies.get(scheme) or self._proxies.get("all")
        is_bypassed = urllib.request.proxy_bypass_environment(str(destination), self._proxies)  # type: ignore[attr-defined]
        if not address or is_bypassed or destination.is_loopback:
            return None
        url = urlsplit(address if "://" in address else f"http://{address}")
        if url.scheme not in ("http", "https"):
            raise ConnectionError(f"the upstream proxy uses {url.scheme}, and only HTTP is supported")
        return url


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


def _login_for(proxy: SplitResult) -> Headers:
    login = f"{unquote(proxy.username or '')}:{unquote(proxy.password or '')}".encode()
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login))] if proxy.username else []
