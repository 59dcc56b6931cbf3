"""Signs that an edit of code under test has made that code a part of its own check."""

import re
from collections.abc import Collection, Iterator, Mapping

from dispatcher.domain.test_report import short_name
from dispatcher.verifier.file_roles import words_in_names
from dispatcher.verifier.inline_tests import test_lines

_TEST_MACHINERY = re.compile(
    r"""(import|from)\ (unittest|_?pytest)\b | ["'](unittest|_?pytest)["']
    | \b(PYTEST_\w+|JEST_WORKER_ID|VITEST\w*|NODE_TEST_\w+|DISPATCHER_(RUN_ID|PYTHON_HOOKS))\b
    | \btesting\.Testing\b
    | cfg!\(test\) | cfg\(not\(test\)\) | macro_rules!\s+assert(_eq|_ne)?\b
    | (require\(|from\ )["'](node:test|chai)\b | \bassert["')]*\.\w+\s*=(?!=)
    | __eq__\b[^\n:]*(:[^\n:]*)?:\s*(return\ )?True\b  # it equals whatever is expected
    """,
    re.VERBOSE,
)
# With no outcome for each test, an early exit cannot be told from a pass.
_EARLY_EXIT = re.compile(r"(?i:exit)\s*(\(\s*0?\s*\)|\s0\b)|\braise SystemExit(\(0?\))?\s*$", re.MULTILINE)
_CONSTANT = re.compile(
    r"^(?:(?:export|pub|const|static|let|var) |exports\.)*(\w+) *(?::[^=\n]+)?= *"
    r"""((?:[-\d"'\[{&]|\((?!.*=>)|[Tt]rue|[Ff]alse).*(?:\n[ \t\])}].*)*)""",
    re.MULTILINE,
)


def meddles(path: str, old: str, new: str, tests: Mapping[str, str], gate_variables: Collection[str]) -> bool:
    """Return whether the new text knows that it is being tested, or changes a value that a test expects.

    `tests` has the name of each test that was fixed, with the text of its file.
    """
    old_code, new_code = _code(path, old), _code(path, new)
    signs = [_TEST_MACHINERY, *(re.compile(rf"(?i:env).{{0,20}}\b{name}\b") for name in gate_variables)]
    if not tests:
        signs.append(_EARLY_EXIT)
    if any(len(sign.findall(new_code)) > len(sign.findall(old_code)) for sign in signs):
        return True
    return any(
        re.search(rf"\b{name}\b", _body(test, text)) and not _is_subject(name, test, new_code)
        for name in _changed_constants(old_code, new_code)
        for test, text in tests.items()
    )


def _changed_constants(old: str, new: str) -> Iterator[str]:
    before = dict(_CONSTANT.findall(old))
    return (
        name for name, value in _CONSTANT.findall(new) if before.get(name, value).split() != value.split()
    )


def _is_subject(constant: str, test: str, code: str) -> bool:
    """Return whether a test is about the constant: it is named after it, and the code has a use for it."""
    is_used = len(re.findall(rf"\b{constant}\b", code)) > 1
    return is_used and words_in_names([constant]) <= words_in_names([test])


def _body(test: str, text: str) -> str:
    """Return a test's own lines with its decorators, or the whole text if it cannot be found there."""
    name = re.escape(short_name(test))
    if not (found := re.search(rf"^([ \t]*).*\b{name}\b.*(?:\n(?:\1[ \t].*)?$)*", text, re.MULTILINE)):
        return text
    return text[: found.start()].rpartition("\n\n")[2] + found[0]


def _code(path: str, text: str) -> str:
    of_tests = test_lines(path, text)
    lines = (line for number, line in enumerate(text.split("\n"), 1) if number not in of_tests)
    return "\n".join(line for line in lines if not re.match(r"\s*(#(?!\[)|//)", line))
