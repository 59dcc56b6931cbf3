"""The rows of the inbox. One that a page is showing keeps its place once it has been decided on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dispatcher.domain.decision import Notice
from dispatcher.domain.finding import Finding, FindingKind, without
from dispatcher.operations.pull_requests import PullRequestLink
from dispatcher.results.phase import Phase
from dispatcher.results.result import Group, Result

# These say how a result would merge. That is past once its item is closed, and its branch is gone by design.
_ABOUT_MERGING = (
    FindingKind.BRANCH_DELETED,
    FindingKind.IN_BASE,
    FindingKind.BASE_MOVED,
    FindingKind.BASE_REWRITTEN,
    FindingKind.BASE_CONFLICT,
)


@dataclass(frozen=True)
class Row:
    """A result, with all that the page says about it and offers for it."""

    result: Result
    phase: Phase
    fingerprint: str
    notice: Notice | None
    pull_request: PullRequestLink | None

    @property
    def id(self) -> str:
        return self.result.item.id

    @property
    def is_open(self) -> bool:
        return self.phase is Phase.OPEN

    @property
    def summary(self) -> str:
        """What its row says of it. Of a verified claim, that is the first paragraph."""
        text = self.result.judgement.reason or self.result.ending.summary
        return text.strip().partition("\n\n")[0] if self.result.group is Group.VERIFIED else text

    @property
    def may_retry(self) -> bool:
        """A mission is not retried as a whole, but each of its parts can be."""
        return (self.is_open and not self.result.as_mission) or self.phase is Phase.IN_MISSION

    @property
    def warnings(self) -> list[Finding]:
        """The warnings, but for a refusal, which has a place of its own."""
        return without(self.result.warnings, FindingKind.REFUSED, *self._past_kinds)

    @property
    def notes(self) -> list[Finding]:
        """The notes, but for those that the page makes links or buttons of."""
        links = FindingKind.ITEM_CONFLICT, FindingKind.PART_OF_MISSION, FindingKind.DEPENDS_ON
        return without(self.result.notes, FindingKind.GREEN_TREE, *links, *self._past_kinds)

    @property
    def _past_kinds(self) -> tuple[FindingKind, ...]:
        is_closed = self.phase in (Phase.ACCEPTED, Phase.MERGED, Phase.DISCARDED, Phase.CLOSED)
        return _ABOUT_MERGING if is_closed else ()

    @property
    def may_resolve(self) -> bool:
        return bool(self.result.standing.base_conflicts or self.result.standing.refusal) and not (
            self.result.as_mission or self.result.standing.in_base_since
        )

    @property
    def may_accept_unread(self) -> bool:
        """Whether the inbox offers Accept. The item's own page offers it for any work."""
        result = self.result
        is_hopeless = (
            result.standing.base_conflicts
            or result.standing.base_was_rewritten
            or result.standing.stale_reason
        )
        return result.group in (Group.VERIFIED, Group.UNCLAIMED, Group.ANSWERED) and not is_hopeless

    @property
    def is_own_claim(self) -> bool:
        """Whether the inbox's Accept would be the maintainer's claim that the work is done."""
        return self.may_accept_unread and not self.may_resolve and self.result.group is Group.UNCLAIMED


def lay_out(results: Sequence[Result], shown: Iterable[str]) -> dict[Group, list[str]]:
    """Return the ids in each section: those that are shown, as "group:id", and then any new ones.

    A result that has come to belong in another section goes there, or its heading would misstate it.
    """
    groups = {result.item.id: result.group for result in results}
    places: dict[str, str] = {}
    for group, _, item_id in (each.partition(":") for each in shown):
        if groups.get(item_id, group) == group:
            places.setdefault(item_id, group)
    for result in results:
        places.setdefault(result.item.id, result.group)
    sections = {group: [item_id for item_id in places if places[item_id] == group] for group in Group}
    return {group: ids for group, ids in sections.items() if ids}
