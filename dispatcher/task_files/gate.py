"""The commands under a gate's label. They will be run, so prose must never be mistaken for one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dispatcher.task_files.labels import GATE, NOTHING, cell_of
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
_BEFORE = re.compile(
    r"[*_]{0,3}(?:(?:run|execute):? |[\w -]{1,30}[*_]{0,3}:[*_]{0,3} )?(?:\$ )?", re.IGNORECASE
)
_AFTER = re.compile(
    r"""[*_]{0,3}(?:,?\ (?:[-\u2013\u2014]\ )?(?:(?:it|this|which)\ )?
    (?:(?:must|should|has\ to)\ )?(?:still\ )?
    (?:pass(?:es)?|succeeds?|exits?\ (?:with\ )?(?:0|zero)|(?:be|is)\ green))?(?:\ \([^()`]*\))?[.;]?""",
    re.VERBOSE | re.IGNORECASE,
)
_CONDITION = re.compile(
    r"\b(?:and|also|then|or|not|never|don.t|fails?|instead|except|unless)\b", re.IGNORECASE
)


@dataclass(frozen=True)
class Command:
    text: str
    line: Line

    @property
    def is_marked(self) -> bool:
        return is_marked(self.line)


def is_marked(line: Line) -> bool:
    """Return whether the line is a ```gate block of the author's own, and not one in a quotation."""
    return line.language == GATE and not line.is_quoted


def commands_in(lines: Sequence[Line]) -> Iterator[Command | Problem]:
    """Yield the commands and problems under a gate's label. Prose that only explains one is skipped."""
    blocks = [line for line in lines if line.kind is Kind.CODE]
    marked = [block for block in blocks if block.language == GATE]
    chosen = marked or blocks[:1]
    yield from map(_command_in_block, chosen)
    for block in (block for block in blocks if block.language != GATE) if marked else blocks[1:]:
        if not marked or mentions_command(block):
            yield Problem(block, _SECOND_BLOCK)
    in_prose = False
    for line in lines:
        if line.kind is Kind.CODE or (line.kind is Kind.ROW and not line.header and "`" not in line.text):
            continue
        in_prose = in_prose and line.continues
        command = command_in(line)
        if command and ("`" in line.text or not (in_prose or line.kind is Kind.HEADING)):
            yield Command(command, line)
            continue
        script = chosen[0].text if chosen else ""
        if not NOTHING.fullmatch(line.text) and not _is_remark(line, in_prose, script=script):
            yield Problem(line, NO_COMMAND)
        in_prose = not line.text.endswith(":")


def command_in(line: Line) -> str | None:
    """Return the command that a line consists of: one code span, or words that can only be a command."""
    text = cell_of(line, "command|gate|run") if line.kind is Kind.ROW else line.text
    if not (span := CODE_SPAN.search(text)):
        bare = _PROMPT.sub("", re.sub(r'^"([^"]+)"$', r"\1", text))
        return bare if _is_command(bare, has_prompt=bool(_PROMPT.match(text))) else None
    before, after = text[: span.start()], text[span.end() :]
    if _BEFORE.fullmatch(before) and _AFTER.fullmatch(after) and not _CONDITION.search(f"{before} {after}"):
        return _PROMPT.sub("", code_in(span[0])) or None
    return None


def bare_command(line: Line) -> Iterator[Command]:
    """Yield the only line under a gate's label, even if its program is unknown, unless it reads as prose."""
    text = line.text
    if (
        line.kind is Kind.TEXT
        and "`" not in text
        and not (NOTHING.fullmatch(text) or re.match(r"[A-Z][a-z]", text))
    ):
        has_shell_syntax = re.search(r"&&|\|\|| \| |\$[({\w]|; (do|then)\b", text)
        if has_shell_syntax or _is_command(text, has_prompt=True):
            yield Command(text, line)


def mentions_command(line: Line) -> bool:
    """Return whether some of the line looks like a shell command, even if it could not be run as it is."""
    if line.kind is Kind.CODE:
        pieces = line.text.strip().split("\n")[:1]
    else:
        pieces = [*map(code_in, CODE_SPAN.findall(line.text)), *line.cells]
        if "`" not in line.text and command_in(line):
            return True
    return any(_PROMPT.match(piece) or _PROGRAM.match(_without_variables(piece)) for piece in pieces)


def is_shell_block(line: Line) -> bool:
    return line.kind is Kind.CODE and bool(_SHELLS.fullmatch(line.language))


def _is_remark(line: Line, in_prose: bool, *, script: str) -> bool:
    """Return whether the line is prose that hides no command. `script` is the gate's code block, if any."""
    if "`" in line.text:
        others = CODE_SPAN.sub(lambda span: "" if code_in(span[0]) in script else span[0], line.text)
        return bool(script) and not mentions_command(replace(line, text=others))
    if in_prose or line.text.rstrip("*_").endswith(":"):
        return True
    if line.kind is Kind.HEADING:
        return not mentions_command(line)
    is_entry = line.kind is Kind.ROW or (line.starts_item and line.depth == 1)
    return (bool(script) or not is_entry) and not line.text[:1].islower()


def _command_in_block(block: Line) -> Command | Problem:
    script = block.text.strip()
    if not is_shell_block(block):
        return Problem(
            block, f"a gate is a shell command, and this block is {block.language[:20]}. Mark it sh"
        )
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


def _is_command(text: str, *, has_prompt: bool) -> bool:
    unquoted = re.sub(r"""(?<!\w)(?:'[^']*'|"[^"]*")""", "$0", text)
    return bool(has_prompt or _PROGRAM.match(_without_variables(text))) and not _PROSE.search(unquoted)


def _without_variables(command: str) -> str:
    return re.sub(r"^(?:! |[A-Z_]+=\S* )+", "", command)
