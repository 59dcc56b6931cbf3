"""uv."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from dispatcher.scaffold.toolchains.python import PIP_INSTALL, PythonToolchain, for_tests, options

# A tool and its plug-ins go into the project's environment, with the Python that is installed.
_ONLY_FOR_CI = re.compile(r" (--system|--with(?= )|--managed-python|--python-preference[ =]\S+)")


class Uv(PythonToolchain):
    program = "uv"
    installs = r"uv +(sync|venv|lock|pip +(install|sync|uninstall)|tool +install)\b"
    probe = "uv pip install --python python3 --target probe --no-deps pip"
    locks = "uv.lock", "uv.toml"
    settings = (".config/uv/uv.toml",)
    variables = "UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_NATIVE_TLS"

    @property
    def is_used(self) -> bool:
        is_named = self.files.nearest("uv.lock", "uv.toml") or "uv" in self.pyproject.table("tool")
        return bool(self.pyproject and is_named)

    @property
    def setup_inputs(self) -> list[str]:
        return ["uv.lock", "pyproject.toml"]

    @property
    def env(self) -> dict[str, str]:
        """uv would download the pinned Python for each checkout, from a host that is no registry."""
        is_other = self.pinned and self.version and not self.pinned.startswith(self.version)
        return {"UV_PYTHON": self.version} if is_other else {}

    @property
    def environment(self) -> str:
        """A workspace has one, beside its lock file."""
        top = posixpath.dirname(self.files.nearest("uv.lock") or f"/{self.files.workdir}/")
        return posixpath.relpath(posixpath.join(top, ".venv"), f"/{self.files.workdir}")

    def setups(self) -> Iterator[str | None]:
        sync = "uv sync --frozen" if self.files.nearest("uv.lock") else "uv sync"
        for_testing = options("--group", for_tests(self.groups))
        yield sync + for_testing + options("--extra", for_tests(self.extras))
        if self.extras:
            yield f"{sync}{for_testing} --all-extras"
        if self.groups:
            yield f"{sync} --all-groups --all-extras"

    def tests(self) -> Iterator[str]:
        for command in super().tests():
            yield "uv run --no-sync " + command.replace("python3 -m pytest", "pytest")

    def setup_from(self, installs: Sequence[str]) -> list[str]:
        commands: list[str] = []
        for install in installs:
            command = re.sub(f"^({PIP_INSTALL}|uv tool )", "uv pip ", _ONLY_FOR_CI.sub("", install))
            if command.startswith("uv sync") and commands:  # or it would remove what is there
                command += " --inexact"
            elif not (commands or command.startswith(("uv sync", "uv venv"))):
                commands.append("uv venv")
            commands.append(command)
        is_plain = all(each.startswith("uv ") for each in commands)
        return commands if is_plain else [commands[0], f". {self.environment}/bin/activate", *commands[1:]]
