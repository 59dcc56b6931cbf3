"""The files, targets and programs that a gate's commands lead to. Nothing is run."""

import fnmatch
import os
import posixpath
import re

from dispatcher.domain.evidence import Criterion
from dispatcher.domain.workdir import without_folder
from dispatcher.repository.mirror import Mirror
from dispatcher.verifier.gate_settings import MAKE_RULE, settings_in
from dispatcher.verifier.shell_words import Invocation, invocations

_RUNNER_FILES = {
    "make": ("[Mm]akefile", "GNUmakefile", "*.mk"),
    "just": ("[Jj]ustfile",),
    "rake": ("Rakefile",),
    "task": ("Taskfile.y*ml",),
}
_NODE_RUNNERS = "npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p"
# A gate also names the code that it checks. Names tell the two apart where the commands do not.
CHECKING_NAME = re.compile(
    r"(?<![a-z])(check|test|lint|verify|validate|ci|gate|assert|expect|expected|golden|spec)s?(?![a-z])", re.I
)
SOURCE_FOLDERS = "src/", "lib/", "app/"
_SCRIPT_FOLDERS = "scripts/", "script/", "tools/", "hack/"
_SHELL_SCRIPT = re.compile(r"\A(#!.*\b(ba|da|z|k)?sh\b|(?!#!))")
_MOST_SCRIPTS = 50


def read_gate(mirror: Mirror, base: str, criterion: Criterion) -> "Gate":
    gate = Gate(mirror, base, criterion.workdir)
    for command in filter(None, (criterion.setup, *criterion.gates)):
        gate.read(command, criterion.workdir, is_script=False)
    return gate


class Gate:
    """What a gate's commands lead to, through the base's shell scripts, Makefile and package.json."""

    def __init__(self, mirror: Mirror, base: str, workdir: str) -> None:
        self.workdir = workdir
        self.scripts: set[str] = set()  # it runs these paths or patterns
        self.modules: set[str] = set()  # `python -m` looks for these first
        self.runner_files: set[str] = set()
        self.followed: set[tuple[str, str]] = set()  # files, each with a target or a script in it
        self.scripts_named: set[str] = set()  # patterns for the scripts of a package.json, there or not
        self.words: set[str] = set()  # of all its commands
        self._named: set[str] = set()  # paths and patterns whose names say that they are checks
        self._mirror = mirror
        self._base = base

    def loops_over(self, path: str) -> bool:
        return any(fnmatch.fnmatchcase(path, pattern) for pattern in self.scripts)

    def names(self, path: str) -> bool:
        return any(fnmatch.fnmatchcase(path, word) or path.startswith(f"{word}/") for word in self._named)

    def text(self, path: str, commit: str | None = None) -> str:
        return os.fsdecode(self._mirror.blob(commit or self._base, path)).removeprefix("\ufeff")

    def read(self, commands: str, folder: str, *, is_script: bool) -> None:
        """Record the files that these commands lead to. `folder` is where they start.

        `is_script` says that they come from a script, whose commands may be running the code under test.
        """
        start = folder
        for call in invocations(commands):
            if call.program == "cd" and call.operands:
                folder = _joined(folder, call.operands[0])
            self.words.update(call.words)
            places = {start, folder, self.workdir, ""}
            named = {_joined(f, word) for f in places for word in call.words if CHECKING_NAME.search(word)}
            self._named |= named - places  # a word that ends in a variable leaves only the folder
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
                    if _is_a_check(without_folder(self.workdir, path), call, is_script=is_script):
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
        rules = MAKE_RULE.findall(text)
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
        settings = settings_in(path, self.text(path))
        for name in (f"scripts.{prefix}{word}" for word in call.operands for prefix in ("pre", "", "post")):
            self.scripts_named.add(name)
            for script in fnmatch.filter(settings, name):
                if self._follow(path, script):
                    self.read(str(settings[script]), folder, is_script=True)

    def _follow(self, path: str, part: str) -> bool:
        """Mark a file, or a target in it, as visited. Return whether it is new and within the limit."""
        is_new = (path, part) not in self.followed and len(self.followed) < _MOST_SCRIPTS
        self.followed.add((path, part))
        return is_new


def _is_a_check(path: str, call: Invocation, *, is_script: bool) -> bool:
    """Return whether a script that is run does the checking, and is not itself the code under test."""
    if CHECKING_NAME.search(path) or path.startswith(_SCRIPT_FOLDERS):
        return True
    if call.is_captured:
        return False
    return not (is_script and (call.is_examined or path.startswith(SOURCE_FOLDERS)))


def _joined(folder: str, path: str) -> str:
    """Join a path to a folder. Only the part after any variable or `$(...)` is used: those are unknown."""
    known = re.sub(r"^.*\$[^/]*/?", "", path)
    return posixpath.normpath(posixpath.join(folder, known)).removesuffix(".")
