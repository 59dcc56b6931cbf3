"""The gateway's connections to the provider.

They use `http.client`, since that can hang up on a server which has not begun to answer. It follows no
redirect, which would take the key to another host.
"""

import contextlib
import socket
import ssl
from collections.abc import Iterator, Mapping
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

import certifi

from dispatcher.domain.network import Destination
from dispatcher.network.upstream_proxy import UpstreamProxy
from dispatcher.system.environment import CERTIFICATES
from engines.contract import Upstream

_CONNECT_SECONDS = 15


class Unreachable(Exception):
    def __init__(self, reason: str, *, was_sent: bool) -> None:
        super().__init__(reason)
        self.was_sent = was_sent


class Provider:
    def __init__(self, upstream: Upstream, environment: Mapping[str, str]) -> None:
        """`environment` is the lane's, whose proxy and certificates apply as they would to its program."""
        self._upstream = upstream
        self._environment = environment
        self._url = urlsplit(upstream.root)
        self._open: set[socket.socket] = set()

    @contextlib.contextmanager
    def request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> Iterator[HTTPResponse]:
        """Send a request with the key added. Raises `Unreachable`. The lane's deadlines limit the wait."""
        with contextlib.ExitStack() as stack:
            was_sent = False
            try:
                connection, prefix, proxy_login = self._connection()
                stack.callback(connection.close)
                connection.connect()
                connection.sock.settimeout(None)
                self._open.add(connection.sock)
                stack.callback(self._open.discard, connection.sock)
                was_sent = True
                headers = {**headers, **proxy_login, **self._upstream.login}
                connection.request(method, f"{prefix}/{path}", body or None, headers)
                reply = stack.enter_context(connection.getresponse())
            except (OSError, HTTPException, ValueError) as error:
                raise Unreachable(f"cannot reach {self._upstream.root}: {error}", was_sent=was_sent) from None
            yield reply

    def hang_up(self) -> None:
        """End the requests that are under way, which makes the provider stop generating."""
        for each in list(self._open):
            with contextlib.suppress(OSError):  # it has just ended by itself
                socket.socket.shutdown(each, socket.SHUT_RDWR)

    def _connection(self) -> tuple[HTTPConnection, str, Mapping[str, str]]:
        """Return a connection, what a request's path starts with there, and any headers for a proxy."""
        url, is_tls = self._url, self._url.scheme == "https"
        server = Destination(url.hostname or "", url.port or (443 if is_tls else 80))
        proxy = UpstreamProxy.to(server, url.scheme, self._environment)
        first = proxy or server
        if not is_tls:
            connection = HTTPConnection(first.host, first.port, _CONNECT_SECONDS)
            return (connection, self._upstream.root, proxy.login) if proxy else (connection, url.path, {})
        connection = HTTPSConnection(first.host, first.port, timeout=_CONNECT_SECONDS, context=self._tls)
        if proxy:
            connection.set_tunnel(server.host, server.port, proxy.login)
        return connection, url.path, {}

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        named = (self._environment.get(name) for name in CERTIFICATES)
        for path in {certifi.where(), *filter(None, named)}:
            with contextlib.suppress(OSError):  # another tool's variable may be out of date
                context.load_verify_locations(**{"capath" if Path(path).is_dir() else "cafile": path})
        return context
