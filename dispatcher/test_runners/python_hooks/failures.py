"""What an exception says about a test: why it failed, and whether any change to the code could mend that."""

from __future__ import annotations

import os
import re
import sys
import traceback
from types import FrameType

from .report import Outcome, in_checkout

_MESSAGE_CHARACTERS = 450  # the worker keeps 600, and the place comes last
_MISSING_IN_MODULE = re.compile(
    r"module '?([\w.]+)'? has no attribute|cannot import name \S+ from '([\w.]+)'"
)


def failure(error: BaseException, test_file: str | None) -> Outcome:
    try:
        return _explained(error, test_file)
    except Exception:  # the test's mocks may still be in place
        return Outcome("failed", type(error).__name__)


def _explained(error: BaseException, test_file: str | None) -> Outcome:
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_name != "__getattr__"
    ]
    lines = "".join(traceback.format_exception_only(type(error), error)).strip()
    places = [(_own_file(frame), line) for frame, line in frames if _own_file(frame)]
    in_test = [place for place in places if place[0] == test_file]
    where = [f"at {file}:{line}" for file, line in dict.fromkeys(in_test[-1:] + places[-1:])]
    is_invalid = test_file and _is_fault_of_test(error, frames[-1][0] if frames else None, test_file)
    return Outcome("invalid" if is_invalid else "failed", "\n".join([lines[:_MESSAGE_CHARACTERS], *where]))


def _is_fault_of_test(error: BaseException, frame: FrameType | None, test_file: str) -> bool:
    if isinstance(error, SyntaxError):
        return in_checkout(error.filename or "") == test_file
    if not frame or _own_file(frame) != test_file:
        return False
    if isinstance(error, NameError):
        return isinstance(error, UnboundLocalError) or not _has_star_import(frame.f_code.co_filename)
    if not isinstance(error, (AttributeError, ImportError)):
        return False
    if missing := _MISSING_IN_MODULE.match(str(error)):
        return _is_standard(missing[1] or missing[2])
    case = type(frame.f_locals.get("self"))
    return str(error).startswith(f"'{case.__name__}' object has no attribute 'assert") and all(
        base.__module__ == case.__module__ or _is_standard(base.__module__) for base in case.__mro__
    )


def _has_star_import(path: str) -> bool:
    with open(path, "rb") as file:
        return bool(re.search(rb"^\s*from\s+\S+\s+import\s*\*", file.read(), re.MULTILINE))


def _is_standard(name: str) -> bool:
    """Return whether a module is of the standard library, or is an installed pytest."""
    path = getattr(sys.modules.get(name), "__file__", None)
    if not path:
        return name in sys.builtin_module_names
    if _is_installed(path):
        return name == "pytest"
    return bool(path.startswith(f"{os.path.dirname(os.__file__)}/"))


def _own_file(frame: FrameType) -> str | None:
    path = frame.f_code.co_filename
    return None if path.startswith("<") or _is_installed(path) else in_checkout(path)


def _is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path
