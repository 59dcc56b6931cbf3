"""Breaking changed code in small ways, to see whether tests that pass before and after would notice."""

import os
import re
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from itertools import islice

from dispatcher.repository import history
from dispatcher.verifier.code_lines import code_lines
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
    r"""(?P<number>(?<![\w.])\d+\b)|(?P<text>"[^"]+"|'[^']+')|"""
    + r"(?P<result>\breturn (?=\S))|"
    + "|".join(re.escape(word) if " " in word else rf"\b{word}\b" for word in _OPPOSITES)
)
_IMPORT = re.compile(r"\s*(import|from|use) |.*\brequire\(")


def broken_trees(sides: Sides) -> Iterator[Iterator[str]]:
    """For each hunk of code that can be broken, yield trees of the base's checks with that hunk broken.

    Lines that the work only deletes are broken on the base, where they still are.
    """
    mirror = sides.mirror
    base, work = sides.plan.untouched, sides.base_checks_on_work()
    for path in sorted(path for path in sides.code if not is_prose(path)):
        for other, tree, kinds in ((base, work, ("insert", "replace")), (work, base, ("insert",))):
            if entry := mirror.objects.entry(tree, path):
                old, new = (os.fsdecode(mirror.blob(each, path)) for each in (other, tree))
                for texts in broken_texts(path, old, new, kinds):
                    yield (history.with_file(mirror.path, tree, path, text, entry.mode) for text in texts)


def broken_texts(path: str, old: str, new: str, kinds: Collection[str]) -> Iterator[list[str]]:
    """For each hunk of these kinds that can be broken, yield the new text with one of its tokens changed."""
    lines, code = new.split("\n"), code_lines(path, new)
    of_tests = test_lines(path, new)
    for kind, _, _, start, end in SequenceMatcher(None, code_lines(path, old), code).get_opcodes():
        numbers = (n for n in reversed(range(start, end)) if kind in kinds and n + 1 not in of_tests)
        texts = (
            "\n".join([*lines[:n], line, *lines[n + 1 :]])
            for n in numbers
            if lines[n].startswith(code[n])  # or it ends a comment that the line before it has begun
            for line in _broken(path, code[n])
        )
        if found := list(islice(texts, _WAYS_FOR_EACH_HUNK)):
            yield found


def _broken(path: str, line: str) -> Iterator[str]:
    for spot in () if _IMPORT.match(line) else _SPOT.finditer(line):
        match spot.lastgroup:
            case "number":
                other = str(int(spot[0][:20]) + 1)
            case "text":
                other = f"{spot[0][:-1]}x{spot[0][-1]}"
            case "result" if path.endswith(".py"):
                other = "return not "
            case "result" if path.endswith(("js", ".ts")):
                other = "return !"
            case "result":  # it would not compile
                continue
            case _:
                other = _OPPOSITES[spot[0]]
        yield line[: spot.start()] + other + line[spot.end() :]
