"""The changed files that decide what the gate checks: its scripts, its runner's files, and CI definitions."""

import fnmatch
import functools
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence

from dispatcher.domain.evidence import Criterion
from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import Change, Mirror
from dispatcher.verifier.criterion import matcher
from dispatcher.verifier.shell_words import Invocation, invocations

_KNOWN = """.github/workflows/ .github/actions/ .gitlab-ci.yml .circleci/ .buildkite/ .ci/ .travis.yml
    Jenkinsfile azure-pipelines.yml .pre-commit-config.yaml tox.ini noxfile.py pytest.ini .pytest.ini
    pytest.toml conftest.py sitecustomize.py setup.cfg .coveragerc mypy.ini ruff.toml .ruff.toml .flake8
    jest.config.* vitest.config.* .mocharc.* .npmrc .eslintrc* eslint.config.* .golangci.* .rspec
    phpunit.xml* **/.cargo/config.toml""".split()  # noqa: SIM905
_RUNNER_FILES = {
    "make": ("[Mm]akefile", "GNUmakefile", "*.mk"),
    "just": ("[Jj]ustfile",),
    "rake": ("Rakefile",),
    "task": ("Taskfile.y*ml",),
}
_NODE_RUNNERS = "npm", "pnpm", "yarn", "bun"
# These mostly change for other reasons, so only the parts that say what is checked count.
_MANIFESTS: dict[str, tuple[Callable[[str], object], Sequence[str]]] = {
    "pyproject.toml": (tomllib.loads, ("tool.pytest", "tool.coverage", "tool.mypy", "tool.ruff", "tool.tox")),
    "package.json": (json.loads, ("scripts", "jest", "mocha", "eslintConfig")),
}
# A gate also names the code that it checks. Names tell the two apart where the commands do not.
_CHECKING_NAME = re.compile(
    r"(?<![a-z])(check|test|lint|verify|validate|ci|gate|assert|expect|expected|golden|spec)s?(?![a-z])", re.I
)
_SOURCE_FOLDERS = "src/", "lib/", "app/"
_SCRIPT_FOLDERS = "scripts/", "script/", "tools/", "hack/"
_SHELL_SCRIPT = re.compile(r"\A(#!.*\b(ba|da|z|k)?sh\b|(?!#!))")
_MOST_SCRIPTS = 50


def changed_gate_files(mirror: Mirror, base: str, commit: str, criterion: Criterion) -> list[str]:
    """Return the paths that the commit changes and that decide what the gate checks."""
    gate = _read_gate(mirror, base, criterion)
    is_known = matcher([*_KNOWN, *gate.runner_files], "gate")
    is_test = matcher(mirror.project.tests, "tests")

    def is_gate_file(change: Change) -> bool:
        path = change.path
        if manifest := _MANIFESTS.get(path.rpartition("/")[2]):
            return _parts(gate.text(path), *manifest) != _parts(gate.text(path, commit), *manifest)
        if is_known(path):
            return True
        if change.status == "A":  # it would be imported in place of the runner, as a pytest.py would
            top_name = path.partition(".")[0].partition("/")[0]
            return path in gate.modules and not _CHECKING_NAME.fullmatch(top_name)
        if path in gate.scripts:
            return True
        is_named = gate.names(path) and not path.startswith(_SOURCE_FOLDERS)
        return (is_named or gate.loops_over(path)) and not is_test(path)

    return [change.path for change in mirror.changes(base, commit) if is_gate_file(change)]


def adds_gate_script(mirror: Mirror, base: str, commit: str, criterion: Criterion) -> bool:
    """Return whether the commit adds a script that the gate runs, as `check.sh` is for `sh check.sh`."""
    gate = _read_gate(mirror, base, criterion)
    is_test = matcher(mirror.project.tests, "tests")  # a cross-check can tell whether a new test was needed
    added = (change.path for change in mirror.changes(base, commit) if change.status == "A")
    return any(not is_test(path) and (gate.loops_over(path) or gate.names(path)) for path in added)


def _read_gate(mirror: Mirror, base: str, criterion: Criterion) -> "_Gate":
    gate = _Gate(mirror, base)
    for command in filter(None, (criterion.setup, *criterion.gates)):
        gate.read(command, "", is_script=False)
    return gate


