"""Where a run starts: on the base, or on the item's earlier work merged with the base as it is now."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dispatcher.domain.evidence import Side
from dispatcher.domain.plan import Person, Revision, RunPlan, Wording
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run_history import run_to_continue
from dispatcher.domain.text import join_names, one_line
from dispatcher.ledger import Ledger
from dispatcher.messages.render import render
from dispatcher.policy.dependencies import Stack, is_merged_by_decision, why_stale
from dispatcher.repository import history, merges
from dispatcher.repository.base_history import dropped_commits, was_reverted
from dispatcher.repository.conflicts import MarkedTree, combine, mark_conflicts, unresolved
from dispatcher.repository.mirror import Mirror

_GAINS_SHOWN = 20


@dataclass(frozen=True)
class Start:
    """The tree that a worktree begins with, and what it has of the item's earlier work."""

    marked: MarkedTree
    continues: str | None = None
    revision: Revision | None = None
    summaries: tuple[str, ...] = ()
    base_gains: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    wording: Wording = field(default_factory=Wording)


@dataclass(frozen=True)
class NewRun:
    id: str
    base_branch: str
    stack: Stack
    author: Person | None


def starting_point(ledger: Ledger, mirror: Mirror, run: NewRun, previous_runs: Sequence[RunRecord]) -> Start:
    """Return where a run starts. Conflicts between its earlier work and the base are left in the files.

    Nothing that has been taken off the base comes back with the earlier work.
    """
    base = run.stack.commit
    last = run_to_continue(previous_runs)
    if not (last and last.ending and last.ending.commit and last.plan.project == mirror.name):
        return Start(run.stack.marked)
    plan, delivered = last.plan, last.ending.commit
    work = mirror.branches().get(last.branch or "", delivered)  # as it is now, so that fix-ups count
    if was_reverted(mirror, plan, delivered, work, base):
        return Start(run.stack.marked)

    inherited = () if last.is_done else unresolved(mirror, work, plan.criterion.conflicts)
    plans = [record.plan for record in previous_runs if record.plan.project == mirror.name]
    dropped = dropped_commits(mirror, work, plans)
    is_on_base = not dropped and _is_still_beneath(mirror, plan, base)
    revision = _revision(mirror, run, last, plans) if is_on_base else None
    if revision and not mirror.contains(work, revision.tip):  # a person has pushed to it since a failed run
        sides = Side(work, "the last attempt"), Side(revision.tip, revision.branch)
        both = mark_conflicts(mirror, merges.merge(mirror, work, revision.tip), *sides)
        work = merges.merge_commit(mirror, both.tree, work, revision.tip, "For a retry")
        inherited = combine(inherited, both.conflicts)

    mirror.keep(work, f"{run.id}/continues")
    merge = merges.rebase_tree(mirror, work, base, [plan.base, *dropped])
    if not merge.is_clean and (dropped or (not is_on_base and why_stale(ledger, plan))):
        # The earlier side of such a conflict may hold the very lines that were taken away.
        tree = history.with_files_of(mirror.path, merge.tree, base, merge.conflicts)
        moved = MarkedTree(tree)
        warnings = [_left_out(merge.conflicts, "the base as it is now", last)]
    else:
        moved = mark_conflicts(mirror, merge, Side(base, run.base_branch), Side(work, "this task"))
        warnings = []
    moved = MarkedTree(moved.tree, combine(unresolved(mirror, moved.tree, inherited), moved.conflicts))
    if paths := _to_join_again(ledger, run.stack, plan, plans):
        tree = history.with_files_of(mirror.path, moved.tree, run.stack.marked.tree, paths)
        others = (conflict for conflict in moved.conflicts if conflict.path not in paths)
        moved = MarkedTree(tree, combine(run.stack.marked.conflicts, others))
        changed = {change.path for change in mirror.changes(plan.base, work)}
        if overwritten := changed & paths:
            warnings.append(_left_out(sorted(overwritten), "its blockers as they are now", last))
            revision = None  # so that the branch keeps it
    gains = _base_gains(mirror, plan.base, base, merge.conflicts) if plan.base != base else ()
    gains = gains or (plan.base_gains if inherited else ())
    return Start(moved, work, revision, last.summaries, gains, tuple(warnings), last.wording)


