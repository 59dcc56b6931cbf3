"""Reports any runner that runs a suite of unittest, by watching what the runner's own result is told."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from . import doctest_hook
from .failures import failure
from .report import PASSED, SKIPPED, Outcome, Report, Test, chosen, is_chosen_file
from .startup import ONLY
from .watching import watching

_NO_TESTS_RAN = 5  # the exit code, from Python 3.12
_EVENTS = "addSuccess", "addError", "addFailure", "addSubTest", "addUnexpectedSuccess"
_waiting: list[Report] = []  # the report of `unittest.main`, while no suite of it is running


def install(unittest: Any) -> None:
    _wrap(unittest.TestProgram, "__init__", _program)
    _wrap(unittest.BaseTestSuite, "__call__", _suite)
    _wrap(unittest.TestSuite, "run", _suite)
    for name in ("_make_failed_test", "_make_skipped_test"):
        setattr(unittest.loader, name, _keeping_error(getattr(unittest.loader, name)))
    doctest_hook.install_if_main()


def named(case: type, method: str) -> Test | None:
    """Return the name of a method of a class, if the class can be imported from a file of the checkout."""
    module = sys.modules.get(case.__module__)
    names = (name for name, value in getattr(module, "__dict__", {}).items() if value is case)
    name = case.__name__ if getattr(module, case.__name__, None) is case else next(names, None)
    test = Test.at(getattr(module, "__file__", None) or "/", name or "", method)
    return test if name and test.file else None


def _wrap(owner: type, name: str, around: Callable[..., Any]) -> None:
    method = getattr(owner, name)

    @functools.wraps(method)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        if Report.current and not _waiting:
            return method(*arguments, **options)
        with around(*arguments, **options):
            try:
                return method(*arguments, **options)
            except BaseException as error:  # a traceback that is printed must not show this frame
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise

    setattr(owner, name, wrapped)


def _keeping_error(make: Callable[..., Any]) -> Callable[..., Any]:
    """The loader makes a test that stands for a file which it cannot import, and keeps only a text of why."""

    def make_and_keep(*arguments: Any) -> Any:
        made = make(*arguments)
        for case in _cases(made[0] if isinstance(made, tuple) else made):
            case._load_error = sys.exc_info()[1]
        return made

    return make_and_keep


@contextmanager
def _program(*_: Any, **__: Any) -> Iterator[None]:
    """Report from before the tests are loaded, since the process may end there."""
    if not (report := Report.start()):
        yield
        return
    report.hide_from_tests()
    _waiting.append(report)
    try:
        yield
    except SystemExit as end:
        if ONLY and end.code == _NO_TESTS_RAN:
            end.code = 0
            end.args = (0,)
        raise
    except BaseException as error:
        report.is_complete = False
        with report.guard():
            if file := _unloaded_file(error):
                report.add(file, failure(error, file.file))
        raise
    finally:
        _waiting.clear()
        report.end()


@contextmanager
def _suite(suite: Any, result: Any = None, *_: Any, **__: Any) -> Iterator[None]:
    of_program = _waiting.pop() if _waiting else None
    if not (report := of_program or Report.start()):
        yield
        return
    report.hide_from_tests()
    has_returned = False
    try:
        with ExitStack() as stack:
            with report.guard():
                stack.enter_context(watching(result, _EVENTS, _Watcher(report, suite).tell))
            yield
        has_returned = True
    finally:
        report.is_complete &= has_returned and not getattr(result, "shouldStop", False)
        if of_program:
            _waiting.append(report)
        else:
            report.end()


class _Watcher:
    """Narrows a suite, and reports its tests."""

    def __init__(self, report: Report, suite: Any) -> None:
        self._report = report
        found = [(case, _test_of(case)) for case in _cases(suite)]
        wanted = chosen([test for _, test in found if test])
        kept = [
            (case, test)
            for case, test in found
            if test and (is_chosen_file(test) if hasattr(case, "_load_error") else test in wanted)
        ]
        if ONLY:
            _keep_only(suite, {id(case) for case, _ in kept})
        self._tests = {
            (id(case), case.id()): test for case, test in kept
        }  # named before any mock is in place
        self._fixtures: dict[str, list[Test]] = {}  # by module and by class
        for case, test in kept:
            report.add(test, SKIPPED)
            for owner in (type(case).__module__, f"{type(case).__module__}.{type(case).__qualname__}"):
                self._fixtures.setdefault(owner, []).append(test)

    def tell(self, event: str, method: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        with self._report.guard():
            self._note(event, *arguments, *options.values())
        return method(*arguments, **options)

    def _note(self, event: str, case: Any, *details: Any) -> None:
        if event == "addSubTest" and not details[1]:
            return
        if type(case).__name__ == "_ErrorHolder":  # its id is like "setUpClass (tests.test_x.Case)"
            tests = self._fixtures[case.id().partition("(")[2][:-1]]
        elif test := self._tests.get((id(case), case.id())) or _test_of(case):
            tests = [test]
        else:
            tests = []
            self._report.is_complete = False
        for test in tests:
            if event == "addSuccess":
                outcome = PASSED
            elif event == "addUnexpectedSuccess":
                outcome = Outcome("failed", "It was expected to fail, and passed.")
            elif hasattr(case, "_dt_test"):
                outcome = doctest_hook.failure_in(str(details[0][1]))
            else:
                error = getattr(case, "_load_error", None) or details[event == "addSubTest"][1]
                outcome = failure(error, test.file)
            self._report.add(test, outcome)


def _test_of(case: Any) -> Test | None:
    if hasattr(case, "_load_error"):
        return _unloaded_file(case._load_error)
    if doctest := getattr(case, "_dt_test", None):
        return doctest_hook.named(doctest)
    if function := getattr(case, "_testFunc", None):
        with suppress(AttributeError):
            return Test.at(function.__code__.co_filename, function.__name__)
    return named(type(case), getattr(case, "_testMethodName", "")) or Test(case.id(), None)


def _unloaded_file(error: BaseException | None) -> Test | None:
    """Return the file of tests whose import raised an error. A package's `__init__.py` is not one."""
    if not error:
        return None
    codes = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
    paths = [code.co_filename for code in codes if code.co_name in ("<module>", "load_tests")]
    path = paths[0] if paths else isinstance(error, SyntaxError) and error.filename
    return Test.at(path) if path and not path.endswith("/__init__.py") else None


def _parts(suite: Any) -> list[Any] | None:
    """Return what a suite holds, or None for a test. To iterate over a suite might use it up."""
    parts: list[Any] | None = getattr(
        suite, "subsuites", getattr(suite, "_tests", None)
    )  # the first is Django's
    return parts if hasattr(suite, "addTest") else None


def _cases(suite: Any) -> Iterator[Any]:
    for part in filter(lambda part: part is not None, _parts(suite) or ()):
        yield from [part] if _parts(part) is None else _cases(part)


def _keep_only(suite: Any, ids: set[int]) -> None:
    if parts := _parts(suite):
        parts[:] = [part for part in parts if id(part) in ids or _parts(part) is not None]
        for part in parts:
            _keep_only(part, ids)
