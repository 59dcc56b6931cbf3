"""OpenCode's settings for a run, and its folders in the home.

In a sandbox it gets folders of its own, with the user's settings and logins in them. It loads plug-ins from
its settings and from its cache, so an agent that could write the real ones could leave code that later runs
outside the sandbox.
"""

import contextlib
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from engines.contract import Host, Paths
from engines.instructions import project_folders
from engines.logins import kept_fresh
from engines.logins.formats import LoginFile, OpenCodeLogin
from engines.programs import home_of

# A subagent's requests for permission never arrive, and it would wait for ever.
_PERMISSIONS = {"bash": "ask", "edit": "ask", "task": "deny"}
_INLINE_SETTINGS = "OPENCODE_CONFIG_CONTENT"
_DEFAULT_AGENT = re.compile(r'"default_agent"\s*:\s*"([^"]+)"')


def opencode_variables(host: Host, *, trusts_repository: bool) -> dict[str, str]:
    """Return the variables that give OpenCode the worker's rules. A lane that sets one keeps its own."""
    permissions = _PERMISSIONS | ({} if "web_search" in host.provider_tools else {"websearch": "deny"})
    defaults = {
        "OPENCODE_PERMISSION": json.dumps(permissions),
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        # Starting the watcher can hang OpenCode, and it only serves to show a change of branch.
        "OPENCODE_EXPERIMENTAL_DISABLE_FILEWATCHER": "1",
    }
    if not trusts_repository:
        defaults["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
    variables = {name: value for name, value in defaults.items() if name not in host.environment}
    if "OPENCODE_PERMISSION" in variables:
        agents = _main_agents(host, trusts_repository=trusts_repository)
        variables[_INLINE_SETTINGS] = _with_last_word(host.environment, agents, permissions)
    return variables


def _main_agents(host: Host, *, trusts_repository: bool) -> set[str]:
    """Return the names of the agents that a session may start with."""
    files = list(OpenCodeFolders.of(host.environment).config.glob("*.json*"))
    if named := host.environment.get("OPENCODE_CONFIG"):
        files.append(host.workdir / named)
    for folder in project_folders(host) if trusts_repository else ():
        files += [*folder.glob("opencode.json*"), *folder.glob(".opencode/opencode.json*")]
    texts = [host.environment.get(_INLINE_SETTINGS, "")]
    for file in filter(Path.is_file, files):
        with contextlib.suppress(OSError):
            texts.append(file.read_text(errors="replace"))
    return {"build", *_DEFAULT_AGENT.findall("\n".join(texts))}


def _with_last_word(environment: Mapping[str, str], agents: set[str], permissions: Mapping[str, str]) -> str:
    """Return the lane's inline settings, with rules that override any that the user gives these agents.

    The last rule that matches counts. An agent's rules come after OPENCODE_PERMISSION, and those under `mode`
    are merged in last. A key that the user has too would keep its place, so "bash" is written as the pattern
    "bash *", which matches the same. The settings are edited as text, since they may have comments.
    """
    rules = {f"{tool} *": answer for tool, answer in permissions.items()}
    modes = json.dumps({agent: {"permission": rules} for agent in sorted(agents)})
    return (environment.get(_INLINE_SETTINGS) or "{}").replace("{", f'{{"mode": {modes},', 1)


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
