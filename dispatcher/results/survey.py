"""One look at what waits for a decision: the work of each subject, and then the results that are shown."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Self

from dispatcher.context import Context
from dispatcher.domain.graph import in_order
from dispatcher.domain.item import Status
from dispatcher.domain.mission import Mission, MissionState
from dispatcher.domain.record import RunRecord
from dispatcher.missions.reopen import is_current_part
from dispatcher.policy.clarifying import undecided_items
from dispatcher.repository.quick_fetch import FailedFetch, quick_fetch
from dispatcher.repository.upstream import Upstream, lags_of
from dispatcher.results.assessment import assess
from dispatcher.results.conflict_table import conflicting_items
from dispatcher.results.facts import Facts, stored_facts
from dispatcher.results.inbox import Inbox, with_unchecked
from dispatcher.results.merge_detection import is_merged_by_hand
from dispatcher.results.mission import has_undecided_repair, mission_subject
from dispatcher.results.result import Group, Relations, Result, Work
from dispatcher.results.subject import Subject
from dispatcher.results.work import find_work
from dispatcher.system.process import ShouldStop


class Survey:
    """Fetches each repository once, or only that of `project`. On exit it stores what git has said."""

    def __init__(
        self, context: Context, stop: ShouldStop, project: str | None, unreachable: Mapping[str, FailedFetch]
    ) -> None:
        self._context = context
        self._stop = stop
        self._project = project
        self._unreachable = dict(unreachable)  # by project. None of these is tried again
        self._facts: dict[str, Facts] = {}  # by project
        self._works: dict[str, Work] = {}  # by item id
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def items(self) -> list[Subject]:
        """Return the items that wait for a decision, in their turn."""
        items = *self._context.tracker.items(Status.REVIEW, Status.WAITING), *undecided_items(self._context)
        runs = self._context.ledger.runs.ended(item.id for item in items)
        in_turn = sorted(items, key=lambda item: item.turn)
        return self._located([Subject(item, runs[item.id]) for item in in_turn if item.id in runs])

    def missions(self, items: Sequence[Subject]) -> tuple[list[Subject], list[Mission]]:
        """Return the completed missions that stand in place of some of the items, oldest first.

        Also return those of which a part has changed. Their parts stay separate for now.
        """
        ledger, tracker = self._context.ledger, self._context.tracker
        by_run = {subject.record.plan.run_id: subject for subject in items}
        whole, changed = [], []
        for mission in (m for m in ledger.missions.all() if m.state is MissionState.COMPLETED):
            evidence = ledger.missions.evidence(mission)[-1]
            parts = [by_run[part.run_id] for part in evidence.parts if part.run_id in by_run]
            has_repair = has_undecided_repair(ledger, mission, evidence)
            if not (parts or has_repair):
                continue
            if not all(is_current_part(ledger, tracker, mission, part) for part in evidence.parts):
                changed.append(mission)
                continue
            for part in parts:
                del by_run[part.record.plan.run_id]
            if has_repair:
                parts.append(Subject(tracker.get(mission.id), ledger.runs.ended([mission.id])[mission.id]))
            whole.append(mission_subject(self._context, mission, parts))
        return self._located(whole), changed

    def merged_by_hand(self, subject: Subject) -> tuple[Subject, str] | None:
        """Return the subject and its commit, if a maintainer has merged that into the base.

        If what they merged is another candidate's work, it is the subject with that one.
        """
        record, facts = subject.record, self._facts[subject.record.plan.project]
        others = (each.name for each in record.candidates if each.branch and each is not record.chosen)
        for each in (subject, *map(subject.preferring, others)):
            work = (self._works if each is subject else find_work(facts, [each])).get(subject.item.id)
            if work and is_merged_by_hand(self._context.ledger, facts, each, work):
                return each, work.commit
        return None

    def inbox(self, subjects: Sequence[Subject], item_id: str | None) -> Inbox:
        """Return the subjects' results. With `item_id`, the others count only as that item's neighbours."""
        depends_on = _dependencies(subjects)
        dependents = defaultdict[str, tuple[str, ...]](tuple)
        for dependent, ids in depends_on.items():
            for each in ids:
                dependents[each] += (dependent,)
        by_id = {subject.item.id: subject for subject in subjects}
        ordered = [by_id[each] for each in in_order(depends_on)]
        results: dict[str, Result] = {}
        for facts, neighbours in self._by_project(ordered):
            shown = {s.item.id: s for s in neighbours if item_id in (None, s.item.id)}
            conflicts = conflicting_items(facts, neighbours, self._works, shown)
            relations = {i: Relations(depends_on[i], dependents[i], conflicts.get(i, ())) for i in shown}
            results |= assess(self._context, facts, list(shown.values()), self._works, relations)
        bases = dict.fromkeys((s.record.plan.project, s.record.plan.base_branch) for s in ordered)
        upstreams = filter(None, (Upstream.of(self._facts[name].mirror, branch) for name, branch in bases))
        ledger = self._context.ledger
        listed = (with_unchecked(ledger, results[s.item.id]) for s in ordered if s.item.id in results)
        by_group = sorted(listed, key=lambda result: list(Group).index(result.group))
        return Inbox(by_group, lags_of(list(upstreams), self._stop), self._unreachable)

    def _located(self, subjects: Sequence[Subject]) -> list[Subject]:
        """Find the subjects' work, after a fetch. Return those whose project is not left out."""
        self._fetch(subject.runs[-1] for subject in subjects)
        included = [subject for subject in subjects if subject.record.plan.project in self._facts]
        # A proposal is never merged, so it has no bearing on the others.
        for facts, group in self._by_project(s for s in included if not s.record.plan.is_clarifying):
            self._works |= find_work(facts, group)
        return included

    def _by_project(self, subjects: Iterable[Subject]) -> list[tuple[Facts, list[Subject]]]:
        groups = defaultdict[str, list[Subject]](list)
        for subject in subjects:
            groups[subject.record.plan.project].append(subject)
        return [(self._facts[project], group) for project, group in groups.items()]

    def _fetch(self, records: Iterable[RunRecord]) -> None:
        new = {r.plan.project: r for r in records if r.plan.project not in self._facts}
        mirrors = [
            self._context.mirror_for(r).public for name, r in new.items() if self._project in (None, name)
        ]
        self._unreachable |= quick_fetch((m for m in mirrors if m.name not in self._unreachable), self._stop)
        for mirror in mirrors:
            self._facts[mirror.name] = self._exits.enter_context(stored_facts(mirror))


def _dependencies(subjects: Sequence[Subject]) -> dict[str, tuple[str, ...]]:
    """Map each subject's id to those of the others that it builds on."""
    item_of_run = {run.plan.run_id: subject.item.id for subject in subjects for run in subject.runs}
    depends_on = {}
    for subject in subjects:
        run_ids = (dependency.run_id for dependency in subject.record.plan.foundations)
        depends_on[subject.item.id] = tuple(
            dict.fromkeys(item_of_run[i] for i in run_ids if i in item_of_run)
        )
    return depends_on
