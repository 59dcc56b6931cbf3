"""Telling text that is no list, of which each line would otherwise become an item."""

import re
import tomllib
from contextlib import suppress
from pathlib import PurePath

from dispatcher.errors import UsageError
from dispatcher.list_formats.markdown import BLOCK, FRONT_MATTER

_TABLE = "a table with no header such as Title,Status"
_BY_START = {
    "JSON": r'\[?\s*\{\s*"[^"\n]*"\s*:|\[\s*(?:["\[{]|[\d.]+\s*,)(?s:.*)\]\s*\Z|(?:\[\s*\]|\{\s*\})\s*\Z',
    "HTML": r"(?i:<!doctype html|<html\b.*>\s*[<\n]|<(?:body|div|ul|ol|table|head)\b(?s:.*)</\w+>\s*\Z)",
    "XML": r"<\?xml|<(?:svg|opml)\b(?s:.*)>\s*\Z",
    "a script": r"#! ?/",
    "a patch": r"diff --git |--- \S.*\n\+\+\+ |From [0-9a-f]{40} ",
    "a PDF, RTF or key file": r"%PDF-|\{\\rtf|-----BEGIN ",
    "a vCard": r"BEGIN:VCARD",
    _TABLE: r"(?![-*] )(?:[^,;\n]{0,40}[,;](?! )){3}.*\n(?:[^,;\n]*[,;]){3}",
}
# Text is of such a kind if at least two of its lines, and this share of them, look like it.
_BY_LINES = {
    "source code": (
        0.3,
        r"""\s*(?:import\ [\w.]+(?:\ as\ \w+)?$|from\ [\w.]+\ import\ |\#include\ |package\ [\w.]+;?$
        |(?:async\ |pub\ |export\ )?(?:def|fn|func|function)\ \w+\(|class\ \w+.*[:{]$|return(?:\ \S+)?$|end$
        |(?:if|for|while|with|elif)\ .*[:{]$|[\w.]+\(.*\)$|[})\]]+[,;]?$|[^-*\s].*(?:\{|[)\w'"]\);|=.*;)$
        |\"\"\"|//|/\*|[\w-]+:\ \S+;$|(?:SELECT|CREATE\ TABLE|INSERT\ INTO|FROM|RUN|COPY)\ )""",
    ),
    "source code or settings": (0.5, r"\s*(?:\[[\w.\"-]{2,}\]$|(?:export\ )?[\w.-]+\ ?[:?]?==?\ ?\S)"),
    "YAML": (
        0.6,
        r"\s*(?:-\ )?(?!(?:someday|todo|fix|feat|bug|docs|idea):)[a-z_][\w.-]*:(?:$|\ \S+$|\ [\"'\[])",
    ),
    _TABLE: (
        0.9,
        r"(?![-*]\ )(?:[^,;\t]*(?:[,;](?!\ )|(?<=\S)\t))+[^,;\t]*$",
    ),
}
_HAS_TASKS = re.compile(r"^[ \t]*[-*] \[[ xX]\] |^\*+ TODO ", re.MULTILINE)
_DOCUMENT = re.compile(
    r"(readme|licen[cs]e|copying|changelog|changes|news|contributing)(\.\w+)?|\.\w*ignore", re.IGNORECASE
)
_TEXT_LEXERS = "Text only", "Markdown", "Org Mode", "Todotxt", "reStructuredText"


def refuse_other_text(text: str, file_name: str) -> None:
    """Raise `UsageError`, with the name of what the text is, if it is no list."""
    kind = kind_by_start(text) or kind_by_lines(text) or kind_by_name(file_name) or _document(text, file_name)
    if kind:
        raise UsageError(f"this looks like {kind}, which `capture` does not read")


def kind_by_start(text: str) -> str | None:
    if re.fullmatch(r".*[^\]}>]", text.strip()):  # one sentence, such as "#!/bin/sh is not portable"
        return None
    return next((kind for kind, start in _BY_START.items() if re.match(start, text.lstrip())), None)


def kind_by_lines(text: str) -> str | None:
    if _HAS_TASKS.search(text):  # its notes may hold anything
        return None
    prose = BLOCK.sub("", FRONT_MATTER.sub("", text))
    lines = [line[:200].rstrip() for line in prose.split("\n") if line.strip() and not line.startswith("# ")]
    for kind, (share, pattern) in _BY_LINES.items():
        if sum(bool(re.match(pattern, line, re.VERBOSE)) for line in lines) >= max(2, share * len(lines)):
            return kind
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        if lines[1:] and tomllib.loads(text):
            return "TOML"
    return None


def _document(text: str, file_name: str) -> str | None:
    """Return what the text is, if it is a document such as a changelog, and has nothing to do in it."""
    if _HAS_TASKS.search(text):
        return None
    if _DOCUMENT.fullmatch(name := PurePath(file_name).name):
        return f"a project's {name} with no checklist"
    if re.search(r"(?m)^[ \t]*(?:[-*+\u2022]|\[.?\]) ", text):
        return None
    paragraphs = [each.strip() for each in re.split(r"\n\s*\n", BLOCK.sub("", text))]
    prose = [each for each in paragraphs if not re.match(r"\d+[.)] ", each) and _is_wrapped(each)]
    lines, of_prose = (sum(each.count("\n") + 1 for each in part) for part in (paragraphs, prose))
    return "paragraphs of prose" if of_prose >= max(3, lines / 2) else None


def _is_wrapped(paragraph: str) -> bool:
    """Return whether the lines are long and break in the middle of sentences, of which the last one ends."""
    *full, last = paragraph.split("\n")
    breaks = [line for line in full if not line.endswith((".", "!", "?"))]
    return last.endswith(".") and all(len(line) >= 50 for line in full) and 2 * len(breaks) > len(full)


def kind_by_name(file_name: str) -> str | None:
    if "." not in file_name:
        return None
    from pygments.lexers import find_lexer_class_for_filename

    lexer = find_lexer_class_for_filename(file_name)
    return f"a {lexer.name} file" if lexer and lexer.name not in _TEXT_LEXERS else None
