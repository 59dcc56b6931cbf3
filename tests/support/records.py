"""Records of runs as plain data, for tests of rules. The commit that a run ends on is called "work"."""

from dataclasses import replace

from dispatcher.domain.evidence import AcceptanceTests, Criterion, Receipt, Verdict
from dispatcher.domain.outcome import Disposition, FailureMode
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import RunProgress
from dispatcher.domain.record import RunEnding, RunRecord
from dispatcher.domain.run import RunState
from dispatcher.domain.test_report import TestOutcome, TestReport, TestStatus

CRITERION = Criterion(None, ("make test",), 900.0, (), ())
APPROVED = AcceptanceTests("base", "tests", ("tests/a.py",), "ann", origin="tests")
UNSEEN = replace(APPROVED, approved_by=None)
_STATES = {"done": RunState.SUCCEEDED, "blocked": RunState.BLOCKED, "canceled": RunState.CANCELED}


def report(outcomes, **fields):
    """Return a report of t.py from words such as "+passed -failed ~skipped". "-t.py" is the whole file."""
    if outcomes is None:
        return None
    statuses = {"+": TestStatus.PASSED, "-": TestStatus.FAILED, "~": TestStatus.SKIPPED}
    tests = ((word[1:], statuses[word[0]]) for word in outcomes.split())
    return TestReport(
        tuple(
            TestOutcome(name if name == "t.py" else f"t.py::{name}", status, "t.py") for name, status in tests
        ),
        **fields,
    )


def receipt(verdict="passed"):
    code = 0 if verdict == "passed" else 1
    return Receipt(CRITERION.digest, "base", "work", "tree", Verdict(verdict), "", code, 1, "", "", 1)


def record(
    end="done", *, gate="passed", commit="work", item="1", plan=(), effects=(), cross_check=None, **progress
):
    """Return an ended run. `end` is a disposition or a failure mode. `gate` is the last verdict."""
    mode = FailureMode(end) if end in list(FailureMode) else None
    disposition = Disposition.FAILED if mode else Disposition(end)
    usual = RunPlan(
        f"run-{item}", item, "Title", 1, "quiz", "lane", "main", "base", CRITERION, sandbox="bubblewrap"
    )
    return RunRecord(
        replace(usual, **dict(plan)),
        _STATES.get(end, RunState.FAILED),
        0,
        RunProgress(**{"checkpoint": commit, "base_green": True, **progress}),
        RunEnding(disposition, mode, None, "Summary", commit, "", gate and receipt(gate), None, 1),
        tuple(effects),
        cross_check,
    )
