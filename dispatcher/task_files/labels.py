"""The names under which people write each field of a task, in a heading or before a colon."""

import re
from dataclasses import dataclass

from dispatcher.task_files.lines import Kind, Line

GATE, PINS = "gate", "pins"
DO_NOT_TOUCH = r"(?:do not|don['\u2019]t|never|must not) (?:touch|modify|edit|change)"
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
    |(?:files|paths)\ (?:to\ pin|not\ to\ (?:touch|modify|edit|change))|{DO_NOT_TOUCH.replace(" ", "[ ]")}"""
_LABEL = re.compile(
    rf"""(?::\w{{1,30}}:\ )?(?P<lead>(?:[^\w`"'~]|[\d_]){{0,20}}?)(?P<opening>[*_]{{0,3}})
    (?:(?P<gate>{_GATE})|(?P<pins>{_PINS})|{_MAYBE_PINS})(?![^\W_])
    (?:\(s\))?(?:\ \#?\d{{1,3}})?(?:\ ?\([^()`]{{0,60}}\))?(?P<closing>[*_]{{0,3}})(?:\ \([^()`]{{0,60}}\))?
    (?:\s{{0,9}}(?P<colon>[:\uff1a=\u2013\u2014\u2192]|->|(?<=\s)--?(?=\s))|[^\w`]{{0,6}}$|\s{{1,9}}(?=`))""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Label:
    field: str  # GATE or PINS
    value: str  # what follows it on its line
    # False if it may be ordinary prose, such as "Do not change:". Then only code or paths count.
    is_certain: bool


def label_in(text: str, *, is_heading: bool = False, continues: bool = False) -> Label | None:
    """Return the gate or pins label that starts this text, whatever emphasis, number or emoji it has."""
    match = _LABEL.match(text)
    if not match:
        return None
    value = text[match.end() :].strip()
    if (opening := match["opening"]) and not match["closing"]:
        value = value.removeprefix(opening) if value.startswith(opening) else value.removesuffix(opening)
        value = value.strip()
    is_set_apart = is_heading or bool(opening) or "#" in match["lead"]
    if value and not (match["colon"] or is_set_apart):
        return None
    name = match["gate"] or match["pins"]
    is_wrapped_prose = continues and text[0].islower()
    is_certain = bool(name) and (is_set_apart or (bool(match["colon"]) and not is_wrapped_prose))
    return Label(GATE if match["gate"] else PINS, value, is_certain)


def label_of(line: Line) -> Label | None:
    if line.kind is Kind.CODE:
        return None
    if line.kind is Kind.ROW:
        return _label_of_row(line)
    return label_in(line.text, is_heading=line.kind is Kind.HEADING, continues=line.continues)


def list_named(text: str) -> str | None:
    """Return the list field of a task, such as "criteria", that this heading names, or None."""
    return _LISTS.get(" ".join(re.findall(r"[^\W\d_]+", text.lower())))


def cell_of(row: Line, columns: str) -> str:
    """Return the cell whose header matches `columns`, else the first with code in it, else the first."""
    named = (
        cell for name, cell in zip(row.header, row.cells, strict=False) if re.search(columns, name.lower())
    )
    return next(named, next((cell for cell in row.cells if "`" in cell), row.cells[0]))


def labels_in_columns(row: Line) -> list[Label]:
    """Return a label for each of the row's cells whose column is headed "Gate" or "Pins"."""
    headed = ((label_in(name), cell) for name, cell in zip(row.header, row.cells, strict=False) if cell)
    return [
        Label(
            label.field,
            cell_of(row, "command") if label.field == GATE and _has_commands(row) else cell,
            False,
        )
        for label, cell in headed
        if label and not label.value
    ]


def _has_commands(row: Line) -> bool:
    return any("command" in name.lower() for name in row.header)


def _label_of_row(row: Line) -> Label | None:
    """Return the label of a row like `| Gate | make test |`. In the first row, "Gate" may name a column."""
    label = label_in(row.cells[0], is_heading=True)
    value = " ".join(filter(None, [label.value, *row.cells[1:2]])) if label else ""
    if not label or not value or not (row.header or re.search(r"[`./ ]", value)):
        return None
    return Label(label.field, value, label.is_certain and bool(row.header))
