"""One item's work as a reviewer sees it, with the evidence for and against accepting it."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from dispatcher.domain.decision import Refusal
from dispatcher.domain.diff import FileStat
from dispatcher.domain.evidence import AcceptanceTests, CrossCheck, Evidence, Verdict
from dispatcher.domain.item import Item
from dispatcher.domain.mission import Mission, MissionState
from dispatcher.domain.outcome import Disposition, FailureMode
from dispatcher.domain.record import UNSEEN_TESTS, Dependency, RunEnding, RunRecord
from dispatcher.domain.text import join_names, one_line
from dispatcher.ledger import Ledger
from dispatcher.repository.base_history import Presence
from dispatcher.repository.mirror import Mirror
from engines.contract import Usage

Waiting = tuple[Item, tuple[RunRecord, ...]]  # an item that waits for a decision, and its ended runs


def repeat_command(record: RunRecord) -> str:
    """Return the command that runs the gate of a run's receipt again."""
    return shlex.join(["dispatcher", "verify", record.plan.item_id, "--run", record.plan.run_id])


class Group(StrEnum):
    """The sections of the inbox, by the decision that a result needs, easiest first."""

    VERIFIED = "verified"
    UNCLAIMED = "unclaimed"
    CHANGED = "changed"
    PROPOSAL = "proposal"
    ANSWERED = "answered"
    QUESTION = "question"
    FAILED = "failed"
    EMPTY = "empty"

    @property
    def heading(self) -> str:
        return {
            "verified": "Verified",
            "unclaimed": "Green but unclaimed",
            "changed": "Changed since it was checked",
            "proposal": "Proposals to approve",
            "answered": "Answered, with no change needed",
            "question": "A question to answer",
            "failed": "Failed with work",
            "empty": "Nothing to keep",
        }[self]


