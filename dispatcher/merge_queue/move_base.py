"""Moving the base to a commit that has passed, and closing the items that it lands."""

from collections.abc import Iterator, Mapping

from dispatcher.context import Context
from dispatcher.decisions.decide import DecisionOutcome, branches_by_part, branches_to_keep, decision_on
from dispatcher.domain.decision import Decision, DecisionKind
from dispatcher.domain.evidence import Receipt
from dispatcher.domain.item import Status
from dispatcher.errors import DispatcherError
from dispatcher.merge_queue.landing import Landing
from dispatcher.merge_queue.landing_commit import is_claimed
from dispatcher.repository.authorship import identity
from dispatcher.repository.branches import fast_forward
from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.upstream import Upstream
from dispatcher.results.subject import Subject
from dispatcher.system.process import ShouldStop
from dispatcher.worker.apply import apply_acceptances, is_in_base


class BaseMoved(Exception):
    """Someone else has moved the base, so the merges have to be made and verified again."""


def move_base(
    context: Context,
    landings: Mapping[str, Landing],
    receipt: Receipt,
    in_base_since: Mapping[str, str],
    stop: ShouldStop,
) -> list[DecisionOutcome]:
    """Store the decisions, move the base once, and close the items. Return an outcome for each landing.

    `in_base_since` has the landings that add no commit, each with the commit that has its change.
    Raises `BaseMoved` or `GitError` if the base could not be moved, and then every decision is void.
    """
    first = next(iter(landings.values()))
    mirror, base = first.mirror, first.base
    prepared = [_decisions(landing, receipt, in_base_since.get(key)) for key, landing in landings.items()]
    stored = [{context.ledger.decisions.intend(each): each for each in own} for own, _ in prepared]
    decisions = {number: decision for own in stored for number, decision in own.items()}
    try:
        if receipt.commit != receipt.base:
            fast_forward(mirror, base, receipt.base, receipt.commit, stop)
    except GitError as error:
        if not _has_moved_anyway(context, decisions[max(decisions)], error, stop):
            for number in decisions:
                context.ledger.decisions.mark_void(number)
            mirror.fetch(stop)
            if mirror.branches().get(base) != receipt.base:
                raise BaseMoved from None
            raise
    on_the_base = list(_remarks_on_base(mirror, base, stop)) if receipt.commit != receipt.base else []
    remarks = apply_acceptances(context, decisions, stop)
    summary = f"{base} is at {receipt.commit[:10]}, and the gate passed on it"
    outcomes = []
    for landing, (own, kept), numbers in zip(landings.values(), prepared, stored, strict=True):
        item_id = landing.result.item.id
        details = [*landing.remarks(), *on_the_base, *kept, *(r for n in numbers for r in remarks[n])]
        if commit := own[-1].in_base_since:
            details.insert(0, f"Nothing was merged: {base} already has this change, since {commit[:10]}.")
        message = f"Item {item_id} is accepted: {summary}."
        outcomes.append(DecisionOutcome(item_id, message, own[-1], list(dict.fromkeys(details))))
    return outcomes


def _decisions(
    landing: Landing, receipt: Receipt, in_base_since: str | None
) -> tuple[list[Decision], list[str]]:
    """Return a decision for each item that the landing closes, and a remark on each branch that it keeps."""
    mirror, work = landing.mirror, landing.work
    parts: list[tuple[Subject, dict[str, str]]] = []
    kept: dict[str, str] = {}
    for whole in (*landing.along, landing.result):
        part_branches = branches_by_part(mirror, whole)
        parts += zip(whole.parts_to_decide, part_branches, strict=True)
        kept |= branches_to_keep(mirror, whole, part_branches, work)
    decisions = [
        decision_on(
            landing.context,
            part.item,
            DecisionKind.ACCEPTED,
            Status.DONE,
            commit=work,
            claimant="engine" if is_claimed(landing.result, work) else "maintainer",
            receipt=receipt,
            candidate=part.record.preferred,
            in_base_since=in_base_since,
            branches={name: at for name, at in branches.items() if name not in kept},
        )
        for part, branches in parts
    ]
    return decisions, list(kept.values())


def _has_moved_anyway(context: Context, decision: Decision, error: GitError, stop: ShouldStop) -> bool:
    """Return whether the base has the commit, although git reported an error in moving it."""
    try:
        return is_in_base(context, decision, stop)
    except GitError:
        raise DispatcherError(
            f"it is not known whether the base moved: {error}. The next `dispatcher review` will look"
        ) from None


def _remarks_on_base(mirror: Mirror, base: str, stop: ShouldStop) -> Iterator[str]:
    """Yield what the maintainer may not know of how the commits were made, and where they are."""
    if not identity(mirror):
        yield "Your git has no user.name and user.email, so the commits are by dispatcher@localhost."
    if upstream := Upstream.of(mirror, base):
        push = f"`git push {upstream.remote} {base}` sends it."
        if upstream.lag(stop):
            push = f"It lacks commits from there, so pull first. Then {push}"
        yield f"Only the local branch {base} has moved, and nothing was pushed to {upstream}. {push}"
