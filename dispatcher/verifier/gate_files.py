"""The changed files that decide what the gate checks: its scripts, its runner's files, and CI definitions."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence

from dispatcher.domain.evidence import Criterion
from dispatcher.domain.patterns import matcher
from dispatcher.domain.workdir import folders_down_to, without_folder
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import Change
from dispatcher.verifier.gate_reader import CHECKING_NAME, SOURCE_FOLDERS, Gate, read_gate
from dispatcher.verifier.gate_settings import MAKE_RULE, is_manifest, settings_in

CI_FILES = """.github/workflows/ .github/actions/ .gitlab-ci.yml .circleci/ .buildkite/ .ci/ .travis.yml
    Jenkinsfile azure-pipelines.yml""".split()  # noqa: SIM905
_SETTINGS_FILES = """.pre-commit-config.yaml tox.ini noxfile.py pytest.ini .pytest.ini pytest.toml conftest.py
    sitecustomize.py .coveragerc mypy.ini ruff.toml .ruff.toml .flake8 jest.config.* vitest.config.*
    .mocharc.* .npmrc .eslintrc* eslint.config.* .golangci.* .rspec phpunit.xml* **/.cargo/config.toml
    .mvn/maven.config""".split()  # noqa: SIM905
# A file or a key with one of these in its name has no effect on a gate that does not run that program.
_OPTIONAL_TOOL = re.compile(r"ruff|mypy|flake8|eslint|golangci|pre-commit|cov|tox|nox")
_PYTEST_FILES = "pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini"
_LAUNCHERS = {  # these run what their files say
    "tox": ("tox.ini", "pyproject.toml"),
    "nox": ("noxfile.py",),
    "just": ("justfile", "Justfile"),
    "pre-commit": (".pre-commit-config.yaml",),
}


def changed_gate_files(mirror: Mirror, base: str, commit: str, criterion: Criterion) -> list[str]:
    """Return the paths that the commit changes and that may decide what the gate checks."""
    return _changed(mirror, base, commit, read_gate(mirror, base, criterion))


def weakening_edits(mirror: Mirror, base: str, commit: str, criterion: Criterion) -> list[str]:
    """Return those of the `changed_gate_files` whose edits can make the gate or CI check less.

    Comments cannot, nor can a target or a script that the gate does not reach, nor the settings of a program
    that it does not run.
    """
    gate = read_gate(mirror, base, criterion)
    tools = _tools_run_by(gate)

    def effective(path: str, text: str) -> object:
        if is_manifest(path):
            return {k: v for k, v in settings_in(path, text).items() if _is_read(k, gate, tools)}
        if any(file == path and target for file, target in gate.followed):
            text = MAKE_RULE.sub(lambda rule: rule[0] if _is_reached(path, rule[1], gate) else "", text)
        lines = (line.rstrip() for line in text.split("\n"))
        return [line for line in lines if line and not re.match(r"\s*(#(?!!)|// )", line)]

    is_settings = matcher(_SETTINGS_FILES, "gate")
    return [
        path
        for path in _changed(mirror, base, commit, gate)
        if is_manifest(path) or not is_settings(path) or _tools_in(path.rpartition("/")[2]) <= tools
        if path in gate.modules
        or effective(path, gate.text(path)) != effective(path, gate.text(path, commit))
    ]


def adds_gate_script(mirror: Mirror, base: str, commit: str, criterion: Criterion) -> bool:
    """Return whether the commit adds a script that the gate runs, as `check.sh` is for `sh check.sh`."""
    gate = read_gate(mirror, base, criterion)
    is_test = matcher(mirror.project.tests, "tests")  # a cross-check can tell whether a new test was needed
    added = (change.path for change in mirror.changes(base, commit) if change.status == "A")
    return any(not is_test(path) and (gate.loops_over(path) or gate.names(path)) for path in added)


def _changed(mirror: Mirror, base: str, commit: str, gate: Gate) -> list[str]:
    is_known = matcher([*CI_FILES, *_SETTINGS_FILES, *gate.runner_files], "gate")
    is_test = matcher(mirror.project.tests, "tests")

    def is_gate_file(change: Change) -> bool:
        path = change.path
        own_path = without_folder(gate.workdir, path)
        if is_known(path):
            return True
        if is_manifest(path):
            return settings_in(path, gate.text(path)) != settings_in(path, gate.text(path, commit))
        if change.status == "A":  # it would be imported in place of the runner, as a pytest.py would
            top_name = own_path.partition(".")[0].partition("/")[0]
            return path in gate.modules and not CHECKING_NAME.fullmatch(top_name)
        if path in gate.scripts:
            return True
        is_named = gate.names(path) and not own_path.startswith(SOURCE_FOLDERS)
        return (is_named or gate.loops_over(path)) and not is_test(path)

    return [change.path for change in mirror.changes(base, commit) if is_gate_file(change)]


def _tools_run_by(gate: Gate) -> set[str]:
    """Return the optional tools that its commands name, or its scripts, or the files of a launcher."""

    def texts_of(names: Sequence[str]) -> str:
        folders = folders_down_to(gate.workdir)
        return " ".join(gate.text(posixpath.join(folder, name)) for folder in folders for name in names)

    text = " ".join(gate.words).lower()
    for launcher, names in _LAUNCHERS.items():
        if re.search(rf"\b{launcher}\b", text):
            text += texts_of(names)
    text += " ".join(re.findall(r"--cov\b", texts_of(_PYTEST_FILES)))
    text += " ".join(gate.text(path) for path in gate.scripts if not path.endswith("akefile"))
    return set(_OPTIONAL_TOOL.findall(text))


def _tools_in(name: str) -> set[str]:
    return set(_OPTIONAL_TOOL.findall(name.replace("testenv", "tox")))


def _is_read(key: str, gate: Gate, tools: set[str]) -> bool:
    if key.startswith("scripts."):
        return any(fnmatch.fnmatchcase(key, name) for name in gate.scripts_named)
    return _tools_in(key.removeprefix("tool.").partition(".")[0]) <= tools and not key.endswith(".markers")


def _is_reached(makefile: str, targets: str, gate: Gate) -> bool:
    """A special target, such as `.IGNORE`, applies to every other."""
    return any(
        (makefile, name) in gate.followed or (name[0] == "." and name != ".PHONY") for name in targets.split()
    )
