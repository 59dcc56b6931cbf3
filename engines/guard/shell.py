"""The simple commands in a shell script, as far as its text shows them. Nothing is run or expanded."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
      | <<-?[ \t]*(?P<heredoc>['"\\]?\w+['"]?)
      | (?P<here><<<)
      | (?P<redirect>[\d&]?(?:>>|>&|[<>]))
      | (?P<pipe>\|(?!\|))
      | (?P<end>\|\||[;&\n()`])
      | \\\n
      | (?P<word>(?:'[^']*+'|"(?:\\.|[^"\\])*+"|\\[^\n]|[^\s;&|()`<>'"\\])++)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)""", re.DOTALL)
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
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


@dataclass(frozen=True)
class Command:
    words: Sequence[str]  # the first is the program's name, without its folder
    stdin: str  # the text of a here-document, or of the commands that are piped into it


def commands(script: str, depth: int = 0) -> Iterator[Command]:
    """Yield each command of a script, including those in substitutions, `sh -c`, `ssh` and the like."""
    if depth > _DEEPEST:
        return
    for raw, stdin in _split(script):
        for word in raw:
            for match in _SUBSTITUTION.finditer(_QUOTED.sub(lambda quoted: quoted[2] or "", word)):
                yield from commands(match[1] or match[2] or "", depth + 1)
        if words := _unwrapped([_unquoted(word) for word in raw]):
            yield Command(words, stdin)
            if inner := _inner_script(words, stdin):
                yield from commands(f"({inner}\n)", depth + 1)


def _split(script: str) -> Iterator[tuple[list[str], str]]:
    """Yield each command's words as they are written, and its input."""
    line: list[tuple[list[str], bool]] = [([], False)]  # with whether the one before is piped into it
    delimiters: dict[int, str] = {}
    position = 0
    is_target = False  # the next word is the file of a redirection
    script = f"{script}\n"
    while token := _TOKEN.search(script, position):
        position = token.end()
        kind = token.lastgroup
        if kind == "word" and not is_target:
            line[-1][0].append(token[0])
        elif kind == "heredoc":
            delimiters[len(line) - 1] = token["heredoc"].strip("'\"\\")
        elif kind in ("pipe", "end"):
            if token[0] == ")":
                line.append((CD_BACK.copy(), False))
            line.append(([], kind == "pipe"))
        is_target = kind == "redirect"
        if token[0] != "\n":
            continue
        piped = ""
        for number, (words, is_piped) in enumerate(line):
            stdin = piped if is_piped else ""
            if number in delimiters:
                end = re.compile(rf"^\s*{delimiters[number]}$|\Z", re.MULTILINE).search(script, position)
                assert end
                stdin = script[position : end.start()]
                position = end.end()
            yield words, stdin
            piped = f"{stdin}\n{' '.join(map(_unquoted, words[1:]))}"
        line = [([], False)]
        delimiters = {}


def _unquoted(word: str) -> str:
    return _QUOTED.sub(
        lambda quoted: quoted[1] or quoted[3] or re.sub(r'\\(["\\$`])', r"\1", quoted[2] or ""), word
    )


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
