"""The `native` engine, as the worker finds it. What is slow to import is imported only when it is used."""

from collections.abc import Callable, Mapping

from engines.contract import Brief, Host, Unavailable
from engines.native.settings import NativeSettings
from engines.provider import ProviderEngine


class NativeEngine(ProviderEngine[NativeSettings]):
    Settings = NativeSettings
    takes_tools = True

    def preflight(self, environment: Mapping[str, str]) -> None:
        if not self.settings.model.strip():
            raise Unavailable(f"model is empty. Set it to one that {self.settings.api_root}/models lists")
        super().preflight(environment)

    def try_model(self, environment: Mapping[str, str], on_wait: Callable[[], None]) -> str:
        from engines.native.trial import try_tool_call

        return try_tool_call(self.settings, environment, on_wait)

    def run(self, brief: Brief, host: Host) -> None:
        from engines.native.loop import work

        work(self.settings, brief, host)
