"""What came of a decision, as the commands show it. The JSON is a public contract."""

import textwrap
from typing import TYPE_CHECKING

from dispatcher.views import runs as run_views

if TYPE_CHECKING:
    from dispatcher.decisions.decide import DecisionOutcome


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
