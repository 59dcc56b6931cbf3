"""A completed mission as one result, in place of its parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dispatcher.domain.budget import Spend
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.effect import Effect, EffectStatus, Push
from dispatcher.domain.evidence import AcceptanceTests, Evidence
from dispatcher.domain.item import Item
from dispatcher.domain.mission import Mission, MissionEvidence
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.record import UNSEEN_TESTS, Dependency, RunEnding, RunProgress, RunRecord
from dispatcher.ledger import Ledger
from dispatcher.missions.integrate import integration_task
from dispatcher.policy.dependencies import is_merged_by_decision
from dispatcher.repository.base_history import Presence
from dispatcher.repository.mirror import Mirror
from dispatcher.results.assessment import assessed
from dispatcher.results.facts import Facts
from dispatcher.results.outline import outlined
from dispatcher.results.result import Result
from dispatcher.trackers.contract import Tracker


@dataclass(frozen=True, kw_only=True)
class MissionResult(Result):
    """The result of a completed mission.

    `runs` holds the runs of its parts, each after its blockers, and then its repairs.
    """

    mission: Mission
    mission_evidence: MissionEvidence
    parts: tuple[Result, ...]  # those that still wait for a decision

    @cached_property
    def record(self) -> RunRecord:
        """A record that presents the mission as one run. It has the id of the last run."""
        last = self.runs[-1]
        receipt, branch = self.mission_evidence.receipt, self.mission_evidence.branch
        assert branch
        repairs = sum(run.plan.item_id == self.mission.id and run.spent_attempt for run in self.runs)
        summary = "Its items pass together, after a repair." if repairs else "Its items pass together."
        plan = replace(
            last.plan,
            item_id=self.mission.id,
            title=self.mission.title,
            attempt=1 + repairs,
            lane=", ".join(dict.fromkeys(run.plan.lane for run in self.runs)),
            base=receipt.base,
            criterion=self.mission_evidence.criterion,
            stacked_on=None,
            revision=None,
            summaries=(),
            tests=None,
            foundations=tuple(self._outside_dependencies),
        )
        push = Effect(0, Push(receipt.commit, branch), EffectStatus.SETTLED, branch, None)
        progress = RunProgress(
            spend=sum((run.progress.spend for run in self.runs), Spend()),
            warnings=tuple(
                f"{run.plan.item_id}: {concern}" for run in self._merged_runs for concern in run.concerns
            ),
        )
        ending = RunEnding(
            Disposition.DONE, None, None, summary, receipt.commit, "", receipt, None, receipt.issued_at
        )
        return replace(last, plan=plan, progress=progress, ending=ending, effects=(push,), cross_check=None)

    @property
    def as_mission(self) -> Mission:
        return self.mission

    @property
    def parts_to_decide(self) -> Sequence[Result]:
        return self.parts

    @property
    def merged_parts(self) -> Sequence[Dependency]:
        return self.mission_evidence.parts

    def with_item(self, item: Item) -> Result:
        """Return this result as it is. Its item is made from the mission, and has the combined gate."""
        return self

    def commits_landed_in_other_form(self, ledger: Ledger, mirror: Mirror, work: str, tip: str) -> list[str]:
        parts = (*self.merged_parts, *self.record.plan.foundations)
        landed = (part for part in parts if is_merged_by_decision(ledger, part))
        return [part.commit for part in landed if not mirror.contains(tip, part.commit)]

    @property
    def members(self) -> list[Result]:
        return [part for part in self.parts if part.item.id != self.mission.id]

    @property
    def reverted_parts(self) -> list[str]:
        return [part.item.id for part in self.parts if part.presence is Presence.REVERTED]

    @property
    def warnings(self) -> list[str]:
        warnings = super().warnings
        if changed := ", ".join(part.item.id for part in self.parts if part.branch_was_changed):
            warnings.append(
                f"The branch of item {changed} has been changed, and that is not in the mission. Retry it."
            )
        if gone := ", ".join(part.item.id for part in self.parts if part.is_branch_gone):
            warnings.append(f"The branch of item {gone} has been deleted, and its work is in the mission.")
        if unchecked := ", ".join(part.item.id for part in self.parts if part.awaits_cross_check):
            warnings.append(f"Item {unchecked} changed tests or gate files, and was not cross-checked.")
        if amended := ", ".join(part.item.id for part in self.parts if part.tests_were_amended):
            warnings.append(
                f"The approved tests of item {amended} have been amended, and that is not in the mission."
            )
        if reverted := ", ".join(self.reverted_parts):
            warnings.append(f"Item {reverted} has been merged before, and reverted.")
        return warnings

    @property
    def notes(self) -> list[str]:
        notes = super().notes
        merged = {part.item_id for part in self.mission_evidence.parts}
        if left_out := self.mission.contract.members.keys() - merged:
            notes.append(f"Optional, and left out: item {', '.join(sorted(left_out))}.")
        return notes

    @property
    def gate(self) -> str:
        """The gate's verdict on the merged parts alone, since a mission's gate is not run on the base."""
        return "not run" if self.branch_was_changed else "green together"

    @property
    def evidence(self) -> Evidence | None:
        """The weakest evidence among its items."""
        if self.branch_was_changed:
            return None
        levels = (
            run.evidence or Evidence.UNPROVEN
            for run in self._merged_runs
            if run.plan.item_id != self.mission.id
        )
        return max(levels, key=list(Evidence).index)

    @property
    def evidence_text(self) -> str | None:
        if not (evidence := self.evidence):
            return None
        text = f"{evidence.capitalize()}, going by its weakest item: {evidence.meaning}."
        return f"{text} {UNSEEN_TESTS}" if self.has_unseen_tests else text

    @property
    def has_unseen_tests(self) -> bool:
        return any(run.has_unseen_tests for run in self._merged_runs)

    @property
    def acceptance_tests(self) -> list[AcceptanceTests]:
        return [tests for part in self.parts for tests in part.acceptance_tests]

    def evidence_lines(self) -> Iterator[tuple[bool | None, str]]:
        if self.branch_was_changed:
            return
        yield True, "The project's gate, the mission's and each item's own pass on the merged whole."
        for part in self.members:
            yield from (
                (supports, f"{part.item.id}: {line}")
                for supports, line in part.evidence_lines()
                if supports is not None
            )
        if all(part.record.progress.base_green for part in self.members):
            yield (
                None,
                "Each item's gate was green before it began, so passing does not show that it is done.",
            )

    @property
    def repeat_command(self) -> str:
        return f"dispatcher verify {self.mission.id}"

    @property
    def _merged_runs(self) -> list[RunRecord]:
        ids = {part.run_id for part in self.mission_evidence.parts}
        return [run for run in self.runs if run.plan.run_id in ids]

    @property
    def _outside_dependencies(self) -> list[Dependency]:
        """The results that its parts are built on, and that are not parts of the mission themselves."""
        inside = {part.item_id for part in self.mission_evidence.parts}
        depends_on = (part for run in self._merged_runs for part in run.plan.foundations)
        return [part for part in dict.fromkeys(depends_on) if part.item_id not in inside]


def build_mission_result(
    ledger: Ledger, tracker: Tracker[Any], mirror: Mirror, mission: Mission, parts: Sequence[Result]
) -> MissionResult:
    """Return a mission's result from its latest evidence. `parts` are its undecided items' results."""
    facts = Facts(mirror)
    (outline,) = outlined(facts, [draft_mission_result(ledger, tracker, facts, mission, parts)])
    return assess_missions(ledger, facts, [outline])[0]


def draft_mission_result(
    ledger: Ledger, tracker: Tracker[Any], facts: Facts, mission: Mission, parts: Sequence[Result]
) -> MissionResult:
    """Return what the ledger and the branches say of a mission, for `outline.outlined` to go on from."""
    all_evidence = ledger.missions.evidence(mission)
    mission_evidence = all_evidence[-1]
    runs = tuple(
        run for part in mission_evidence.parts for run in ledger.runs.history(part.item_id) if run.ending
    )
    item = Item(
        **vars(integration_task(ledger, mission, mission_evidence.parts)),
        id=mission.id,
        status=tracker.get(mission.id).status,
        created_at=runs[0].started_at,
        defaults=parts[0].item.defaults if parts else None,
    )
    work = facts.branches.get(mission_evidence.branch or "", mission_evidence.receipt.commit)
    own_branches = [evidence.branch for evidence in all_evidence]
    own_branches += [repair.branch for repair in ledger.runs.history(mission.id)]
    return MissionResult(
        item,
        runs,
        work,
        mission_evidence.receipt.base,
        (),
        is_branch_gone=mission_evidence.branch not in facts.branches,
        refusal=ledger.refusals.of(runs[-1].plan.run_id, work),
        mission_branches=frozenset(filter(None, own_branches)),
        mission=mission,
        mission_evidence=mission_evidence,
        parts=tuple(parts),
    )


def assess_missions(ledger: Ledger, facts: Facts, outlines: Sequence[MissionResult]) -> list[MissionResult]:
    """Return the full result for each outline of a mission. Its parts must be full results already."""
    return [
        replace(result, stale_reason=next(filter(None, (part.stale_reason for part in result.parts)), None))
        for result in assessed(ledger, facts, outlines)
    ]


def has_undecided_repair(ledger: Ledger, mission: Mission, mission_evidence: MissionEvidence) -> bool:
    """Return whether the mission ended with a repair that still waits for a decision.

    A repair is a part like the others, so it still has to be merged after they all have been.
    """
    decided = ledger.decisions.current(mission.id)
    ends_with_repair = mission_evidence.parts[-1].item_id == mission.id
    return ends_with_repair and (not decided or decided.verb is DecisionKind.RESTORED)
