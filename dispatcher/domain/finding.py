"""Warnings and notes. Code chooses among them by kind, and the sentence is only for people."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from dispatcher.domain.text import join_names


class FindingKind(StrEnum):
    """The ledger stores these by name, so renaming one takes a migration."""

    # Found in the diff of one commit.
    DELETED_TESTS = auto()
    SKIPPED_TESTS = auto()
    CHANGED_ASSERTIONS = auto()
    EDITED_TEST_DATA = auto()
    EDITED_GATE_FILES = auto()
    OUT_OF_SCOPE = auto()
    BULK_CHANGE = auto()
    UNDONE_CHANGE = auto()
    DIFF_NOT_EXAMINED = auto()

    # Recorded during a run.
    RUN = auto()  # such as files that it left out, or a task that was edited meanwhile
    FLAKY_GATE = auto()
    REJECTED_TESTS = auto()  # of a proposal, by the project's gate
    SETTINGS = auto()  # of the project or the lane

    # Seen in runs of the gate on other trees.
    GATE_ON_BASE = auto()
    NEW_TESTS = auto()
    BASE_TESTS = auto()
    APPROVED_TESTS = auto()
    HELD_BACK_TESTS = auto()
    MISSING_TESTS = auto()
    IGNORED_FAILURES = auto()
    MERGED_PARTS = auto()

    # True of a result at the time when it is looked at.
    BRANCH_CHANGED = auto()
    BRANCH_DELETED = auto()
    NOT_CROSS_CHECKED = auto()
    TESTS_AMENDED = auto()
    TESTS_UNSEEN = auto()
    REVERTED = auto()
    IN_BASE = auto()
    BASE_MOVED = auto()
    BASE_REWRITTEN = auto()
    BASE_CONFLICT = auto()
    REFUSED = auto()
    STALE_DEPENDENCY = auto()
    DEPENDS_ON = auto()
    DEPENDENTS = auto()
    ITEM_CONFLICT = auto()
    PART_OF_MISSION = auto()
    MISSION_FAILED = auto()
    PART_REVERTED = auto()
    PART_LEFT_OUT = auto()
    EARLIER_WORK = auto()
    GREEN_TREE = auto()
    FAILED_EFFECT = auto()
    PROPOSAL = auto()


# These hold for one commit only, and have to be looked for again in another.
ABOUT_THE_DIFF = (
    FindingKind.DELETED_TESTS,
    FindingKind.SKIPPED_TESTS,
    FindingKind.CHANGED_ASSERTIONS,
    FindingKind.EDITED_TEST_DATA,
    FindingKind.EDITED_GATE_FILES,
    FindingKind.OUT_OF_SCOPE,
    FindingKind.BULK_CHANGE,
    FindingKind.UNDONE_CHANGE,
    FindingKind.DIFF_NOT_EXAMINED,
)


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    sentence: str
    place: tuple[str, ...] = ()  # the paths, tests or items that it is about, if it is not about the whole

    def __str__(self) -> str:
        return self.sentence

    @classmethod
    def naming(cls, kind: FindingKind, before: str, place: Iterable[str], after: str = ".") -> "Finding":
        """Return a finding whose sentence names its place, between the words `before` and `after`."""
        names = tuple(sorted(place))
        return cls(kind, f"{before} {join_names(names)}{after}", names)

    def cleaned(self, clean: Callable[[str], str]) -> "Finding":
        """Return it with all its text put through `clean`, such as a redactor. A path is untrusted too."""
        return Finding(self.kind, clean(self.sentence), tuple(map(clean, self.place)))

    def of_item(self, item_id: str) -> "Finding":
        """Return it as a mission says it of one of its items."""
        return replace(self, sentence=f"{item_id}: {self.sentence}")


def without(findings: Iterable[Finding], *kinds: FindingKind) -> list[Finding]:
    return [finding for finding in findings if finding.kind not in kinds]


def sentences(findings: Iterable[Finding]) -> list[str]:
    return [finding.sentence for finding in findings]
