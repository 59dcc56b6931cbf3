"""A rough reading of source code in any language, as statements and the blocks in them. Nothing is run.

Comments, layout and the style of quotes are lost, so code that was only reformatted reads the same.
The text is untrusted, and is read in linear time, which the lexers of Pygments do not promise.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_INDENTED = ".py", ".rb", ".sh", ".bats", ".ex", ".exs", ".lua"
_BLOCK_STRING = r'"""(?:\\.|.)*?(?:"""|\Z)'
_STRING = r""""(?:\\.|[^"\n])*+"?|'(?:\\.|[^'\n])*+'?"""
_SLASH_COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
_REGEX = r"(?:(?<=[(,=:\[!])|(?<=[(,=:>] )|(?<=  ))/(?:\\.|\[[^\]\n]{0,99}\]|[^/\n]){1,300}+/"


def _lexer(comment: str, *strings: str) -> re.Pattern[str]:
    code = r"\d[\d.]{0,30}[eE]-\d+|\d[\d_]*\.\d\w*|[\w$]+|[=!]==?|[<>:]=|[-=]>|&&|\|\||::|\S"
    kinds = rf"(?P<comment>{comment}|\\\n)|(?P<line>\n[ \t]*)|(?P<string>{'|'.join(strings)})|{code}"
    return re.compile(kinds, re.DOTALL)


_HASH_LEXER = _lexer(r"#[^\n]*", _BLOCK_STRING, _BLOCK_STRING.replace('"', "'"), _STRING)
_SLASH_LEXER = _lexer(_SLASH_COMMENT, _BLOCK_STRING, _STRING, r"`(?:\\.|[^`])*+`?", _REGEX)
_LEXERS = {
    "go": _lexer(_SLASH_COMMENT, _STRING, r"`[^`]*`?"),
    "rs": _lexer(_SLASH_COMMENT, r'r(?P<n>#*+)".*?(?:"(?P=n)|\Z)', r'"(?:\\.|[^"])*+"?', r"'\\?.'"),
}
_OPENING = {"(": ")", "[": "]", "{": "}"}
_COMPOUND = re.compile(r"if|elif|else|for|while|try|except|finally|with|def|class|async")
_OPERATORS = frozenset(
    {".", ",", "=", ":=", "==", "===", "!=", "!==", "&&", "||", "+", "?", "=>", "->", "where"}
)
_CONTINUING = _OPERATORS | {"{", "else", "elif", "catch", "except", "finally", "throws"}
_DEEPEST = 60  # brackets
_LONGEST_OUTLINE = 80  # words


@dataclass(frozen=True)
class Group:
    """What stands in a pair of brackets. Only braces, and indentation, hold more than one statement."""

    bracket: str
    statements: tuple["Statement", ...]


Statement = tuple[str | Group, ...]  # a string literal is its content after one `"`
Words = tuple[str, ...]


def read_statements(path: str, text: str) -> tuple[Statement, ...]:
    is_indented = path.endswith(_INDENTED)
    lexer = _HASH_LEXER if is_indented else _LEXERS.get(path.rpartition(".")[2], _SLASH_LEXER)
    tokens = list(_tokens(lexer, f"\n{text}"))
    return _group(list(_with_braces(tokens) if is_indented else tokens)[::-1], "{", 0).statements


def outline(statement: Statement) -> str:
    """Return its start as words between spaces, with `()` for a whole bracket and `"` for a string."""
    return " ".join(
        part.bracket + _OPENING[part.bracket]
        if isinstance(part, Group)
        else '"'
        if part[0] == '"'
        else part[:99]
        for part in statement[:_LONGEST_OUTLINE]
    )


def flattened(parts: Iterable[str | Group]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, str):
            yield part
        else:
            yield part.bracket
            for statement in part.statements:
                yield from flattened(statement)
            yield _OPENING[part.bracket]


def _tokens(lexer: re.Pattern[str], text: str) -> Iterator[str]:
    for token in lexer.finditer(text.replace("\r", "")):
        if token.lastgroup == "string":
            yield '"' + re.sub(r"""\\(?=["'`])""", "", token[0]).strip("\"'`")
        elif token.lastgroup != "comment":
            yield token[0]


def _with_braces(tokens: Iterable[str]) -> Iterator[str]:
    """Put braces round what is indented."""
    indents = [1]
    for indent, line in _logical_lines(tokens):
        if indent > indents[-1]:
            indents.append(indent)
            yield "{"
        while indent < indents[-1]:
            indents.pop()
            yield "}"
        yield "\n"
        yield from line


def _logical_lines(tokens: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield each line with its indent. What follows the colon of `if x:` is a line of its own."""
    indent = depth = 0
    line: list[str] = []
    for token in (*tokens, "\n"):
        is_break = token[0] == "\n"
        if depth <= 0 and (is_break or (token == ":" and line and _COMPOUND.fullmatch(line[0]))):
            if line:
                yield indent, line
            indent = len(token) if is_break else indent + 1
            line = []
            depth = 0
        elif not is_break:
            depth += (token in _OPENING) - (token in _OPENING.values())
            line.append(token)


def _group(pending: list[str], bracket: str, depth: int) -> Group:
    """Take tokens from the end of the list, as far as the bracket that closes this one."""
    statements: list[list[str | Group]] = [[]]
    while pending:
        token = pending.pop()
        current = statements[-1]
        if token in _OPENING.values() and depth:
            break
        if token in _OPENING and depth < _DEEPEST:
            current.append(_group(pending, token, depth + 1))
        elif token[0] != "\n" and token != ";":
            current.append(token)
        elif bracket == "{" and current and _ends(current, token, pending[-1] if pending else "}"):
            statements.append([])
        elif token == ";" and current:
            current.append(token)
    if statements[-1][-1:] == [","]:
        statements[-1].pop()
    return Group(bracket, tuple(tuple(statement) for statement in statements if statement))


def _ends(statement: list[str | Group], separator: str, following: str) -> bool:
    """Return whether a semicolon or a line break ends the statement."""
    first, last = statement[0], statement[-1]
    if separator == ";":  # Go has `if x := f(); x > 0 {`
        return first not in ("if", "for") or ":=" not in statement[:9]
    is_bare_header = first in ("if", "for", "while") and len(statement) == 2
    is_unfinished = is_bare_header or (isinstance(last, str) and last in _OPERATORS)
    is_annotation = first in ("@", "#") and not (isinstance(last, Group) and last.bracket == "{")
    return not (is_unfinished or is_annotation or following in _CONTINUING or following[0] == "\n")
