"""A completed mission as one result, in place of its parts."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dispatcher.domain.decision import Verb
from dispatcher.domain.effect import Effect, Push, Stage
from dispatcher.domain.item import Item, Status
from dispatcher.domain.mission import Evidence, Mission
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.record import Ending, Foundation, Record, Spend, Tally
from dispatcher.review.assessment import assessed
from dispatcher.review.result import Result
from dispatcher.trackers.contract import UnknownItem
from dispatcher.worker.missions.integrate import whole_task
from dispatcher.worker.worker import Worker
from dispatcher.workspace import history, merges
from dispatcher.workspace.base_history import Presence
from dispatcher.workspace.mirror import Mirror


@dataclass(frozen=True, kw_only=True)
class Whole(Result):
    """`runs` are those of its parts, each after its blockers, and then its repairs."""

    mission: Mission
    proof: Evidence
    parts: tuple[Result, ...]  # those that still wait for a decision

    @cached_property
    def record(self) -> Record:
        """The mission, told as if it had been one run. It has the id of the last."""
        last, receipt, tallies = self.runs[-1], self.proof.receipt, [run.tally for run in self.runs]
        assert self.proof.branch
        repairs = sum(run.plan.item_id == self.mission.id and run.spent_attempt for run in self.runs)
        summary = f"Its items pass together{', after a repair' * bool(repairs)}."
        plan = replace(
            last.plan,
            item_id=self.mission.id,
            title=self.mission.title,
            attempt=1 + repairs,
            lane=", ".join(dict.fromkeys(run.plan.lane for run in self.runs)),
            base=receipt.base,
            criterion=self.proof.criterion,
            stacked_on=None,
            foundations=tuple(self._outside_foundations),
        )
        push = Effect(0, Push(receipt.commit, self.proof.branch), Stage.SETTLED, self.proof.branch, None)
        tally = Tally(
            spend=sum((tally.spend for tally in tallies), Spend()),
            warnings=tuple(
                f"{run.plan.item_id}: {concern}" for run in self._merged for concern in run.concerns
            ),
        )
        ending = Ending(
            Disposition.DONE, None, None, summary, receipt.commit, "", receipt, None, receipt.issued_at
        )
        return replace(last, plan=plan, tally=tally, ending=ending, effects=(push,), cross_check=None)

    @property
    def members(self) -> list[Result]:
        return [part for part in self.parts if part.item.id != self.mission.id]

    @property
    def reverted_parts(self) -> list[str]:
        return [part.item.id for part in self.parts if part.presence is Presence.REVERTED]

    @property
    def warnings(self) -> list[str]:
        troubles = {
            "The branch of item {} has been changed, and that is not in the mission.": [
                part.item.id for part in self.parts if part.is_fixed_up
            ],
            "Item {} changed tests or gate files, and was not cross-checked.": [
                part.item.id for part in self.parts if part.awaits_cross_check
            ],
            "Item {} has been merged before, and reverted.": self.reverted_parts,
        }
        return super().warnings + [text.format(", ".join(ids)) for text, ids in troubles.items() if ids]

    @property
    def notes(self) -> list[str]:
        left = self.mission.contract.members.keys() - {part.item_id for part in self.proof.parts}
        return super().notes + [f"Optional, and left out: item {', '.join(sorted(left))}."] * bool(left)

    @property
    def gate(self) -> str:
        """A mission's gate is not run on the base."""
        return "not run" if self.is_fixed_up else "green together"

    def evidence(self) -> Iterator[tuple[bool | None, str]]:
        if self.is_fixed_up:
            return
        yield True, "The project's gate, the mission's and each item's own pass on the merged whole."
        for part in self.members:
            yield from (
                (speaks, f"{part.item.id}: {line}") for speaks, line in part.evidence() if speaks is not None
            )
        if all(part.record.tally.base_green for part in self.members):
            yield (
                None,
                "Each item's gate was green before it began, so passing does not show that it is done.",
            )

    @property
    def repeat_command(self) -> str:
        return f"dispatcher verify {self.mission.id}"

    @property
    def _merged(self) -> list[Record]:
        ids = {part.run_id for part in self.proof.parts}
        return [run for run in self.runs if run.plan.run_id in ids]

    @property
    def _outside_foundations(self) -> list[Foundation]:
        inside = {part.item_id for part in self.proof.parts}
        beneath = (part for run in self._merged for part in run.plan.foundations)
        return [part for part in dict.fromkeys(beneath) if part.item_id not in inside]


def whole_of(worker: Worker, mirror: Mirror, mission: Mission, parts: Sequence[Result]) -> Whole:
    ledger = worker.ledger
    proof, branches = ledger.missions.evidence(mission)[-1], mirror.branches()
    runs = tuple(run for part in proof.parts for run in ledger.runs.history(part.item_id) if run.ending)
    base, commit = proof.receipt.base, proof.receipt.commit
    work, tip = branches.get(proof.branch or "", commit), branches.get(runs[-1].plan.base_branch, base)
    fork = base if work == commit else history.fork_point(mirror.path, tip, work) or base
    item = Item(
        **vars(whole_task(worker, mission, proof.parts)),
        id=mission.id,
        status=worker.tracker.get(mission.id).status,
        created_at=runs[0].started_at,
        defaults=parts[0].item.defaults if parts else None,
    )
    is_there = mirror.has(work)
    whole = Whole(
        item,
        runs,
        work if is_there else None,
        fork,
        history.stats(mirror.path, fork, work) if is_there else (),
        base_conflicts=merges.merge(mirror, tip, work).conflicts if is_there else (),
        undermined=next((part.undermined for part in parts if part.undermined), None),
        mission=mission,
        proof=proof,
        parts=tuple(parts),
    )
    return assessed(mirror, whole)


def stands(worker: Worker, mission: Mission, part: Foundation) -> bool:
    """It is still the item's result, and no person has set it aside, here or in the tracker."""
    latest, decided = worker.ledger.runs.latest(part.item_id), worker.ledger.decisions.standing(part.item_id)
    if (
        not latest
        or latest.plan.run_id != part.run_id
        or (decided and decided.verb in (Verb.RETRIED, Verb.DISCARDED))
    ):
        return False
    with contextlib.suppress(UnknownItem):
        return part.item_id == mission.id or worker.tracker.get(part.item_id).status in (
            Status.REVIEW,
            Status.WAITING,
            Status.DONE,
        )
    return False


def undecided_repair(worker: Worker, mission: Mission, proof: Evidence) -> bool:
    """A repair is a part like the others, and is still to be merged when they all have been."""
    decided = worker.ledger.decisions.standing(mission.id)
    return proof.parts[-1].item_id == mission.id and (not decided or decided.verb is Verb.RESTORED)
