"""What every part of the worker needs at hand."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from filelock import Timeout

from dispatcher.config import Config
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.trackers import open_tracker
from dispatcher.trackers.contract import Tracker
from dispatcher.worker.lanes import Lanes
from dispatcher.workspace.layout import Layout

if TYPE_CHECKING:
    from dispatcher.trackers.github_api import Repository

_GLANCE_SECONDS = 0.1  # another process holds an item's lock this briefly just to see if it is free


class Taken(UsageError):
    """Someone else got to the item first."""


@dataclass(frozen=True)
class Worker:
    config: Config
    layout: Layout
    ledger: Ledger
    tracker: Tracker[Any]
    lanes: Lanes
    # For pull requests. Each remembers its rate limit, so it lasts as long as the worker.
    repositories: dict[tuple[str, str, str], "Repository"] = field(default_factory=dict)

    @contextmanager
    def owning(self, item_id: str) -> Iterator[None]:
        """Held from before the take until delivery, so whoever gets it knows that no other owner lives."""
        try:
            lock = self.layout.lock("item", item_id).acquire(timeout=_GLANCE_SECONDS)
        except Timeout:
            raise Taken(f"item {item_id} is active: another dispatcher is running it") from None
        with lock:
            yield

    def is_owned(self, item_id: str) -> bool:
        try:
            with self.owning(item_id):
                return False
        except Taken:
            return True


@contextmanager
def open_worker(config: Config) -> Iterator[Worker]:
    layout = Layout(config.service.state_dir)
    layout.create()
    with closing(Ledger(layout.ledger)) as ledger, closing(open_tracker(config, ledger.worker)) as tracker:
        worker = Worker(config, layout, ledger, tracker, Lanes(config, layout, ledger))
        try:
            yield worker
        finally:
            for repository in worker.repositories.values():
                repository.web.close()
