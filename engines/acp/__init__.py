"""The `acp` engine: any agent that speaks the Agent Client Protocol."""

from collections.abc import Mapping
from contextlib import closing
from importlib.util import find_spec

from engines.contract import Brief, Engine, EngineSettings, Host, Paths, Unavailable
from engines.instructions import instructions
from engines.mcp_bridge import Bridge
from engines.programs import Command, needs, require

# The protocol has no word for either, so these are OpenCode's. Other agents pay them no heed.
# A subagent's requests for permission never arrive, and it would wait for ever.
_ASKING = {
    "OPENCODE_PERMISSION": '{"bash": "ask", "edit": "ask", "task": "deny"}',
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
}
_DISTRUST = {"OPENCODE_DISABLE_PROJECT_CONFIG": "1"}


class AcpSettings(EngineSettings):
    command: Command = ("opencode", "acp")
    trust_repository: bool = False


class AcpEngine(Engine[AcpSettings]):
    Settings = AcpSettings
    streams = True

    def preflight(self, environment: Mapping[str, str]) -> None:
        if find_spec("acp") is None:
            raise Unavailable("the acp engine needs an extra. Install dispatcher again, as '.[acp]'")
        require(self.settings.command, environment)

    @property
    def version_command(self) -> list[str] | None:
        program = self.settings.command[0]
        return [program, "--version"] if program.endswith("opencode") else None

    def paths(self, environment: Mapping[str, str]) -> Paths:
        """Where OpenCode keeps its files. Another agent's go in the lane's `writable`."""
        is_opencode = any("opencode" in word for word in self.settings.command)
        folders = ".local/share", ".local/state", ".cache", ".config"
        return needs(self.settings.command, environment, *(f"{f}/opencode" for f in folders if is_opencode))

    def run(self, brief: Brief, host: Host) -> None:
        from engines.acp.session import converse

        defaults = _ASKING | ({} if self.settings.trust_repository else _DISTRUST)
        variables = {name: value for name, value in defaults.items() if name not in host.environment}
        prompt = f"{brief.text}\n\n{instructions(host)}".strip()
        with closing(Bridge(host)) as bridge, host.start(self.settings.command, env=variables) as program:
            converse(host, program, bridge, prompt)
