"""A plug-in that reports pytest 6 or later. Under pytest-xdist, each worker has a report of its own."""

from __future__ import annotations

import functools
import sys
from collections.abc import Generator
from typing import Any

from pluggy import HookimplMarker

from .failures import failure
from .report import PASSED, SKIPPED, Outcome, Report, Test, chosen, is_chosen_file
from .startup import ONLY
from .unittest_hook import named

_NO_TESTS_COLLECTED = 5
_hook = HookimplMarker("pytest")


def install(module: Any) -> None:
    """Register the plug-in with each new configuration. No option names it, so none can fail to find it."""
    get_config = module.get_config

    @functools.wraps(get_config)
    def get_config_with_plugin(*arguments: Any, **options: Any) -> Any:
        config = get_config(*arguments, **options)
        if not Report.current:
            config.pluginmanager.register(_Starter(), "dispatcher-start")
        return config

    module.get_config = get_config_with_plugin


class _Starter:
    @_hook(tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> None:
        """Report from before any code of the project is imported, since the process may end there."""
        if report := Report.start():
            plugin = _Reporter(early_config, report)
            early_config.pluginmanager.register(plugin, "dispatcher-report")
            early_config.add_cleanup(plugin.end)


class _Reporter:
    def __init__(self, config: Any, report: Report) -> None:
        self._config = config
        self._report = report
        self._is_test_run = True
        self._has_run_all = False
        self._tests: dict[str, Test] = {}  # by node id
        self._failures: dict[
            tuple[str, str], Outcome
        ] = {}  # by node id and phase, until the report is logged
        self._phases: dict[str, list[Outcome]] = {}  # by node id, until the test ends

    def end(self) -> None:
        self._report.is_complete &= self._has_run_all
        self._report.end(has_run=self._is_test_run)

    @_hook(tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> None:
        options = "help", "version", "markers", "showfixtures", "collectonly", "setuponly", "setupplan"
        self._is_test_run = not any(config.getoption(option, False) for option in options)

    @_hook(tryfirst=True)
    def pytest_collection(self) -> None:
        plugins = self._config.pluginmanager
        if not plugins.has_plugin("dsession"):  # that process runs no test, and its workers need the hooks
            self._report.hide_from_tests()
        if ONLY and (coverage := plugins.get_plugin("_cov")):  # a few tests cannot cover all
            coverage.options.cov_fail_under = 0

    @_hook(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        result = yield
        with self._report.guard():
            collected = result.get_result()
            if collected.passed:
                return
            path = str(getattr(collector, "path", None) or collector.fspath)
            file = Test.at(path)
            if not _is_in_file(collector) or path.endswith("/__init__.py"):
                self._report.is_complete &= collected.skipped
            elif not is_chosen_file(file):
                collected.outcome, collected.longrepr = "passed", None
            elif collected.skipped:
                self._report.add(file, SKIPPED)
            else:
                error = collected.call.excinfo.value
                cause = error.__cause__ if type(error).__name__ == "CollectError" else None
                is_source = type(collector).__name__ == "DoctestModule"
                self._report.add(file, failure(cause or error, None if is_source else file.file))

    @_hook(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        with self._report.guard():
            if ONLY:
                wanted = chosen([_test_of(item) for item in items])
                items[:] = [item for item in items if _test_of(item) in wanted]

    def pytest_collection_finish(self, session: Any) -> None:
        with self._report.guard():
            self._tests = {item.nodeid: _test_of(item) for item in session.items}
            for test in self._tests.values():
                self._report.add(test, SKIPPED)

    @_hook(hookwrapper=True)
    def pytest_runtestloop(self) -> Generator[None, Any, None]:
        self._has_run_all = not (yield).excinfo

    @_hook(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        yield
        with self._report.guard():
            if call.excinfo and not hasattr(item, "dtest") and (test := self._tests.get(item.nodeid)):
                self._failures[item.nodeid, call.when] = _failure(call.excinfo.value, test)

    @_hook(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        with self._report.guard():
            if report.nodeid in self._tests:
                self._note(report)
            elif report.when == "???":  # pytest-xdist says that a worker died in this test
                path, *names = report.nodeid.split("::")
                test = Test.at(f"{self._config.rootdir}/{path}", *names)
                self._report.add(test, Outcome("failed", report.longreprtext))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        outcomes = self._phases.pop(nodeid, [])
        failures = [outcome for outcome in outcomes if outcome not in (PASSED, SKIPPED)]
        if failures or (outcomes and SKIPPED not in outcomes):
            self._report.add(self._tests[nodeid], (failures or outcomes)[0])

    @_hook(tryfirst=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        if ONLY and session.exitstatus == _NO_TESTS_COLLECTED:
            session.exitstatus = 0

    def _note(self, report: Any) -> None:
        outcomes = self._phases.setdefault(report.nodeid, [])
        known = self._failures.pop((report.nodeid, report.when), None)
        if report.failed:
            outcomes.append(known or Outcome("failed", _last_lines(report.longreprtext)))
        elif report.skipped or hasattr(report, "wasxfail"):
            outcomes.append(SKIPPED)
        elif not report.passed:  # a plug-in will run it again
            outcomes.clear()
        elif report.when == "call":
            outcomes.append(PASSED)


def _failure(error: BaseException, test: Test) -> Outcome:
    if type(error).__name__ == "FixtureLookupError" and not getattr(error, "msg", None):
        return Outcome("invalid", f"fixture {getattr(error, 'argname', '')!r} not found")
    return failure(error, test.file)


def _last_lines(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-8:])


def _is_in_file(node: Any) -> bool:
    pytest = sys.modules["pytest"]
    return any(
        isinstance(each, pytest.File) and not isinstance(each, pytest.Package) for each in node.listchain()
    )


def _test_of(item: Any) -> Test:
    """Name an item by its file's place in the checkout. A node id depends on the root directory."""
    case, unittest = getattr(item, "cls", None), sys.modules.get("unittest")
    if case and unittest and issubclass(case, unittest.TestCase) and (test := named(case, item.name)):
        return test
    names = [node.name for node in item.listchain() if node.parent and _is_in_file(node.parent)]
    path = str(getattr(item, "path", None) or item.fspath)
    return Test.at(path, *(name for name in names or [item.name] if name != "()"))
