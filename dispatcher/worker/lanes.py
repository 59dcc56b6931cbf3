"""Which lane an item runs on, how many may run there at once, and what an `infra` run puts on hold."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from functools import cached_property

from filelock import Timeout
from loguru import logger
from pydantic import BaseModel

from dispatcher.config import Config
from dispatcher.domain.evidence import digest
from dispatcher.domain.item import Item
from dispatcher.domain.outcome import Cause, Ladder
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.ledger.holds import Subject
from dispatcher.workspace.environment import allowed
from dispatcher.workspace.layout import Layout
from dispatcher.workspace.redact import credentials
from engines.contract import Interrupted, Unavailable

_SLOT_SECONDS = 0.2


class Lanes:
    def __init__(self, config: Config, layout: Layout, ledger: Ledger) -> None:
        self._config = config
        self._layout = layout
        self._ledger = ledger

    def choose(self, item: Item, override: str | None = None) -> str:
        climbed = self._assigned(item)
        return self._config.lane_for(item, override or (climbed if climbed in self._config.lanes else None))

    def ladder(self, item: Item, name: str, *, escalate: bool) -> Ladder:
        lane = self._config.lanes[name]
        climbed = name == self._assigned(item)
        return Ladder(climbed, lane.escalate_to if escalate else None, lane.escalate_unclaimed)

    @contextlib.contextmanager
    def slot(self, name: str, stop: Callable[[], bool]) -> Iterator[None]:
        """Wait for one of the lane's places. They are file locks, so the limit holds across processes."""
        limit = self._config.lanes[name].concurrency
        with contextlib.ExitStack() as held:
            for tries in itertools.count() if limit else ():
                with contextlib.suppress(Timeout):
                    place = self._layout.lock("lane", f"{name}-{tries % (limit or 1)}")
                    held.enter_context(place.acquire(timeout=_SLOT_SECONDS))
                    break
                if stop():
                    raise Interrupted
                if tries + 1 == limit:
                    logger.info("waiting for a place on lane {}", name)
            yield

    def subjects(self, item: Item, lane: str) -> dict[Cause, Subject]:
        """What is put on hold for each cause of an `infra` run."""
        project = self._config.project_for(item)
        project_settings, lane_settings = (
            _digest(self._config.project(item)),
            _digest(self._config.lanes[lane]),
        )
        alone = Subject(f"item {item.id}", lane_settings)
        own = Subject(f"lane {lane}", lane_settings)
        return {
            Cause.PROJECT: Subject(f"project {project}", project_settings),
            Cause.ACCOUNT: self._accounts.get(lane, own),
            Cause.LANE: own,
            Cause.UNEXPLAINED: alone,
            Cause.DISK: alone,  # it may be what filled it
        }

    def still_applies(self, subject: Subject) -> bool:
        """A hold lapses when its settings are edited. Those that a tracker supplies cannot be told here."""
        config = self._config
        if config.tracker_supplies_projects and subject.name.startswith("project "):
            return True
        return subject.settings in ("", *map(_digest, (*config.lanes.values(), *config.projects.values())))

    def _assigned(self, item: Item) -> str | None:
        """The lane that a retry named, or that the item has climbed to."""
        return self._ledger.decisions.next_run(item.id).lane or self._ledger.runs.next_lane(item.id)

    @cached_property
    def _accounts(self) -> dict[str, Subject]:
        """The same provider with the same key is one account. So a new key is free of the old one's hold."""
        accounts = {}
        for name, lane in self._config.lanes.items():
            provider, keys = lane.build_engine(name).provider, credentials(lane)
            if lane.account:
                accounts[name] = Subject(f"account {lane.account}")
            elif provider or keys:
                accounts[name] = Subject(f"account {digest(keys)[:6]} at {provider or lane.engine}")
        return accounts


def check_lane(config: Config, name: str, *, escalate: bool) -> None:
    """Its program and its key, and those of the lanes above it, before any of them is needed."""
    lane = config.lanes[name]
    for needed in filter(None, (name, lane.review_with)):
        settings = config.lanes[needed]
        try:
            settings.build_engine(needed).preflight(allowed(settings))
        except Unavailable as error:
            raise UsageError(f"lanes.{needed}: {error}") from None
    if escalate and lane.escalate_to:
        check_lane(config, lane.escalate_to, escalate=True)


def _digest(settings: BaseModel) -> str:
    return digest(settings.model_dump(mode="json"))
