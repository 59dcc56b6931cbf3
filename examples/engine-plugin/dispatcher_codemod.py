"""An engine with no model: it tries its fixers in turn, and claims once the gate is green."""

from dispatcher.plugins import Brief, Engine, EngineSettings, Host, Iteration, Stop


class CodemodSettings(EngineSettings):
    fixers: list[str]  # the lane's own key


class Codemod(Engine[CodemodSettings]):
    Settings = CodemodSettings

    def run(self, brief: Brief, host: Host) -> None:
        for fixer in self.settings.fixers:
            host.log("call", fixer)
            host.log("result", host.spawn(["sh", "-c", fixer]).output)
            if host.run_checks().code == 0:
                host.finish("done", f"Ran {fixer}.")
            if isinstance(host.report(Iteration(actions=(fixer,))), Stop):
                return
        host.finish("failed", f"No fixer could do {brief.title!r}.")
        host.report(Iteration(ended_turn=True))
