"""What a passing gate shows. Others observe, by running gates and reading diffs. Only `weigh` concludes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dispatcher.domain.evidence import NOTHING_COMPARED, CrossCheck, Evidence
from dispatcher.domain.finding import Finding
from dispatcher.domain.finding import FindingKind as Kind
from dispatcher.domain.test_changes import TestChanges
from dispatcher.domain.text import join_names

UNSEEN_TESTS = "No person saw the tests: an agent wrote them, and they were approved automatically."


@dataclass(frozen=True)
class Observations:
    """What has been seen of one commit, and of the trees that it is compared with."""

    is_green: bool = False  # the gate has passed on this very commit
    has_own_change: bool = True  # False if the approved tests are all that it has
    base_green: bool | None = None  # with the approved tests, if there are any
    failures_on_base: tuple[str, ...] = ()  # the tests that made a gate red there
    tests: TestChanges = field(default_factory=TestChanges)
    cross_check: CrossCheck = NOTHING_COMPARED
    approved_tests_failed: bool = False  # on the base
    tests_were_amended: bool = False  # the approved ones, since the gate was run
    has_unseen_tests: bool = False
    has_held_back_tests: bool = False
    held_back_tests_pass: bool | None = None


class Reason(NamedTuple):
    supports: bool | None  # that the task is done. None if it speaks neither for that nor against it
    finding: Finding


@dataclass(frozen=True)
class Weighing:
    evidence: Evidence | None = None  # None unless the gate has passed
    text: str | None = None  # the evidence in plain words
    reasons: tuple[Reason, ...] = ()
    warnings: tuple[Finding, ...] = ()
    detail: str = ""  # the end of `text`. It may name files and tests, and so is not to be trusted as markup


def weigh(seen: Observations) -> Weighing:
    """Return the evidence that the observations amount to, with its reasons and its warnings.

    Each kind of evidence is earned by something that was seen to happen. What was not seen counts against.
    """
    if not seen.is_green:
        return Weighing()
    check = seen.cross_check
    doubts = tuple(_doubts(seen))
    old_checks_pass = not check.changes_checks or check.base_tests_pass or check.acceptance_tests_pass
    is_excused = check.base_tests_pass or (check.were_to_change and check.acceptance_tests_pass)
    is_bent = check.changes_checks and not is_excused
    if doubts or seen.tests_were_amended or not seen.has_own_change:
        evidence = Evidence.UNPROVEN
    elif check.base_fails_again and old_checks_pass and check.fixed_by != ():
        evidence = Evidence.PROVEN
    elif check.notices_breakage and not is_bent:
        evidence = Evidence.PRESERVED
    else:
        evidence = Evidence.TESTED if check.new_tests_fail_on_base else Evidence.UNPROVEN
    reasons = *_reasons(seen, evidence), *(Reason(False, doubt) for doubt in doubts)
    bent = [_of_base_tests(check)] if is_bent else []
    detail = doubts[0].sentence if doubts else ""
    if evidence is Evidence.PROVEN and check.fixed_by:
        detail = f"The change to {join_names(check.fixed_by, 5)} turned the check green."
    text = f"{_text(seen, evidence, has_doubt=bool(doubts))} {detail}".rstrip()
    return Weighing(evidence, text, reasons, (*doubts, *bent), detail)


def weakest_of(items: Sequence[Observations], undecided: Mapping[str, Observations]) -> Weighing:
    """Return the evidence of a mission whose `items` pass together. The `undecided` ones give the reasons."""
    evidence = max((weigh(seen).evidence or Evidence.UNPROVEN for seen in items), key=list(Evidence).index)
    text = f"{evidence.capitalize()}, going by its weakest item: {evidence.meaning}."
    if any(seen.has_unseen_tests for seen in items):
        text += f" {UNSEEN_TESTS}"
    together = "The project's gate, the mission's and each item's own pass on the merged whole."
    reasons = [Reason(True, Finding(Kind.MERGED_PARTS, together))]
    reasons += (
        Reason(supports, finding.of_item(item_id))
        for item_id, seen in undecided.items()
        for supports, finding in weigh(seen).reasons
        if supports is not None
    )
    if all(seen.base_green for seen in undecided.values()):
        all_along = "Each item's gate was green before it began, so passing does not show that it is done."
        reasons.append(Reason(None, Finding(Kind.GATE_ON_BASE, all_along)))
    return Weighing(evidence, text, tuple(reasons))


def _doubts(seen: Observations) -> Iterator[Finding]:
    """Yield the signs that the gate is green for another reason than that the work is right."""
    tests, check = seen.tests, seen.cross_check
    if missing := set(tests.missing).difference(tests.removed_as_approved):
        yield Finding.naming(Kind.MISSING_TESTS, "Tests that ran on the base, and do not run now:", missing)
    elif tests.ended_early:
        yield Finding(
            Kind.MISSING_TESTS, "The gate passes, but its test runner ended before it had finished."
        )
    # What a green gate overlooked on the base, it may overlook now.
    if ignored := {*tests.broken, *set(tests.already_failing).intersection(seen.failures_on_base)}:
        yield Finding.naming(Kind.IGNORED_FAILURES, "The gate passes, although these tests fail:", ignored)
    if check.intermittent:
        words = "These tests fail now and then on this work, and never did on the base:"
        yield Finding.naming(Kind.FLAKY_GATE, words, check.intermittent)
    if seen.has_held_back_tests and not seen.held_back_tests_pass:
        how = "have not been run on" if seen.held_back_tests_pass is None else "fail on"
        yield Finding(Kind.HELD_BACK_TESTS, f"The tests that were held back from the engine {how} this work.")


def _of_base_tests(check: CrossCheck) -> Finding:
    if check.base_tests_pass is None:
        return Finding(Kind.BASE_TESTS, "The base's own tests could not be judged on the new code.")
    if check.doubtful:
        words = ", which may be a part of the check."
        return Finding.naming(Kind.BASE_TESTS, "The gate fails without the change to", check.doubtful, words)
    if check.failing_base_tests:
        words = "The base's own tests fail on the new code:"
        return Finding.naming(Kind.BASE_TESTS, words, check.failing_base_tests)
    return Finding(Kind.BASE_TESTS, "The base's own tests fail on the new code.")


def _text(seen: Observations, evidence: Evidence, *, has_doubt: bool) -> str:
    if seen.tests_were_amended:
        return "Unproven: the amended tests have not been run on this work."
    text = f"{evidence.capitalize()}: {evidence.meaning}."
    if has_doubt:
        text = "Unproven: the gate passes, but there is reason to doubt the work."
    if evidence is Evidence.PROVEN and seen.approved_tests_failed:
        text = "Proven: the approved tests failed before this work, and pass now."
    return f"{text} {UNSEEN_TESTS}" if seen.has_unseen_tests else text


def _reasons(seen: Observations, evidence: Evidence) -> Iterator[Reason]:
    check = seen.cross_check
    if seen.base_green:
        on_base = "The gate was green all along, so passing does not show that the task is done."
    elif evidence is Evidence.PROVEN:
        on_base = "The gate was red on the base, and is green now."
    elif check.base_fails_again is False:
        on_base = "The gate was red on the base, but did not fail in the same way when it was run again."
    else:
        on_base = "The gate was red on the base, and is green now, but that proves nothing by itself."
    yield Reason(evidence is Evidence.PROVEN or None, Finding(Kind.GATE_ON_BASE, on_base))
    if check.new_tests_fail_on_base:
        yield Reason(True, Finding(Kind.NEW_TESTS, "The new or changed tests fail on the base's code."))
    elif check.new_tests_fail_on_base is False:
        idle = "The new or changed tests pass on the base's code too, so they do not test the change."
        yield Reason(False, Finding(Kind.NEW_TESTS, idle))
    if check.base_tests_pass:
        yield Reason(True, Finding(Kind.BASE_TESTS, "The base's own tests still pass on the new code."))
    elif check.base_tests_pass is False:
        yield Reason(None if check.were_to_change else False, _of_base_tests(check))
    if check.acceptance_tests_pass:
        approved = "The approved tests pass on the new code without the engine's changes to other checks."
        yield Reason(True, Finding(Kind.APPROVED_TESTS, approved))
    if check.notices_breakage is not None:
        how = "fail when each changed part is" if check.notices_breakage else "still pass with a changed part"
        sentence = f"The approved tests {how} broken on purpose."
        yield Reason(check.notices_breakage, Finding(Kind.APPROVED_TESTS, sentence))
    if seen.held_back_tests_pass:
        yield Reason(True, Finding(Kind.HELD_BACK_TESTS, "Tests that the engine never saw pass too."))
