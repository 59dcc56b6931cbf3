"""Writes outside the worker. Each is stored as an intent before it is sent."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from dispatcher.domain.item import Status


@dataclass(frozen=True)
class Push:
    commit: str
    branch: str  # the name wanted; one that is taken gets a suffix
    candidate: str | None = None  # the name of the one whose work it is, unless that was chosen
    kind: Literal["push"] = "push"


@dataclass(frozen=True)
class OpenPullRequest:
    """Open a pull request for the run's branch."""

    draft: bool
    kind: Literal["pull_request"] = "pull_request"


@dataclass(frozen=True)
class ReplyOnPullRequest:
    """Tell the pull request what came of the revision that it started."""

    kind: Literal["reply"] = "reply"


@dataclass(frozen=True)
class PostComment:
    """Post the run's one comment. Its text is rendered from the run's record and the result of the push."""

    kind: Literal["comment"] = "comment"


@dataclass(frozen=True)
class Release:
    """Hand the item back with this status, unless a person has moved it."""

    status: Status
    kind: Literal["release"] = "release"


@dataclass(frozen=True)
class Capture:
    """Put something that the engine has noticed in the inbox, unless the list has had it already."""

    text: str
    kind: Literal["capture"] = "capture"


Intent = Push | OpenPullRequest | ReplyOnPullRequest | PostComment | Release | Capture


class EffectStatus(StrEnum):
    INTENDED = "intended"
    UNKNOWN = "unknown"  # sent, and not known to have arrived: look before sending it again
    SETTLED = "settled"


@dataclass(frozen=True)
class Effect:
    """An intent in the outbox, and how far sending it has got."""

    id: int
    intent: Intent
    stage: EffectStatus
    result: str | None  # a push's branch, a pull request's address, or the id of a captured item
    error: str | None
