"""The constraints on an item, its project's and its mission's. Each check answers with a denial or None."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from dispatcher.config import Lane, Project
from dispatcher.domain.constraints import Constraints, micros
from dispatcher.domain.mission import Mission
from dispatcher.domain.record import Record
from dispatcher.errors import DispatcherError
from dispatcher.worker.night import Night
from dispatcher.worker.worker import Worker


class Denied(DispatcherError):
    """A constraint forbids it, for as long as that stands."""


@dataclass(frozen=True)
class _Bound:
    source: str
    constraints: Constraints
    costs: Callable[[], list[float]]


class Bounds:
    def __init__(self, worker: Worker, name: str, project: Project, mission: Mission | None) -> None:
        self.mission = mission
        self._worker = worker
        self._project = project
        runs = worker.ledger.runs
        own = _Bound(
            f"project {name}", project.bounds, lambda: runs.costs("project", name, Night(worker).began)
        )
        self._bounds, self._flaw = [own], None
        for contract in mission.contracts if mission else ():
            assert mission
            if contract.flaw:
                self._flaw = f"mission {mission.id} allows nothing, since {contract.flaw}"
            else:
                constraints = Constraints.compiled(contract.constraints)
                self._bounds.append(
                    _Bound(f"mission {mission.id}", constraints, lambda: runs.costs("mission", mission.id))
                )

    @classmethod
    def of_work(cls, worker: Worker, record: Record) -> "Bounds":
        """On all that is done with a run's work, also after its mission has ended."""
        mission = worker.ledger.missions.of_item(record.plan.item_id, record.started_at)
        return cls(worker, record.plan.project, worker.project_of(record), mission)

    @property
    def keeps_files(self) -> bool:
        return any(bound.constraints.no_source_deletion for bound in self._bounds)

    @property
    def purses(self) -> set[str]:
        """The sources that cap its spend."""
        return {bound.source for bound in self._bounds if bound.constraints.max_spend_micros is not None}

    def micros_left(self) -> int | None:
        return min((left for bound in self._bounds if (left := _left(bound)) is not None), default=None)

    def on_dispatch(self, lane_name: str) -> str | None:
        lanes = self._worker.config.lanes
        used = {name: lanes[name] for name in (lane_name, lanes[lane_name].review_with) if name}
        return self.on_git() or self._first(lambda bound: self._dispatch_denials(bound, used))

    def on_gate(self) -> str | None:
        """For one that is run with no engine."""
        return self.on_git() or self._first(lambda bound: self._unapproved(bound, ()))

    def on_git(self) -> str | None:
        def denials(bound: _Bound) -> Iterator[str]:
            wanted, actual = bound.constraints.environment, self._project.environment
            if wanted and wanted.lower() != (actual or "").lower():
                yield f"environment: it must be {wanted}, and the project's is {actual or 'not set'}"
            yield from _outside(bound, "the git remote", self._project.git_host)

        return self._first(denials)

    def on_message(self, what: str, host: str) -> str | None:
        def denials(bound: _Bound) -> Iterator[str]:
            if bound.constraints.no_external_messaging:
                yield f"no_external_messaging: it allows no {what}"
            yield from _outside(bound, f"the host for a {what}", host)

        return self._first(denials)

    def on_pull_request(self) -> str | None:
        settings = self._project.pull_requests
        return self.on_message("pull request", urlsplit(settings.url).hostname or "") if settings else None

    def on_moving_the_base(self) -> str | None:
        def denials(bound: _Bound) -> Iterator[str]:
            if bound.constraints.no_production_writes and self._project.is_production:
                yield "no_production_writes: the project is marked production, so its base may not be moved"

        return self.on_gate() or self._first(denials)

    def _first(self, denials: Callable[[_Bound], Iterator[str]]) -> str | None:
        found = (f"denied by {bound.source}, {denial}" for bound in self._bounds for denial in denials(bound))
        denial = self._flaw or next(found, None)
        if denial and self.mission and self.mission.is_final and f"mission {self.mission.id}" in denial:
            way_out = "it binds the item until it joins another, by `dispatcher mission create TITLE ITEM`"
            return f"{denial} (that mission has ended, but {way_out})"
        return denial

    def _dispatch_denials(self, bound: _Bound, lanes: dict[str, Lane]) -> Iterator[str]:
        constraints = bound.constraints
        if constraints == Constraints():
            return
        for name, lane in lanes.items():
            engine = lane.build_engine(name)
            yield from _outside(
                bound, f"the model of lane {name}", urlsplit(f"//{engine.provider or ''}").hostname
            )
            is_priced = engine.reports == "cost" or (engine.reports == "tokens" and lane.prices)
            if constraints.max_spend_micros is not None and not is_priced:
                fix = "Give it prices" if engine.reports == "tokens" else "Use another"
                yield f"max_spend_micros: lane {name} cannot report its cost. {fix}"
        if (left := _left(bound)) is not None and left <= 0:
            yield f"max_spend_micros: all {constraints.max_spend_micros:,} are spent"
        yield from self._unapproved(bound, lanes.values())

    def _unapproved(self, bound: _Bound, lanes: Iterable[Lane]) -> Iterator[str]:
        if (entries := bound.constraints.approved_datasets) is None:
            return
        project = self._project
        homes = self._worker.config.path.parent, project.copy_from
        approved = [(home / entry).resolve() for entry in map(os.path.expanduser, entries) for home in homes]
        paths = [(project.copy_from / name).resolve() for name in project.copy_paths]
        paths += (path for access in (project, *lanes) for path in (*access.writable, *access.readable))
        for path in paths:
            if not any(map(path.is_relative_to, approved)):
                yield f"approved_datasets: {path} is not on the list"


def _outside(bound: _Bound, what: str, host: str | None) -> Iterator[str]:
    if host is not None and not bound.constraints.allows_host(host):
        # A notification's address may have a token where its host would be.
        yield f"domains: {what}{'' if 'notification' in what else f', {host},'} is not on the list"


def _left(bound: _Bound) -> int | None:
    cap = bound.constraints.max_spend_micros
    return None if cap is None else cap - sum(map(micros, bound.costs()))
