"""Rendering briefs, nudges, comments and commit messages from `templates/`."""

import shlex
import textwrap

from jinja2 import Environment, PackageLoader, StrictUndefined

from dispatcher.domain.feedback import numbered_comments
from dispatcher.domain.lesson import without_suggestions
from dispatcher.domain.pull_request_template import has_headings
from dispatcher.domain.summary import shortened
from dispatcher.domain.text import clip, join_names, one_line, strip_controls


def _quoted(text: str) -> str:
    """Indent text, so that Markdown shows it as a code block and git reads no trailer in it."""
    return textwrap.indent("\n".join(strip_controls(text).strip("\n").splitlines()), "    ")


_TEMPLATES = Environment(
    loader=PackageLoader("dispatcher.messages"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {
    "quoted": _quoted,
    "one_line": one_line,
    "clip": clip,
    "shortened": shortened,
    "join_names": join_names,
    "without_suggestions": without_suggestions,
    "numbered_comments": numbered_comments,
    "has_headings": has_headings,
    "shell": shlex.quote,
}
_TEMPLATES.globals["owner"] = "the maintainer"  # whom an engine works for, as its brief calls them


def render(template: str, **values: object) -> str:
    """Render `templates/<template>.j2`, without control characters or surrounding whitespace."""
    return strip_controls(_TEMPLATES.get_template(f"{template}.j2").render(values)).strip()
