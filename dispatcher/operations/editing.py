"""`edit`. While an item has a proposal, its text and tests are edited there."""

from dataclasses import dataclass, replace
from typing import Any

from dispatcher.context import Context
from dispatcher.decisions.approve import assume_shown, open_proposal
from dispatcher.decisions.seen import Seen, check_not_queued
from dispatcher.domain.item import Item, Status
from dispatcher.domain.text import one_line
from dispatcher.errors import UsageError
from dispatcher.intake.edit import TEXT_FIELDS, Changes, changes_in, document_of, edit_item, task_file
from dispatcher.operations import agent_limits
from dispatcher.operations.approved_tests import Editor, amend_test, check_is_test, with_text
from dispatcher.operations.session import Session
from dispatcher.results.proposal_result import ProposalResult
from dispatcher.task_files.held_back import held_back_section
from dispatcher.verifier.proposal import read_proposal
from dispatcher.worker.noticed import touch


@dataclass(frozen=True)
class Edited:
    item: Item  # as it is now
    message: str
    awaits_approval: bool = False  # its new gate does
    needs_proof: bool = False  # it has a proposal that has not been proven as it is now


def edit_fields(session: Session, item_id: str, changes: Changes) -> Edited:
    """Make the changes. Whoever may not decide can only tighten the item, and their gate is held back."""
    with session.open() as context:
        item = context.tracker.get(item_id)
        proposal = _editable_proposal(context, item)
        of_text = {name: value for name, value in changes.fields.items() if name in TEXT_FIELDS}
        if proposal:  # it takes the text, and the item takes the rest
            changes = replace(changes, fields={k: v for k, v in changes.fields.items() if k not in of_text})
        if not session.may_decide:
            agent_limits.check_edit(context, item, changes)
        if session.via:
            assume_shown(context, item)
        held = None
        if proposal and of_text:
            message = _edit_proposal(
                context, proposal, of_text, changes, only_tightens=not session.may_decide
            )
        else:
            if not session.may_decide and (gate := of_text.get("gate")) and gate != item.gate:
                held = gate
            fields = {k: v for k, v in changes.fields.items() if session.may_decide or k != "gate"}
            is_changed = edit_item(context.config, context.tracker, item, replace(changes, fields=fields))
            if held:
                context.ledger.agent_requests.propose_gate(item.id, held)
            elif "gate" in fields:  # it replaces one that waits for approval
                is_changed |= context.ledger.agent_requests.drop_gate(item.id)
            message = _item_message(context, item, is_changed)
        if session.may_decide:
            touch(context.tracker, item)
        return Edited(context.tracker.get(item.id), message, awaits_approval=bool(held))


def edit_text(
    session: Session, item_id: str, editor: Editor, test: str | None = None, seen: Seen | None = None
) -> Edited:
    """Have the person edit the item, its proposal or a test. That could take hours, so no lock is held."""
    with session.open() as context:
        item = context.tracker.get(item_id)
        check_not_queued(context, item.id, seen)
        if seen:
            seen.check(context, item, session.stop)
        message = _edit_test(context, item, test, editor) if test else _edit_document(context, item, editor)
        item = context.tracker.get(item.id)
        proposal = _editable_proposal(context, item)
        return Edited(item, message, needs_proof=bool(proposal and not proposal.proof))


