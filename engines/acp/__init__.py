"""The `acp` engine: any agent that speaks the Agent Client Protocol."""

from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from importlib.util import find_spec

from engines.acp.opencode import OpenCodeFolders, opencode_variables
from engines.contract import Brief, Host, Paths, Unavailable
from engines.guard import GuardSettings
from engines.instructions import instructions
from engines.mcp_bridge import Bridge
from engines.programs import Command, ProgramEngine, ProgramSettings
from engines.provider import EndpointSettings, GatewayEngine


class AcpSettings(EndpointSettings, GuardSettings, ProgramSettings):
    command: Command = ("opencode", "acp")
    trust_repository: bool = False


class AcpEngine(ProgramEngine[AcpSettings], GatewayEngine[AcpSettings]):
    Settings = AcpSettings
    streams = True
    takes_tools = True

    def preflight(self, environment: Mapping[str, str]) -> None:
        if find_spec("acp") is None:
            raise Unavailable("the acp engine needs an extra. Install dispatcher again, as '.[acp]'")
        super().preflight(environment)

    @property
    def version_command(self) -> list[str] | None:
        program = self.settings.command[0]
        return [program, "--version"] if program.endswith("opencode") else None

    def paths(self, environment: Mapping[str, str]) -> Paths:
        own = OpenCodeFolders.of(environment).paths if self._is_opencode else Paths()
        return replace(own, readable=[*super().paths(environment).readable, *own.readable])

    @property
    def _is_opencode(self) -> bool:
        return any("opencode" in word for word in self.settings.command)

    def run(self, brief: Brief, host: Host) -> None:
        from engines.acp.session import SUSPICIOUS_SILENCE_SECONDS, NotStarted, converse

        # The protocol has no settings for permissions or trust. Other agents ignore OpenCode's variables.
        variables = opencode_variables(host, trusts_repository=self.settings.trust_repository)
        variables |= self.settings.variables_for(host.gateway)
        prompt = f"{brief.text}\n\n{instructions(host)}".strip()

        def start() -> None:
            with closing(Bridge(host)) as bridge, host.start(self.settings.command, env=variables) as program:
                converse(host, program, bridge, self.settings, prompt)

        with OpenCodeFolders.of(host.environment).prepared(host) if self._is_opencode else nullcontext():
            try:
                start()
            except NotStarted as error:  # on a busy machine, OpenCode now and then fails to open a session
                if host.seconds_left() <= SUSPICIOUS_SILENCE_SECONDS:
                    raise  # a second hang would count as the item's own want of time
                host.log("note", f"{error}\nIt is started once more.")
                start()
