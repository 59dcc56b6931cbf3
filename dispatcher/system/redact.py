"""The one place that knows what is secret, and takes it out of text."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

from dotenv import dotenv_values

from dispatcher.config import Lane, Project
from dispatcher.config.settings import McpServer

MASK = "[redacted]"
# Shorter values are words such as "postgres" or "true", and masking those would garble code and output.
_SHORTEST = 7
_SHORTEST_UNMISTAKABLE = 12
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASS|PASSWD|PASSWORD|CREDENTIAL)S?(_|$)", re.IGNORECASE)
_SECRET_HEADER = re.compile(r"auth|key|token|secret|password|cookie", re.IGNORECASE)
_LOGIN_NAME = re.compile(r"(API_KEY|AUTH_TOKEN)$")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")


class Redactor:
    """Call it with a text to get that text with every secret masked."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        # Output is redacted a few lines at a time, so each line of a long key is a secret of its own.
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        lines = {s for s in lines if len(s) >= (_SHORTEST_UNMISTAKABLE if s.isalpha() else _SHORTEST)}
        self._secrets = sorted(lines, key=len, reverse=True)
        # Masking in a file changes the work itself, so only these longer secrets are masked there.
        self.unmistakable = [s for s in self._secrets if len(s) >= _SHORTEST_UNMISTAKABLE]
        self.longest = max(map(len, self._secrets), default=0)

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
        for table in tables:
            secrets += [table[name] for name in table if _SECRET_NAME.search(name) and name not in public]
            secrets += _URL_PASSWORD.findall(" ".join(table.values()))
        # A variable such as JAVA_HOME or SSH_KEY_FILE holds a path, which helps in a log and is no secret.
        return cls(s for s in secrets if not (s.startswith("/") and os.access(s, os.F_OK)))

    def variables_in(self, text: str) -> list[str]:
        """Return the names of the worker's variables whose values would be masked in `text`."""
        found = {secret for secret in self._secrets if secret in text}
        return [name for name, value in os.environ.items() if value.strip() in found]

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text


def credentials(lane: Lane) -> list[str]:
    """Return the keys with which a lane logs in to its model."""
    named = [str(name) for key, name in lane.options.items() if key.endswith("_env")]
    found = {name: os.environ.get(name, "") for name in (*named, *lane.pass_env)} | lane.env
    return sorted(
        {value for name, value in found.items() if value and (name in named or _LOGIN_NAME.search(name))}
    )


def _header_secrets(lane: Lane) -> Iterator[str]:
    """Yield the values of `extra_headers` whose names suggest a secret, without a scheme such as "Bearer"."""
    headers = lane.options.get("extra_headers")
    for name, value in headers.items() if isinstance(headers, dict) else ():
        if _SECRET_HEADER.search(name):
            yield str(value).strip().rpartition(" ")[2]


def _copied_variables(project: Project) -> Iterator[Mapping[str, str]]:
    for path in (project.copy_from / name for name in project.copy_paths):
        if ".env" in path.name and path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                yield {name: value or "" for name, value in dotenv_values(stream=file).items()}
