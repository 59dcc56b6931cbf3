"""Reports doctests that run by themselves, as with `python -m doctest`. Each docstring is one test."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from .report import PASSED, SKIPPED, Outcome, Report, Test, chosen
from .watching import watching

_FAILURE_EVENTS = "report_failure", "report_unexpected_exception"


def install(doctest: Any) -> None:
    run = doctest.DocTestRunner.run

    @functools.wraps(run)
    def run_and_report(runner: Any, test: Any, *arguments: Any, **options: Any) -> Any:
        if not test.examples or not (report := Report.start()):
            return run(runner, test, *arguments, **options)
        own = named(test)
        if not chosen([own]):
            report.end()
            return doctest.TestResults(0, 0)
        report.hide_from_tests()
        report.add(own, SKIPPED)
        printed: list[str] = []
        try:
            with watching(runner, _FAILURE_EVENTS, functools.partial(_keep_text, printed)):
                results = run(runner, test, *arguments, **options)
            if results.failed:
                report.add(own, failure_in("".join(printed)))
            elif results.attempted > getattr(results, "skipped", 0):
                report.add(own, PASSED)
            return results
        except BaseException:
            report.is_complete = False
            raise
        finally:
            report.end()

    doctest.DocTestRunner.run = run_and_report


def _keep_text(printed: list[str], _: str, method: Callable[..., None], out: Any, *details: Any) -> None:
    def keep_and_write(text: str) -> None:
        printed.append(str(text))
        out(text)

    method(keep_and_write if callable(out) else out, *details)


def install_if_main() -> None:
    """`python -m doctest` runs the module without an import. Wait until it has defined all and starts."""

    def wait(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and frame.f_code.co_name == "_test":
            sys.setprofile(None)
            install(main)

    main = sys.modules["__main__"]
    if getattr(main.__spec__, "name", None) == "doctest" and not sys.getprofile():
        sys.setprofile(wait)


def named(doctest: Any) -> Test:
    return Test.at(doctest.filename or "/", doctest.name)


def failure_in(printed: str) -> Outcome:
    """Return the first failed example in what doctest has printed, with the line that says where it is."""
    before, heading, after = printed.partition("Failed example:")
    place = before.rstrip().rpartition("\n")[2]
    return Outcome("failed", f"{place}\n{heading}{after}".strip())
