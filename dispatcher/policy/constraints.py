"""The constraints on an item: its project's and its mission's. Each check returns a denial, or None."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from dispatcher.attempt.preflight import why_caps_cannot_bind
from dispatcher.config import Lane, Project
from dispatcher.config.repository_urls import host_of
from dispatcher.context import Context
from dispatcher.domain.budget import Balance, Cap, Scope
from dispatcher.domain.constraints import DOMAINS_NEED_SANDBOX, Constraints, Domains
from dispatcher.domain.item import Item
from dispatcher.domain.mission import Mission
from dispatcher.domain.record import RunRecord
from dispatcher.errors import DispatcherError
from dispatcher.forges.access import forge_access
from dispatcher.policy.schedule import night_start
from dispatcher.system.copied_files import copied_paths


class Denied(DispatcherError):
    """A constraint forbids the action. It may be allowed later, if the constraint is lifted."""


@dataclass(frozen=True)
class _Scope:
    """One set of constraints, and the project or mission that it belongs to."""

    constraints: Constraints
    mission_id: str | None = None  # None for the project's own


class ConstraintChecker:
    def __init__(
        self, context: Context, project_name: str, project: Project, mission: Mission | None
    ) -> None:
        self.mission = mission
        self.project_name = project_name
        self._config = context.config
        self._ledger = context.ledger
        self._project = project
        self._scopes = [_Scope(project.bounds)]
        self._malformed_denial: str | None = None
        if mission:
            for contract in mission.contracts:
                if error := contract.constraint_error:
                    self._malformed_denial = f"mission {mission.id} allows nothing, since {error}"
                else:
                    self._scopes.append(_Scope(Constraints.from_mapping(contract.constraints), mission.id))

    @classmethod
    def for_item(cls, context: Context, item: Item) -> "ConstraintChecker":
        mission = context.ledger.missions.of_item(item.id)
        return cls(context, context.config.project_for(item), context.config.project(item), mission)

    @classmethod
    def for_run(cls, context: Context, record: RunRecord) -> "ConstraintChecker":
        """Return the constraints on a run's work. Its mission's still apply after that has ended."""
        mission = context.ledger.missions.of_item(record.plan.item_id, record.started_at)
        return cls(context, record.plan.project, context.project_of(record), mission)

    @property
    def keeps_files(self) -> bool:
        """Whether `no_source_deletion` applies."""
        return any(scope.constraints.no_source_deletion for scope in self._scopes)

    @property
    def mission_domains(self) -> Domains:
        """Each of the mission's lists of the hosts that may be reached."""
        lists = (scope.constraints.domains for scope in self._scopes if scope.mission_id)
        return tuple(domains for domains in lists if domains is not None)

    @property
    def caps_spend(self) -> bool:
        return bool(self._capped_scopes)

    def balances(self) -> list[Balance]:
        """Return the balance of each `max_spend_micros`, the tightest first."""
        return sorted(map(self._balance_of, self._capped_scopes), key=lambda balance: balance.cap.usd or 0)

    def why_run_denied(self, lane_name: str) -> str | None:
        used = self._config.lanes_used_by(lane_name)
        return self.why_push_denied() or self._first_denial(lambda scope: self._run_denials(scope, used))

    def why_gate_denied(self) -> str | None:
        """Check a gate that is run with no engine, as on a merge."""
        return self.why_push_denied() or self._first_denial(lambda scope: self._command_denials(scope, ()))

    def why_push_denied(self) -> str | None:
        def denials(scope: _Scope) -> Iterator[str]:
            wanted = scope.constraints.environment
            actual = self._project.environment
            if wanted and wanted.lower() != (actual or "").lower():
                yield f"environment: it must be {wanted}, and the project's is {actual or 'not set'}"
            yield from _unlisted_host(scope, "the git remote", self._project.git_host)
            yield from _unlisted_host(scope, "the upstream", host_of(self._project.base_repo))

        return self._first_denial(denials)

    def why_pull_request_denied(self) -> str | None:
        if not self._project.pull_requests:
            return None
        _, access = forge_access(self._config, self.project_name, self._project)
        return self._why_message_denied("pull request", urlsplit(access.url).hostname or "", show_host=True)

    def why_notification_denied(self, host: str) -> str | None:
        """Check a notification to a network host. A denial does not name it, as it may really be a token."""
        return self._why_message_denied("notification", host, show_host=False)

    def why_merge_denied(self) -> str | None:
        def denials(scope: _Scope) -> Iterator[str]:
            if scope.constraints.no_production_writes and self._project.is_production:
                yield "no_production_writes: the project is marked production, so its base may not be moved"

        return self.why_gate_denied() or self._first_denial(denials)

    @property
    def _capped_scopes(self) -> list[_Scope]:
        return [scope for scope in self._scopes if scope.constraints.max_spend_micros is not None]

    def _balance_of(self, scope: _Scope) -> Balance:
        """A mission's cap is for its lifetime, and a project's for one night."""
        runs = self._ledger.runs
        cap = Cap((scope.constraints.max_spend_micros or 0) / 1e6)
        if scope.mission_id:
            return runs.balance(Scope.MISSION, cap, scope.mission_id)
        return runs.balance(Scope.PROJECT, cap, self.project_name, night_start(self._config.service))

    def _why_message_denied(self, what: str, host: str, *, show_host: bool) -> str | None:
        def denials(scope: _Scope) -> Iterator[str]:
            if scope.constraints.no_external_messaging:
                yield f"no_external_messaging: it allows no {what}"
            yield from _unlisted_host(scope, f"the host for a {what}", host, show_host=show_host)

        return self._first_denial(denials)

    def _first_denial(self, denials: Callable[[_Scope], Iterator[str]]) -> str | None:
        if self._malformed_denial:
            return self._with_advice(self._malformed_denial)
        for scope in self._scopes:
            if denial := next(denials(scope), None):
                if scope.mission_id:
                    return self._with_advice(f"denied by mission {scope.mission_id}, {denial}")
                return f"denied by project {self.project_name}, {denial}"
        return None

    def _with_advice(self, mission_denial: str) -> str:
        if not (self.mission and self.mission.is_final):
            return mission_denial
        advice = "it binds the item until it joins another, by `dispatcher mission create TITLE ITEM`"
        return f"{mission_denial} (that mission has ended, but {advice})"

    def _run_denials(self, scope: _Scope, lanes: dict[str, Lane]) -> Iterator[str]:
        if scope.constraints == Constraints():
            return
        for name, lane in lanes.items():
            engine = lane.build_engine(name)
            model_host = urlsplit(f"//{engine.provider or ''}").hostname
            yield from _unlisted_host(scope, f"the model of lane {name}", model_host)
        if (cap := scope.constraints.max_spend_micros) is not None:
            balance = self._balance_of(scope)
            for name, lane in lanes.items():
                if reason := why_caps_cannot_bind(name, lane, [(balance.scope, balance.cap)]):
                    yield f"max_spend_micros: {reason}"
            if balance.exhausted:
                yield f"max_spend_micros: all {cap:,} are spent"
        yield from self._command_denials(scope, lanes.values())

    def _command_denials(self, scope: _Scope, lanes: Iterable[Lane]) -> Iterator[str]:
        """Check what commands could reach. In a fleet, each host checks that it has a sandbox."""
        yield from self._unapproved_paths(scope, lanes)
        config = self._config
        if scope.constraints.domains is not None and config.service.sandbox == "off" and not config.fleet:
            yield DOMAINS_NEED_SANDBOX

    def _unapproved_paths(self, scope: _Scope, lanes: Iterable[Lane]) -> Iterator[str]:
        if (entries := scope.constraints.approved_datasets) is None:
            return
        project = self._project
        roots = self._config.path.parent, project.copy_from
        approved = [(root / entry).resolve() for entry in map(os.path.expanduser, entries) for root in roots]
        # What a pattern matches on a fleet's hosts is not known here, so its whole folder needs approval.
        entries_of_copy = [entry for entry in project.copy_paths if not entry.startswith("!")]
        copies = entries_of_copy if self._config.fleet else copied_paths(project)
        paths = [(project.copy_from / name).resolve() for name in copies]
        paths += (path for access in (project, *lanes) for path in (*access.writable, *access.readable))
        for path in paths:
            if not any(map(path.is_relative_to, approved)):
                yield f"approved_datasets: {path} is not on the list"


def _unlisted_host(scope: _Scope, what: str, host: str | None, *, show_host: bool = True) -> Iterator[str]:
    if host is not None and not scope.constraints.allows_host(host):
        subject = f"{what}, {host}," if show_host else what
        yield f"domains: {subject} is not on the list"
