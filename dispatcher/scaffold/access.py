"""What a project's package tools need in the sandbox: their hosts, and the user's settings for them.

No host is known here. Each comes from the project's files, from the user's, or from a toolchain's probe.
"""

import contextlib
import os
import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from dispatcher.domain.network import Destination
from dispatcher.scaffold.project_files import ProjectFiles
from dispatcher.scaffold.toolchains.contract import Toolchain
from dispatcher.system import process
from dispatcher.system.redact import Redactor

_URL = r"""https?://[^\s"',|}<)*]+"""
# What comes before the address of a download, unlike that of a home page or of a sponsor.
_DOWNLOAD = re.compile(
    rf"""(?:resolved"?:?\ "|tarball:\ |\b(?:url|git|index|source)\ =\ (?:uri\()?"|registry\w*\ ?[=:]?\ ?"?
    |-url\ ?[=\ ]\ ?"?|-i\ |distributionUrl=|epository>(?:(?!</?\w*epository>).)*?<url>)(?:\w+\+)?({_URL})""",
    re.VERBOSE | re.DOTALL,
)
# Comments, the schemas of XML, and the places that a project is published to.
_NO_SOURCE = re.compile(
    r"""^\s*[\#;].* | (?s:<!--.*?-->) | \b(xmlns|xsi)[:\w]*=["'][^"']* | publish-url.*
    | (?s:<distributionManagement>.*?</distributionManagement>) | (?s:^publishing\ *\{.*?^\})""",
    re.VERBOSE | re.MULTILINE,
)
# A word for a secret, a login in a URL, or a part of a URL that looks like a token.
_CREDENTIAL = re.compile(
    r"auth|token|pass|secret|key(?!ring|store)|credential|://[^/\s]*@|/(?=[a-z]*\d)[a-z\d_-]{20,}",
    re.IGNORECASE,
)
_DECLARATIONS = ".pre-commit-config.yaml", ".gitmodules"


@dataclass(frozen=True)
class Access:
    network: list[str]
    readable: list[str]
    env: dict[str, str]  # with their values, since a service and an engine have no such shell
    # These are needed too, but an agent could then read a login.
    files_with_logins: list[str]
    variables_with_logins: list[str]


def access_for(toolchains: Sequence[Toolchain]) -> Access:
    settings = {f"~/{name}": _text(Path.home() / name) for each in toolchains for name in each.settings}
    variables = {name: os.environ.get(name, "") for each in toolchains for name in each.variables}
    answers = [_answer(each.query) for each in toolchains if each.query]
    urls = re.findall(
        _URL, _NO_SOURCE.sub("", "\n".join([*settings.values(), *variables.values(), *answers]))
    )
    urls += (url for each in toolchains for url in _downloads(each))
    with_logins = {name for name, text in (settings | variables).items() if _CREDENTIAL.search(text)}
    return Access(
        network=sorted({entry for host in _hosts(urls) for entry in entries_for(host)}),
        readable=[name for name, text in settings.items() if text and name not in with_logins],
        env={name: text for name, text in variables.items() if text and name not in with_logins},
        files_with_logins=[name for name in settings if name in with_logins],
        variables_with_logins=[name for name in variables if name in with_logins],
    )


def named_hosts(files: ProjectFiles, toolchains: Sequence[Toolchain]) -> set[str]:
    """Return the public hosts that the project's manifests, lock files and hooks name, for any reason."""
    texts = [files.text(name) for name in _DECLARATIONS]
    for each in toolchains:
        texts += *each.download_texts(), *map(each.files.text, each.manifests)
    hosts = _hosts(url for text in texts for url in re.findall(_URL, _without_noise(text)))
    return {host.entry for host in hosts if not (host.is_loopback or host.is_private)}


def entries_for(host: Destination) -> Iterator[str]:
    """Yield a registry's entry, and that of any private address that it is at, as a company's may be."""
    yield host.entry
    with contextlib.suppress(OSError, ValueError):
        port = host.ports[-1]
        found = [] if host.is_loopback else socket.getaddrinfo(host.host, port, type=socket.SOCK_STREAM)
        addresses = (Destination(str(each[4][0]), port) for each in found)
        yield from (address.entry for address in addresses if address.is_private)


@cache
def _downloads(toolchain: Toolchain) -> list[str]:
    return [url for text in toolchain.download_texts() for url in _DOWNLOAD.findall(_without_noise(text))]


def _without_noise(text: str) -> str:
    return _NO_SOURCE.sub("", text).replace("\\:", ":")  # as a file of Java's properties has it


def _hosts(urls: Iterable[str]) -> set[Destination]:
    hosts = set()
    for origin in {"/".join(url.split("/")[:3]) for url in urls}:
        with contextlib.suppress(ValueError):
            scheme, authority = urlsplit(origin)[:2]
            written = Destination.parse(authority.rpartition("@")[2])
            hosts.add(Destination(written.host, written.port or (443 if scheme == "https" else 80)))
    return hosts


@cache
def _answer(query: tuple[str, ...]) -> str:
    """It is not asked in the repository, whose files could stand in for the tool's."""
    printed: list[str] = []
    process.run(query, cwd=Path(os.sep), env=dict(os.environ), redact=Redactor(), timeout=20, stdout=printed)
    return "".join(printed)


def _text(path: Path) -> str:
    if path.is_dir():
        return "\n".join(_text(each) for each in sorted(path.iterdir()) if each.is_file())
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
