"""What the poll loop could not do: the errors, when to try each thing again, and what it has logged."""

import contextlib
import math
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Literal

from loguru import logger

from dispatcher.database import StateError
from dispatcher.errors import DispatcherError, reportable
from dispatcher.policy.obstacle import Obstacle, ObstacleKind
from engines.contract import Interrupted


@dataclass(frozen=True)
class Topic:
    """What a problem is about. A mission and its repair share an id, and differ in `kind`."""

    kind: Literal["poll", "step", "item", "mission"]
    name: str = ""


POLL = Topic("poll")


class Problems:
    def __init__(self, *, drain: bool) -> None:
        self.errors: dict[Topic, DispatcherError] = {}
        self._drain = drain
        self._not_before: dict[Topic, float] = {}
        self._logged: dict[Topic, Hashable] = {}

    def defer(self, topic: Topic, seconds: float) -> None:
        """Leave the topic alone for this many seconds."""
        now = time.monotonic()
        self._not_before = {other: due for other, due in self._not_before.items() if due > now}
        self._not_before[topic] = now + seconds

    def is_deferred(self, topic: Topic) -> bool:
        return self._not_before.get(topic, 0) > time.monotonic()

    def fail(self, topic: Topic, error: DispatcherError, retry_seconds: float = 0) -> None:
        """Record an error, and defer the topic. A drain does not try it again at all."""
        self.errors[topic] = error
        self.defer(topic, math.inf if self._drain else retry_seconds)
        self.log_once(topic, str(error), level="ERROR")

    def clear(self, topic: Topic) -> None:
        self.errors.pop(topic, None)
        self._logged.pop(topic, None)

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Report an error in one step of a poll, such as a full disk, and let the next step go ahead."""
        topic = Topic("step", name)
        try:
            yield
        except (Interrupted, StateError):
            raise
        except Exception as error:
            self.fail(topic, DispatcherError(f"{name} failed, and will be tried again: {reportable(error)}"))
        else:
            self.clear(topic)

    def log_obstacle(self, topic: Topic, prefix: str, obstacle: Obstacle) -> None:
        """Log an obstacle once. A shortage of disk is one obstacle, though its figure keeps changing."""
        key = obstacle.kind if obstacle.kind is ObstacleKind.DISK else None
        is_shared = obstacle.kind not in ObstacleKind.OF_THE_ITEM
        self.log_once(topic, f"{prefix}: {obstacle.reason}", key=key, is_shared=is_shared)

    def log_once(
        self, topic: Topic, message: str, *, level: str = "INFO", key: Hashable = None, is_shared: bool = True
    ) -> None:
        """Log a message unless it was the topic's last. One that `is_shared` is logged for one topic only."""
        key = key or message
        if self._logged.get(topic) != key and not (is_shared and key in self._logged.values()):
            about = {"item": topic.name, "mission": f"{topic.name} as a whole"}.get(topic.kind, "")
            logger.bind(item=about).log(level, "{}", message)
        self._logged[topic] = key
