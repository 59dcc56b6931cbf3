"""All that an attempt is given. It touches neither ledger nor tracker, so it could run on any machine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from dispatcher.config import Lane, Project
from dispatcher.domain.budget import Cap
from dispatcher.domain.evidence import Candidate, Claim, Receipt
from dispatcher.domain.item import Attachment, Item
from dispatcher.domain.record import Plan, Record, Spend, Tally, carried_spend
from dispatcher.worker.transcript import Kind
from dispatcher.workspace.commands import Site
from dispatcher.workspace.layout import Layout
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.redact import Redactor
from dispatcher.workspace.sandbox import Sandbox
from engines.contract import Usage

Verify = Callable[[Candidate], Receipt]


@dataclass(frozen=True)
class Job:
    plan: Plan
    item: Item
    project: Project
    lane: Lane
    reviewer: Lane | None
    layout: Layout
    start: str  # the tree to begin with: the base's, or one that an earlier run preserved
    earlier: tuple[Record, ...]  # the runs that this one follows on from, oldest first
    attachments: tuple[Attachment, ...]
    sandbox: Sandbox | None
    cap: Cap  # on the item's spend
    used: Usage  # of that, by earlier runs
    so_far: Tally | None = None  # when it comes from another machine, the run as that one left it
    warnings: tuple[str, ...] = ()  # found before the run began
    notes: tuple[str, ...] = ()

    @property
    def spent(self) -> Spend:
        return carried_spend(self.earlier) + (self.so_far or Tally()).spend

    @cached_property
    def opening(self) -> Tally:
        """What the run inherits. It is stored with the run, so that no crash falls between the two."""
        plan, mirror = self.plan, self.site.mirror
        if self.so_far:
            return replace(self.so_far, spend=Spend())
        tally = Tally(warnings=self.warnings, notes=self.notes)
        if not self.earlier:
            return tally
        earlier = self.earlier[-1]
        tally = replace(tally, review=None if earlier.spent_attempt else earlier.tally.review)
        if self.start == mirror.tree(plan.base):
            return tally
        tally = replace(tally, checkpoint=mirror.checkpoint(self.start, plan.base, plan.run_id))
        is_same_tree = earlier.tally.checkpoint and mirror.tree(earlier.tally.checkpoint) == self.start
        if earlier.plan.base != plan.base or not is_same_tree:  # an older tree may have what a person removed
            return tally
        return replace(
            tally,
            last_green=earlier.tally.last_green,  # so that a run which breaks it leaves it beneath its tip
            open_claim=None if earlier.spent_attempt else earlier.tally.open_claim,
        )

    @cached_property
    def site(self) -> Site:
        mirror = Mirror(self.layout, self.plan.project, self.project)
        return Site(
            self.layout,
            mirror,
            self.plan.run_id,
            Redactor.of(self.project, self.lane, self.reviewer),
            self.sandbox,
        )


class Sink(Protocol):
    """Where an attempt reports. Each call has stored its news by the time it returns."""

    idle_seconds: float  # spent waiting for other machines, which is not the item's time

    def tally(self, tally: Tally) -> None:
        """Checkpoints and spend. After a claim, this says that it was refused."""

    def claim(self, tally: Tally, claim: Claim, candidate: str) -> None: ...

    def event(self, kind: Kind, text: str) -> None: ...

    def overspent(self) -> str | None:
        """Why the run must stop, if a cap that it shares with other runs is spent."""
