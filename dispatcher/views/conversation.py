"""An item's conversation in words, which the terminal and the page share, and as JSON."""

import textwrap
from collections.abc import Iterator, Sequence
from datetime import datetime

from dispatcher.domain.decision import Decision
from dispatcher.domain.feedback import Feedback
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import escape_name, one_line
from dispatcher.results.conversation import Turn, TurnKind
from dispatcher.views.runs import Json, timestamp

OWN_CLAIM = "The claim that this work is done is the maintainer's own. No engine's claim stands behind it."


def heading(turn: Turn) -> str:
    """Return who did what, as in "Attempt 2 on lane local asks" or "Retried by ada over MCP"."""
    if turn.run:
        return _run_heading(turn.run, is_question=turn.is_question)
    if turn.decision:
        return decision_heading(turn.decision)
    if turn.kind is TurnKind.NOTICE:
        return "The worker says"
    return f"{turn.kind.capitalize()} from {turn.author}" if turn.author else turn.kind.capitalize()


def when(moment: float) -> str:
    """Return a moment in local time, such as "Tue 2 Mar 2027, 07:00"."""
    local = datetime.fromtimestamp(moment)
    return f"{local:%a} {local.day} {local:%b %Y, %H:%M}"


def remarks(turn: Turn) -> Iterator[str]:
    """Yield what else there is to know about a decision."""
    if not (decision := turn.decision):
        return
    if decision.claimant == "maintainer":
        yield OWN_CLAIM
    if decision.in_base_since:
        yield f"Nothing was merged: the base had its change since {decision.in_base_since[:10]}."


def label(feedback: Feedback) -> str:
    """Return the author and the place of a comment, as far as it has them."""
    return ", ".join(filter(None, (one_line(feedback.source), escape_name(feedback.place))))


def turn_text(turn: Turn, text: str) -> str:
    """Return a turn's heading, above `text` and its feedback. A bar starts each line that others wrote."""
    title = one_line(heading(turn), 500) + (f" ({when(turn.at)})" if turn.at else "")
    said = [text, *(": ".join(filter(None, (label(each), each.text))) for each in turn.feedback)]
    quoted = (textwrap.indent(each, "| ", lambda _: True) for each in said if each)
    return "\n".join([title, *quoted, *remarks(turn)])


def conversation_json(turns: Sequence[Turn]) -> list[Json]:
    return [
        {
            "kind": turn.kind,
            "at": turn.at and timestamp(turn.at),
            "author": turn.author,
            "heading": heading(turn),
            "text": turn.text,
            "run_id": turn.run and turn.run.plan.run_id,
            "comments": [{"source": e.source, "place": e.place, "text": e.text} for e in turn.feedback],
            "remarks": list(remarks(turn)),
        }
        for turn in turns
    ]


def _run_heading(run: RunRecord, *, is_question: bool) -> str:
    plan = run.plan
    work = plan.activity.capitalize() if plan.is_clarifying else f"Attempt {plan.attempt}"
    name = f"{work} on lane {plan.lane}"
    if is_question:
        return f"{name} asks"
    if run.progress.is_answer:
        return f"{name} answers"
    return f"{name} says" if run.is_done or run.awaits_base else f"{name} ended as {run.result}"


def decision_heading(decision: Decision) -> str:
    if decision.verb == "restored" and decision.events:
        return "Revision withdrawn, since its cause was gone"
    words = (
        "Merged" if decision.verb == "merged_by_hand" else decision.verb.replace("_", " ").capitalize(),
        decision.by and f"by {decision.by}",
        decision.via and "over MCP",
        "from its pull request" if decision.events else None,
    )
    choices = (
        decision.claimant and f"on the {decision.claimant}'s claim",
        decision.lane and f"for lane {decision.lane}",
        "afresh" if decision.fresh and decision.verb == "retried" else None,
    )
    return ", ".join(filter(None, (" ".join(filter(None, words)), *choices)))