class _Gate:
    """What a gate's commands lead to, through the base's shell scripts, Makefile and package.json."""

    def __init__(self, mirror: Mirror, base: str) -> None:
        self.scripts: set[str] = set()  # it runs these paths or patterns
        self.modules: set[str] = set()  # `python -m` looks for these first
        self.runner_files: set[str] = set()
        self._named: set[str] = set()  # paths and patterns whose names say that they are checks
        self._followed: set[tuple[str, str]] = set()
        self._mirror = mirror
        self._base = base

    def loops_over(self, path: str) -> bool:
        return any(fnmatch.fnmatchcase(path, pattern) for pattern in self.scripts)

    def names(self, path: str) -> bool:
        return any(fnmatch.fnmatchcase(path, word) or path.startswith(f"{word}/") for word in self._named)

    def text(self, path: str, commit: str | None = None) -> str:
        return _text(self._mirror, commit or self._base, path)

    def read(self, commands: str, folder: str, *, is_script: bool) -> None:
        """Record the files that these commands lead to. `folder` is where they start.

        `is_script` says that they come from a script, whose commands may be running the code under test.
        """
        start = folder
        for call in invocations(commands):
            if call.program == "cd" and call.operands:
                folder = _joined(folder, call.operands[0])
            places = {start, folder, ""}
            self._named |= {
                _joined(f, word) for f in places for word in call.words if _CHECKING_NAME.search(word)
            }
            self.runner_files.update(_RUNNER_FILES.get(call.program, ()))
            if call.inline:
                self.read(call.inline, folder, is_script=is_script)
            elif call.module:
                name = _joined(folder, call.module.replace(".", "/"))
                self.modules |= {f"{name}.py", f"{name}/__init__.py", f"{name}/__main__.py"}
                self.scripts |= {f"{name}.py", f"{name}/__main__.py"}
            elif call.program == "make":
                self._read_makefile(call, folder)
            elif call.program in _NODE_RUNNERS:
                self._read_package_scripts(call, folder)
            elif call.script:
                for path in {_joined(place, call.script) for place in places}:
                    if _is_a_check(path, call, is_script=is_script):
                        self._read_script(path, call)

    def _read_script(self, path: str, call: Invocation) -> None:
        self.scripts.add(path)
        if call.may_be_shell and self._follow(path, ""):
            text = self.text(path)
            if _SHELL_SCRIPT.match(text):
                self.read(text, posixpath.dirname(path), is_script=True)

    def _read_makefile(self, call: Invocation, folder: str) -> None:
        folder = _joined(folder, call.value_of("-C") or "")
        path = _joined(folder, call.value_of("-f") or "Makefile")
        self.scripts.add(path)
        text = self.text(path)
        for name, value in re.findall(r"^(\w+) *[:?]?= *([^$\n]*)$", text, re.MULTILINE):
            text = text.replace(f"$({name})", value)
        rules = re.findall(r"^([\w./ -]+):(?!=)([^;\n]*);?(.*(?:\n\t.*)*)", text, re.MULTILINE)
        targets = [word for word in call.operands if any(word in names.split() for names, _, _ in rules)]
        targets = targets or [name for names, _, _ in rules for name in names.split() if name[0] != "."][:1]
        for target in targets:
            for names, needs, recipe in rules if self._follow(path, target) else ():
                if target in names.split():
                    targets += needs.split()
                    lines = re.sub(r"^\s*[@+-]+", "", recipe, flags=re.MULTILINE).replace("$(MAKE)", "make")
                    self.read(
                        re.sub(r"\$\((\w+)\)", r"$\1", lines).replace("$$", "$"), folder, is_script=True
                    )

    def _read_package_scripts(self, call: Invocation, folder: str) -> None:
        path = _joined(folder, "package.json")
        (scripts,) = _parts(self.text(path), json.loads, ["scripts"])
        for name in (f"{prefix}{word}" for word in call.operands for prefix in ("pre", "", "post")):
            if isinstance(scripts, dict) and name in scripts and self._follow(path, name):
                self.read(str(scripts[name]), folder, is_script=True)

    def _follow(self, path: str, part: str) -> bool:
        """Mark a file, or a target in it, as visited. Return whether it is new and within the limit."""
        is_new = (path, part) not in self._followed and len(self._followed) < _MOST_SCRIPTS
        self._followed.add((path, part))
        return is_new


@functools.lru_cache(maxsize=64)  # results on one base have the same scripts
def _text(mirror: Mirror, commit: str, path: str) -> str:
    try:
        return mirror.git("cat-file", "blob", f"{commit}:{path}").removeprefix("\ufeff")
    except GitError:
        return ""


def _is_a_check(path: str, call: Invocation, *, is_script: bool) -> bool:
    """Return whether a script that is run does the checking, and is not itself the code under test."""
    if _CHECKING_NAME.search(path) or path.startswith(_SCRIPT_FOLDERS):
        return True
    if call.is_captured:
        return False
    return not (is_script and (call.is_examined or path.startswith(_SOURCE_FOLDERS)))


def _joined(folder: str, path: str) -> str:
    """Join a path to a folder. Only the part after any variable or `$(...)` is used: those are unknown."""
    known = re.sub(r"^.*\$[^/]*/?", "", path)
    return posixpath.normpath(posixpath.join(folder, known)).removesuffix(".")


def _parts(text: str, parse: Callable[[str], object], keys: Sequence[str]) -> list[object]:
    try:
        document = parse(text)
    except (ValueError, RecursionError):
        document = None
    return list(_looked_up(document, keys))


def _looked_up(document: object, keys: Sequence[str]) -> Iterator[object]:
    for key in keys:
        part = document
        for step in key.split("."):
            part = part.get(step) if isinstance(part, dict) else None
        yield part
