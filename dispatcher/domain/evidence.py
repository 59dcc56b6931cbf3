"""An engine claims, a criterion says what would prove it, and a receipt records the proof."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from enum import StrEnum
from functools import cached_property

from engines.contract import ClaimKind

# The ledger's triggers hold the same two numbers.
RECEIPT_LIFETIME_SECONDS = 24 * 60 * 60
CLOCK_SKEW_SECONDS = 5 * 60


def digest(value: object) -> str:
    """Return the SHA-256 of a JSON value, in hex."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Claim:
    disposition: ClaimKind
    summary: str


@dataclass(frozen=True)
class PinnedFile:
    path: str
    mode: str
    blob: str


@dataclass(frozen=True)
class Side:
    """One side of a merge."""

    commit: str
    label: str  # for its markers, such as "main"


@dataclass(frozen=True)
class Conflict:
    """A file that a run starts with conflict markers in."""

    path: str
    ours: Side  # the upper one
    theirs: Side
    lookalikes: int  # lines of the file's own that look like markers, such as a heading's underline


@dataclass(frozen=True)
class Criterion:
    """What done means for one run, fixed before its engine starts."""

    setup: str | None
    gates: tuple[str, ...]  # the project's, then the item's own
    timeout_seconds: float
    pins: tuple[str, ...]  # patterns of the paths that must not change
    pinned: tuple[PinnedFile, ...]  # the base's files that match them
    keeps_files: bool = False  # no tracked file may be deleted
    conflicts: tuple[Conflict, ...] = ()  # each has to be resolved

    @cached_property
    def digest(self) -> str:
        """The last two fields count only when they are set, so that the digests in older ledgers hold."""
        fields = astuple(self)
        if self.conflicts:
            return digest(fields)
        return digest(fields[:-1] if self.keeps_files else fields[:-2])


def all_of(commands: Iterable[str | None]) -> str | None:
    """Join commands into one shell command that passes only if each does. Return None if there are none."""
    unique = list(dict.fromkeys(filter(None, commands)))
    return " && ".join(f"(\n{command}\n)" if len(unique) > 1 else command for command in unique) or None


@dataclass(frozen=True)
class Candidate:
    """A commit to verify. When it is the base itself, the gate is the only check."""

    base: str
    commit: str
    criterion: Criterion
    base_branch: str | None = None  # the name that the gate finds `base` under; by default the project's


class Verdict(StrEnum):
    PASSED = "passed"
    CHECK_FAILED = "check_failed"  # the gate failed or timed out
    CHECK_ERROR = "check_error"  # whatever the gate says would prove nothing


@dataclass(frozen=True)
class Receipt:
    """The verifier's record of one candidate."""

    criterion: str  # its digest
    base: str
    commit: str
    tree: str
    verdict: Verdict
    reason: str
    exit_code: int | None  # None when the gate timed out or was not run
    duration_seconds: float
    output: str
    output_digest: str
    issued_at: float
    by_products: tuple[str, ...] = ()  # files that the gate made; a folder with very many ends in /

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.PASSED and self.exit_code == 0

    def is_fresh(self, now: float) -> bool:
        """Return whether the receipt has not expired, and is not dated in the future."""
        return -CLOCK_SKEW_SECONDS <= now - self.issued_at <= RECEIPT_LIFETIME_SECONDS


@dataclass(frozen=True)
class CrossCheck:
    """The gate's verdict on the new tests with the base's code, and on the base's tests with the new code.

    A field is None where running the gate could show nothing.
    """

    new_tests_fail_on_base: bool | None
    base_tests_pass: bool | None  # with the base's gate files too

    @property
    def warnings(self) -> tuple[str, ...]:
        if self.base_tests_pass is None:
            return ("The base's own tests could not be judged on the new code.",)
        return () if self.base_tests_pass else ("The base's own tests fail on the new code.",)
