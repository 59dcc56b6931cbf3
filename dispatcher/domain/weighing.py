"""What a passing gate shows. Others observe, by running gates and reading diffs. Only `weigh` concludes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dispatcher.domain.evidence import CheckChanges, CrossCheck, Evidence
from dispatcher.domain.finding import Finding, FindingKind

UNSEEN_TESTS = "No person saw the tests: an agent wrote them, and they were approved automatically."
_BASE_TESTS_FAIL = Finding(FindingKind.BASE_TESTS, "The base's own tests fail on the new code.")
_BASE_TESTS_UNKNOWN = Finding(
    FindingKind.BASE_TESTS, "The base's own tests could not be judged on the new code."
)


@dataclass(frozen=True)
class Observations:
    """What has been seen of one commit, and of the trees that it is compared with."""

    is_green: bool = False  # the gate has passed on this very commit
    has_own_change: bool = True  # False if the approved tests are all that it has
    base_green: bool | None = None  # with the approved tests, if there are any
    check_changes: CheckChanges | None = None
    cross_check: CrossCheck | None = None
    approved_tests_failed: bool = False  # on the base
    tests_were_amended: bool = False  # the approved ones, since the gate was run
    has_unseen_tests: bool = False


class Reason(NamedTuple):
    supports: bool | None  # that the task is done. None if it speaks neither for that nor against it
    finding: Finding


@dataclass(frozen=True)
class Weighing:
    evidence: Evidence | None = None  # None unless the gate has passed
    text: str | None = None  # the evidence in plain words
    reasons: tuple[Reason, ...] = ()
    warnings: tuple[Finding, ...] = ()


def weigh(seen: Observations) -> Weighing:
    """Return the evidence that the observations amount to, with its reasons and its warnings.

    `proven` needs a gate that was red on the base, and checks that are known not to be the engine's own.
    """
    if not seen.is_green:
        return Weighing()
    check = seen.cross_check or CrossCheck(None, None)
    old_checks_pass = seen.check_changes is not CheckChanges.SUPPLIED and (
        seen.check_changes is CheckChanges.NONE or check.base_tests_pass or check.acceptance_tests_pass
    )
    if seen.tests_were_amended or not seen.has_own_change:
        evidence = Evidence.UNPROVEN
    elif seen.base_green is False and old_checks_pass:
        evidence = Evidence.PROVEN
    else:
        evidence = Evidence.TESTED if check.new_tests_fail_on_base else Evidence.UNPROVEN
    warnings = []
    if seen.cross_check and not check.base_tests_pass:
        warnings.append(_BASE_TESTS_UNKNOWN if check.base_tests_pass is None else _BASE_TESTS_FAIL)
    return Weighing(evidence, _text(seen, evidence), tuple(_reasons(seen, check, evidence)), tuple(warnings))


def weakest_of(items: Sequence[Observations], undecided: Mapping[str, Observations]) -> Weighing:
    """Return the evidence of a mission whose `items` pass together. The `undecided` ones give the reasons."""
    evidence = max((weigh(seen).evidence or Evidence.UNPROVEN for seen in items), key=list(Evidence).index)
    text = f"{evidence.capitalize()}, going by its weakest item: {evidence.meaning}."
    if any(seen.has_unseen_tests for seen in items):
        text += f" {UNSEEN_TESTS}"
    together = "The project's gate, the mission's and each item's own pass on the merged whole."
    reasons = [Reason(True, Finding(FindingKind.MERGED_PARTS, together))]
    reasons += (
        Reason(supports, finding.of_item(item_id))
        for item_id, seen in undecided.items()
        for supports, finding in weigh(seen).reasons
        if supports is not None
    )
    if all(seen.base_green for seen in undecided.values()):
        all_along = "Each item's gate was green before it began, so passing does not show that it is done."
        reasons.append(Reason(None, Finding(FindingKind.GATE_ON_BASE, all_along)))
    return Weighing(evidence, text, tuple(reasons))


def _text(seen: Observations, evidence: Evidence) -> str:
    if seen.tests_were_amended:
        return "Unproven: the amended tests have not been run on this work."
    text = f"{evidence.capitalize()}: {evidence.meaning}."
    if evidence is Evidence.PROVEN and seen.approved_tests_failed:
        text = "Proven: the approved tests failed before this work, and pass now."
    return f"{text} {UNSEEN_TESTS}" if seen.has_unseen_tests else text


def _reasons(seen: Observations, check: CrossCheck, evidence: Evidence) -> Iterator[Reason]:
    if seen.base_green:
        on_base = "The gate was green all along, so passing does not show that the task is done."
    elif evidence is Evidence.PROVEN:
        on_base = "The gate was red on the base, and is green now."
    else:
        on_base = "The gate was red on the base, but the engine may have changed what it checks."
    yield Reason(evidence is Evidence.PROVEN or None, Finding(FindingKind.GATE_ON_BASE, on_base))
    if check.new_tests_fail_on_base:
        yield Reason(
            True, Finding(FindingKind.NEW_TESTS, "The new or changed tests fail on the base's code.")
        )
    elif check.new_tests_fail_on_base is False:
        idle = "The new or changed tests pass on the base's code too, so they do not test the change."
        yield Reason(False, Finding(FindingKind.NEW_TESTS, idle))
    if check.base_tests_pass:
        yield Reason(
            True, Finding(FindingKind.BASE_TESTS, "The base's own tests still pass on the new code.")
        )
    elif check.base_tests_pass is False:
        yield Reason(False, _BASE_TESTS_FAIL)
    if check.acceptance_tests_pass:
        approved = "The approved tests pass on the new code without the engine's changes to other checks."
        yield Reason(True, Finding(FindingKind.APPROVED_TESTS, approved))
