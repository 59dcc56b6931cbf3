"""Gates that came over MCP. A gate is a command, so the tracker gets it only once a person approves."""

from contextlib import suppress

from dispatcher.context import Context
from dispatcher.decisions.decide import OPEN_STATUSES, DecisionOutcome, decision_on
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.evidence import digest
from dispatcher.domain.item import Item, Status
from dispatcher.intake.edit import Changes, edit_item
from dispatcher.trackers.contract import UnknownItem


def waiting_gates(context: Context) -> list[tuple[Item, str]]:
    """Return each open item that has such a gate, with that gate."""
    found = []
    for item_id, gate in context.ledger.agent_requests.gates().items():
        with suppress(UnknownItem):
            found.append((context.tracker.get(item_id), gate))
    return [(item, gate) for item, gate in found if item.status in OPEN_STATUSES]


def approve_gate(context: Context, item: Item, gate: str, subject: str | None) -> DecisionOutcome:
    """Give a locked item its gate, and make it ready if it is in the inbox.

    `subject` is a digest of the gate that was shown. This is an edit of the item, so it is not stored
    among the decisions on its results.
    """
    needs_no_showing = subject is None and context.via  # an agent that may decide
    if not (subject == digest(gate) or needs_no_showing):
        message = (
            f"Item {item.id} was not approved, and nothing has changed: you have not been shown its gate."
        )
        return DecisionOutcome(item.id, message, advice=f"`dispatcher review {item.id}` shows it.")
    edit_item(context.config, context.tracker, item, Changes({"gate": gate}))
    becomes = Status.READY if item.status is Status.INBOX else item.status
    if becomes is not item.status:
        context.tracker.move(item.id, becomes)
    context.ledger.agent_requests.drop_gate(item.id)
    context.ledger.last_shown.forget(item.id)
    decision = decision_on(context, item, DecisionKind.APPROVED, becomes)
    return DecisionOutcome(item.id, f"Item {item.id} is {becomes}, with this gate:", decision, [gate])
