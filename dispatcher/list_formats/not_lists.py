"""Telling text that is no list, of which each line would otherwise become an item."""

import re

from dispatcher.errors import UsageError
from dispatcher.list_formats.markdown import BLOCK, FRONT_MATTER

_BY_START = {
    "JSON": r'\[?\s*\{\s*"[^"\n]*"\s*:|\[\s*(?:["\[{]|[\d.]+\s*,)(?s:.*)\]\s*\Z|(?:\[\s*\]|\{\s*\})\s*\Z',
    "HTML": r"(?i:<!doctype html|<html\b.*>\s*[<\n]|<(?:body|div|ul|ol|table|head)\b(?s:.*)</\w+>\s*\Z)",
    "XML": r"<\?xml|<(?:svg|opml)\b(?s:.*)>\s*\Z",
    "a script": r"#! ?/",
    "a patch": r"diff --git |--- \S.*\n\+\+\+ |From [0-9a-f]{40} ",
    "a PDF, RTF or key file": r"%PDF-|\{\\rtf|-----BEGIN ",
    "a vCard": r"BEGIN:VCARD",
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
    "a table with no header such as Title,Status": (
        0.9,
        r"(?![-*]\ )(?:[^,;\t]*(?:[,;](?!\ )|(?<=\S)\t))+[^,;\t]*$",
    ),
}
_TEXT_LEXERS = "Text only", "Markdown", "Org Mode", "Todotxt", "reStructuredText"


def refuse_other_text(text: str, file_name: str) -> None:
    """Raise `UsageError`, with the name of what the text is, if it is no list."""
    if kind := kind_by_start(text) or kind_by_lines(text) or kind_by_name(file_name):
        raise UsageError(f"this looks like {kind}, which `capture` does not read")


def kind_by_start(text: str) -> str | None:
    if re.fullmatch(r".*[^\]}>]", text.strip()):  # one sentence, such as "#!/bin/sh is not portable"
        return None
    return next((kind for kind, start in _BY_START.items() if re.match(start, text.lstrip())), None)


def kind_by_lines(text: str) -> str | None:
    if re.search(r"(?m)^[ \t]*[-*] \[[ xX]\] |^\*+ TODO ", text):  # its notes may hold anything
        return None
    prose = BLOCK.sub("", FRONT_MATTER.sub("", text))
    lines = [line[:200].rstrip() for line in prose.split("\n") if line.strip() and not line.startswith("# ")]
    for kind, (share, pattern) in _BY_LINES.items():
        if sum(bool(re.match(pattern, line, re.VERBOSE)) for line in lines) >= max(2, share * len(lines)):
            return kind
    return None


def kind_by_name(file_name: str) -> str | None:
    if "." not in file_name:
        return None
    from pygments.lexers import find_lexer_class_for_filename

    lexer = find_lexer_class_for_filename(file_name)
    return f"a {lexer.name} file" if lexer and lexer.name not in _TEXT_LEXERS else None
