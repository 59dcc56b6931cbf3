"""Detecting a project's `setup` and gate from the files that it tracks."""

import re
import shlex

from dispatcher.repository.local_repository import LocalRepository

# The first of these files that the repository tracks gives the setup and the gate.
_TOOLCHAINS = {
    "Cargo.toml": (None, "cargo test"),
    "go.mod": (None, "go test ./..."),
    "uv.lock": ("uv sync --frozen", "uv run --no-sync pytest -q"),
    "poetry.lock": ("poetry install", "poetry run pytest -q"),
    "gradlew": (None, "./gradlew test"),
    "pom.xml": (None, "mvn -q test"),
}
_NODE_LOCKS = {
    "pnpm-lock.yaml": ("pnpm install --frozen-lockfile", "pnpm test"),
    "yarn.lock": ("yarn install --frozen-lockfile", "yarn test"),
    "package-lock.json": ("npm ci", "npm test"),
    "package.json": ("npm install", "npm test"),
}
# The files that each tool installs from, beside the lock file that chose it.
_MANIFESTS = {"uv": "pyproject.toml", "poetry": "pyproject.toml"} | dict.fromkeys(
    ("pnpm", "yarn", "npm"), "package.json"
)


def detect_setup_inputs(setup: str | None) -> list[str]:
    """Return the lock file and the manifest of a setup command that `detect_commands` gave."""
    locks = [name for name, commands in (_TOOLCHAINS | _NODE_LOCKS).items() if commands[0] == setup]
    return list(dict.fromkeys([*locks, _MANIFESTS[setup.split()[0]]])) if setup else []


def detect_commands(repository: LocalRepository) -> tuple[str | None, str | None]:
    """Return the setup command and the gate. Either is None if the files do not show it."""
    files = repository.files()

    def read_tracked(name: str) -> str:
        path = repository.root / name
        if name in files and path.is_file():
            return path.read_text(encoding="utf-8-sig", errors="replace")
        return ""

    targets = re.findall(r"^(test|check)\s*:(?!=)", read_tracked("Makefile"), re.MULTILINE)
    toolchains = _TOOLCHAINS | (_NODE_LOCKS if re.search(r'"test"\s*:', read_tracked("package.json")) else {})
    setup, gate = next((commands for name, commands in toolchains.items() if name in files), (None, None))
    if targets:
        return setup, f"make {max(targets)}"
    tests = sorted(name for name in files if re.search(r"(^|/)(test[^/]*|[^/]*_test)\.py$", name))
    if gate or not tests:
        return setup, gate
    # Without this, the tests of a src layout would import an installed copy and not the checkout.
    python = "PYTHONPATH=src python3" if any(name.startswith("src/") for name in files) else "python3"
    if any("unittest" not in read_tracked(name) or "pytest" in read_tracked(name) for name in tests):
        return None, f"{python} -m pytest -q"
    top = tests[0].partition("/")[0]
    bare_folder = top != tests[0] and f"{top}/__init__.py" not in files
    if bare_folder:
        return None, f"{python} -m unittest discover -s {shlex.quote(top)}"
    return None, f"{python} -m unittest"
