"""What a person was shown of an item, so that their decision is refused if it has changed since."""

from dataclasses import dataclass

from dispatcher.context import Context
from dispatcher.domain.evidence import digest
from dispatcher.domain.item import Item
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.repository.quick_fetch import quick_fetch
from dispatcher.results.subject import with_candidate
from dispatcher.system.process import ShouldStop


class Outdated(UsageError):
    """An item is no longer as it was shown."""

    def __init__(self, item_id: str, change: str = "has changed") -> None:
        super().__init__(f"item {item_id} {change} since you looked at it, so nothing was changed")


@dataclass(frozen=True)
class Seen:
    """Each field is checked if it is given."""

    run_id: str | None = None
    fingerprint: str | None = None
    commit: str | None = None  # the tip of the run's branch
    candidate: str | None = None  # the one whose branch that is, if not the chosen one

    def check(self, context: Context, item: Item, stop: ShouldStop) -> None:
        """Raise `Outdated` unless the item, which the caller has locked, is still as it was seen."""
        ledger = context.ledger
        latest = ledger.runs.latest(item.id)
        run_id = latest.plan.run_id if latest else None
        if self.run_id and run_id and self.run_id != run_id:
            raise Outdated(item.id, "has been run again")
        present = (fingerprint(ledger, item, run_id, with_text=with_text) for with_text in (False, True))
        if self.fingerprint and self.fingerprint not in present:
            raise Outdated(item.id)
        if latest and self.candidate:
            latest = with_candidate(latest, self.candidate)
        if self.commit and latest and latest.branch and not latest.plan.is_clarifying:
            mirror = context.mirror_for(latest)
            quick_fetch([mirror], stop)
            if mirror.branches().get(latest.branch, self.commit) != self.commit:
                raise Outdated(item.id, "has had its branch changed")


def fingerprint(ledger: Ledger, item: Item, run_id: str | None, *, with_text: bool) -> str:
    """Return a value that changes with the item's status, title, latest run, decisions and proposal.

    `with_text` is for where the item's text is shown too. A tracker's listing may lack it.
    """
    edit = run_id and ledger.proposals.edit_of(run_id)
    facts = item.status, item.title, run_id, len(ledger.decisions.of_item(item.id)), edit
    return digest([*facts, item.demands if with_text else None])[:20]


def check_not_queued(context: Context, item_id: str, seen: Seen | None) -> None:
    """Raise `Outdated` if a decision has been queued, since what was seen then offered no other."""
    if seen and item_id in context.ledger.queued_decisions.all():
        raise Outdated(item_id, "has had a decision queued")
