"""Telling what each command of a job in CI is for.

The words of a command only decide what is worth a try. The trial decides what goes into the gate.
"""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto

from dispatcher.scaffold.ci.commands import Command, commands_of
from dispatcher.scaffold.ci.contract import Job, Script
from dispatcher.scaffold.project_files import ProjectFiles
from dispatcher.scaffold.toolchains import TOOLCHAINS, toolchain_for
from dispatcher.scaffold.toolchains.contract import Toolchain

NO_CHECK = "It packages, publishes, documents or measures, and does not test the code."


class Purpose(Enum):
    INSTALL = auto()
    PREPARE = auto()  # it builds, or does something that has no known name
    CHECK = auto()  # as a linter does
    TEST = auto()


@dataclass(frozen=True)
class Step:
    command: str
    purpose: Purpose
    folder: str  # from the repository's top
    toolchain: Toolchain | None = None
    why_left_out: str | None = None


def _words(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])({'|'.join(text.split())})(?![a-z])", re.IGNORECASE)


_ASSIGNMENTS = re.compile(r"""(\w+=('[^']*'|"[^"]*"|\S*)\s+)*""")
# These only print, or give CI's machine a tool that this one has to have already.
_NEEDLESS = re.compile(
    r"""(echo|printf|ls|cat|pwd|env|which|set|source|\.|true|exit|uname|git\ (?!diff|grep)\S+)(\s|$)
    | corepack\ (enable|prepare|install) | rustup\  | mise\ (install|trust)
    | \S+\ (-VV?|--version|version|env|config|list|freeze|show|ls|cache|pip\ (list|freeze|tree)|python)(\s|$)
    | (node|npm|pnpm|yarn|mvn)\ -v$
    | python[\d.]*\ -m\ (site|venv|virtualenv|pip\ (list|freeze|config|cache))
    | (npm|pnpm|bun)\ (i|install|add)\ (.*\ )?(-f?g|--global)\b
    | (python[\d.]*\ -m\ )?pip[x3]?\ install\ (-\S+\ )*["']?(uv|poetry)([=<>~]\S*)?["']?$""",
    re.VERBOSE,
)
_CHANGES_THE_MACHINE = re.compile(r"(sudo|apt(-get)?|apk|dnf|yum|brew|choco|docker\S*|curl|wget)\s")
_RUNNER = re.compile(
    r"\b(py\.?test|unittest|jest|vitest|mocha|node --test|(cargo|go|bun) test|nextest)(\s|$)"
    r"|\b(mvnw? .*\b(package|verify|install)|gradlew? .*\b(build|check))(\s|$)"
)
_SKIPS_TESTS = re.compile(r"-DskipTests|-Dmaven\.test\.skip|-x test\b|--no-run\b")
_NO_CHECK = _words(
    r"""publish release deploy upload codecov coveralls sonar\w* gh docs? sphinx\S* mkdocs linkcheck
    bench\w* perf codspeed fuzz fix write twine sdist package pack changelog audit
    coverage\s(combine|html|xml|lcov) (-m|uv|poetry|hatch)\sbuild"""
)
_CHECKERS = """tsc tsd mypy pyright ty ruff flake8 pylint black isort eslint prettier biome xo clippy vet
    staticcheck pre-commit prek codespell knip"""
_CHECKER = re.compile(rf"(?<!\S)({'|'.join(_CHECKERS.split())}) ")
_CHECK = _words(
    rf"{_CHECKERS} \w*lint(s|ing|ers?)? fmt format(ting)? style typ(es?|ing|echeck) checks? spotless\w*"
)
_TEST = _words(r"test(s|ing)? spec unit integration tox nox coverage cov verify ci")
_INSTALL = _words("install setup deps dependencies bootstrap requirements init")
# These name what is installed for a command, and not what it does.
_OPTIONS = re.compile(r"(?<!\S)(--(with|from|group|only-group|extra|python)[ =]|-)\S+")
_HIDES_FAILURE = re.compile(r"\||&>|&$|--exit-zero")
_QUOTED = r"'[^']*'" r'|"[^"]*"'
_SHARD = re.compile(r" --(shard|partition|splits( \d+ --group)?)[ =]\S+")


def steps_of(job: Job, files: ProjectFiles) -> list[Step]:
    """Return the commands of a job that bear on the folder's project, as they would be run here."""
    commands = [(script, command) for script in job.scripts for command in commands_of(script)]
    texts: dict[str, str] = defaultdict(str)
    for _, command in commands:
        texts[command.folder] += f"{command.text}\n"
    toolchains = {folder: toolchain_for(files.at(folder), text) for folder, text in texts.items()}
    steps = (_step(command, script, toolchains[command.folder]) for script, command in commands)
    return [step for step in steps if step and _concerns(step, files.workdir)]


def _step(command: Command, script: Script, toolchain: Toolchain | None) -> Step | None:
    bare = _ASSIGNMENTS.sub("", command.text, count=1)
    if _NEEDLESS.match(bare):
        return None
    purpose = _purpose(bare, script.name)
    text = command.text if purpose is Purpose.INSTALL else command.assignments + _SHARD.sub("", command.text)
    why_left_out = (
        "It is a script with logic of its own." if command.is_compound else _why_left_out(bare, purpose)
    )
    adapted = toolchain.adapted(text) if toolchain else text
    return Step(adapted, purpose, command.folder, toolchain, script.why_left_out or why_left_out)


def is_for_checking(job: Job) -> bool:
    """Return False if the job's name, or else that of its file, says that it is for releases or the like."""
    for name in (job.name, posixpath.basename(job.file)):
        if _TEST.search(name) or _CHECK.search(name):
            return True
        if _NO_CHECK.search(name):
            return False
    return True


def _concerns(step: Step, workdir: str) -> bool:
    """A workspace installs at its top what all its members need."""
    is_above = f"{workdir}/".startswith(f"{step.folder}/".lstrip("/"))
    return f"{step.folder}/".startswith(f"{workdir}/".lstrip("/")) or (
        is_above and step.purpose is Purpose.INSTALL
    )


def _purpose(command: str, name: str) -> Purpose:
    if any(re.match(kind.installs, command) for kind in TOOLCHAINS):
        return Purpose.INSTALL
    if _SKIPS_TESTS.search(command):
        return Purpose.PREPARE
    if _RUNNER.search(command):
        return Purpose.TEST
    for text in (_OPTIONS.sub("", command), name):
        for purpose, words in ((Purpose.CHECK, _CHECK), (Purpose.TEST, _TEST), (Purpose.INSTALL, _INSTALL)):
            if words.search(text) and not re.match(r"(mkdir|cp|mv|rm|sed|chmod|touch|ln|tar) ", command):
                return purpose
    return Purpose.PREPARE


def _why_left_out(command: str, purpose: Purpose) -> str | None:
    if _CHANGES_THE_MACHINE.match(command):
        return "It sets up CI's machine."
    if re.match(r"(rm|sed|mv|patch) ", command):
        return "It changes the checkout."
    if re.search(r"\$\{?(GITHUB|RUNNER|CI)_", command):
        return "It needs a value that only CI has."
    if purpose is Purpose.INSTALL:
        return None
    if _HIDES_FAILURE.search(re.sub(_QUOTED, "", command)):
        return "Its exit code would not show a failure."
    words = _OPTIONS.sub("", command)
    is_known = _RUNNER.search(command) or _CHECKER.search(words)  # then the rest are paths, such as docs
    return NO_CHECK if _NO_CHECK.search(words) and not is_known else None
