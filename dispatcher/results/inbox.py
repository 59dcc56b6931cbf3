"""The results that wait for a decision, as the repository has them now."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from dispatcher.context import Context
from dispatcher.domain.evidence import Evidence
from dispatcher.domain.graph import in_order
from dispatcher.domain.item import Item, Status
from dispatcher.domain.mission import Mission, MissionState
from dispatcher.domain.record import RunRecord
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.policy.clarifying import undecided_items
from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.quick_fetch import FailedFetch
from dispatcher.repository.upstream import Upstream, lags_of
from dispatcher.results.assessment import assess_items
from dispatcher.results.facts import Facts
from dispatcher.results.mission_result import MissionResult, build_mission_result, has_undecided_repair
from dispatcher.results.outline import outline_items
from dispatcher.results.proposal_result import build_proposal_result
from dispatcher.results.result import Group, Result
from dispatcher.results.survey import Survey
from dispatcher.system.process import ShouldStop
from dispatcher.worker.apply import apply_pending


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
        verified = (r for r in self.results if r.group is Group.VERIFIED and not r.lands_with_mission)
        clear = {
            result.item.id: result
            for result in verified
            if (not result.warnings or (resolving and result.needs_only_resolving))
            and (result.evidence or Evidence.UNPROVEN).is_at_least(evidence)
        }
        for item_id in self.in_order(clear):
            if not clear.keys() >= set(clear[item_id].depends_on):
                del clear[item_id]
        ranked = sorted(
            clear.values(), key=lambda r: (len(clear.keys() & set(r.conflicting_items)), r.item.turn)
        )
        return [clear[item_id] for item_id in self.in_order(result.item.id for result in ranked)]

    def in_order(self, item_ids: Iterable[str]) -> list[str]:
        """Return the ids, each after those of the items that it builds on."""
        depends_on = {result.item.id: result.depends_on for result in self.results}
        return in_order({item_id: depends_on.get(item_id, ()) for item_id in item_ids})


def open_inbox(context: Context, stop: ShouldStop) -> Inbox:
    """Fetch each repository, and return the results that wait for a decision.

    It also finishes any decision that was interrupted, and closes the items that were merged by hand.
    """
    return _open(context, stop, apply_pending(context, stop), project=None, item_id=None)


def open_inbox_to_accept(context: Context, stop: ShouldStop) -> Inbox:
    """Do what `open_inbox` does, but wait for a slow repository, since results are chosen by what it has."""
    inbox = open_inbox(context, stop)
    slow = {
        r.record.plan.project: r.record for r in inbox.results if r.record.plan.project in inbox.unreachable
    }
    for record in slow.values():
        with suppress(GitError):  # accepting needs the repository too, and will report this
            context.mirror_for(record).fetch(stop)
    return open_inbox(context, stop) if slow else inbox


def open_inbox_for(context: Context, item_id: str, stop: ShouldStop) -> Inbox:
    """Do what `open_inbox` does for one item's project, but return only that item's result, if it is listed.

    The other results are only outlined, as far as its dependencies, its mission and its conflicts need.
    """
    unreachable = apply_pending(context, stop)
    item = context.tracker.get(item_id)
    mission = context.ledger.missions.find(item.id)
    evidence = context.ledger.missions.evidence(mission) if mission else []
    runs = ended_runs(context.ledger, evidence[-1].parts[0].item_id if evidence else item.id)
    if not runs:
        return Inbox([])
    return _open(context, stop, unreachable, project=runs[-1].plan.project, item_id=item.id)


def _open(
    context: Context,
    stop: ShouldStop,
    unreachable: Mapping[str, FailedFetch],
    *,
    project: str | None,
    item_id: str | None,
) -> Inbox:
    items = *context.tracker.items(Status.REVIEW, Status.WAITING), *undecided_items(context)
    runs = context.ledger.runs.ended(item.id for item in items)
    waiting = [(item, runs[item.id]) for item in sorted(items, key=lambda item: item.turn) if item.id in runs]
    with Survey(context, stop, project, unreachable) as survey:
        results = _link_dependencies(survey.outline(waiting))
        shown = survey.complete(results, [r for r in results if item_id in (None, r.item.id)])
        bases = dict.fromkeys((r.record.plan.project, r.record.plan.base_branch) for r in results)
        upstreams = filter(None, (Upstream.of(survey.mirror(name), branch) for name, branch in bases))
        lags = lags_of(list(upstreams), stop)
    places = {group: place for place, group in enumerate(Group)}
    return Inbox(sorted(shown, key=lambda result: places[result.group]), lags, survey.unreachable)


def _link_dependencies(results: Sequence[Result]) -> list[Result]:
    """Fill in each result's `depends_on` and `dependents`, and sort it after its dependencies."""
    item_of_run = {run.plan.run_id: result.item.id for result in results for run in result.runs}
    depends_on: dict[str, tuple[str, ...]] = {}
    dependents = defaultdict[str, list[str]](list)
    for result in results:
        run_ids = (dependency.run_id for dependency in result.record.plan.foundations)
        item_ids = (item_of_run[run_id] for run_id in run_ids if run_id in item_of_run)
        depends_on[result.item.id] = tuple(dict.fromkeys(item_ids))
        for item_id in depends_on[result.item.id]:
            dependents[item_id].append(result.item.id)
    linked = {
        r.item.id: replace(r, depends_on=depends_on[r.item.id], dependents=tuple(dependents[r.item.id]))
        for r in results
    }
    return [linked[item_id] for item_id in in_order(depends_on)]


def look_up(context: Context, inbox: Inbox, item_id: str) -> Result:
    """Return an item's result, with the item fetched in full, whether or not it is still in the inbox."""
    item = context.tracker.get(item_id)
    if (listed := inbox.find(item.id)) and not listed.record.plan.is_clarifying:  # that needs the item's gate
        return listed.with_item(item)
    if mission := context.ledger.missions.find(item.id):
        return completed_mission(context, mission)
    runs = require_runs(context.ledger, item)
    return build_result(context, context.mirror_for(runs[-1]), item, runs)


def completed_mission(context: Context, mission: Mission, fetch: ShouldStop | None = None) -> MissionResult:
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
    parts = [build_result(context, mirror, item, ended_runs(context.ledger, item.id)) for item in items]
    return build_mission_result(context.ledger, context.tracker, mirror, mission, parts)


def ended_runs(ledger: Ledger, item_id: str) -> tuple[RunRecord, ...]:
    return tuple(record for record in ledger.runs.history(item_id) if record.ending)


def require_runs(ledger: Ledger, item: Item) -> tuple[RunRecord, ...]:
    """Return the item's ended runs. Raises `UsageError` if it has none."""
    if runs := ended_runs(ledger, item.id):
        return runs
    raise UsageError(f"item {item.id} has no result yet. `dispatcher review` lists those that have")


def build_result(context: Context, mirror: Mirror, item: Item, runs: tuple[RunRecord, ...]) -> Result:
    """Return the result of the item's latest run, going by the mirror as it was last fetched.

    No stored answer is used, so a decision never depends on the inbox's cache.
    """
    if runs[-1].plan.is_clarifying:
        return build_proposal_result(context.ledger, mirror, item, runs)
    facts = Facts(mirror)
    return assess_items(context, facts, outline_items(facts, [(item, runs)]))[0]
