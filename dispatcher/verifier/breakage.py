"""Breaking changed code in small ways, to see whether tests that pass before and after would notice."""

import os
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice

from dispatcher.repository import history
from dispatcher.verifier.file_roles import is_prose
from dispatcher.verifier.inline_tests import test_lines
from dispatcher.verifier.sides import Sides

_WAYS_FOR_EACH_HUNK = 3
_OPPOSITES = {
    " == ": " != ",
    " != ": " == ",
    " === ": " !== ",
    " !== ": " === ",
    " < ": " >= ",
    " > ": " <= ",
    " <= ": " > ",
    " >= ": " < ",
    " + ": " - ",
    " - ": " + ",
    " * ": " + ",
    " / ": " * ",
    " += ": " -= ",
    " -= ": " += ",
    " and ": " or ",
    " or ": " and ",
    " && ": " || ",
    " || ": " && ",
    "True": "False",
    "False": "True",
    "true": "false",
    "false": "true",
}
_SPOT = re.compile(
    r"""(?P<comment>(?:\#|//).*)|(?P<number>(?<![\w.])\d+\b)|(?P<text>"[^"]+"|'[^']+')|"""
    + r"(?P<result>\breturn (?=\S))|"
    + "|".join(re.escape(word) if " " in word else rf"\b{word}\b" for word in _OPPOSITES)
)
_NO_BEHAVIOUR = re.compile(r"""\s*(import |from |use |\*|/\*|\"\"\")|.*\brequire\(""")


def broken_trees(sides: Sides) -> Iterator[Iterator[str]]:
    """For each hunk of code that can be broken, yield trees of the base's checks with that hunk broken."""
    mirror = sides.mirror
    intact = sides.base_checks_on_work()
    for path in sorted(path for path in sides.code if not is_prose(path)):
        if not (entry := mirror.objects.entry(intact, path)):
            continue
        old, new = (os.fsdecode(mirror.blob(tree, path)) for tree in (sides.plan.untouched, intact))
        for texts in broken_texts(path, old, new):
            yield (history.with_file(mirror.path, intact, path, text, entry.mode) for text in texts)


def broken_texts(path: str, old: str, new: str) -> Iterator[list[str]]:
    """For each hunk that can be broken, yield versions of the new text with one of its tokens changed."""
    lines = new.split("\n")
    of_tests = test_lines(path, new)
    for kind, _, _, start, end in SequenceMatcher(None, old.split("\n"), lines).get_opcodes():
        numbers = (n for n in reversed(range(start, end)) if kind != "equal" and n + 1 not in of_tests)
        texts = (
            "\n".join([*lines[:n], line, *lines[n + 1 :]])
            for n in numbers
            for line in _broken(path, lines[n])
        )
        if found := list(islice(texts, _WAYS_FOR_EACH_HUNK)):
            yield found


def _broken(path: str, line: str) -> Iterator[str]:
    for spot in () if _NO_BEHAVIOUR.match(line) else _SPOT.finditer(line):
        match spot.lastgroup:
            case "comment":
                return
            case "number":
                other = str(int(spot[0][:20]) + 1)
            case "text":
                other = f"{spot[0][:-1]}x{spot[0][-1]}"
            case "result":
                other = "return not " if path.endswith((".py", ".lua")) else "return !"
            case _:
                other = _OPPOSITES[spot[0]]
        yield line[: spot.start()] + other + line[spot.end() :]
