"""The edits that were made for an item: each run's own, its approved tests, and a person's commits.

Nothing else may land with it. What the worker did in between, such as moving work onto a new base, is left
out on purpose: a fault there must not vouch for itself.
"""

from collections.abc import Collection, Iterator, Sequence

from dispatcher.domain.record import RunRecord
from dispatcher.repository import history, merges
from dispatcher.repository.bulk import Pair
from dispatcher.repository.mirror import Mirror
from dispatcher.results.result import Result


def edits_for(mirror: Mirror, result: Result, work: str, tip: str) -> set[Pair]:
    """Return each edit of the result's items as a tree and what it became. `work` is to land on `tip`."""
    runs = [run for run in result.runs if run.plan.project == mirror.name and not run.plan.is_clarifying]
    edits = {edit for run in runs for edit in _by_run(mirror, run)}
    for item_id in {run.plan.item_id for run in runs}:
        edits.update(_by_people(mirror, [run for run in runs if run.plan.item_id == item_id], tip))
    if work == result.record.progress.last_green and work != result.commit:
        edits.add((_start_of(mirror, result.record), work))
    elif result.as_mission and result.branch_was_changed:
        beneath = tip, result.record.plan.base, *_made_by(result.record)
        edits.update(_in_commits(mirror, [work, "--not", *beneath], ()))
    return {edit for edit in edits if all(map(mirror.has, edit))}


def _by_run(mirror: Mirror, run: RunRecord) -> Iterator[Pair]:
    plan, commit = run.plan, run.ending and run.ending.commit
    if plan.tests:
        yield plan.tests.base, plan.tests.commit
    end = run.progress.checkpoint or plan.untouched
    if commit and (run.is_done or not mirror.has(end)):
        end = commit
    start = _start_of(mirror, run)
    yield start, end
    if (conflicts := plan.criterion.conflicts) and mirror.has(start):  # the engine saw the base's side there
        yield history.with_files_of(mirror.path, start, plan.base, [each.path for each in conflicts]), end


def _start_of(mirror: Mirror, run: RunRecord) -> str:
    """Return the tree that the engine began with. If that has been pruned, the base has to stand for it."""
    start = run.plan.start or run.plan.untouched
    return start if mirror.has(start) else run.plan.base


def _by_people(mirror: Mirror, runs: Sequence[RunRecord], tip: str) -> Iterator[Pair]:
    """Yield the edits in the commits that one item's branches have had, and that none of its runs made."""
    by_runs = {commit for run in runs for commit in _made_by(run)}
    heads = {mirror.branches().get(run.branch or "") for run in runs}
    heads.update(run.plan.continues for run in runs)
    heads.update(run.plan.revision.tip for run in runs if run.plan.revision)
    if others := set(filter(None, heads)) - by_runs:
        yield from _in_commits(mirror, [*others, "--not", tip, *(run.plan.base for run in runs)], by_runs)
    for run in runs:
        if (head := run.plan.continues) and head not in by_runs:
            yield from _fix_ups(mirror, runs, head, tip, by_runs)


def _fix_ups(
    mirror: Mirror, runs: Sequence[RunRecord], head: str, tip: str, skipped: Collection[str]
) -> Iterator[Pair]:
    """Yield the edits along a branch's first parents, from the last commit that a run made up to `head`.

    They are the item's even if they were on a later run's base: a maintainer may merge them, and then reset.
    An amended commit is known by its trailer.
    """
    line = ["--first-parent", head, f"^{tip}"]
    trailers = (f"--grep=Dispatcher-Run: {run.plan.run_id}" for run in runs)
    if own := mirror.git("rev-list", "--ignore-missing", "-1", "--fixed-strings", *trailers, *line):
        yield from _in_commits(mirror, [*line, f"^{own}^"], skipped)


def _made_by(run: RunRecord) -> list[str]:
    commits = run.ending.commit if run.ending else None, run.progress.last_green
    return [] if run.left_branch_unchanged else list(filter(None, commits))


def _in_commits(mirror: Mirror, revisions: Sequence[str], skipped: Collection[str]) -> Iterator[Pair]:
    """Yield the edit in each commit that `git rev-list` selects. A merge's is what git did not do."""
    for line in mirror.git("rev-list", "--ignore-missing", "--parents", *revisions).splitlines():
        commit, *parents = line.split()
        if commit in skipped:
            continue
        if parents[1:]:
            merge = merges.merge(mirror, parents[0], parents[1])
            for parent in parents[:2]:
                yield history.with_files_of(mirror.path, merge.tree, parent, merge.conflicts), commit
        else:
            yield parents[0] if parents else mirror.git("mktree", stdin=""), commit
