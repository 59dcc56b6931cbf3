"""Items and runs as the commands show them. The JSON is a public contract: add to it, rename nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from dispatcher.dates import date_text
from dispatcher.domain.decision import Decision
from dispatcher.domain.effect import EffectStatus
from dispatcher.domain.evidence import CrossCheck, Evidence, Receipt
from dispatcher.domain.finding import sentences
from dispatcher.domain.item import Item
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.record import RunRecord
from dispatcher.domain.test_changes import TestChanges
from dispatcher.domain.text import one_line
from dispatcher.operations.items import ItemHistory
from dispatcher.views.candidates import candidates_json, candidates_table
from dispatcher.views.table import table
from engines.contract import Usage

Json = dict[str, Any]


def item_summary(item: Item) -> Json:
    return {
        "id": item.id,
        "title": item.title,
        "status": item.status,
        "priority": item.priority,
        "project": item.project,
        "lane": item.lane,
        "labels": item.labels,
        "due": item.due and local_timestamp(item.due),
        "defer": item.defer and local_timestamp(item.defer),
        "every": item.every,
        "close_answered": item.closes_if_answered,
        "skipped_because": item.skip,
        "blocked_by": [blocker.id for blocker in item.open_blockers],
    }


def item_json(item: Item) -> Json:
    details = {
        name: getattr(item, name)
        for name in ("description", "criteria", "files", "scope_out", "gate", "pins")
    }
    return {
        **item_summary(item),
        **details,
        "text": item.wording.text,
        "warnings": item.warnings,
        "comments": [comment.text for comment in item.comments],
    }


def show_json(history: ItemHistory) -> Json:
    return {
        "item": item_json(history.item) if history.item else _unreachable_item_json(history.runs[-1].plan),
        "unapproved_gate": history.unapproved_gate,
        "runs": [record_json(record) for record in history.runs],
        "decisions": [decision_json(decision) for decision in history.decisions],
    }


def _unreachable_item_json(plan: RunPlan) -> Json:
    """Return what a run's plan knows of an item that the tracker cannot give."""
    return {"id": plan.item_id, "title": plan.title, "status": None, "comments": []}


def record_json(record: RunRecord) -> Json:
    plan, progress, ending = record.plan, record.progress, record.ending
    done = ending is not None and ending.disposition is Disposition.DONE
    check = receipt_json(ending.exit_check) if ending and ending.exit_check else None
    return {
        "run_id": plan.run_id,
        "item_id": plan.item_id,
        "kind": plan.kind,
        "attempt": plan.attempt,
        "project": plan.project,
        "lane": plan.lane,
        "sandbox": record.sandbox,
        "refused_hosts": list(progress.refused_hosts),
        "host": progress.host,
        "state": record.state,
        "disposition": ending and ending.disposition,
        "answered": progress.is_answer,
        "evidence": record.evidence,
        "evidence_text": record.evidence_text,
        "approved_tests": plan.tests and {"paths": plan.tests.paths, "approved_by": plan.tests.approved_by},
        "failure_mode": ending and ending.failure_mode,
        "cause": ending and ending.cause,
        "next_lane": ending and ending.next_lane,
        "summary": ending and ending.summary,
        "subject": progress.wording.subject or None,
        "feedback": [asdict(each) for each in plan.feedback],
        "lessons": [asdict(each) for each in plan.lessons],
        "captured": [
            {"title": each.title, "text": each.text, "item_id": each.item_id, "error": each.error}
            for each in record.captures
        ],
        "conflicts": [conflict.path for conflict in plan.criterion.conflicts],
        "iterations": progress.spend.iterations,
        "nudges": progress.nudges,
        "seconds": progress.spend.seconds,
        "started_at": timestamp(record.started_at),
        "ended_at": ending and timestamp(ending.at),
        "base_branch": plan.base_branch,
        "base": plan.base,
        "stacked_on": [asdict(dependency) for dependency in plan.foundations],
        "mission": plan.mission,
        "gate_green_on_base": progress.base_green,
        "branch": record.branch,
        "pull_request": record.pull_request and record.pull_request.result,
        "commit": ending and ending.commit,
        "diffstat": ending and ending.diffstat,
        "receipt": check if done else None,
        "exit_check": None if done else check,
        "recovery_facts": {
            "gates_green_at_exit": record.gates_green_at_exit,
            "tree_dirty": (ending.commit if ending else progress.checkpoint) is not None,
            "nudge_statuses": progress.nudge_statuses,
            "last_green_commit": progress.last_green,
            **_failing_tests(record),
        },
        "claims": asdict(progress.claims),
        "usage": asdict(progress.spend.usage),
        "requests": progress.spend.requests,
        "unsettled_usage": asdict(progress.spend.unsettled),
        "commands": asdict(progress.commands),
        "review": progress.review and {"lane": progress.review.lane, "findings": progress.review.findings},
        "warnings": sentences(record.warnings),
        "cross_check": cross_check_json(record.cross_check),
        "tests": _tests_json(record.tests),
        "fixed_by": record.cross_check.fixed_by
        if record.cross_check and record.evidence is Evidence.PROVEN
        else None,
        "held_back": _held_back_json(record),
        "candidates": candidates_json(record),
        "why_chosen": progress.choice and progress.choice.reason,
        "effects": [{"kind": e.intent.kind, "stage": e.stage, "error": e.error} for e in record.effects],
    }


