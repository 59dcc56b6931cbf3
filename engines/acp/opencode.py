"""OpenCode's folders in the home. In a sandbox it gets its own, with the user's settings and logins in them.

It loads plug-ins from its settings and from its cache, so an agent that could write the real ones could
leave code that later runs outside the sandbox.
"""

import contextlib
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from engines.contract import Host, Paths
from engines.logins import kept_fresh
from engines.logins.formats import LoginFile, OpenCodeLogin
from engines.programs import home_of


@dataclass(frozen=True)
class OpenCodeFolders:
    config: Path
    data: Path
    state: Path
    cache: Path

    @classmethod
    def of(cls, environment: Mapping[str, str]) -> Self:
        def folder(variable: str, default: str) -> Path:
            return home_of(environment) / (environment.get(variable) or default) / "opencode"

        return cls(
            config=folder("XDG_CONFIG_HOME", ".config"),
            data=folder("XDG_DATA_HOME", ".local/share"),
            state=folder("XDG_STATE_HOME", ".local/state"),
            cache=folder("XDG_CACHE_HOME", ".cache"),
        )

    @property
    def paths(self) -> Paths:
        """What OpenCode has downloaded is too large to copy, so it is shown read-only."""
        downloads = (
            path for each in ("packages/*", "bin/*", "models*.json") for path in self.cache.glob(each)
        )
        return Paths(
            readable=[self.config / "node_modules", *downloads],
            per_run=[self.config, self.data, self.state, self.cache],
            logins=[self.data / "auth.json", self.data / "mcp-auth.json"],
            settings=list(self.config.glob("*.json*")),
        )

    @contextlib.contextmanager
    def prepared(self, host: Host) -> Iterator[None]:
        """Fill the run's own folders, and keep the logins fresh. A lane with a key gets only MCP's."""
        logins = [LoginFile(self.data / "mcp-auth.json")]
        if not host.gateway:
            logins.append(OpenCodeLogin(self.data / "auth.json"))
        if host.is_sandboxed:
            self._copy_settings(host)
        with contextlib.ExitStack() as stack:
            for login in logins:
                copy_folder = host.per_run_folder(self.data) if host.is_sandboxed else None
                stack.enter_context(kept_fresh(login, host, copy_folder))
            yield

    def _copy_settings(self, host: Host) -> None:
        with contextlib.suppress(FileNotFoundError):  # it has the model that the user chose last
            shutil.copy(self.state / "model.json", host.per_run_folder(self.state))
        skipped = shutil.ignore_patterns("node_modules", ".git")
        try:
            with contextlib.suppress(FileNotFoundError):
                shutil.copytree(
                    self.config, host.per_run_folder(self.config), ignore=skipped, dirs_exist_ok=True
                )
        except shutil.Error as error:  # the rest has been copied
            names = ", ".join(source for source, _, _ in error.args[0])
            host.log("note", f"These settings of OpenCode could not be read: {names}.")
