"""Gates of several lines, made to fail when any of their lines does."""

import functools
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from dispatcher.system import process
from dispatcher.system.redact import Redactor

_COMMENTS = r"(?:\s*\#.*\n)*\s*"
_READS_STATUS = re.compile(rf"{_COMMENTS}[^;&|\n]*\$\{{?\?")  # before anything else can have set it
# A test and then an action, as in `[ -f .env ] && . ./.env`, or a silenced command and then a note of its
# success in a file. Each is an `if`, and checks nothing.
_CONDITIONAL = re.compile(
    rf"""{_COMMENTS}(?:
        (?:\[|test|command\ -v)\ [^&\n]*&&\ *
        (?:(?:\.|source|export|unset|cd|cp|mv|ln|rm|mkdir|exit)\ |\w+=\S*$)
        | .*>/dev/null\ 2>&1\ &&\ echo\ .*>>
    )[^&|;]*\Z""",
    re.VERBOSE,
)


@functools.lru_cache(maxsize=64)
def stopping_at_first_failure(gate: str) -> str:
    """Return a script that runs the gate, and fails as soon as one of its commands does.

    `set -e` alone passes over `! grep TODO src` and `test -f a && test -f b`, so each command is given to
    `eval`, whose own failure does count. A command may fail if the next one reads its `$?`, if it is
    only a condition, or after `set +e`. A gate of one line is left as it is.
    """
    lines = gate.replace("\r\n", "\n").strip().split("\n")
    if len(lines) == 1:
        return gate
    commands = list(whole_commands(lines))
    script = ["set -e"]
    for command, following in zip(commands, [*commands[1:], ""], strict=True):
        may_fail = " && :" if _READS_STATUS.match(following) or _CONDITIONAL.match(command) else ""
        script.append(f"eval {shlex.quote(command)}{may_fail}")
    return "\n".join(script)


def combine_gates(gates: Iterable[str | None]) -> str | None:
    """Return one gate that passes if each of these would by itself."""
    unique = list(dict.fromkeys(filter(None, gates)))
    if len(unique) <= 1:
        return next(iter(unique), None)
    return "\n".join(f"(set +e\n{stopping_at_first_failure(gate)}\n)" for gate in unique)


def whole_commands(lines: list[str]) -> Iterator[str]:
    """Group lines into whole commands. A loop, a here-document or a continued line spans several."""
    pending = ""
    for line in lines:
        pending += f"{line}\n"
        if _is_complete(pending):
            yield pending
            pending = ""
    if not all(re.match(r"\s*(#|$)", line) for line in pending.split("\n")):
        yield pending


def _is_complete(text: str) -> bool:
    """Return whether the text is complete commands, by having the shell parse it without running it.

    The text is put in braces. An unfinished command would swallow the closing one.
    """
    env = {"PATH": os.defpath}
    parsed = process.run(["sh", "-n"], cwd=Path(os.sep), env=env, redact=Redactor(), stdin=f"{{\n{text}}}\n")
    return parsed.code == 0
