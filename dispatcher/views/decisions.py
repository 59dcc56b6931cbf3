"""What came of a decision, as the commands show it. The JSON is a public contract."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dispatcher.domain.evidence import Evidence
from dispatcher.domain.weighing import UNSEEN_TESTS
from dispatcher.views import runs as run_views

if TYPE_CHECKING:
    from dispatcher.decisions.decide import DecisionOutcome
    from dispatcher.operations.accepting import Choice


def _details(outcome: "DecisionOutcome") -> list[str]:
    return [*outcome.details, *filter(None, [outcome.advice])]


def outcome_text(outcome: "DecisionOutcome") -> str:
    return "\n".join([outcome.message, *(textwrap.indent(detail, "    ") for detail in _details(outcome))])


def outcome_json(outcome: "DecisionOutcome") -> run_views.Json:
    return {
        "id": outcome.item_id,
        "ok": outcome.decision is not None,
        "message": outcome.message,
        "details": _details(outcome),
        "decision": outcome.decision and run_views.decision_json(outcome.decision),
        "pull_request": outcome.pull_request,
        "revision": outcome.revision and run_views.record_json(outcome.revision),
        "fails_with": outcome.fails_with,
    }


def choice_lines(choice: "Choice", least: Evidence | None) -> Iterator[str]:
    """Yield what a person should know of the results that `accept --verified` takes or leaves."""
    yield from (
        f"Item {result.item.id}: {UNSEEN_TESTS}" for result in choice.clear if result.has_unseen_tests
    )
    for result in choice.left:
        if result.warnings:
            yield f"Item {result.item.id} is left for you to read: {result.warnings[0]}"
        elif least and result.evidence and not result.evidence.is_at_least(least):
            yield f"Item {result.item.id} is left for you to read. {result.evidence_text}"
        else:
            yield f"Item {result.item.id} is left for now. {result.notes[0]}"
    if not choice.clear:
        also = f" and {least}" if least else ""
        yield f"No verified result is free of warnings{also}, so nothing was accepted."
