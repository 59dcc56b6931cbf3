"""What runs and missions share: a table of moves, and a revision that each write raises."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import ClassVar, Generic, Self, TypeVar

S = TypeVar("S", bound=StrEnum)


class TransitionError(Exception):
    """A run or a mission could not be moved to another state."""


class StaleRevision(TransitionError):
    """Someone else has written the run or mission since it was read."""


class IllegalTransition(TransitionError):
    """The move does not exist, or its evidence is missing."""


class AlreadyFinal(TransitionError):
    """The run or mission has ended, and is never rewritten."""


@dataclass(frozen=True, kw_only=True)
class StateMachine(Generic[S]):
    """A state with a revision. Each move returns a copy at the next revision, for a compare-and-swap."""

    noun: ClassVar[str]
    moves: ClassVar[Mapping[StrEnum, Collection[StrEnum]]]  # a state that has none is final

    id: str
    state: S
    revision: int = 0

    @property
    def is_final(self) -> bool:
        return self.state not in self.moves

    def revised(self) -> Self:
        """Return a copy in the same state, at the next revision."""
        if self.is_final:
            raise AlreadyFinal(f"{self.noun} {self.id} has already ended as {self.state}")
        return replace(self, revision=self.revision + 1)

    def to(self, state: S) -> Self:
        """Return a copy in `state`, at the next revision. Raises `TransitionError` if that is not allowed."""
        revised = self.revised()
        if state not in self.moves[self.state]:
            raise IllegalTransition(f"{self.noun} {self.id} cannot go from {self.state} to {state}")
        return replace(revised, state=state)
