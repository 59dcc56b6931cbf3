"""Poetry."""

import re
from collections.abc import Iterator, Sequence

from dispatcher.scaffold.toolchains.python import PIP_INSTALL, PythonToolchain, for_tests, options


class Poetry(PythonToolchain):
    program = "poetry"
    installs = r"poetry +(install|sync)\b"
    probe = "poetry init --no-interaction --name probe && poetry add pip"
    locks = "poetry.lock", "poetry.toml"
    settings = (".config/pypoetry/config.toml",)

    @property
    def is_used(self) -> bool:
        return self.files.has("poetry.lock") or "poetry" in self.pyproject.table("tool")

    @property
    def env(self) -> dict[str, str]:
        return {"POETRY_VIRTUALENVS_IN_PROJECT": "true"}

    def setups(self) -> Iterator[str | None]:
        groups = for_tests([*self.pyproject.table("tool", "poetry", "group"), *self.groups])
        install = f"poetry install{options('--with', groups)}"
        yield install + options("--extras", for_tests(self.extras))
        if self.extras:
            yield f"{install} --all-extras"
        yield f"{install} --no-root"

    def setup_from(self, installs: Sequence[str]) -> list[str]:
        """What pip installs after Poetry belongs in Poetry's environment."""
        return [re.sub(f"^{PIP_INSTALL}", "poetry run pip ", install) for install in installs]

    def tests(self) -> Iterator[str]:
        return ("poetry run " + each.replace("python3 -m pytest", "pytest") for each in super().tests())
