"""Commands for a person to read and then paste into a POSIX shell."""

import shlex
from itertools import groupby

from dispatcher.domain.text import is_invisible


def command_line(*words: str) -> str:
    """Return a command in which each word stays one word, and is only text."""
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """Quote a word. `printf` makes its invisible characters, which a terminal would drop, obey or hide."""
    runs = groupby(word, lambda each: each != "\n" and is_invisible(each))
    pieces = ((_printed if is_hidden else shlex.quote)("".join(run)) for is_hidden, run in runs)
    return "".join(pieces) or "''"


def _printed(text: str) -> str:
    escapes = "".join(f"\\{byte:03o}" for byte in text.encode(errors="surrogateescape"))
    return f"\"$(printf '{escapes}')\""
