"""Noticing that a maintainer has merged a result by hand."""

from collections.abc import Collection
from typing import NamedTuple

from dispatcher.domain.outcome import Disposition
from dispatcher.ledger import Ledger
from dispatcher.repository import history, merges
from dispatcher.repository.base_history import Presence
from dispatcher.repository.mirror import Mirror
from dispatcher.results.facts import Facts
from dispatcher.results.result import Work
from dispatcher.results.subject import Subject


class _Question(NamedTuple):
    """All that decides whether a change that the base has came from this result."""

    run_id: str
    base: str
    run_commit: str
    work: str
    tip: str
    is_branch_gone: bool
    is_finished: bool
    others: Collection[str]  # the commits of other items that have been merged since the run began


def is_merged_by_hand(ledger: Ledger, facts: Facts, subject: Subject, work: Work) -> bool:
    """Return whether the base has the work as it is, squashed, rebased or cherry-picked, and still has it."""
    if work.presence is not Presence.PRESENT or not subject.ending.commit:
        return False
    record, plan = subject.record, subject.record.plan
    own_parts = {part.commit for part in subject.merged.parts} if subject.merged else set()
    is_blocked = subject.ending.disposition is Disposition.BLOCKED
    question = _Question(
        run_id=plan.run_id,
        base=plan.base,
        run_commit=subject.ending.commit,
        work=work.commit,
        tip=facts.tip(plan),
        is_branch_gone=work.is_branch_gone,
        is_finished=bool(record.gates_green_at_exit) and not is_blocked,
        others=sorted(facts.existing(ledger.decisions.merged_since(record.started_at)) - own_parts),
    )
    return facts.cache.answer("merged by hand", question, lambda: _came_from_result(facts.mirror, question))


def _came_from_result(mirror: Mirror, question: _Question) -> bool:
    tip, work, run_commit = question.tip, question.work, question.run_commit
    is_ancestor = history.fork_point(mirror.path, tip, work) == work
    if is_ancestor or question.is_branch_gone:
        # A branch that was reset to the base is an ancestor too. An amended commit keeps its trailers.
        trailer = f"--grep=Dispatcher-Run: {question.run_id}"
        if mirror.contains(tip, run_commit) or mirror.git(
            "rev-list", "-1", "-F", trailer, tip, f"^{question.base}"
        ):
            return True

    def contains_work(commit: str) -> bool:
        work_commit = run_commit if is_ancestor else work
        if history.has_patches_of(mirror.path, commit, work_commit):
            return True
        # Unfinished work may well be a part of some other change, so finding it there proves nothing.
        merged = merges.merge(mirror, commit, work_commit)
        return question.is_finished and merged.is_clean and merged.tree == mirror.tree(commit)

    # Another item may have made the same change. That is no decision on this one.
    return contains_work(tip) and not any(map(contains_work, question.others))
