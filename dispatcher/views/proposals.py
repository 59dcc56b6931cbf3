"""Proposals as the commands show them. The JSON is a public contract: add to it, rename nothing."""

from dispatcher.domain.evidence import Receipt
from dispatcher.domain.proposal import Proposal
from dispatcher.domain.record import RunRecord
from dispatcher.views import runs as run_views

_TASK_FIELDS = "title", "description", "criteria", "files", "scope_out", "gate", "pins"


def proposal_json(proposal: Proposal, proof: Receipt | None) -> run_views.Json:
    items = [
        {
            **{name: getattr(item.task, name) for name in _TASK_FIELDS},
            "tests": item.tests,
            "held_back": item.held_back,
            "refactor": item.is_refactor,
            "no_gate_reason": item.no_gate_reason,
            "after": [place + 1 for place in item.after],
        }
        for item in proposal.items
    ]
    return {
        "title": proposal.title,
        "text": proposal.text,
        "items": items,
        "tests": proposal.tests,
        "held_back": proposal.held_back,
        "left_out": proposal.left_out,
        "settings": proposal.settings or None,
        "failure": (proof and proposal.items and proof.output) or None,
    }


def clarify_json(record: RunRecord, proposal: Proposal | None) -> run_views.Json:
    """Return a clarify run's record, with its proposal if it has one."""
    shown = proposal and proposal_json(proposal, record.proposal_receipt)
    return {**run_views.record_json(record), "proposal": shown}
