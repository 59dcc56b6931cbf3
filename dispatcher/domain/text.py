"""Making text safe and short enough to show or store. Item text and engine output are untrusted."""

import re
import unicodedata
from collections.abc import Collection

_ESCAPE_SEQUENCE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B]|[78=>])"
)
# Controls other than tab and newline, overrides of text direction, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# `str.isprintable` goes by general category, and so passes these letters, marks and symbols, which have no
# ink. They are Unicode's Variation_Selector, its Other_Default_Ignorable_Code_Point, and three blank symbols.
_WITHOUT_INK = re.compile(
    r"[\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef"
    r"\u034f\u115f\u1160\u17b4\u17b5\u3164\uffa0"
    r"\u2800\ufffc\U0001d159]"
)
_NOT_PLAIN_ASCII = re.compile(r"[^\t\n -~]")


def strip_controls(text: str) -> str:
    """Drop whatever a terminal would obey or a database would refuse."""
    return _UNPRINTABLE.sub("", _ESCAPE_SEQUENCE.sub("", text))


def escape_controls(text: str) -> str:
    """Show each control character of prose as `<U+XXXX>`. The joiners that emoji and scripts need stay."""
    return _UNPRINTABLE.sub(lambda match: code_point(match[0]), text.replace("\r\n", "\n"))


def escape_invisible(code: str) -> str:
    """Show each character that cannot be seen, but for tabs and line ends, as `<U+XXXX>`.

    Code is read by a program, to which every character counts, so its reviewer must see them all.
    """
    return _NOT_PLAIN_ASCII.sub(
        lambda match: code_point(match[0]) if is_invisible(match[0]) else match[0], code.replace("\r\n", "\n")
    )


def escape_name(name: str) -> str:
    """Return the name of a file or a test with every invisible character shown, even a tab or a line end."""
    return "".join(code_point(each) if is_invisible(each) else each for each in name)


def is_invisible(character: str) -> bool:
    """Return whether it is a control, a format character, a separator, unassigned, or drawn as nothing.

    The ordinary space is the only separator that counts as visible.
    """
    return not character.isprintable() or bool(_WITHOUT_INK.match(character))


def code_point(character: str) -> str:
    return f"<U+{ord(character):04X}>"


def one_line(text: str, limit: int = 200) -> str:
    """Return the text on one line, without control characters, and cut to `limit` characters."""
    line = " ".join(strip_controls(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def slug(text: str, limit: int = 40) -> str:
    """Return lower-case ASCII words joined by hyphens, which is safe in a ref name and in a file name."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", ascii_text.lower()))[:limit].rstrip("-")


def clip(text: str, limit: int) -> str:
    """Cut the middle out of text that is longer than `limit` characters.

    It keeps the start, which names the command, and more of the end.
    """
    if len(text) <= limit:
        return text
    head = limit // 4
    return text[:head] + omission_marker(len(text) - limit) + text[head - limit :]


def join_names(names: Collection[str], limit: int = 10) -> str:
    """Return the first `limit` names, sorted and separated by commas, and a count of the rest."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(sorted(names)[:limit]) + rest


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, as in "1 file" or "1,200 files"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def omission_marker(characters: int) -> str:
    """Return the marker that replaces text which was cut out."""
    return f"\n[… {characters:,} characters omitted …]\n"


def money(usd: float | None) -> str:
    if usd is None:
        return "-"
    return "<$0.01" if 0 < usd < 0.005 else f"${usd:,.2f}"
