"""One look at the repositories of the waiting results: an outline of each, then those that are shown."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Self, TypeVar

from dispatcher.context import Context
from dispatcher.domain.mission import MissionState
from dispatcher.domain.record import RunRecord
from dispatcher.missions.reopen import is_current_part, reopen_if_changed
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.quick_fetch import FailedFetch, quick_fetch
from dispatcher.results.assessment import assess_items
from dispatcher.results.conflict_table import conflicting_items
from dispatcher.results.facts import Facts, stored_facts
from dispatcher.results.merge_detection import close_if_merged
from dispatcher.results.mission_result import (
    MissionResult,
    assess_missions,
    draft_mission_result,
    has_undecided_repair,
)
from dispatcher.results.outline import outline_items, outlined
from dispatcher.results.proposal_result import proposal_results
from dispatcher.results.result import Result, Waiting
from dispatcher.system.process import ShouldStop

R = TypeVar("R", bound=Result)


class Survey:
    """Fetches each repository once, or only that of `project`. On exit it stores what git has said."""

    def __init__(
        self, context: Context, stop: ShouldStop, project: str | None, unreachable: Mapping[str, FailedFetch]
    ) -> None:
        self._context = context
        self._stop = stop
        self._project = project
        self._facts: dict[str, Facts] = {}
        self.unreachable = dict(unreachable)  # by project. None of these is tried again
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def mirror(self, project: str) -> Mirror:
        return self._facts[project].mirror

    def outline(self, waiting: Sequence[Waiting]) -> list[Result]:
        """Outline each completed mission and each other item, but close those that were merged by hand."""
        by_project = defaultdict[str, list[Waiting]](list)
        outlines: dict[str, Result] = {}
        self._fetch(runs[-1] for _, runs in waiting)
        for item, runs in waiting:
            if not (facts := self._fetched(runs[-1])):
                continue
            if runs[-1].plan.is_clarifying:  # a proposal is never merged, so it has no bearing on the others
                outlines[item.id] = Result(item, runs, None, runs[-1].plan.base, ())
            else:
                by_project[facts.mirror.name].append((item, runs))
        for project, items in by_project.items():
            outlines |= {result.item.id: result for result in outline_items(self._facts[project], items)}
        results = self._unmerged(outlines[item.id] for item, _ in waiting if item.id in outlines)
        missions = self._outline_missions(results)
        parts = {part.item.id for mission in missions for part in mission.parts}
        return [*reversed(self._unmerged(missions)), *(r for r in results if r.item.id not in parts)]

    def complete(self, outlines: Sequence[Result], shown: Sequence[Result]) -> list[Result]:
        """Return the full results for those of the outlines that are `shown`."""
        full: dict[str, Result] = {}
        for facts, results in self._by_project(shown):
            neighbours = [r for r in outlines if r.record.plan.project == facts.mirror.name]
            conflicts = conflicting_items(facts, neighbours, {result.item.id for result in results})
            for result in self._assess(facts, results):
                full[result.item.id] = replace(result, conflicting_items=conflicts.get(result.item.id, ()))
        return [full[result.item.id] for result in shown]

    def _assess(self, facts: Facts, outlines: Sequence[Result]) -> Iterator[Result]:
        ledger = self._context.ledger
        work = [part for r in outlines for part in r.parts_to_decide if not r.record.plan.is_clarifying]
        items = {result.item.id: result for result in assess_items(self._context, facts, work)}
        missions = [
            replace(result, parts=tuple(items[part.item.id] for part in result.parts))
            for result in outlines
            if isinstance(result, MissionResult)
        ]
        clarified = [result for result in outlines if result.record.plan.is_clarifying]
        proposals = proposal_results(ledger, facts, [(result.item, result.runs) for result in clarified])
        for outline, proposal in zip(clarified, proposals, strict=True):
            yield replace(proposal, depends_on=outline.depends_on, dependents=outline.dependents)
        yield from (items[r.item.id] for r in outlines if r.item.id in items and not r.as_mission)
        yield from assess_missions(ledger, facts, missions)

    def _outline_missions(self, results: Sequence[Result]) -> list[MissionResult]:
        """Return an outline for each completed mission that stands in place of its parts, oldest first.

        If one of them has changed, they stay separate until the mission has been verified again.
        """
        ledger, tracker = self._context.ledger, self._context.tracker
        by_run = {result.record.plan.run_id: result for result in results}
        drafts = []
        for mission in (m for m in ledger.missions.all() if m.state is MissionState.COMPLETED):
            evidence = ledger.missions.evidence(mission)[-1]
            parts = [by_run[part.run_id] for part in evidence.parts if part.run_id in by_run]
            has_repair = has_undecided_repair(ledger, mission, evidence)
            if not (parts or has_repair):
                continue
            if not all(is_current_part(ledger, tracker, mission, part) for part in evidence.parts):
                reopen_if_changed(self._context, mission, self._stop)
                continue
            if not (facts := self._fetched(ledger.runs.record(evidence.parts[0].run_id))):
                continue
            for part in parts:
                del by_run[part.record.plan.run_id]
            if has_repair:
                repairs = ledger.runs.ended([mission.id])[mission.id]
                parts += outline_items(facts, [(tracker.get(mission.id), repairs)])
            drafts.append(draft_mission_result(ledger, tracker, facts, mission, parts))
        outlines = {r.item.id: r for facts, each in self._by_project(drafts) for r in outlined(facts, each)}
        return [outlines[draft.item.id] for draft in drafts]

    def _unmerged(self, results: Iterable[R]) -> list[R]:
        return [
            result
            for result in results
            if not close_if_merged(self._context, self._facts[result.record.plan.project], result, self._stop)
        ]

    def _by_project(self, results: Iterable[R]) -> list[tuple[Facts, list[R]]]:
        groups = defaultdict[str, list[R]](list)
        for result in results:
            groups[result.record.plan.project].append(result)
        return [(self._facts[project], group) for project, group in groups.items()]

    def _fetched(self, record: RunRecord) -> Facts | None:
        """Return the facts of a run's project, after a fetch, or None if that project is left out."""
        self._fetch([record])
        return self._facts.get(record.plan.project)

    def _fetch(self, records: Iterable[RunRecord]) -> None:
        new = {r.plan.project: r for r in records if r.plan.project not in self._facts}
        mirrors = [self._context.mirror_for(r) for name, r in new.items() if self._project in (None, name)]
        self.unreachable |= quick_fetch((m for m in mirrors if m.name not in self.unreachable), self._stop)
        for mirror in mirrors:
            self._facts[mirror.name] = self._exits.enter_context(stored_facts(mirror))
