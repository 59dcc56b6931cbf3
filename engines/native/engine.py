"""The `native` engine, as the worker finds it."""

from engines.contract import Brief, Host
from engines.native.settings import NativeSettings
from engines.provider import ProviderEngine


class NativeEngine(ProviderEngine[NativeSettings]):
    Settings = NativeSettings

    def run(self, brief: Brief, host: Host) -> None:
        from engines.native.loop import work  # slow to import, and every command reads the lanes' settings

        work(self.settings, brief, host)
