"""A run's candidates, side by side."""

import re
from typing import Any

from dispatcher.domain.finding import sentences
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import money
from dispatcher.views.table import table


def candidates_json(record: RunRecord) -> list[dict[str, Any]]:
    """Return an entry for each candidate, in the config's order. A run on a lane with an engine has none."""
    return [
        {
            "lane": each.plan.lane,
            "name": each.name,
            "disposition": each.ending and each.ending.disposition,
            "failure_mode": each.ending and each.ending.failure_mode,
            "summary": each.ending and each.ending.summary,
            "evidence": each.evidence,
            "held_back_passed": each.progress.held_back and each.progress.held_back.passed,
            "warnings": sentences(each.concerns),
            "branch": each.branch,
            "commit": each.ending and each.ending.commit,
            "chosen": each is record.chosen,
            "run_id": each.plan.run_id,
            "cost_usd": each.progress.spend.usage.cost_usd,
        }
        for each in record.candidates
    ]


def candidates_table(record: RunRecord) -> str:
    header = "", "CANDIDATE", "RESULT", "EVIDENCE", "HELD BACK", "WARNINGS", "DIFF", "COST", "BRANCH", "RUN"
    rows = [
        (
            "*" if each is record.chosen else "",
            each.name,
            each.result,
            each.evidence or "-",
            held_back_word(each),
            str(len(each.concerns)),
            diff_size(each),
            money(each.progress.spend.usage.cost_usd),
            each.branch or "-",
            each.plan.run_id,
        )
        for each in record.candidates
    ]
    has_held_back = bool(record.plan.tests and record.plan.tests.held_back)
    shown = [number for number, name in enumerate(header) if has_held_back or name != "HELD BACK"]
    return table([[row[number] for number in shown] for row in (header, *rows)])


def held_back_word(candidate: RunRecord) -> str:
    run = candidate.progress.held_back
    return "-" if run is None else "pass" if run.passed else "fail"


def diff_size(candidate: RunRecord) -> str:
    """Return the size of its change, from the line with which git ends a diffstat."""
    last_line = candidate.ending.diffstat.rstrip().rpartition("\n")[2] if candidate.ending else ""
    added, removed = (re.search(rf"(\d+) {word}", last_line) for word in ("insertion", "deletion"))
    return f"+{added[1] if added else 0} -{removed[1] if removed else 0}" if last_line else "-"