def _edit_proposal(
    context: Context, result: ProposalResult, of_text: dict[str, Any], rest: Changes, *, only_tightens: bool
) -> str:
    item = result.item
    assert result.proposal
    if len(result.proposal.items) != 1:
        what = "several items" if result.proposal.items else "settings, and no task"
        raise UsageError(f"the proposal of item {item.id} has {what}. Edit it with no flags, in an editor")
    (first,) = result.proposal.items
    task = Changes(of_text).applied_to(first.task)
    if (
        not task.gate
        and first.no_gate_reason
        and first.no_gate_reason not in " ".join(task.description.split())
    ):
        task = replace(task, description=f"{task.description}\n\n{first.no_gate_reason}".strip())
    text = task_file(task) + held_back_section(first.held_back)
    commit = _edited_proposal(context, result, result.record.plan.proposal_file, text)
    if only_tightens and result.candidate:
        edited = read_proposal(context.mirror_for(result.record), replace(result.candidate, commit=commit))
        agent_limits.check_proposal(result.proposal, edited)
    edit_item(context.config, context.tracker, item, rest)
    dropped = [criterion for criterion in first.task.criteria if criterion not in task.criteria]
    lines = [_store_proposal(context, result, commit)]
    return "\n".join(lines + [f"It no longer has the criterion: {one_line(each)}" for each in dropped])


def _edit_document(context: Context, item: Item, editor: Editor) -> str:
    if result := _editable_proposal(context, item):
        assert result.proposal
        path = result.record.plan.proposal_file
        text = editor(result.proposal.text, path.removeprefix(".dispatcher-"))
        return _store_proposal(context, result, _edited_proposal(context, result, path, text))
    changes = changes_in(editor(document_of(item), "item.md"), item)
    if document_of(context.tracker.get(item.id)) != document_of(item):
        raise UsageError(f"item {item.id} was changed by someone else while you were editing it")
    if is_changed := edit_item(context.config, context.tracker, item, changes):
        touch(context.tracker, item)
    return _item_message(context, item, is_changed)


def _edit_test(context: Context, item: Item, path: str, editor: Editor) -> str:
    """Amend one test of the item's proposal, or one that has been approved."""
    path = path.removeprefix("./")
    if result := _editable_proposal(context, item):
        assert result.proposal and result.candidate
        check_is_test(item, path, result.proposal.all_tests)
        text = editor(context.mirror_for(result.record).text_of(result.candidate.commit, path), path)
        return _store_proposal(context, result, _edited_proposal(context, result, path, text))
    return amend_test(context, item, path, editor)


def _editable_proposal(context: Context, item: Item) -> ProposalResult | None:
    result = None if context.ledger.runs.live(item.id) else open_proposal(context, item)
    return result if result and result.proposal and item.status is not Status.CANCELLED else None


def _edited_proposal(context: Context, result: ProposalResult, path: str, text: str) -> str:
    """Return a commit of the proposal with one file changed. Raises `UsageError` if that cannot be read."""
    candidate, mirror = result.candidate, context.mirror_for(result.record)
    assert candidate
    tree = with_text(mirror, candidate.commit, path, text)
    if tree == mirror.tree(candidate.commit):
        return candidate.commit
    commit = mirror.checkpoint(tree, candidate.base, result.record.plan.run_id, f"edits/{tree}")
    read_proposal(mirror, replace(candidate, commit=commit))
    return commit


def _store_proposal(context: Context, result: ProposalResult, commit: str) -> str:
    item_id = result.item.id
    assert result.candidate
    if commit == result.candidate.commit:
        return f"The proposal of item {item_id} is unchanged."
    with context.lock_item(item_id):
        present = _editable_proposal(context, context.tracker.get(item_id))
        if not present or present.candidate != result.candidate:
            raise UsageError(
                f"the proposal of item {item_id} was changed or decided while you were editing it"
            )
        context.ledger.proposals.store_edit(result.record.plan.run_id, commit)
        shown = context.ledger.last_shown
        if not context.via and shown.get(item_id) == result.candidate.commit:  # a person knows their own edit
            shown.store(item_id, commit)
    return (
        f"The proposal of item {item_id} is changed, and has to be proven again. "
        f"`dispatcher verify {item_id}` shows how its gate ends now."
    )


def _item_message(context: Context, item: Item, is_changed: bool) -> str:
    if is_changed and context.ledger.runs.live(item.id):
        return f"Item {item.id} is changed. Its present run goes on with the earlier text."
    return f"Item {item.id} is {'changed' if is_changed else 'unchanged'}."
