"""The commands under a gate's label. They will be run, so prose must never be mistaken for one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dispatcher.task_files.labels import GATE, NOTHING
from dispatcher.task_files.lines import CODE_SPAN, Kind, Line, Problem, code_in

NO_COMMAND = (
    "a gate must hold one command, and prose is never run. Put the command alone in backticks or in a "
    "code block. If this is not a gate, give it another name"
)
_SECOND_BLOCK = "this is a second code block for one gate. Put all the commands in one, and nothing else"
_SHELLS = re.compile(r"|gate|(?:ba|z|da)?sh|shell(?:-?session|script)?|sh-session|console|terminal|te?xt")
_PROMPT = re.compile(r"^\s*[$%\u276f] +")
_PROGRAM = re.compile(  # a well-known program, a script, or any word with an option after it
    r"""(?:bash|bazel|bun|bundle|cargo|cat|cd|cmake|cmp|composer|ctest|deno|diff|docker|dotnet|echo|eslint
    |exit|false|git|gradle|grep|hatch|jest|just|ls|make|mix|mvn|mypy|ninja|node|nox|npm|npx|php|phpunit|pnpm
    |poetry|pre-commit|pytest|python[\d.]*|rake|rspec|ruby|ruff|sh|shellcheck|swift|touch|tox|true|tsc|uv
    |vitest|yarn|go\ (?:build|run|test|vet)|test\ [-!"$]\S*|\[
    |\.{0,2}/\S+|(?:bin|scripts?|tools|\.venv)/\S+|\S+\.sh)(?:\ |$)
    |[a-z][\w./-]*(?:\ [\w./:-]+)?\ --?[a-zA-Z]""",
    re.VERBOSE,
)
_PROSE = re.compile(  # a word of a sentence, four plain words in a row, punctuation, or an unfinished command
    r"""(?:^|\ )(?:a\ [a-z]+|an|and|any|are|as|be|before|but|by|certain|everything|exits|fails|for|from|gives
    |green|has|have|if|in|is|it|locally|manually|must|needs|no|not|of|ok|on|or|pass|passes|passing|please
    |prints|returns|runs|should|stays|still|succeeds?|sure|that|the|then|this|to|when|will|with|without
    |works?)(?=\ |$)
    |(?:^|\ )[a-z]+(?:\ [a-z]+){3}(?=\ |$)
    |\w[.!?:,]$|\w,\ |\ \(\w|\ [-\u2013\u2014]\ |[`'"\u2018-\u201d]|[\\&|]$""",
    re.VERBOSE | re.IGNORECASE,
)
_SHELL_SYNTAX = re.compile(r"&&|\|\|| \| |\$[({\w]|; (do|then)\b")
_IN_BACKTICKS = re.compile(
    rf"""(?:run:?\ )?\**(?P<span>{CODE_SPAN.pattern})\**
    (?:\ (?:(?:must|should)\ (?:still\ )?pass|passes))?[.;]?""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Command:
    text: str
    line: Line

    @property
    def is_marked(self) -> bool:
        """Whether it is in a ```gate block of the author's own, and not in a quotation."""
        return self.line.language == GATE and not self.line.is_quoted


def commands_in(lines: Sequence[Line]) -> Iterator[Command | Problem]:
    """Yield the commands and problems under a gate's label. A sentence that only explains one is skipped."""
    blocks = [line for line in lines if line.kind is Kind.CODE]
    marked = [block for block in blocks if block.language == GATE]
    chosen = marked or blocks[:1]
    yield from map(_command_in_block, chosen)
    others = [b for b in blocks if b.language != GATE and mentions_command(b)] if marked else blocks[1:]
    yield from (Problem(block, _SECOND_BLOCK) for block in others)
    in_sentence = False
    for line in (line for line in lines if line.kind is not Kind.CODE and not line.is_table_header):
        in_sentence = in_sentence and line.continues
        command = command_in(line)
        if command and ("`" in line.text or not (in_sentence or line.kind is Kind.HEADING)):
            yield Command(command, line)
            continue
        if not _is_remark(line, in_sentence, script=chosen[0].text if chosen else ""):
            yield Problem(line, NO_COMMAND)
        in_sentence = not line.text.endswith(":")


def command_in(line: Line, *, is_expected: bool = False) -> str | None:
    """Return the command that a line consists of: one code span, or words that can only be a command.

    If a command `is_expected`, its program may be any.
    """
    text = line.cell("command|run")
    if "`" in text:
        match = _IN_BACKTICKS.fullmatch(text)
        return (_PROMPT.sub("", code_in(match["span"])) or None) if match else None
    bare = _PROMPT.sub("", re.sub(r'^"([^"]+)"$', r"\1", text))
    unquoted = re.sub(r"""(?<!\w)(?:'[^']*'|"[^"]*")""", "$0", bare)
    if is_expected and not (NOTHING.fullmatch(text) or re.match(r"[*_]*[A-Z][a-z]", text)):
        return bare if _SHELL_SYNTAX.search(text) or not _PROSE.search(unquoted) else None
    return bare if starts_as_command(text) and not _PROSE.search(unquoted) else None


def mentions_command(line: Line) -> bool:
    """Return whether some of the line looks like a shell command, even if it could not be run as it is."""
    pieces = [line.text.strip()] if line.kind is Kind.CODE else [*line.cells, *line.code_spans]
    return any(map(starts_as_command, pieces)) or ("`" not in line.text and bool(command_in(line)))


def starts_as_command(text: str) -> bool:
    return bool(_PROMPT.match(text) or _PROGRAM.match(re.sub(r'^"?(?:! |[A-Z_]+=\S* )*', "", text)))


def is_shell_block(line: Line) -> bool:
    return line.kind is Kind.CODE and bool(_SHELLS.fullmatch(line.language))


def _is_remark(line: Line, in_sentence: bool, *, script: str) -> bool:
    """Return whether the line is prose that hides no command. `script` is the gate's code block, if any."""
    if "`" in line.text:
        return bool(script) and not any(starts_as_command(c) and c not in script for c in line.code_spans)
    if NOTHING.fullmatch(line.text) or line.is_introduction:
        return True
    is_sentence = in_sentence or line.kind is Kind.HEADING or not line.text[:1].islower()
    return is_sentence and not command_in(line) and (bool(script) or not line.is_entry)


def _command_in_block(block: Line) -> Command | Problem:
    script = block.text.strip()
    if not is_shell_block(block):
        return Problem(block, "a gate is a shell command, and this block is in another language. Mark it sh")
    lines = script.split("\n")
    first = next((line for line in lines if line.strip() and not line.startswith("#")), "")
    if not first or (first.startswith("> ") and block.language != GATE):
        return Problem(block, NO_COMMAND)
    if not _PROMPT.match(first):
        return Command(script, block)
    for previous, line in zip(["", *lines], lines, strict=False):
        is_continued = previous.endswith("\\") and not line.startswith(">")
        if line.strip() and not (is_continued or _PROMPT.match(line) or line.startswith("#")):
            advice = "only some lines of this gate have a prompt. Leave out the prompts, and any output"
            return Problem(block, advice)
    return Command("\n".join(_PROMPT.sub("", line) for line in lines), block)
