"""The one place that knows what is secret, and takes it out of text."""

import contextlib
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from dotenv import dotenv_values

from dispatcher.config import Lane, Project
from dispatcher.config.settings import McpServer
from dispatcher.errors import UsageError
from dispatcher.system.copied_files import copied_paths
from dispatcher.system.environment import child_environment, engine_environment
from engines.contract import Unavailable

MASK = "[redacted]"
# Shorter values are words such as "postgres" or "true". Masked everywhere, they would garble all output.
_SHORTEST = 7
_SHORTEST_UNMISTAKABLE = 12
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASS|PASSWD|PASSWORD|CREDENTIAL)S?(_|$)", re.IGNORECASE)
_SECRET_HEADER = re.compile(r"auth|key|token|secret|password|cookie", re.IGNORECASE)
_LOGIN_NAME = re.compile(r"(API_KEY|AUTH_TOKEN)$")
# A field of JSON or TOML that holds a secret, after any scheme such as "Bearer".
_SECRET_FIELD = re.compile(
    r"""(?:token|secret|key|password|authorization|\baccess|\brefresh)["']?\s*[:=]\s*["']"""
    r"""(?:\w+ )?([^\s"']+)["']""",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"[A-Z]+(_[A-Z0-9]+)+$|[{$/~]")  # it names a variable or a file that has the secret
_URL_USER = r"://[^/\s:@]*:"
_URL_PASSWORD = re.compile(rf"{_URL_USER}([^/\s@]+)@")

logging.getLogger("dotenv").addHandler(logging.NullHandler())  # it warns of each line of shell in an .envrc


class Redactor:
    """Call it with a text to get that text with every secret masked."""

    def __init__(
        self,
        secrets: Iterable[str] = (),
        files: Sequence[Path] = (),
        labelled: Iterable[tuple[str, str]] = (),
    ) -> None:
        """`files` are logins and settings. They are read at each use, since a run may renew a token.

        Each of `labelled` is a pattern and a value. Straight after the pattern, it is masked however short.
        """
        # Output is redacted a few lines at a time, so each line of a long key is a secret of its own.
        self._known = {line.strip() for secret in secrets for line in secret.splitlines()}
        self._files = files
        self._labelled = [
            re.compile(rf"({label}){re.escape(value)}(?![\w.(\[-])")
            for label, value in labelled
            if value and not _is_distinctive(value)
        ]

    @classmethod
    def of(cls, project: Project, *some_lanes: Lane | None) -> Self:
        """Return a redactor for the secrets of a project and its lanes.

        Those are the variables that the config passes on or names, and any others whose names suggest a
        secret.
        """
        lanes = [lane for lane in some_lanes if lane]
        programs: list[Lane | McpServer] = [
            *lanes,
            *(each for lane in lanes for each in lane.mcp_servers.values()),
        ]
        passed = (*project.pass_env, *(name for each in programs for name in each.pass_env))
        secrets = [
            *(os.environ.get(name, "") for name in passed),
            *(key for lane in lanes for key in credentials(lane)),
        ]
        secrets += [secret for lane in lanes for secret in _header_secrets(lane)]
        tables = (
            os.environ,
            project.env,
            *(each.env for each in programs),
            *_copied_variables(project),
        )
        public = {*project.inherit_env, *(name for lane in lanes for name in lane.inherit_env)}
        labelled = []
        for table in tables:
            names = (name for name in table if _SECRET_NAME.search(name) and name not in public)
            labelled += [(rf"""\b{re.escape(name)}["']?(?:=|: ?| = )["']?""", table[name]) for name in names]
            labelled += [(_URL_USER, each) for each in _URL_PASSWORD.findall(" ".join(table.values()))]
        secrets += [value for _, value in labelled]
        # A variable such as JAVA_HOME or SSH_KEY_FILE holds a path, which helps in a log and is no secret.
        secrets = [s for s in secrets if not (s.startswith("/") and os.access(s, os.F_OK))]
        return cls(secrets, [file for lane in lanes for file in _files_with_secrets(project, lane)], labelled)

    @property
    def unmistakable(self) -> list[str]:
        """The longer secrets. Masking in a file changes the work itself, so only these are masked there."""
        return [secret for secret in self._secrets() if len(secret) >= _SHORTEST_UNMISTAKABLE]

    @property
    def longest(self) -> int:
        return max(map(len, self._secrets()), default=0)

    def variables_in(self, text: str) -> list[str]:
        """Return the names of the worker's variables whose values would be masked in `text`."""
        found = {secret for secret in self._secrets() if secret in text}
        return [name for name, value in os.environ.items() if value.strip() in found]

    def __call__(self, text: str) -> str:
        for secret in self._secrets():
            text = text.replace(secret, MASK)
        for pattern in self._labelled:
            text = pattern.sub(rf"\1{MASK}", text)
        return text

    def _secrets(self) -> list[str]:
        """Return the longest first. A token that has been replaced may still work, so it stays among them."""
        self._known.update([secret for file in self._files for secret in _secrets_in(file)])
        return list(filter(_is_distinctive, sorted(self._known, key=len, reverse=True)))


def credentials(lane: Lane) -> list[str]:
    """Return the keys with which a lane logs in to its model."""
    named = [str(name) for key, name in lane.options.items() if key.endswith("_env")]
    found = {name: os.environ.get(name, "") for name in (*named, *lane.pass_env)} | lane.env
    keys = {value for name, value in found.items() if value and (name in named or _LOGIN_NAME.search(name))}
    with contextlib.suppress(UsageError, Unavailable):  # such a lane runs nothing
        if upstream := lane.build_engine("").upstream(child_environment(lane)):  # its key may be from a file
            keys.update(upstream.keys)
    return sorted(keys)


def _is_distinctive(secret: str) -> bool:
    return len(secret) >= (_SHORTEST_UNMISTAKABLE if secret.isalpha() else _SHORTEST)


def _files_with_secrets(project: Project, lane: Lane) -> Sequence[Path]:
    try:
        paths = lane.build_engine("").paths(engine_environment(project, lane, {}))
    except UsageError:  # such a lane runs nothing
        return ()
    return *paths.logins, *paths.settings


def _secrets_in(file: Path) -> list[str]:
    with contextlib.suppress(OSError):
        values = _SECRET_FIELD.findall(file.read_text(encoding="utf-8", errors="replace"))
        return [value for value in values if not _REFERENCE.match(value)]
    return []


def _header_secrets(lane: Lane) -> Iterator[str]:
    """Yield the values of `extra_headers` whose names suggest a secret, without a scheme such as "Bearer"."""
    headers = lane.options.get("extra_headers")
    for name, value in headers.items() if isinstance(headers, dict) else ():
        if _SECRET_HEADER.search(name):
            yield str(value).strip().rpartition(" ")[2]


def _copied_variables(project: Project) -> Iterator[Mapping[str, str]]:
    for name in copied_paths(project):
        if ".env" in name and (path := project.copy_from / name).is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                yield {name: value or "" for name, value in dotenv_values(stream=file).items()}
