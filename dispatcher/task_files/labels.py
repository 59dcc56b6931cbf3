"""The names under which people write each field of a task, in a heading or before a colon."""

import re
from dataclasses import dataclass

GATE, PINS = "gate", "pins"
DO_NOT_TOUCH = r"(?:do[ ]not|don['\u2019]t|never|must[ ]not)[ ](?:touch|modify|edit|change)"
NOTHING = re.compile(r"[\W_]{0,4}(?:none|n/a|no response|nothing)[\W_]{0,4}|[-\u2013\u2014]", re.IGNORECASE)

_LISTS = {
    "acceptance criteria": "criteria",
    "criteria": "criteria",
    "files to modify": "files",
    "files": "files",
    "out of scope": "scope_out",
    "scope out": "scope_out",
}
_GATE = r"""(?:the\ )?
    (?:(?:acceptance|additional|build|ci|extra|final|item|lint|merge|quality|task|test|verification)[ -])?
    gates?(?:[ _-](?:commands?|cmd|checks?|script))?"""
_PINS = r"(?:the\ )?(?:pins|pinned(?:[ _-](?:files?|paths?|patterns|tests|folders|directories))?)"
_MAYBE_PINS = rf"""pin|(?:protected|frozen|locked|read[ -]only)\ (?:files?|paths?)
    |(?:files|paths)\ (?:to\ pin|not\ to\ (?:touch|modify|edit|change))|{DO_NOT_TOUCH}"""
_LABEL = re.compile(
    rf"""(?::\w{{1,30}}:\ )?(?P<lead>(?:[^\w`"'~]|[\d_]){{0,20}}?)(?P<opening>[*_]{{0,3}})
    (?:(?P<gate>{_GATE})|{_PINS}|(?P<maybe>{_MAYBE_PINS}))(?![^\W_])
    (?:\(s\))?(?:\ \#?\d{{1,3}})?(?:\ ?\([^()`]{{0,60}}\))?(?P<closing>[*_]{{0,3}})(?:\ \([^()`]{{0,60}}\))?
    (?:\s{{0,9}}(?P<colon>[:\uff1a=\u2013\u2014\u2192]|->|(?<=\s)--?(?=\s))|[^\w`]{{0,6}}$|\s{{1,9}}(?=`))""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Label:
    field: str  # GATE or PINS
    value: str = ""  # what follows it on its line
    is_certain: bool = True  # False for a name of pins such as "Do not change", under which only paths count


def label_in(text: str, *, is_heading: bool = False) -> Label | None:
    """Return the gate or pins label that starts this text, whatever emphasis, number or emoji it has."""
    match = _LABEL.match(text)
    if not match:
        return None
    value = text[match.end() :].strip()
    if (opening := match["opening"]) and not match["closing"]:
        value = value.removeprefix(opening) if value.startswith(opening) else value.removesuffix(opening)
    if value and not (match["colon"] or is_heading or opening or "#" in match["lead"]):
        return None
    return Label(GATE if match["gate"] else PINS, value.strip(), is_certain=not match["maybe"])


def list_named(text: str) -> str | None:
    """Return the list field of a task, such as "criteria", that this heading names, or None."""
    return _LISTS.get(" ".join(re.findall(r"[^\W\d_]+", text.lower())))
