"""Splitting a script of CI into commands that can each be run by itself."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from dispatcher.scaffold.ci.contract import Script
from dispatcher.system.shell import whole_commands

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_COMMENT = re.compile(rf"({_QUOTED})|(?<!\S)#.*")
_SEPARATOR = re.compile(rf"{_QUOTED}|\([^()]*\)|(&&|;)")
_COMPOUND = re.compile(r"(?m)^\s*(if|for|while|until|case|function|test|\w+\(\)|\[\[?|\{)(\s|$)|<<|^\s*\(")
_COPY_OF_OUTPUT = re.compile(r"( 2>&1)? *\|&? *tee [^|]*$")
_ASSIGNMENT = re.compile(r"(?:export +)?([A-Za-z_]\w*)=('[^']*'|\"[^\"]*\"|\S*)$")
# What a command prints or caches is no part of its verdict, and a version only tells CI's cells apart.
_NEEDLESS_VARIABLE = re.compile(
    r"^(PIP|UV|GITHUB|RUNNER|COVERAGE|HUSKY)|COLOR|CACHE|PROGRESS|OUTPUT|^(OS|CONTEXT|TERM|(GO)?PATH)$"
)
_VERSION = re.compile(r"\d+\.\d+(\.\d+)?([-+a-z].*)?")


@dataclass(frozen=True)
class Command:
    text: str
    folder: str  # from the repository's top
    assignments: str = ""  # to go before it
    is_compound: bool = False  # a loop, a condition or the like


def commands_of(script: Script) -> Iterator[Command]:
    """Yield each command, with the folder and the variables that those before it have left."""
    folders, env = [_joined("", script.folder)], dict(script.env)
    if script.why_left_out:
        yield Command(script.text.strip(), folders[0])
        return
    for text, is_compound in _split(script.text):
        text = re.sub(r"\$\{?(\w+)\}?", lambda name: env.get(name[1], name[0]), text)
        program, _, argument = text.partition(" ")
        if is_compound:
            yield Command(text, folders[-1], is_compound=True)
        elif program == "popd" or text == "cd -":
            folders = folders[:-1] or folders
        elif program in ("cd", "pushd"):
            folders.append(_joined(folders[-1], argument.strip("'\" ")))
        elif assignment := _ASSIGNMENT.match(text):
            env[assignment[1]] = assignment[2].strip("'\"")
        else:
            text = re.sub(r"^mkdir (?!-)", "mkdir -p ", _COPY_OF_OUTPUT.sub("", text))
            yield Command(text, folders[-1], _assignments(env))


def _split(script: str) -> Iterator[tuple[str, bool]]:
    lines = _COMMENT.sub(r"\1", re.sub(r"[ \t]*\\\n\s*", " ", script)).strip().split("\n")
    is_plain = not _COMPOUND.search(script) and all(map(_has_closed_quotes, lines))  # which saves a shell
    for command in (each.strip() for each in (lines if is_plain else whole_commands(lines))):
        if "\n" in command or _COMPOUND.search(command) or not _has_closed_quotes(command):
            yield command, True
        elif "||" in command:
            yield command, False
        else:
            parts = _SEPARATOR.sub(lambda match: "\n" if match[1] else match[0], command).split("\n")
            yield from ((part.strip(), False) for part in parts if part.strip())


def _has_closed_quotes(line: str) -> bool:
    return not re.search("['\"]", re.sub(_QUOTED, "", line))


def _assignments(env: dict[str, str]) -> str:
    names = (name for name in env if name.isidentifier() and not _NEEDLESS_VARIABLE.search(name))
    kept = {name: env[name] for name in names if not _VERSION.fullmatch(env[name])}
    return "".join(f"{name}={_quoted(value)} " for name, value in kept.items())


def _quoted(value: str) -> str:
    return f'"{value}"' if "$" in value and '"' not in value else shlex.quote(value)


def _joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join("/", folder, path)).lstrip("/")
