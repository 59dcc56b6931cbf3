"""Where each result's work is, what it changes, and whether the base has it.

That is all that one result needs to know of the others. `assessment` adds what only its own row shows.
"""

from collections.abc import Iterator, Sequence

from dispatcher.repository import history
from dispatcher.repository.absence import RunChange
from dispatcher.repository.base_history import Presence, presence
from dispatcher.results.facts import Facts
from dispatcher.results.result import Work
from dispatcher.results.subject import Subject

_Tip = tuple[Subject, str]  # with the commit that its branch is at, or was delivered with


def find_work(facts: Facts, subjects: Sequence[Subject]) -> dict[str, Work]:
    """Return the work by item id. A run that changed nothing has none, nor has one that has been pruned."""
    commits = ((s, facts.branches.get(s.record.branch or "", s.ending.commit)) for s in subjects)
    tips = [(subject, commit) for subject, commit in commits if commit and facts.mirror.has(commit)]
    new_forks = _new_forks(facts, [(s, commit) for s, commit in tips if commit != s.ending.commit])
    found = [(s, new_forks.get(s.item.id) or s.record.plan.base, commit) for s, commit in tips]
    stats = facts.stats((fork, commit) for _, fork, commit in found)
    changes = [list(_changes_to_look_for(facts, *each)) for each in found]
    presences = facts.presences(change for each in changes for change in each)
    return {
        subject.item.id: Work(
            commit,
            fork,
            stats[fork, commit],
            _presence(facts, subject, fork, commit, [presences[change] for change in its_changes]),
            was_changed=commit != subject.ending.commit,
            is_as_built=subject.item.id not in new_forks,
            is_branch_gone=subject.record.branch is not None and subject.record.branch not in facts.branches,
        )
        for (subject, fork, commit), its_changes in zip(found, changes, strict=True)
    }


def _new_forks(facts: Facts, changed: Sequence[_Tip]) -> dict[str, str | None]:
    """Find the fork of each changed branch that a maintainer may have rebased. Its work starts there."""
    stacked = facts.fork_points(
        (s.record.plan.base, commit)
        for s, commit in changed
        if s.record.plan.foundations and not s.merged and facts.mirror.has(s.record.plan.base)
    )
    rebased = {
        s.item.id: (facts.tip(s.record.plan), commit)
        for s, commit in changed
        if stacked.get((s.record.plan.base, commit)) != s.record.plan.base
    }
    forks = facts.fork_points(rebased.values())
    return {item_id: forks[pair] for item_id, pair in rebased.items()}


def _changes_to_look_for(facts: Facts, subject: Subject, fork: str, commit: str) -> Iterator[RunChange]:
    """Yield the change that the branch makes now, if that is another, and then the one that the run made."""
    plan, run_commit = subject.record.plan, subject.ending.commit
    if run_commit and facts.mirror.has(run_commit):
        if commit not in (run_commit, fork):
            yield RunChange(fork, commit, facts.tip(plan), plan.run_id)
        yield RunChange(plan.base, run_commit, facts.tip(plan), plan.run_id)


def _presence(facts: Facts, subject: Subject, fork: str, commit: str, found: Sequence[Presence]) -> Presence:
    """Return whether the result's change is absent from the base, present on it, or reverted there."""
    mirror, plan, run_commit = facts.mirror, subject.record.plan, subject.ending.commit
    first = next((each for each in found if each is not Presence.ABSENT), Presence.ABSENT)
    if not (found and run_commit and commit != run_commit and fork == commit):
        return first

    def of_kept_files() -> str:
        """The base has the whole branch, less any file that a fix-up took out of it."""
        kept = {change.path for change in mirror.changes(plan.base, commit)}
        paths = {change.path for change in mirror.changes(plan.base, run_commit)}
        if not (paths & kept and paths - kept):
            return first.name
        tree = history.with_files_of(mirror.path, run_commit, plan.base, paths - kept)
        return presence(mirror, plan.base, tree, facts.tip(plan), plan.run_id).name

    question = plan.base, run_commit, commit, facts.tip(plan), plan.run_id
    return Presence[facts.cache.answer("presence of kept files", question, of_kept_files)]
