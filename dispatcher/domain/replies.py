"""The paragraphs of a summary in which an engine answers notes and review comments."""

import re

# As in "Reply:", "Reply 2 (src/app.py:12):" or "**Reply to comments 1 and 3:**".
_LABEL = (
    r"[ \t>*-]*Reply(?: to)?(?: comments?)?(?P<numbers>(?:(?:,| and|, and)? #?\d{1,4})*)\**"
    r"(?: \([^\n]*?\))?\**:\**"
)
_REPLY = re.compile(
    rf"^{_LABEL}(?P<text>.*(?:\n(?!{_LABEL.replace('?P<numbers>', '?:')})[ \t]*\S.*)*)",
    re.IGNORECASE | re.MULTILINE,
)


def without_replies(summary: str) -> str:
    return _REPLY.sub("", summary)


def replies_to(number: int, summary: str) -> list[str]:
    """Return what the summary answers to the review comment that had this number in the brief."""
    found = (m for m in _REPLY.finditer(summary) if number in map(int, re.findall(r"\d+", m["numbers"])))
    return list(filter(None, (match["text"].strip() for match in found)))
