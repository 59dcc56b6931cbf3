"""A run's part of `concurrency`, which it needs only while its engine is at work."""

import threading
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum, auto

from dispatcher.system.process import ShouldStop
from engines.contract import Interrupted

_WAIT_SECONDS = 0.05


class _State(Enum):
    HELD = auto()
    LEFT = auto()
    WANTED = auto()  # its claim was refused, and its engine waits to go on


@dataclass(eq=False)
class Place:
    places: "Places"
    size: int  # a run with candidates takes one for each engine that it runs at once
    state: _State = _State.HELD

    def leave(self) -> None:
        """Let another run's engine start, while this one's work is verified."""
        if self.state is not _State.LEFT:
            self.state = _State.LEFT
            self.places.was_left = True

    def take_again(self, stop: ShouldStop) -> None:
        """Wait for the place, if it has been left. No new run starts meanwhile."""
        if self.state is _State.HELD:
            return
        self.state = _State.WANTED
        while not self.places.grant(self):
            if stop():
                raise Interrupted
            time.sleep(_WAIT_SECONDS)


@dataclass
class Places:
    """The places of one worker's runs."""

    limit: int = 1
    was_left: bool = False  # by any run, since the worker last looked for items to start
    _by_item: dict[str, Place] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def free(self) -> int:
        """How many engines may start. At most `limit` runs may be without a place, as each has a checkout."""
        places = list(self._by_item.values())
        in_use = sum(place.size for place in places if place.state is not _State.LEFT)
        return min(self.limit - in_use, 2 * self.limit - len(places))

    def take(self, item_id: str, size: int = 1) -> Place:
        with self._lock:
            return self._by_item.setdefault(item_id, Place(self, size))

    def keep_only(self, item_ids: Collection[str]) -> None:
        """Free the places of the runs that are over."""
        with self._lock:
            self._by_item = {key: place for key, place in self._by_item.items() if key in item_ids}

    def grant(self, place: Place) -> bool:
        with self._lock:
            held = sum(each.size for each in self._by_item.values() if each.state is _State.HELD)
            if held + place.size <= self.limit:
                place.state = _State.HELD
            return place.state is _State.HELD
