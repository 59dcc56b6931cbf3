"""The tests and checks that a project declares to make, just, mise, Poe, tox, nox or pre-commit."""

import re
from collections.abc import Collection, Iterator

from dispatcher.scaffold.project_files import ProjectFiles

_TESTS = "test", "tests", "check"
_CHECKS = "lint", "typecheck"
_SCRIPTS = (
    "test.sh",
    "run-tests.sh",
    "run_tests.sh",
    "runtests.sh",
    "script/test",
    "scripts/test",
    "scripts/test.sh",
)


def declared_tests(files: ProjectFiles) -> Iterator[str]:
    for runner, tasks in _tasks(files):
        yield from [f"{runner} {name}" for name in _TESTS if name in tasks][:1]
    for name in filter(files.has, _SCRIPTS):
        yield f"./{name}" if files.text(name).startswith("#!") and files.is_executable(name) else f"sh {name}"


def declared_checks(files: ProjectFiles) -> Iterator[str]:
    return (f"{runner} {name}" for runner, tasks in _tasks(files) for name in _CHECKS if name in tasks)


def has_tox(files: ProjectFiles) -> bool:
    is_in_pyproject = "tox" in files.toml("pyproject.toml").table("tool")
    return is_in_pyproject or files.has("tox.toml") or "[testenv" in files.text("tox.ini")


def nox_session(files: ProjectFiles) -> str | None:
    """Return the name of the session that runs the tests."""
    match = re.search(r"(?m)^def (tests?|unit)\(", files.text("noxfile.py"))
    return match[1] if match else None


def _tasks(files: ProjectFiles) -> Iterator[tuple[str, Collection[str]]]:
    makefile = "".join(map(files.text, ("GNUmakefile", "makefile", "Makefile")))
    yield "make", re.findall(r"(?m)^([\w-]+)\s*:(?!=)", makefile)
    justfile = "".join(map(files.text, ("justfile", "Justfile", ".justfile")))
    yield "just", re.findall(r"(?m)^@?([\w-]+)(?: [^:\n]*)?:(?!=)", justfile)
    yield (
        "mise run",
        [task for name in ("mise.toml", ".mise.toml") for task in files.toml(name).table("tasks")],
    )
    yield "poe", files.toml("pyproject.toml").table("tool", "poe", "tasks")