def starting_draft(ledger: Ledger, mirror: Mirror, base: str, previous_runs: Sequence[RunRecord]) -> Start:
    """Return where a clarify run starts: on the base, with all of the last draft that does not conflict."""
    for last in previous_runs[-1:]:
        draft = ledger.proposals.edit_of(last.plan.run_id) or last.progress.checkpoint
        if draft and last.plan.project == mirror.name and mirror.has(draft):
            merge = merges.apply_change(mirror, last.plan.base, draft, base)
            return Start(MarkedTree(history.with_files_of(mirror.path, merge.tree, base, merge.conflicts)))
    return Start(MarkedTree(mirror.tree(base)))


def _to_join_again(ledger: Ledger, stack: Stack, last: RunPlan, plans: Sequence[RunPlan]) -> set[str]:
    """Return the files to take from the blockers as they are now, if those are not the last run's.

    Where earlier work resolved a conflict between blockers, it holds their lines as its own. They must not
    outlast a blocker that has been taken away or replaced.
    """
    gone = set(last.foundations) - set(stack.dependencies)
    withdrawn = {part for part in gone if not is_merged_by_decision(ledger, part)}
    if not (withdrawn or set(stack.dependencies) - set(last.foundations)):
        return set()
    joined = (path for plan in plans if withdrawn & set(plan.foundations) for path in plan.joined_paths)
    return {*stack.conflicts, *joined}


def _is_still_beneath(mirror: Mirror, plan: RunPlan, base: str) -> bool:
    """Return whether the base has all that the earlier work was built on, as the very same commits."""
    commits = [plan.stacked_on or plan.base, *(dependency.commit for dependency in plan.foundations)]
    return all(mirror.contains(base, commit) for commit in commits)


def _revision(mirror: Mirror, run: NewRun, last: RunRecord, plans: Sequence[RunPlan]) -> Revision | None:
    """Return the item's `dispatch/` branch, with the base merged in if that can be done without conflict."""
    earlier = last.plan.revision
    branch = last.branch if last.is_done else earlier and earlier.branch
    if not branch or not (tip := mirror.branches().get(branch)) or dropped_commits(mirror, tip, plans):
        return None
    base = run.stack.commit
    if mirror.contains(tip, base):
        return Revision(branch, tip, (tip,))
    if mirror.contains(base, tip):
        return Revision(branch, tip, (base,))
    merge = merges.merge(mirror, tip, base)
    if merge.joined:  # the base's entries come first, as they do in the tree that the run starts with
        merge = merges.merge(mirror, base, tip)
    if not merge.is_clean:  # then the run's own commit is the merge, and no commit has markers
        return Revision(branch, tip, (tip, base))
    trailers = render("trailers", plan=replace(last.plan, run_id=run.id))
    message = f"Merge {run.base_branch} into the work so far\n\n{trailers}\n"
    commit = mirror.commit(merge.tree, (tip, base), message, f"{run.id}/merges/base", run.author)
    return Revision(branch, tip, (commit,))


def _base_gains(mirror: Mirror, old: str, new: str, paths: Sequence[str]) -> tuple[str, ...]:
    """Describe the newest commits that the base has gained, in `paths` if there are any."""
    form = "--format=%h %s%x00%(trailers:key=Dispatcher-Item,valueonly,separator=%x2C)"
    literal = (f":(literal){path}" for path in paths[:_GAINS_SHOWN])
    log = mirror.git(
        "log", "--first-parent", f"--max-count={_GAINS_SHOWN}", form, new, f"^{old}", "--", *literal
    )
    entries = (line.partition("\0") for line in log.split("\n") if line)
    return tuple(one_line(f"{subject} (item {item})" if item else subject) for subject, _, item in entries)


def _left_out(paths: Sequence[str], what: str, last: RunRecord) -> str:
    where = last.branch or (last.ending and last.ending.commit)
    return (
        f"The earlier work in {join_names(paths)} conflicts with {what}, "
        f"so this run started without it. It is still on {where}."
    )
