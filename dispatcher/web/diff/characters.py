"""Code and file names as HTML in which every character can be seen, in the order in which it is stored."""

import re
import unicodedata

from markupsafe import Markup, escape

from dispatcher.domain.text import code_point, is_invisible

# The blocks that Unicode keeps for scripts that are written from right to left.
_RIGHT_TO_LEFT = r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefe\U00010800-\U00010fff\U0001e800-\U0001efff]"
_PHRASE = re.compile(rf"{_RIGHT_TO_LEFT}(?: ?{_RIGHT_TO_LEFT})*")


def code_html(text: str) -> Markup:
    """Return a line of code. Its tabs stay as they are."""
    return Markup("\t").join(map(name_html, text.split("\t")))


def name_html(text: str) -> Markup:
    """Return text with its invisible characters marked, and each right-to-left phrase isolated.

    Otherwise such a phrase would change the order of the digits and operators beside it.
    """
    if text.isascii() and text.isprintable():
        return escape(text)
    html = "".join(_mark(each) if is_invisible(each) else escape(each) for each in text)
    return Markup(_PHRASE.sub(r"<bdi>\g<0></bdi>", html))


def _mark(character: str) -> Markup:
    name = unicodedata.name(character, "a character with no name").lower()
    return Markup('<b class="invisible" title="{}">{}</b>').format(name, code_point(character))
