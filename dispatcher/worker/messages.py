"""Briefs, nudges, comments and commit messages. The words are in `templates/`."""

import shlex
import textwrap

from jinja2 import Environment, PackageLoader, StrictUndefined

from dispatcher.domain.text import clip, listed, one_line, plain


def _quoted(text: str) -> str:
    """Indented, text is a code block to Markdown and no trailer to git, whatever it says."""
    return textwrap.indent("\n".join(plain(text).strip("\n").splitlines()), "    ")


_TEMPLATES = Environment(
    loader=PackageLoader("dispatcher.worker"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {
    "quoted": _quoted,
    "one_line": one_line,
    "clip": clip,
    "listed": listed,
    "shell": shlex.quote,
}


def render(template: str, **values: object) -> str:
    return plain(_TEMPLATES.get_template(f"{template}.j2").render(values)).strip()
