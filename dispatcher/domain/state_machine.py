"""What runs and missions share: a table of moves, and a revision that each write raises."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import ClassVar, Generic, Self, TypeVar

S = TypeVar("S", bound=StrEnum)


class TransitionError(Exception):
    pass


class StaleRevision(TransitionError):
    """Someone else has written it since it was read."""


class IllegalTransition(TransitionError):
    """The move does not exist, or its evidence is missing."""


class AlreadyFinal(TransitionError):
    """It has ended, and is never rewritten."""


@dataclass(frozen=True, kw_only=True)
class StateMachine(Generic[S]):
    """Each move returns it at its next revision, for the ledger to compare and swap."""

    noun: ClassVar[str]
    moves: ClassVar[Mapping[StrEnum, Collection[StrEnum]]]  # a state that has none is final

    id: str
    state: S
    revision: int = 0

    @property
    def is_final(self) -> bool:
        return self.state not in self.moves

    def revised(self) -> Self:
        if self.is_final:
            raise AlreadyFinal(f"{self.noun} {self.id} has already ended as {self.state}")
        return replace(self, revision=self.revision + 1)

    def to(self, state: S) -> Self:
        revised = self.revised()
        if state not in self.moves[self.state]:
            raise IllegalTransition(f"{self.noun} {self.id} cannot go from {self.state} to {state}")
        return replace(revised, state=state)
