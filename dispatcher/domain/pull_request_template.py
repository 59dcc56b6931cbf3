"""Filling in a repository's pull request template.

An engine only supplies the text under a heading, which is shown as code. So it can neither tick a box, nor
remove one, nor mention a person or close an issue.
"""

import re
from collections.abc import Iterator, Mapping

from dispatcher.domain.lesson import suggestions_in, without_suggestions

_COMMENT = r"<!--[\s\S]*?-->"
_PART = re.compile(
    rf"{_COMMENT}|^```[\s\S]*?^```"  # a heading in either of these is none
    r"|^(?P<heading>#{1,6} .+|\*\*[^*\n]+\*\*:?[ \t]*$|\w.*\n(?:===+|---+)[ \t]*$)",
    re.MULTILINE,
)
_BOX = re.compile(r"^([ \t>]*(?:[-*+]|\d+[.)]) +)\[[ xX]\](.*\n?)", re.MULTILINE)
_CLOSING = re.compile(r"\b((?:clos|fix|resolv)\w*:? +#)\d+", re.IGNORECASE)
_ASKS_FOR_SUMMARY = re.compile(
    r"(pr |pull request |proposed )?(summary|descri|overview|changes\b)|what$|what (does this|changed)"
)


def has_headings(template: str) -> bool:
    return any(key for key, _, _ in _sections(template))


def split_answers(summary: str, template: str) -> tuple[str, dict[str, str]]:
    """Return what a summary has before the template's headings, and what it has under each of them."""
    asked = {key for key, _, _ in _sections(template)} - {""}
    texts = {"": ""}
    current = ""
    for key, heading, text in _sections(without_suggestions(summary)):
        current = key if key in asked else current
        texts[current] = texts.get(current, "") + (text if key in asked else heading + text)
    opening = texts.pop("").strip()
    if not texts:
        return summary, {}
    cleaned = {key: _BOX.sub("", re.sub(_COMMENT, "", text)).strip() for key, text in texts.items()}
    answers = {key: text for key, text in cleaned.items() if text}
    if not opening and answers:
        first = next(filter(_ASKS_FOR_SUMMARY.match, answers), next(iter(answers)))
        opening = answers[first]
    return "\n".join([opening, *(f"Lesson: {text}" for text in suggestions_in(summary))]), answers


def with_summary(template: str, answers: Mapping[str, str], summary: str) -> dict[str, str]:
    """Return the answers, with the summary under a heading that asks for one and has no answer."""
    keys = (key for key, _, _ in _sections(template) if _ASKS_FOR_SUMMARY.match(key))
    return {key: summary, **answers} if (key := next(keys, None)) else dict(answers)


def filled(template: str, answers: Mapping[str, str]) -> str:
    """Return the template with each answer in it, and with nothing ticked.

    An example such as "Fixes #123" loses its number, or the merge would close that issue.
    """
    unused = dict(answers)
    parts = []
    for key, heading, text in _sections(_CLOSING.sub(r"\1", _BOX.sub(r"\1[ ]\2", template))):
        parts.append((heading + text).strip("\n"))
        if answer := unused.pop(key, None):
            fence = "```" + max(re.findall("`+", answer), default="")
            parts.append(f"{fence}\n{answer}\n{fence}")
    return "\n\n".join(filter(None, parts))


def _sections(text: str) -> Iterator[tuple[str, str, str]]:
    """Yield each heading's words in lower case, the heading, and its text. The first has no heading."""
    heading, start = "", 0
    for match in (*(each for each in _PART.finditer(text) if each["heading"]), None):
        words = re.findall(r"[^\W_]+", re.sub(_COMMENT, "", heading).casefold())
        yield " ".join(words), heading, text[start : match.start() if match else None]
        if match:
            heading, start = match[0], match.end()
