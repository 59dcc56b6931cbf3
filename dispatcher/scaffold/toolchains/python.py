"""What uv, Poetry and pip share: a project's Python, its declared test dependencies, and its runner."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

import tomlkit
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from dispatcher.scaffold.project_files import Table
from dispatcher.scaffold.toolchains.contract import Toolchain
from dispatcher.scaffold.versions import pinned_version
from dispatcher.system import process
from dispatcher.system.redact import Redactor

PIP_INSTALL = r"(?:python[\d.]* +-\w*m +)?pip[x3]? +"
_FOR_TESTS = re.compile(r"(^|[\W_])(test(s|ing)?|pytest|unittests?)([\W_]|$)")
_FOR_DEVELOPMENT = re.compile(r"(^|[\W_])(dev(elop(ment)?)?|ci)([\W_]|$)")
_TEST_FILE = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")
_EXTRAS_SECTION = re.compile(r"\[options\.extras_require\](?:(?!\n\[).)*", re.DOTALL)
_EXTRA_IN_CODE = re.compile(r"""["'](tests?|testing|dev)["']\]? *[:=] *[\[\w]""")
_NEWEST_MINOR = 20
# As CI names a Python for uv, tox or nox. A version after an operator or a letter is that of a package.
_VERSION = re.compile(r"(?<![\w.=<>~@])3\.(\d{1,2}|x)(?![\w.])")
_VERSION_FOR_UV = re.compile(rf"(?:(?<=--python[ =])|(?<= -p )){_VERSION.pattern}")
_VERSION_VARIABLES = "PYENV_VERSION", "ASDF_PYTHON_VERSION", "MISE_PYTHON_VERSION"
_TOX_FACTOR = re.compile(r"\bpy(thon)?3(\.?)\d{1,2}\b")
_EVERY_TOX_ENVIRONMENT = re.compile(
    r"\btox( r| run)?( +(-v+|-q|--colored \w+|--skip-missing\S+( false| true)?))*$"
)


class PythonToolchain(Toolchain):
    manifests = "pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "tox.ini"
    suffixes = (".py",)

    @cached_property
    def pyproject(self) -> Table:
        return self.files.toml("pyproject.toml")

    @cached_property
    def pinned(self) -> str:
        """The version that the project asks for, if it is a plain one."""
        version = pinned_version(self.files, "python") or ""
        return version if re.fullmatch(r"[\d.]+", version) else ""

    @cached_property
    def python(self) -> str:
        """The program with the version that the project pins, or else with one that it allows."""
        names = "python3", *(f"python3.{minor}" for minor in range(_NEWEST_MINOR, 7, -1))
        installed = [name for name in names if shutil.which(name)]
        wanted = ".".join(self.pinned.split(".")[:2])
        as_pinned = (name for name in installed if wanted and _version(name, self.pinned) == wanted)
        allowed = (name for name in installed if self._allows(_version(name, self.pinned)))
        return next(as_pinned, None) or next(allowed, "python3")

    @property
    def version(self) -> str:
        return _version(self.python, self.pinned)

    def tests(self) -> Iterator[str]:
        files = self.files
        tests = [name for name in files.names if _TEST_FILE.search(name)]
        if files.has("manage.py"):
            yield "python3 manage.py test"
        if self.uses_pytest:
            yield "python3 -m pytest -q"
        elif tests:
            top, nested, _ = min(tests, key=lambda name: (name.count("/"), name[0] != "t")).partition("/")
            is_bare_folder = nested and not files.has(f"{top}/__init__.py")
            yield "python3 -m unittest" + (f" discover -s {shlex.quote(top)}" if is_bare_folder else "")

    @cached_property
    def uses_pytest(self) -> bool:
        texts = [self.files.text(name) for name in self.files.names if _TEST_FILE.search(name)]
        has_plain_tests = any("unittest" not in text and re.search(r"(?m)^def test", text) for text in texts)
        return has_plain_tests or any(
            "pytest" in text for text in (*texts, *map(self.files.text, self.manifests))
        )

    def download_texts(self) -> Iterator[str]:
        yield from super().download_texts()
        tools = self.pyproject.table("tool")
        yield tomlkit.dumps({"uv": tools.table("uv"), "poetry": tools.table("poetry").tables("source")})

    def env_to_skip(self, tests: Sequence[str]) -> dict[str, str]:
        names = (name.removeprefix(f"{self.files.workdir}/") for name in tests)
        return {"PYTEST_ADDOPTS": options("--deselect", names).strip()} if tests and self.uses_pytest else {}

    def adapted(self, command: str) -> str:
        version = self.version
        if not version or re.match(f"(uv )?{PIP_INSTALL}", command):
            return command
        command = (_VERSION if re.search(r"\b[tn]ox\b", command) else _VERSION_FOR_UV).sub(version, command)
        command = _TOX_FACTOR.sub(lambda old: f"py{old[1] or ''}{version.replace('.', old[2])}", command)
        if _EVERY_TOX_ENVIRONMENT.search(command) and not re.match(r"(\w+=\S+ )*TOX_?ENV=", command):
            return f"{command} {self.tox_selection}"
        return re.sub(r"\bnox$", f"nox --python {version}", command)

    @property
    def tox_selection(self) -> str:
        """The option that has tox run the environments of this Python. In CI a plug-in chooses."""
        factor = self.version.replace(".", "")
        listed = re.search(r"(?m)^env_?list *=.*(\n[ \t].*)*", self.files.text("tox.ini"))
        return f"-f py{factor}" if listed and re.search(rf"{factor}\b(,\w+)*\}}?-", listed[0]) else "-e py"

    def activation(self, commands: Sequence[str]) -> str | None:
        starts_itself = re.compile(r"(\w+=\S+ )*(uv run|uvx|poetry run) ")
        return None if all(map(starts_itself.match, commands)) else f". {self.environment}/bin/activate"

    @property
    def environment(self) -> str:
        return ".venv"

    @property
    def extras(self) -> list[str]:
        in_setup_cfg = _EXTRAS_SECTION.search(self.files.text("setup.cfg"))
        return [
            *self.pyproject.table("project", "optional-dependencies"),
            *self.pyproject.table("tool", "poetry", "extras"),
            *re.findall(r"(?m)^([\w-]+) *=", in_setup_cfg[0] if in_setup_cfg else ""),
            *_EXTRA_IN_CODE.findall(self.files.text("setup.py")),
        ]

    @property
    def groups(self) -> list[str]:
        return list(self.pyproject.table("dependency-groups"))

    def _allows(self, version: str) -> bool:
        with suppress(InvalidSpecifier):
            wanted = SpecifierSet(self.pyproject.table("project").text("requires-python"))
            return bool(version) and f"{version}.99" in wanted
        return bool(version)


def for_tests(names: Iterable[str]) -> list[str]:
    """Return the extras, groups or files that are named for tests. "tests" wins over "tests-slow"."""
    named = [name for name in dict.fromkeys(names) if _FOR_TESTS.search(name)]
    return [name for name in named if _FOR_TESTS.fullmatch(name)] or named


def for_development(names: Iterable[str]) -> list[str]:
    """Return those that are named for tests, or for development at large."""
    return [name for name in dict.fromkeys(names) if _FOR_TESTS.search(name) or _FOR_DEVELOPMENT.search(name)]


def options(flag: str, values: Iterable[str]) -> str:
    return "".join(f" {flag} {shlex.quote(value)}" for value in values)


@cache
def _version(python: str, pinned: str) -> str:
    """Return one such as 3.11, or nothing if it does not run.

    It is not asked in the repository, where a version manager would run what the project's files name.
    """
    printed: list[str] = []
    env = os.environ | dict.fromkeys(_VERSION_VARIABLES if pinned else (), pinned)
    process.run(
        [python, "-I", "-V"], cwd=Path(os.sep), env=env, redact=Redactor(), timeout=20, stdout=printed
    )
    match = re.match(r"Python (\d+\.\d+)", "".join(printed))
    return match[1] if match else pinned and _version(python, "")
