"""A reason why an item may not start."""

from dataclasses import dataclass
from enum import Flag, auto


class ObstacleKind(Flag):
    """The kinds of obstacle, in the order in which `why_not_startable` looks for them."""

    MISSION = auto()  # its mission is not running
    DEFERRED = auto()  # to a later day
    BLOCKED = auto()  # by another item, an assignee or the tracker's own reason
    DENIED = auto()  # by a constraint
    HOLD = auto()
    PAUSE = auto()
    WINDOW = auto()
    NIGHT_CAP = auto()
    DISK = auto()
    NO_RUNNER = auto()
    RUNNING_ITEM = auto()  # one that names the same files

    OF_THE_ITEM = MISSION | DEFERRED | BLOCKED  # these apply on any lane
    OF_THE_SCHEDULE = PAUSE | WINDOW | NIGHT_CAP | DISK  # these apply to every item
    ANY = OF_THE_ITEM | DENIED | HOLD | OF_THE_SCHEDULE | NO_RUNNER | RUNNING_ITEM


@dataclass(frozen=True)
class Obstacle:
    kind: ObstacleKind
    reason: str
