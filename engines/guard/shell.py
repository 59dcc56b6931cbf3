"""The programs that a script would start, behind wrappers such as `sudo`, `sh -c` and `ssh`."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from dispatcher_shell import SimpleCommand, simple_commands

_KEYWORDS = frozenset("if then else elif while until do ! { }".split())  # noqa: SIM905
# Each runs the rest of its words. With it, the letters of its options that take a value.
_WRAPPERS = {
    **dict.fromkeys(
        ("command", "exec", "nohup", "setsid", "time", "npx", "pnpm", "yarn", "uvx", "stdbuf", "busybox"), ""
    ),
    "sudo": "ug",
    "doas": "u",
    "env": "uC",
    "nice": "n",
    "timeout": "sk",
    "xargs": "InPdL",
    "watch": "n",
}
_RUNNERS = "uv", "poetry", "pipx", "bundle"
_SHELLS = "sh", "bash", "zsh", "dash", "ksh"
_DEEPEST = 5
CD_BACK = ["cd", "-"]  # also stands for the end of a subshell


def commands(script: str, depth: int = 0) -> Iterator[SimpleCommand]:
    """Yield each command of a script, including those in substitutions, `sh -c`, `ssh` and the like.

    Its first word is the program's name, without its folder.
    """
    if depth > _DEEPEST:
        return
    for command in simple_commands(script):
        if words := _unwrapped(command.words):
            yield replace(command, words=words)
            if inner := _inner_script(words, command.stdin):
                yield from commands(f"({inner}\n)", depth + 1)
        if command.ends_with == ")":
            yield SimpleCommand(CD_BACK)


def _unwrapped(words: list[str]) -> list[str]:
    while words:
        name = words[0].rpartition("/")[2]
        if name in _WRAPPERS:
            words = _after_options(words[1:], _WRAPPERS[name])
            if name == "timeout":
                words = words[1:]  # its duration
        elif name in _RUNNERS and words[1:2] in (["run"], ["exec"]):
            words = _after_options(words[2:], "")
        elif words[0] in _KEYWORDS or re.match(r"\w+=", words[0]):
            words = words[1:]
        else:
            return [name, *words[1:]]
    return []


def _after_options(words: list[str], with_value: str) -> list[str]:
    while words and words[0].startswith("-"):
        takes_value = words[0] == "--user" or (len(words[0]) == 2 and words[0][1] in with_value)
        words = words[2:] if takes_value else words[1:]
    return words


def _inner_script(words: list[str], stdin: str) -> str:
    name, *arguments = words
    if name == "eval":
        return " ".join(arguments)
    if name == "ssh":
        return "cd ~; " + (" ".join(_after_options(arguments, "ipoFlJ")[1:]) or stdin)
    if name in ("docker", "podman", "docker-compose", "kubectl") and "exec" in arguments:
        rest = arguments[arguments.index("exec") + 1 :]
        return shlex.join(rest[rest.index("--") + 1 :] if "--" in rest else _after_options(rest, "euw")[1:])
    if name not in _SHELLS:
        return ""
    flag = next((n for n, word in enumerate(arguments) if re.fullmatch(r"-\w*c\w*", word)), None)
    return stdin if flag is None else "".join(arguments[flag + 1 : flag + 2])
