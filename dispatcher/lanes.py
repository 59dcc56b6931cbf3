"""Which lane an item runs on, how many may run there at once, and what an `infra` run puts on hold."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from filelock import Timeout
from loguru import logger
from pydantic import BaseModel

from dispatcher.config import Config
from dispatcher.domain.evidence import digest
from dispatcher.domain.item import Item
from dispatcher.domain.outcome import Cause, Escalation, Infra, Outcome
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run import RunKind
from dispatcher.domain.run_history import latest_of_kind
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.ledger.holds import Hold, HoldKind, HoldTarget
from dispatcher.system.redact import credentials
from dispatcher.system.state_dir import StateDir
from engines.contract import Interrupted

_SLOT_SECONDS = 0.2
_ADDED_SINCE_FIRST_RELEASE = {
    "checkout",
    "upstream",
    "merge",
    "signoff",
    "inherit_env",
    "forge",
    "follow",
    "max_follow_ups",
    "clarify",
    "clarify_lane",
    "setup_inputs",
    "network",
    "mcp_servers",
    "provider_tools",
    "workdir",
    "candidates",
    "stop_at_proven",
}


class Lanes:
    def __init__(self, config: Config, state_dir: StateDir, ledger: Ledger) -> None:
        self._config = config
        self._state_dir = state_dir
        self._ledger = ledger

    def choose(
        self, item: Item, override: str | None = None, kind: RunKind = RunKind.WORK, *, fresh: bool = False
    ) -> str:
        """Return the item's lane: `override`, else one that it was sent to, else its own or the default.

        If its own has candidates and it goes on from the work of one, it is the lane of that one.
        """
        assigned = self._assigned(item)
        if assigned not in self._config.lanes or (assigned and self._was_for_other_kind(item, kind)):
            assigned = None
        if kind is RunKind.CLARIFY:
            return self._config.clarify_lane_for(item, override or assigned)
        name = self._config.lane_for(item, override or assigned)
        if self._config.lanes[name].candidates and not (override or assigned or fresh):
            return self._lane_of_chosen(item, name) or name
        return name

    def escalation(self, item: Item, name: str, *, escalate: bool) -> Escalation:
        """Return the rules for sending the item on to another lane after a run on lane `name`."""
        lane = self._config.lanes[name]
        was_sent_here = name == self._assigned(item)
        return Escalation(was_sent_here, lane.escalate_to if escalate else None, lane.escalate_unclaimed)

    @contextlib.contextmanager
    def slot(self, name: str, stop: Callable[[], bool]) -> Iterator[None]:
        """Wait for one of the lane's slots. They are file locks, so the limit holds across processes."""
        limit = self._config.lanes[name].concurrency
        with contextlib.ExitStack() as locks:
            for tries in itertools.count() if limit else ():
                with contextlib.suppress(Timeout):
                    slot = self._state_dir.lock("lane", f"{name}-{tries % (limit or 1)}")
                    locks.enter_context(slot.acquire(timeout=_SLOT_SECONDS))
                    break
                if stop():
                    raise Interrupted
                if tries + 1 == limit:
                    logger.info("waiting for a place on lane {}", name)
            yield

    def hold_targets(self, item: Item, lane: str) -> dict[Cause, HoldTarget]:
        """Return what is put on hold for each cause of an `infra` run."""
        project_settings = _digest(self._config.project(item))
        item_target = HoldTarget(HoldKind.ITEM, item.id, _digest(self._config.lanes[lane]))
        return {
            Cause.PROJECT: HoldTarget(HoldKind.PROJECT, self._config.project_for(item), project_settings),
            **self._engine_targets(lane),
            Cause.UNEXPLAINED: item_target,
            Cause.DISK: item_target,  # it may be what filled the disk
        }

    def hold_on(self, item: Item, lane: str) -> Hold | None:
        """Return a hold that keeps the item from running on this lane."""
        holds = map(self._ledger.holds.on, self.hold_targets(item, lane).values())
        if hold := next(filter(None, holds), None):
            return hold
        of_members = [self.hold_on_engine(member) for member in self._config.lanes[lane].candidates]
        return of_members[0] if of_members and all(of_members) else None

    def hold_on_engine(self, lane: str) -> Hold | None:
        """Return a hold on the lane or on its account."""
        return next(filter(None, map(self._ledger.holds.on, self._engine_targets(lane).values())), None)

    def update_holds(self, item: Item, record: RunRecord, outcome: Outcome) -> None:
        """Put on hold whatever caused an `infra` run. A run that got as far as an attempt lifts its holds.

        A candidate answers only for its lane and account, and its run for the project and the item.
        """
        plan, holds = record.plan, self._ledger.holds
        try:
            targets = self._engine_targets(plan.lane) if plan.part_of else self.hold_targets(item, plan.lane)
        except (KeyError, UsageError):  # it was picked up under a config that has lost its lane or project
            return
        if isinstance(outcome, Infra) and outcome.cause in targets:
            seconds = holds.place(targets[outcome.cause], outcome.summary, outcome.retry_after, plan.run_id)
            # Then another item goes first, and one bad item cannot starve the queue.
            if outcome.guessed and Cause.UNEXPLAINED in targets:
                holds.place(targets[Cause.UNEXPLAINED], outcome.summary, 2 * seconds, plan.run_id)
        elif outcome.disposition.spends_attempt:
            for target in targets.values():
                holds.lift(target, record.started_at)

    def holds_in_force(self) -> list[Hold]:
        return [hold for hold in self._ledger.holds.current() if self._still_applies(hold.target)]

    def _engine_targets(self, name: str) -> dict[Cause, HoldTarget]:
        lane = self._config.lanes[name]
        target = HoldTarget(HoldKind.LANE, name, _digest(lane))
        return (
            {} if lane.candidates else {Cause.ACCOUNT: self._accounts.get(name, target), Cause.LANE: target}
        )

    def _lane_of_chosen(self, item: Item, name: str) -> str | None:
        """Return the lane of the candidate whose work the item's next run goes on from, if there is one.

        After an interrupted run there is none, since the others have yet to have their turn.
        """
        if self._ledger.decisions.next_run(item.id).fresh:
            return None
        for record in reversed(latest_of_kind(self._ledger.runs.history(item.id), RunKind.WORK)):
            if record.plan.lane == name and (chosen := record.chosen) and record.ending:
                is_result = record.ending.commit and (record.spent_attempt or record.awaits_base)
                return chosen.plan.lane if is_result and chosen.plan.lane in self._config.lanes else None
            if not record.plan.continues:
                break
        return None

    def _still_applies(self, target: HoldTarget) -> bool:
        """Return whether the hold's settings are unchanged, since editing them lifts it.

        Settings that a tracker supplies are not known here, so a hold on such a project is assumed to apply.
        """
        config = self._config
        if config.tracker_supplies_projects and target.kind is HoldKind.PROJECT:
            return True
        return target.settings in ("", *map(_digest, (*config.lanes.values(), *config.projects.values())))

    def _assigned(self, item: Item) -> str | None:
        """Return the lane that a retry named, or that the item has been escalated to."""
        return self._ledger.decisions.next_run(item.id).lane or self._ledger.runs.next_lane(item.id)

    def _was_for_other_kind(self, item: Item, kind: RunKind) -> bool:
        """Return whether the assigned lane was chosen to clarify and the run is to work, or the reverse."""
        was_clarifying = item.id in self._ledger.proposals.unapproved_items()
        return was_clarifying != (kind is RunKind.CLARIFY)

    @cached_property
    def _accounts(self) -> dict[str, HoldTarget]:
        """Each lane's account: its `account` setting, or else its provider and key.

        So changing a lane's API key lifts its hold. It does not if the lane sets `account`.
        """
        accounts = {}
        for name, lane in self._config.engine_lanes.items():
            provider = lane.build_engine(name).provider
            keys = credentials(lane)
            if lane.account:
                accounts[name] = HoldTarget(HoldKind.ACCOUNT, lane.account)
            elif provider or keys:
                account = f"{digest(keys)[:6]} at {provider or lane.engine}"
                accounts[name] = HoldTarget(HoldKind.ACCOUNT, account)
        return accounts


def _digest(settings: BaseModel) -> str:
    """Return a digest of a lane or a project. A newer setting counts only once it is used.

    Otherwise an upgrade would look like an edit, and lift the holds that the last release placed.
    """
    unused = _ADDED_SINCE_FIRST_RELEASE - settings.model_fields_set
    exclude: dict[str, Any] = dict.fromkeys(unused, True)
    if pull_requests := getattr(settings, "pull_requests", None):
        exclude["pull_requests"] = _ADDED_SINCE_FIRST_RELEASE - pull_requests.model_fields_set
    return digest(settings.model_dump(mode="json", exclude=exclude))
