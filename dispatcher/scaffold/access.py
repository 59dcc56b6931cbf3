"""What a project's package tools need in the sandbox: their hosts, and their settings in the home folder.

No host is known here. Each comes from a lock file, or from what the user's own tool reports.
"""

import contextlib
import os
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from dispatcher.domain.network import Destination
from dispatcher.repository.local_repository import LocalRepository
from dispatcher.system import process
from dispatcher.system.redact import Redactor

_URL = r"""https?://[^\s"',|}]+"""


@dataclass(frozen=True)
class _Ecosystem:
    manifests: tuple[str, ...]
    locks: dict[str, str]  # each file, with what comes before a download's URL in it
    query: tuple[str, ...]  # a command that prints the registries
    settings: tuple[str, ...]  # files in the home folder


_ECOSYSTEMS = (
    _Ecosystem(
        ("package.json",),
        {
            "package-lock.json": r'"resolved": "(?:git\+)?',
            "yarn.lock": r'resolved "',
            "pnpm-lock.yaml": "tarball: ",
        },
        ("npm", "config", "get", "registry"),
        (".npmrc", ".yarnrc", ".yarnrc.yml"),
    ),
    _Ecosystem(
        ("pyproject.toml", "requirements.txt", "setup.py"),
        {
            "uv.lock": r'(?:url|registry|git) = "',
            "poetry.lock": r'url = "',
            "requirements.txt": r"(?:-url[ =]|-i )",
        },
        ("python3", "-m", "pip", "config", "list"),
        (".config/uv/uv.toml", ".config/pip/pip.conf", ".pip/pip.conf"),
    ),
    _Ecosystem(("Cargo.toml",), {"Cargo.lock": r'source = "(?:sparse|git)\+'}, (), (".cargo/config.toml",)),
    _Ecosystem(("go.mod",), {}, ("go", "env", "GOPROXY"), (".config/go/env",)),
)
_CREDENTIAL = re.compile(r"auth|token|password|://[^/\s]*@", re.IGNORECASE)


@dataclass(frozen=True)
class ProposedAccess:
    network: list[str]
    readable: list[str]
    with_credentials: list[str]  # settings files that are needed too, but that an agent could then read


def propose_access(repository: LocalRepository) -> ProposedAccess:
    files = repository.files()
    used = [each for each in _ECOSYSTEMS if any(name in files for name in each.manifests)]
    settings = {f"~/{name}": _text(Path.home() / name) for each in used for name in each.settings}
    urls = {url for each in used for url in _urls(each, repository.root)}
    urls.update(
        re.findall(_URL, "\n".join(re.findall(r"^[^#;\n]*", "\n".join(settings.values()), re.MULTILINE)))
    )
    hosts = {entry for origin in {urlsplit(url)[:2] for url in urls} for entry in _entries(*origin)}
    secret = [name for name, text in settings.items() if _CREDENTIAL.search(text)]
    readable = [name for name, text in settings.items() if text and name not in secret]
    return ProposedAccess(sorted(hosts), readable, secret)


def _urls(ecosystem: _Ecosystem, root: Path) -> Iterator[str]:
    for name, prefix in ecosystem.locks.items():
        yield from re.findall(f"{prefix}({_URL})", _text(root / name))
    if ecosystem.query:  # not in the repository, whose files could stand in for pip's
        answer: list[str] = []
        process.run(
            ecosystem.query,
            cwd=Path(os.sep),
            env=dict(os.environ),
            redact=Redactor(),
            timeout=20,
            stdout=answer,
        )
        yield from re.findall(_URL, "".join(answer))


def _entries(scheme: str, authority: str) -> Iterator[str]:
    """Yield a registry's entry, and that of any private address that it is at, as a company's may be."""
    with contextlib.suppress(ValueError, OSError):
        written = Destination.parse(authority.rpartition("@")[2])
        port = written.port or (443 if scheme == "https" else 80)
        yield Destination(written.host, port).entry
        found = [] if written.is_loopback else socket.getaddrinfo(written.host, port, type=socket.SOCK_STREAM)
        addresses = (Destination(str(each[4][0]), port) for each in found)
        yield from (address.entry for address in addresses if address.is_private)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
