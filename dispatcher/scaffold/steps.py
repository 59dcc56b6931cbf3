"""Splitting a job of CI into commands, and telling what each is for.

The words of a command only decide what is worth a try. The trial decides what goes into the gate.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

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


_HAS_LOGIC = re.compile(r"^\s*(if|for|while|until|case|function|\w+\(\))(\s|$)|<<|^\s*[({]", re.MULTILINE)
_ASSIGNMENTS = re.compile(r"""(\w+=('[^']*'|"[^"]*"|\S*)\s+)*""")
# These only print, or give CI's machine a tool that this one has to have already.
_NEEDLESS = re.compile(
    r"""(echo|printf|ls|cat|pwd|env|which|set|source|\.|true|exit|uname|git)(\s|$)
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
_CHECK = _words(
    r"""\w*lint(s|ing|ers?)? fmt format(ting)? style types? typ(ing|echeck) check(s)? tsc tsd mypy
    pyright ty ruff flake8 black isort prettier biome xo clippy vet staticcheck pre-commit prek
    codespell spotless\w* knip"""
)
_TEST = _words(r"test(s|ing)? spec unit integration tox nox coverage cov verify ci")
_INSTALL = _words("install setup deps dependencies bootstrap requirements init")
# These name what is installed for a command, and not what it does.
_OPTIONS = re.compile(r"(?<!\S)(--(with|from|group|only-group|extra|python)[ =]|-)\S+")
# What a command prints, caches or logs in with is no part of its verdict.
_NEEDLESS_VARIABLE = re.compile(
    r"^(PIP|UV|GITHUB|RUNNER|COVERAGE|HUSKY)|COLOR|CACHE|TERM|PROGRESS|OUTPUT|TOKEN|SECRET|PATH$|^(OS|CI|CONTEXT)$"
)


def steps_of(job: Job, files: ProjectFiles) -> list[Step]:
    """Return the commands of a job that bear on the folder's project, as they would be run here."""
    commands = [(script, *each) for script in job.scripts for each in _commands(script)]
    steps = []
    for script, folder, command, variables in commands:
        together = "\n".join(text for _, place, text, _ in commands if place == folder)
        toolchain = toolchain_for(replace(files, workdir=folder), together)
        bare = _ASSIGNMENTS.sub("", command, count=1)
        if _NEEDLESS.match(bare) and "\n" not in command:
            continue
        purpose = _purpose(bare, script.name)
        if purpose is not Purpose.INSTALL:
            command = variables + command
        adapted = toolchain.adapted(command) if toolchain else command
        steps.append(Step(adapted, purpose, folder, toolchain, _why_left_out(bare, purpose, script)))
    return [step for step in steps if _concerns(step, files.workdir)]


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


def _commands(script: Script) -> Iterator[tuple[str, str, str]]:
    """Yield each command with its folder, and with the assignments to put before it."""
    folder, env = _joined("", script.folder), dict(script.env)
    text = re.sub(r"[ \t]*\\\n\s*", " ", script.text.strip())
    lines = [line.strip() for line in text.split("\n") if line.strip() and not line.strip().startswith("#")]
    if script.why_left_out or _HAS_LOGIC.search(text) or not all(map(_is_whole, lines)):
        yield folder, "\n".join(lines), ""
        return
    for command in (part for line in lines for part in _chained(line)):
        command = re.sub(r"\$\{?(\w+)\}?", lambda name: env.get(name[1], name[0]), command)
        words = shlex.split(command, comments=True)
        if words[:1] == ["cd"]:
            folder = _joined(folder, words[-1])
        elif words[:1] == ["export"] or all("=" in word for word in words):
            env.update(word.partition("=")[::2] for word in words if "=" in word and "$" not in word)
        else:
            plain = re.sub(r"""\s+#[^"']*$""", "", command)
            yield folder, re.sub(r"^mkdir (?!-)", "mkdir -p ", plain), _assignments(env)


def _assignments(env: dict[str, str]) -> str:
    """A variable that holds a version only tells CI's cells apart."""
    kept = (name for name in env if name.isidentifier() and not _NEEDLESS_VARIABLE.search(name))
    return "".join(
        f"{name}={shlex.quote(env[name])} " for name in kept if not re.match(r"\d+\.\d", env[name])
    )


def _joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join("/", folder, path)).lstrip("/")


def _chained(line: str) -> Sequence[str]:
    parts = [part.strip() for part in line.split("&&")]
    return parts if "||" not in line and all(map(_is_whole, parts)) else [line]


def _is_whole(command: str) -> bool:
    try:
        return bool(shlex.split(command, comments=True)) and command.count("(") == command.count(")")
    except ValueError:
        return False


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


def _why_left_out(command: str, purpose: Purpose, script: Script) -> str | None:
    if script.why_left_out:
        return script.why_left_out
    if _CHANGES_THE_MACHINE.match(command):
        return "It sets up CI's machine."
    if re.match(r"(rm|sed|mv|patch) ", command):
        return "It changes the checkout."
    if "\n" in command:
        return "It is a script with logic of its own."
    if re.search(r"\$\{?(GITHUB|RUNNER|CI)_", command):
        return "It needs a value that only CI has."
    if (
        purpose is not Purpose.INSTALL
        and not _RUNNER.search(command)
        and _NO_CHECK.search(_OPTIONS.sub("", command))
    ):
        return NO_CHECK
    return None