@dataclass(frozen=True)
class GreenTree:
    """An earlier tree of the run, which `accept --last-green` would take in place of the branch's tip."""

    commit: str
    files: tuple[FileStat, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Result:
    """An item's latest run, together with the present state of its branch. See `inbox.build_result`."""

    item: Item
    runs: tuple[RunRecord, ...]  # those that have ended, oldest first
    work: str | None  # the branch's tip as it is now
    fork: str  # the commit of the base that `work` branches from
    files: tuple[FileStat, ...]
    concerns: tuple[str, ...] = ()  # the warnings about the work itself
    green_tree: GreenTree | None = None
    awaits_cross_check: bool = False
    is_still_running: bool = False  # its run has ended, and is being cross-checked
    base_was_rewritten: bool = False  # it is built on commits that have been taken off the base
    presence: Presence = Presence.ABSENT  # whether the base has its change
    is_as_built: bool = True  # False if its branch has changed, and `fork` was therefore looked for anew
    is_branch_gone: bool = False
    tests_were_amended: bool = False  # since its run began
    earlier_branches: tuple[str, ...] = ()
    base_conflicts: tuple[str, ...] = ()  # the files in which it conflicts with the base
    conflicting_items: tuple[str, ...] = ()  # unreviewed items whose branches conflict with this one
    stale_reason: str | None = None  # what has become of work that it builds on
    depends_on: tuple[str, ...] = ()  # the unreviewed items that it builds on
    dependents: tuple[str, ...] = ()  # the unreviewed items that build on it
    refusal: Refusal | None = None  # by `accept`, of this very commit
    part_of: Mission | None = None
    lands_with_mission: bool = False  # that has not ended, or has verified it together with other parts
    mission_branches: frozenset[str] = frozenset()  # a mission's own, and those of its repairs

    @property
    def record(self) -> RunRecord:
        return self.runs[-1]

    @property
    def attempts(self) -> tuple[RunRecord, ...]:
        """The runs of the same kind as the latest."""
        return tuple(run for run in self.runs if run.plan.kind is self.record.plan.kind)

    @property
    def ending(self) -> RunEnding:
        assert self.record.ending
        return self.record.ending

    @property
    def as_mission(self) -> Mission | None:
        """The mission that this result stands for, if it stands for one."""
        return None

    @property
    def parts_to_decide(self) -> Sequence["Result"]:
        """The results of single items that a decision on this one closes."""
        return (self,)

    @property
    def members(self) -> Sequence["Result"]:
        """A mission's undecided items, without its repair."""
        return ()

    @property
    def merged_parts(self) -> Sequence[Dependency]:
        """The results that a mission has merged."""
        return ()

    @property
    def reverted_parts(self) -> list[str]:
        """The ids of a mission's items that have been merged before, and reverted."""
        return []

    def with_item(self, item: Item) -> "Result":
        """Return this result with the item in full, in place of the tracker's listing of it."""
        return replace(self, item=item)

    def commits_landed_in_other_form(self, ledger: Ledger, mirror: Mirror, work: str, tip: str) -> list[str]:
        """Return the commits that `work` is built on, and that the base does not have as they are.

        They were signed, amended or squashed when they landed, or have been taken out again.
        """
        plan = self.record.plan
        is_missing = any(not mirror.contains(tip, dependency.commit) for dependency in plan.foundations)
        return [plan.base] if is_missing and mirror.contains(work, plan.base) else []

    @property
    def group(self) -> Group:
        if self.ending.disposition is Disposition.DONE and self.files:
            return Group.CHANGED if self.branch_was_changed else Group.VERIFIED
        if self.ending.disposition is Disposition.BLOCKED:
            return Group.ANSWERED if self.record.progress.is_answer else Group.QUESTION
        if (
            self.files
            and self.record.gates_green_at_exit
            and self.ending.failure_mode is not FailureMode.GAVE_UP
        ):
            return Group.CHANGED if self.branch_was_changed else Group.UNCLAIMED
        return Group.FAILED if self.files or self.last_green else Group.EMPTY

    @property
    def last_green(self) -> str | None:
        """The run's last green commit, or None if it has none or that is the branch's tip."""
        return self.record.progress.last_green if self.record.progress.last_green != self.work else None

    @property
    def branch_was_changed(self) -> bool:
        """Whether the branch has been changed since the run ended."""
        return self.work != self.ending.commit

    @property
    def is_green(self) -> bool | None:
        """What the verifier said of the branch's present tip. None if it has not seen that."""
        return None if self.work and self.branch_was_changed else self.record.gates_green_at_exit

    @property
    def evidence(self) -> Evidence | None:
        """How much the gate shows of the branch's present tip. None unless it has passed there."""
        evidence = self.record.evidence if self.is_green and self.work else None
        return Evidence.UNPROVEN if evidence and self.tests_were_amended else evidence

    @property
    def evidence_text(self) -> str | None:
        if self.evidence and self.tests_were_amended:
            return "Unproven: the amended tests have not been run on this work."
        return self.record.evidence_text if self.evidence else None

    @property
    def has_unseen_tests(self) -> bool:
        return self.record.has_unseen_tests

    @property
    def acceptance_tests(self) -> list[AcceptanceTests]:
        """The approved tests that land with it."""
        return [self.record.plan.tests] if self.record.plan.tests else []

    @property
    def cross_check(self) -> CrossCheck | None:
        return None if self.branch_was_changed else self.record.cross_check

    @property
    def added(self) -> int:
        return sum(file.added for file in self.files)

    @property
    def removed(self) -> int:
        return sum(file.removed for file in self.files)

    @property
    def size(self) -> str:
        files = len(self.files)
        noun = "file" if files == 1 else "files"
        return f"{files} {noun} +{self.added} -{self.removed}" if self.work else "-"

    @property
    def reason(self) -> str | None:
        """The question, the answer or the failure. None if the run is done and has changed something."""
        if self.ending.disposition is Disposition.BLOCKED:
            return self.ending.summary
        mode = self.ending.failure_mode or self.ending.disposition
        is_done = self.ending.disposition is Disposition.DONE and self.files
        return None if is_done else f"{mode}: {self.ending.summary}"

    @property
    def repeat_command(self) -> str:
        return repeat_command(self.record)

    @property
    def usage(self) -> Usage:
        return sum((run.progress.spend.usage for run in self.runs), Usage())

    @property
    def gate(self) -> str:
        """The gate's verdicts on the base and on the final tree, in words such as "red to green"."""
        before, after = self.record.progress.base_green, self.is_green
        if after is None or not self.work:
            return "not run" if self.work else "-"
        if after:
            return "green all along" if before else "red to green"
        if self.ending.exit_check and self.ending.exit_check.verdict is Verdict.CHECK_ERROR:
            return "refused"  # for a pin, say, whatever the gate would have made of it
        return "green to red" if before else "still red"

    @property
    def warnings(self) -> list[str]:
        """Reasons to read the work before accepting. A moved base is not one: `accept` checks the merge."""
        found = list(self.concerns)
        base = self.record.plan.base_branch
        if self.work and self.branch_was_changed:
            found.insert(
                0, "The branch has been changed since the run, and the gate has not seen it as it is now."
            )
        if self.is_branch_gone:
            found.insert(0, "Its branch has been deleted. This is the commit that it was delivered with.")
        if self.tests_were_amended:
            found.append(
                "Its approved tests have been amended, and this work has the earlier ones. Retry it."
            )
        if self.awaits_cross_check:
            when = "are being cross-checked now" if self.is_still_running else "were not cross-checked"
            found.append(f"Tests or gate files were changed, and they {when}.")
        if self.presence is Presence.REVERTED:
            found.append(f"It has been merged into {base} before, and reverted there in whole or in part.")
        if self.stale_reason:
            found.append(f"Its foundation is gone: {self.stale_reason}. Retry it.")
        if self.part_of and self.part_of.state is MissionState.FAILED:
            found.append("Its mission failed: the parts did not work together.")
        if self.base_was_rewritten:
            found.append(f"{base} has been rewritten, and lost commits that this builds on.")
        if self.base_conflicts:
            found.append(f"Conflicts with {base} in {join_names(self.base_conflicts)}.")
        if self.refusal:
            found.append(f"`accept` has refused it: {self.refusal.reason}.")
        return found

    @property
    def warnings_beside_merging(self) -> list[str]:
        """The warnings other than a conflict with the base and a refusal, which `--resolve` can put right."""
        return replace(self, base_conflicts=(), refusal=None).warnings

    @property
    def needs_only_resolving(self) -> bool:
        """Whether it would be clear to accept, but for a conflict with the base or a refusal."""
        return bool(self.base_conflicts or self.refusal) and not self.warnings_beside_merging

    @property
    def notes(self) -> list[str]:
        """Facts that help the reviewer, and that cast no doubt on the work."""
        notes = []
        if self.part_of:
            notes.append(f"Part of mission {self.part_of.id}, which is {self.part_of.state}.")
        if self.depends_on:
            notes.append(f"Stacked on item {join_names(self.depends_on)}, to be accepted first.")
        if self.dependents:
            notes.append(f"Item {join_names(self.dependents)} builds on this.")
        if self.conflicting_items:
            notes.append(f"Conflicts with item {join_names(self.conflicting_items)}.")
        if not self.work and self.earlier_branches:
            notes.append(f"Earlier work is still on {join_names(self.earlier_branches)}.")
        if self.green_tree:
            notes.append("An earlier tree was green: `review ITEM` shows it, and --last-green takes it.")
        if self.record.is_done and (conflicts := self.record.plan.criterion.conflicts):
            paths = join_names([conflict.path for conflict in conflicts])
            notes.append(f"Its engine resolved conflicts in {paths}.")
        for effect in self.record.failed_effects:
            notes.append(
                f"Its {effect.intent.kind.replace('_', ' ')} failed: {one_line(effect.error or '', 300)}"
            )
        if len({run.plan.tests.origin for run in self.runs if run.plan.tests}) > 1:
            notes.append("Its approved tests were amended after an earlier attempt.")
        if self.has_unseen_tests and not self.evidence:  # otherwise the evidence says so
            notes.append(UNSEEN_TESTS)
        return [*notes, *self._notes_on_the_run]

    @property
    def _notes_on_the_run(self) -> list[str]:
        notes = []
        if hosts := self.record.progress.refused_hosts:
            notes.append(f"The sandbox refused connections to {join_names(hosts)}.")
        if any(run.sandbox == "off" for run in self.runs):
            notes.append("It ran without the sandbox, so its engine had your rights.")
        return [*notes, *self.record.progress.notes]

    def evidence_lines(self) -> Iterator[tuple[bool | None, str]]:
        """Yield sentences on whether the passing gate shows that the task is done.

        Each comes with True if it supports that, False if it speaks against it, and None if it does neither.
        """
        if not (self.work and self.is_green):
            return
        if self.record.progress.base_green:
            yield None, "The gate was green all along, so passing does not show that the task is done."
        elif self.evidence is Evidence.PROVEN:
            yield True, "The gate was red on the base, and is green now."
        else:
            yield None, "The gate was red on the base, but the engine may have changed what it checks."
        if check := self.record.cross_check:
            if check.new_tests_fail_on_base:
                yield True, "The new or changed tests fail on the base's code."
            elif check.new_tests_fail_on_base is False:
                yield (
                    False,
                    "The new or changed tests pass on the base's code too, so they do not test the change.",
                )
            if check.base_tests_pass:
                yield True, "The base's own tests still pass on the new code."
            elif check.base_tests_pass is False:
                yield False, "The base's own tests fail on the new code."
            if check.acceptance_tests_pass:
                yield (
                    True,
                    "The approved tests pass on the new code without the engine's changes to other checks.",
                )
