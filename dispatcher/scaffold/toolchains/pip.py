"""pip, in a virtual environment in the checkout. It also serves a project whose own tool is not installed."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence

from dispatcher.scaffold.toolchains.python import (
    PIP_INSTALL,
    PythonToolchain,
    for_development,
    for_tests,
    options,
)

_REQUIREMENTS = "*requirements*.txt", "requirements/*.txt", "test*/requirements*.txt"


class Pip(PythonToolchain):
    program = "python3"
    installs = rf"{PIP_INSTALL}(un)?install\b"
    probe = (
        "(python3 -m pip -V || python3 -m venv p) && PATH=p/bin:$PATH python3 -m pip download --no-deps pip"
    )
    locks = "requirements.txt", "requirements-dev.txt"
    settings = ".config/pip/pip.conf", ".pip/pip.conf"
    query = "python3", "-m", "pip", "config", "list"
    variables = "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST"

    @property
    def is_used(self) -> bool:
        return super().is_used or next(self.tests(), None) is not None

    def setups(self) -> Iterator[str | None]:
        if not (self._is_package or self.files.matching(*_REQUIREMENTS)):
            yield None
            if not (self.uses_pytest or self.groups):
                return
        yield self._install(for_tests)
        yield self._install(for_development)
        if self.extras:
            yield self._install(for_development, self.extras)

    def tests(self) -> Iterator[str]:
        # With nothing to install, a src layout would otherwise import an installed copy, or nothing.
        has_bare_source = not self._is_package and self.files.matching("src/*.py", "src/*/*.py")
        return (f"PYTHONPATH=src {each}" if has_bare_source else each for each in super().tests())

    def setup_from(self, installs: Sequence[str]) -> list[str]:
        commands = [re.sub(f"^{PIP_INSTALL}", "pip ", each).replace(" --user", "") for each in installs]
        if any("--group" in each for each in commands):  # the pip that comes with Python may be too old
            commands.insert(0, "pip install --upgrade pip")
        return [f"{self.python} -m venv .venv", ". .venv/bin/activate", *dict.fromkeys(commands)]

    @property
    def _is_package(self) -> bool:
        return self.files.has("setup.py") or bool({"project", "build-system"} & self.pyproject.keys())

    def _install(self, choose: Callable[[Iterable[str]], list[str]], extras: Sequence[str] = ()) -> str:
        extras = extras or choose(self.extras)
        target = f".[{','.join(extras)}]" if extras else "."
        listed = self.files.matching(*_REQUIREMENTS)
        lists = dict.fromkeys([*self.files.matching("requirements.txt"), *choose(listed)])
        wanted = f" -e {shlex.quote(target)}" if self._is_package else ""
        wanted += options("--group", choose(self.groups)) + options("-r", lists)
        return f"pip install{wanted}{' pytest' if self.uses_pytest or not wanted else ''}"
