"""Telling a file's code from its comments and docstrings."""

from pathlib import PurePosixPath

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, String, is_token_subtype

# Some lexers take quadratic time, or worse. All of a file beyond these limits counts as code.
_MOST_CHARACTERS = 500_000
_LONGEST_LINE = 1_000
_DIRECTIVES = Comment.Preproc, Comment.PreprocFile, Comment.Hashbang


def code_lines(path: str, text: str) -> list[str]:
    """Return each line without its comments, its docstring and the space at its end."""
    text = text.replace("\r\n", "\n")
    lexer_class = find_lexer_class_for_filename(PurePosixPath(path).name)
    if lexer_class and len(text) <= _MOST_CHARACTERS and max(map(len, text.split("\n"))) <= _LONGEST_LINE:
        code = "".join(_code(lexer_class(), f"{text}\n"))
        if code.count("\n") == text.count("\n") + 1:  # a few lexers drop or add text
            text = code[:-1]
    return [line.rstrip() for line in text.split("\n")]


def _code(lexer: Lexer, text: str) -> list[str]:
    pieces: list[str] = []
    may_be_docstring = True
    last_kind = None
    for _, kind, value in lexer.get_tokens_unprocessed(text):
        # Pygments takes any Python string in triple quotes that starts a line for a docstring.
        is_docstring = kind is String.Doc and (may_be_docstring or not value.startswith(('"""', "'''")))
        if is_docstring and last_kind is String.Affix:
            pieces.pop()
        last_kind = kind
        if is_docstring or (is_token_subtype(kind, Comment) and kind not in _DIRECTIVES):
            pieces.append("\n" * value.count("\n"))
            continue
        pieces.append(value)
        if value.strip() and kind not in (String.Affix, Comment.Hashbang):
            may_be_docstring = value == ":"
    return pieces
