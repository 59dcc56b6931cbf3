"""A network namespace that several commands share, so that one can use a server that another has started.

It has only a loopback interface. What listens there at first is the proxy, the listed loopback ports, and
one port for the gateway.
"""

import os
import shutil
import socket
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from dispatcher.domain.network import AllowList
from dispatcher.errors import DispatcherError
from dispatcher.network.outbound import Outbound
from dispatcher.network.proxy import Proxy
from dispatcher.system import process
from dispatcher.system.redact import Redactor

_LOOPBACK = "127.0.0.1"
# Beside the usual variables, those that override a proxy in npm's and Yarn's own settings.
_PROXY_VARIABLES = (
    *("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"),
    *("npm_config_proxy", "npm_config_https_proxy", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"),
)
# Java reads none of those. The first of these reaches every JVM, such as one that runs tests. The others
# override a proxy that Maven's or Gradle's own options name.
_JAVA_VARIABLES = "JAVA_TOOL_OPTIONS", "MAVEN_OPTS", "GRADLE_OPTS"
_JAVA_OPTIONS = (
    "-Dhttp.proxyHost={host} -Dhttp.proxyPort={port} -Dhttps.proxyHost={host} -Dhttps.proxyPort={port} "
    "-Daether.connector.http.useSystemProperties=true"  # or Maven 3.9 ignores the others
)


class Namespace:
    def __init__(
        self,
        bwrap: str,
        scratch: str,
        allowed: AllowList,
        environment: Mapping[str, str],
        on_refusal: Callable[[str], None],
    ) -> None:
        """`environment` may name an upstream proxy. `on_refusal` gets the entry that is missing.

        `scratch` is a private folder, which is needed only while the namespace is made.
        """
        forwarded = {
            (_LOOPBACK if to.host == "localhost" else to.host, to.port): to for to in allowed.loopback_ports()
        }
        addresses = [*forwarded, (_LOOPBACK, 0), (_LOOPBACK, 0)]
        self._user, self._net, *descriptors = _create(bwrap, f"{scratch}/s", addresses)
        *ports, proxy_socket, self.gateway_socket = (socket.socket(fileno=each) for each in descriptors)
        self._proxy_port = proxy_socket.getsockname()[1]
        self._local_hosts = dict.fromkeys(("localhost", _LOOPBACK, "::1", *(host for host, _ in forwarded)))
        listeners = {proxy_socket: None, **dict(zip(ports, forwarded.values(), strict=True))}
        self._proxy = Proxy(listeners, Outbound(allowed, environment), on_refusal)

    @property
    def prefix(self) -> list[str]:
        """The command that runs another in this namespace."""
        descriptors = f"/proc/{os.getpid()}/fd"
        namespaces = f"--user={descriptors}/{self._user}", f"--net={descriptors}/{self._net}"
        return [shutil.which("nsenter") or "nsenter", "--preserve-credentials", *namespaces]

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that lead programs to the proxy. They go on top of `environment`."""
        java = dict.fromkeys(_JAVA_VARIABLES, _JAVA_OPTIONS.format(host=_LOOPBACK, port=self._proxy_port))
        # Some libraries have no default for this. A wrapper script would take its bars for pipes.
        java["JAVA_TOOL_OPTIONS"] += " -Dhttp.nonProxyHosts=localhost|127.*|[::1]"
        return {
            **dict.fromkeys(_PROXY_VARIABLES, f"http://{_LOOPBACK}:{self._proxy_port}"),
            **{name: f"{environment.get(name, '')} {options}".lstrip() for name, options in java.items()},
            **dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(self._local_hosts)),
            **dict.fromkeys(("all_proxy", "ALL_PROXY"), ""),
            "NODE_USE_ENV_PROXY": "1",
        }

    def close(self) -> None:
        self._proxy.close()
        self.gateway_socket.close()
        os.close(self._user)
        os.close(self._net)


def _create(bwrap: str, handover: str, addresses: list[tuple[str, int | None]]) -> list[int]:
    """Return descriptors of a new user namespace, its network namespace, and a socket for each address."""
    with socket.create_server(handover, family=socket.AF_UNIX) as ours:
        command = [
            *(bwrap, "--dev-bind", "/", "/", "--unshare-user", "--unshare-net"),
            *("--cap-add", "CAP_NET_BIND_SERVICE"),  # for a port below 1024
            *(sys.executable, "-I", "-S", str(Path(__file__).with_name("listen.py")), handover),
            *(str(word) for address in addresses for word in address),
        ]
        result = process.run(command, cwd=Path(os.sep), env={}, redact=Redactor(), timeout=60)
        if result.code != 0:
            raise DispatcherError(f"network: the namespace could not be made: {result.output.strip()}")
        with ours.accept()[0] as connection:
            descriptors = socket.recv_fds(connection, 1, len(addresses) + 2)[1]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return descriptors
