"""What a clarify run proposes for an item, and what approving that stores."""

from dataclasses import dataclass, replace
from enum import StrEnum

from dispatcher.domain.evidence import AcceptanceTests
from dispatcher.domain.item import Task

# It is in the worktree, because some engines can write nowhere else. No branch ever has it.
PROPOSAL_FILE = ".dispatcher-proposal.md"


@dataclass(frozen=True)
class ProposedItem:
    task: Task
    no_gate_reason: str | None = None  # why no test can show this work
    after: tuple[int, ...] = ()  # the places of the earlier items that it builds on, from 0
    tests: tuple[str, ...] = ()  # paths


@dataclass(frozen=True)
class Proposal:
    title: str
    text: str  # the task file, as it was written
    items: tuple[ProposedItem, ...]  # several, if the work is too large for one
    left_out: tuple[str, ...] = ()  # the changed files that are not taken as tests

    @property
    def tests(self) -> list[str]:
        return sorted({path for item in self.items for path in item.tests})

    @property
    def has_gates(self) -> bool:
        return all(item.task.gate for item in self.items)


class HeldByLedger(StrEnum):
    """The part of an approved proposal that the tracker could not take."""

    NOTHING = "nothing"
    GATE = "gate"  # the tracker runs no gate from this item's author
    TASK = "task"  # the tracker cannot change items, or refuses this text


@dataclass(frozen=True, kw_only=True)
class Approval:
    """One approved item of a proposal."""

    item_id: str
    source: str  # the commit that has the proposal
    place: int  # among the proposal's items
    at: float
    proposed: Task
    own_gate: str | None  # the item's gate from before it was first clarified
    gate: str | None  # that and the proposed one together
    tests: AcceptanceTests | None  # None if the proposal has no gate
    after: tuple[str, ...] = ()  # the proposal's other items that it waits for
    held: HeldByLedger = HeldByLedger.NOTHING

    def applied_to(self, task: Task) -> Task:
        """Return the task as the proposal rewrites it. Applying it twice is the same as applying it once.

        All that a person wrote is kept, after the proposal's own text.
        """
        proposed = self.proposed
        description = task.description
        if task.title != proposed.title or not description.startswith(proposed.description):
            captured = f"It was captured as: {task.title}" if task.title != proposed.title else ""
            description = "\n\n".join(filter(None, (proposed.description, captured, description)))
        return replace(
            task,
            title=proposed.title,
            description=description,
            criteria=_union(proposed.criteria, task.criteria),
            files=_union(proposed.files, task.files),
            scope_out=_union(proposed.scope_out, task.scope_out),
            gate=self.gate,
            pins=_union(tuple(pin for pin in proposed.pins if pin not in task.pins), task.pins),
            text=proposed.text,
            text_parts=proposed.text_parts,
        )


def _union(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*first, *second)))
