"""The results that wait for a decision, as the repository has them now."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dispatcher.context import Context
from dispatcher.domain.evidence import Evidence
from dispatcher.domain.graph import in_order
from dispatcher.domain.item import Item, Status
from dispatcher.domain.mission import Mission, MissionState
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import join_names
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.repository.quick_fetch import FailedFetch
from dispatcher.results.assessment import build_result
from dispatcher.results.mission import has_undecided_repair, mission_subject
from dispatcher.results.result import Group, Result
from dispatcher.results.subject import Subject
from dispatcher.system.process import ShouldStop


@dataclass(frozen=True)
class Inbox:
    results: Sequence[Result]  # in the order of their groups
    # For each project whose base is behind its upstream, a sentence that says so.
    lags: Mapping[str, str] = field(default_factory=dict)
    unreachable: Mapping[str, FailedFetch] = field(default_factory=dict)  # by project

    @property
    def warnings(self) -> list[str]:
        """A sentence for each repository that may not be as the maintainer expects."""
        return [*map(str, self.unreachable.values()), *self.lags.values()]

    def about(self, group: Group) -> list[str]:
        """Return the sentences that hold for a whole group, and so are said once and not on each row."""
        if group is not Group.BASE_FAILING:
            return []
        failing = defaultdict[str, set[str]](set)
        for result in self.results:
            if result.group is group and (tests := result.record.progress.tests):
                failing[result.record.plan.project].update(tests.already_failing)
        return [
            *(f"The base of {project} fails {join_names(names, 5)}." for project, names in failing.items()),
            "Once the base is green, `work` verifies the work again, with no model.",
        ]

    def of_project(self, name: str) -> "Inbox":
        results = [result for result in self.results if result.record.plan.project == name]
        lags = {project: lag for project, lag in self.lags.items() if project == name}
        unreachable = {project: why for project, why in self.unreachable.items() if project == name}
        return Inbox(results, lags, unreachable)

    def groups(self) -> dict[Group, list[Result]]:
        return {group: list(results) for group, results in itertools.groupby(self.results, lambda r: r.group)}

    def find(self, item_id: str) -> Result | None:
        return next((result for result in self.results if result.item.id == item_id), None)

    def clear_to_accept(
        self, *, resolving: bool = False, evidence: Evidence = Evidence.UNPROVEN
    ) -> list[Result]:
        """Return the verified results that have no warning, and whose dependencies are as clear.

        Each comes after its dependencies. Otherwise those that conflict with fewer of the others go first.
        When `resolving`, a conflict with the base and an earlier refusal do not count as warnings.
        `evidence` is the least that each must have.
        """
        verified = (
            r for r in self.results if r.group is Group.VERIFIED and not r.relations.lands_with_mission
        )
        clear = {
            result.item.id: result
            for result in verified
            if not (result.judgement.warnings_beside_merging if resolving else result.warnings)
            and (result.evidence or Evidence.UNPROVEN).is_at_least(evidence)
        }
        for item_id in self.in_order(clear):
            if not clear.keys() >= set(clear[item_id].relations.depends_on):
                del clear[item_id]
        ranked = sorted(
            clear.values(),
            key=lambda r: (len(clear.keys() & set(r.relations.conflicting_items)), r.item.turn),
        )
        return [clear[item_id] for item_id in self.in_order(result.item.id for result in ranked)]

    def in_order(self, item_ids: Iterable[str]) -> list[str]:
        """Return the ids, each after those of the items that it builds on."""
        depends_on = {result.item.id: result.relations.depends_on for result in self.results}
        return in_order({item_id: depends_on.get(item_id, ()) for item_id in item_ids})


def look_up(context: Context, inbox: Inbox, item_id: str) -> Result:
    """Return an item's result, with the item fetched in full, whether or not it is still in the inbox."""
    item = context.tracker.get(item_id)
    if (listed := inbox.find(item.id)) and not listed.record.plan.is_clarifying:  # that needs the item's gate
        return (
            listed if listed.merged else replace(listed, item=item)
        )  # a mission's item has the combined gate
    if mission := context.ledger.missions.find(item.id):
        return completed_mission(context, mission)
    runs = require_runs(context.ledger, item)
    return with_unchecked(
        context.ledger, build_result(context, context.mirror_for(runs[-1]), Subject(item, runs))
    )


def look_up_candidate(context: Context, result: Result, name: str) -> Result:
    """Return the result as it would be if another candidate had been chosen."""
    subject = result.preferring(name)
    if not subject.record.preferred:
        return result
    return with_unchecked(context.ledger, build_result(context, context.mirror_for(subject.record), subject))


def with_unchecked(ledger: Ledger, result: Result) -> Result:
    return replace(result, unchecked=ledger.unchecked.of(result.commit)) if result.commit else result


def completed_mission(context: Context, mission: Mission, fetch: ShouldStop | None = None) -> Result:
    """Return a completed mission's result, with those of its parts that wait for a decision.

    If `fetch` is given, the repository is fetched first, and `fetch` says when to give that up.
    """
    if mission.state is not MissionState.COMPLETED:
        raise UsageError(
            f"mission {mission.id} is {mission.state}. See `dispatcher mission show {mission.id}`"
        )
    evidence = context.ledger.missions.evidence(mission)[-1]
    mirror = context.mirror_for(context.ledger.runs.record(evidence.parts[0].run_id))
    if fetch:
        mirror.fetch(fetch)
    ids = [
        p.item_id
        for p in evidence.parts
        if p.item_id != mission.id or has_undecided_repair(context.ledger, mission, evidence)
    ]
    items = [item for item in map(context.tracker.get, ids) if item.status in (Status.REVIEW, Status.WAITING)]
    parts = [Subject(item, ended_runs(context.ledger, item.id)) for item in items]
    return build_result(context, mirror, mission_subject(context, mission, parts))


def ended_runs(ledger: Ledger, item_id: str) -> tuple[RunRecord, ...]:
    return tuple(record for record in ledger.runs.history(item_id) if record.ending)


def require_runs(ledger: Ledger, item: Item) -> tuple[RunRecord, ...]:
    """Return the item's ended runs. Raises `UsageError` if it has none."""
    if runs := ended_runs(ledger, item.id):
        return runs
    raise UsageError(f"item {item.id} has no result yet. `dispatcher review` lists those that have")
