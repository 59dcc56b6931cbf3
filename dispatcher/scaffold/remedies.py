"""Small changes to a plan whose tests have failed only because they ran in a sandbox, or by chance."""

import re
from collections.abc import Callable
from dataclasses import replace

from dispatcher.scaffold.plan import Plan
from dispatcher.scaffold.plan_runner import TriedPlan

_FEW = 3
_MOST_SKIPPED = 20
_NO_INTERNET = re.compile(
    "The sandbox refuses this|Tunnel connection failed: 403|Network is unreachable|name resolution"
    "|Name or service not known"
)


def _without_proxy(tried: TriedPlan) -> tuple[str, Plan] | None:
    """The tests of an HTTP client see the variables that lead to the sandbox's proxy."""
    if not any("proxy" in each.message.lower() for each in tried.tests.outcomes):
        return None
    return "with no network, and so no proxy", replace(tried.plan, is_offline=True)


def _without_internet_tests(tried: TriedPlan) -> tuple[str, Plan] | None:
    """Any other failing test stays in the gate, since an item may be meant to fix it."""
    tests = tuple(each.name for each in tried.tests.outcomes if _NO_INTERNET.search(each.message))
    would_skip_others = any(name.startswith(tests) for name in tried.tests.passed)  # pytest goes by prefix
    if (
        would_skip_others
        or tests[_MOST_SKIPPED:]
        or not any(each.env_to_skip(tests) for each in tried.plan.toolchains)
    ):
        return None
    return "without the tests that need the internet", replace(tried.plan, skipped_tests=tests)


def as_it_is(tried: TriedPlan) -> tuple[str, Plan] | None:
    return ("in case that was a flaky test", tried.plan) if 0 < len(tried.tests.failed) <= _FEW else None


Remedy = Callable[[TriedPlan], tuple[str, Plan] | None]  # it returns how it differs, and the plan to try
FOR_THE_SANDBOX: tuple[Remedy, ...] = _without_proxy, _without_internet_tests
