"""The proxy that the worker itself has to go through, as in a company's network."""

import base64
import os
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from dispatcher.domain.network import Destination


@dataclass(frozen=True)
class UpstreamProxy:
    host: str
    port: int
    is_tls: bool
    login: dict[str, str] = field(repr=False)  # as a header

    @classmethod
    def to(
        cls, destination: Destination, scheme: str, environment: Mapping[str, str]
    ) -> "UpstreamProxy | None":
        """Return the proxy for a destination, from `environment` or the worker's own. Raises `OSError`."""
        variables = (*sorted(os.environ.items()), *sorted(environment.items()))  # lower case comes last
        proxies = {name[:-6].lower(): value for name, value in variables if name.lower().endswith("_proxy")}
        address = proxies.get(scheme) or proxies.get("all")
        is_bypassed = urllib.request.proxy_bypass_environment(str(destination), proxies)  # type: ignore[attr-defined]
        if not address or is_bypassed or destination.is_loopback:
            return None
        url = urlsplit(address if "://" in address else f"http://{address}")
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ConnectionError("the upstream proxy has to be an http or https URL")
        login = base64.b64encode(f"{unquote(url.username or '')}:{unquote(url.password or '')}".encode())
        headers = {"Proxy-Authorization": f"Basic {login.decode()}"} if url.username else {}
        is_tls = url.scheme == "https"
        return cls(url.hostname, url.port or (443 if is_tls else 80), is_tls, headers)
