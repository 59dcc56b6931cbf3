"""What a clarify run proposes for an item, and what approving that stores."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from dispatcher.domain.evidence import AcceptanceTests
from dispatcher.domain.item import Task

# It is in the worktree, because some engines can write nowhere else. No branch ever has it.
PROPOSAL_FILE = ".dispatcher-proposal.md"
SETUP_FILE = ".dispatcher-setup.toml"  # takes its place in a run that finds a project's `setup` and gate


@dataclass(frozen=True)
class ProposedItem:
    task: Task
    no_gate_reason: str | None = None  # why no test can show this work
    after: tuple[int, ...] = ()  # the places of the earlier items that it builds on, from 0
    tests: tuple[str, ...] = ()  # the paths of those that the engine doing the work gets
    held_back: tuple[str, ...] = ()  # the paths of those that it never sees
    is_refactor: bool = False  # its tests pin what the code does today, and so pass before the work too


@dataclass(frozen=True)
class Proposal:
    title: str
    text: str  # the task file, as it was written
    items: tuple[ProposedItem, ...]  # several, if the work is too large for one
    left_out: tuple[str, ...] = ()  # the changed files that are not taken as tests
    # In place of items, it may have settings for the project's table, and ask for hosts.
    settings: dict[str, Any] = field(default_factory=dict)
    hosts: tuple[str, ...] = ()

    @property
    def tests(self) -> list[str]:
        return sorted({path for item in self.items for path in item.tests})

    @property
    def held_back(self) -> list[str]:
        return sorted({path for item in self.items for path in item.held_back})

    @property
    def all_tests(self) -> list[str]:
        return [*self.tests, *self.held_back]

    @property
    def has_tests(self) -> bool:
        """Whether each item has a test file, and so a gate. A gate alone may be a mere `grep`."""
        return all(item.tests for item in self.items)


class HeldByLedger(StrEnum):
    """The part of an approved proposal that the tracker could not take."""

    NOTHING = "nothing"
    GATE = "gate"  # the tracker runs no gate from this item's author
    TASK = "task"  # the tracker cannot change items, or refuses this text


@dataclass(frozen=True, kw_only=True)
class Approval:
    """One approved item of a proposal."""

    item_id: str
    run_id: str  # of the clarify run
    place: int  # among the proposal's items
    at: float
    proposed: Task
    own: Task  # the item as its author wrote it
    gate: str | None  # its own and the proposed one together
    tests: AcceptanceTests | None  # None if the proposal has no gate
    after: tuple[str, ...] = ()  # the proposal's other items that it waits for
    held: HeldByLedger = HeldByLedger.NOTHING
    held_back_commit: str | None = None  # it has the files of `tests.held_back`, in the hidden store

    def applied_to(self, task: Task) -> Task:
        """Return the task as the proposal rewrites it. Applying it twice is the same as applying it once.

        All that a person wrote is kept, after the proposal's own text.
        """
        proposed = self.proposed
        description = task.description
        if task.title != proposed.title or not description.startswith(proposed.description):
            captured = _captured_as(task.title) if task.title != proposed.title else ""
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

    def removed_from(self, task: Task) -> Task:
        """Return the task without what the proposal added. What a person has added since stays."""
        own, proposed = self.own, self.proposed

        def kept(name: str) -> tuple[str, ...]:
            added = set(getattr(proposed, name)).difference(getattr(own, name))
            return tuple(entry for entry in getattr(task, name) if entry not in added)

        rest = task.description.removeprefix(proposed.description)
        description = rest.replace(_captured_as(own.title), "", 1).strip()
        return replace(
            task,
            title=own.title if task.title == proposed.title else task.title,
            description=description,
            criteria=kept("criteria"),
            files=kept("files"),
            scope_out=kept("scope_out"),
            gate=own.gate,
            pins=kept("pins"),
            text="",
            text_parts=(),
        )


def _captured_as(title: str) -> str:
    return f"It was captured as: {title}"


def _union(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*first, *second)))