def _tests_json(tests: TestChanges | None) -> Json | None:
    lists = "fixed", "added", "broken", "missing", "flaky", "already_failing"
    return {key: getattr(tests, key) for key in (*lists, "still_pass")} if tests else None


def _failing_tests(record: RunRecord) -> Json:
    tests = record.progress.tests
    failing = sorted(tests.broken + tests.already_failing) if tests else []
    return {"failing_tests": failing} if failing else {}


def _held_back_json(record: RunRecord) -> Json | None:
    tests, run = record.plan.tests, record.progress.held_back
    if not (tests and tests.held_back):
        return None
    return {"paths": tests.held_back, "passed": run and run.passed, "output": run and run.output}


def cross_check_json(check: CrossCheck | None) -> Json | None:
    if not (check and check.changes_checks):
        return None
    return {"new_tests_fail_on_base": check.new_tests_fail_on_base, "base_tests_pass": check.base_tests_pass}


def receipt_json(receipt: Receipt) -> Json:
    fields = {**asdict(receipt), "issued_at": timestamp(receipt.issued_at)}
    del fields["by_products"]
    return fields


def decision_json(decision: Decision) -> Json:
    receipt = decision.receipt and receipt_json(decision.receipt)
    return {**asdict(decision), "at": timestamp(decision.at), "receipt": receipt}


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def local_timestamp(seconds: float) -> str:
    """Return a moment with the local offset, so that it starts with the day that a person would name."""
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")


def spend(usage: Usage) -> str:
    cost = "no cost reported" if usage.cost_usd is None else f"${usage.cost_usd:,.2f}"
    return f"{usage.input_tokens + usage.output_tokens:,} tokens, {cost}"


def results_table(records: Sequence[RunRecord]) -> str:
    """The last column is left out if no run has a pull request."""
    urls = [record.pull_request.result if record.pull_request else None for record in records]
    header = "ITEM", "LANE", "RESULT", "EVIDENCE", "ITERATIONS", "NUDGES", "BRANCH", "PULL REQUEST"
    rows = [
        (
            r.plan.item_id,
            r.plan.lane,
            r.result,
            (r.spent_attempt and r.evidence) or "-",  # an interrupted run may only have inherited its tree
            str(r.progress.spend.iterations),
            str(r.progress.nudges),
            r.branch or "-",
            url or "-",
        )
        for r, url in zip(records, urls, strict=True)
    ]
    return table([row if any(urls) else row[:-1] for row in (header, *rows)])


def item_page(item: Item, records: Sequence[RunRecord]) -> Iterator[str]:
    """Yield the paragraphs of `show` that come before the conversation."""
    facts = {
        "status": item.status,
        "priority": item.priority,
        "project": item.project,
        "lane": item.lane,
        "labels": ", ".join(item.labels),
        "due": item.due and date_text(item.due),
        "defer": item.defer and date_text(item.defer),
        "every": item.every
        and f"{item.every}{', and it closes if answered' if item.closes_if_answered else ''}",
        "skipped": item.skip,
        "after": ", ".join(f"{blocker.id} ({blocker.status})" for blocker in item.blockers),
        "gate": item.gate,
        "pins": ", ".join(item.pins),
    }
    yield f"{item.id}  {one_line(item.title, 500)}\n" + table([(f"{k}:", v) for k, v in facts.items() if v])
    yield from item.warnings
    wording = item.wording
    if wording.text:
        yield wording.text
    for heading, lines in wording.lists.items():
        yield "\n".join([f"{heading}:", *(f"- {line}" for line in lines)])
    if records:
        yield runs_table(records)
    if records and records[-1].candidates:
        yield candidates_table(records[-1])


def runs_table(records: Sequence[RunRecord]) -> str:
    rows = [
        (
            r.plan.run_id,
            "clarify" if r.plan.is_clarifying else str(r.plan.attempt),
            r.plan.lane,
            r.result,
            r.branch or "-",
            unsent(r),
        )
        for r in records
    ]
    return table([("RUN", "ATTEMPT", "LANE", "RESULT", "BRANCH", ""), *rows])


def unsent(record: RunRecord) -> str:
    """Return the kind and status of each effect that is not known to have arrived, on one line."""
    return ", ".join(
        f"{e.intent.kind} {e.stage}" for e in record.effects if e.stage is not EffectStatus.SETTLED
    )
