"""The simple commands in a shell script, as far as its text shows them. Nothing is run or expanded.

The engines' guard and the verifier both read shell, and neither package may import the other's modules.

Any text is accepted, because a shell runs the lines above a syntax error. No parser on PyPI would do:

- tree-sitter-bash (0.21 to 0.25) silently takes the line after `a | b | c` for arguments if that line has
  `&&`, and it loses the second command of `cat <<E; rm x`.
- libdash refuses bash's own syntax, such as `<<<` and arrays.
- rable and brush-parser-py need Python 3.12, and bashlex is under the GPL.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
      | <<(?=[\w $+*-]+\)\))  # a shift in arithmetic, which starts no here-document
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


@dataclass
class SimpleCommand:
    """The words between two operators, without their quotes. Keywords and assignments are words too."""

    words: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # those of its redirections
    stdin: str = ""  # the text of a here-document, or the arguments of the commands that are piped into it
    ends_with: str = ""  # the operator after it
    is_redirected: bool = False  # its output is
    is_captured: bool = False  # as by $(...)


def simple_commands(script: str, *, is_captured: bool = False) -> Iterator[SimpleCommand]:
    """Yield each command of a script, after any that are substituted into its words. Some have no words."""
    piped = ""
    for command, delimited in _split(script):
        for word in (*command.words, *command.files):
            for match in _SUBSTITUTION.finditer(_QUOTED.sub(lambda quoted: quoted[2] or "", word)):
                yield from simple_commands(match[1] or match[2] or "", is_captured=True)
        command.words = list(map(_unquoted, command.words))
        command.files = list(map(_unquoted, command.files))
        command.stdin = piped if delimited is None else delimited
        command.is_captured |= is_captured
        piped = f"{command.stdin}\n{' '.join(command.words[1:])}" if command.ends_with == "|" else ""
        yield command


def _split(script: str) -> Iterator[tuple[SimpleCommand, str | None]]:
    """Yield each command with its words as they are written, and its here-document if it has one."""
    line = [SimpleCommand()]
    delimiters: dict[int, str] = {}
    position = depth = 0  # `depth` counts the substitutions that are open
    is_file = False  # the next word is the file of a redirection
    script = f"{script}\n"
    while token := _TOKEN.search(script, position):
        position = token.end()
        command = line[-1]
        if token["word"]:
            (command.files if is_file else command.words).append(token[0])
        elif token["heredoc"]:
            delimiters[len(line) - 1] = token["heredoc"].strip("'\"\\")
        elif token["pipe"] or token["end"]:
            command.ends_with = token[0]
            command.is_captured = depth > 0 or token[0] == "`"
            depth = max(depth + script.endswith("$(", 0, position) - (token[0] == ")"), 0)
            line.append(SimpleCommand())
        is_file = bool(token["redirect"])
        command.is_redirected |= is_file and ">" in token[0]
        if token[0] != "\n":
            continue
        for number, command in enumerate(line[:-1]):
            document = None
            if number in delimiters:
                end = re.compile(rf"^\s*{delimiters[number]}$|\Z", re.MULTILINE).search(script, position)
                assert end
                document = script[position : end.start()]
                position = end.end()
            yield command, document
        line = [SimpleCommand()]
        delimiters = {}


def _unquoted(word: str) -> str:
    return _QUOTED.sub(
        lambda quoted: quoted[1] or quoted[3] or re.sub(r'\\(["\\$`])', r"\1", quoted[2] or ""), word
    )
