"""What a base branch's history says of some work: whether it went in, and what has been taken out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import takewhile

from dispatcher.config.repository_urls import repository_key
from dispatcher.domain.plan import RunPlan
from dispatcher.repository import bulk, history, merges
from dispatcher.repository.git import Git
from dispatcher.repository.local_repository import LocalRepository
from dispatcher.repository.mirror import Mirror

_REFLOG_ENTRIES = 500
_MOST_LATER_COMMITS = 50
# First-parent commits, oldest first, each with the paths that differ from its parent.
_Commits = Mapping[str, set[str]]


class Presence(Enum):
    ABSENT = auto()  # the base has never had the change
    PRESENT = auto()
    REVERTED = auto()  # the base had the change, and has lost all or part of it


@dataclass(frozen=True)
class _Change:
    """The difference between the trees of two commits, or between two trees."""

    old: str
    new: str

    def paths(self, mirror: Mirror) -> set[str]:
        return {change.path for change in mirror.changes(self.old, self.new)}


def dropped_commits(mirror: Mirror, work: str, plans: Sequence[RunPlan]) -> list[str]:
    """Return the commits beneath `work` that were on the base branch, and have been taken off it.

    `plans` are those of the runs that made the work. Their own commits do not count, nor does anything on
    top of those or stacked beneath them: a maintainer may merge a result to try it, and then reset.
    """
    return dropped_commits_of(mirror, [(work, plans)])[0]


def dropped_commits_of(mirror: Mirror, works: Sequence[tuple[str, Sequence[RunPlan]]]) -> list[list[str]]:
    """Return what `dropped_commits` does for each work and its plans, reading each base's history once."""
    tips = mirror.branches()
    named = defaultdict[str, set[str]](set)
    for work, plans in works:
        named[plans[-1].base_branch] |= {work, *(c for p in plans for c in (p.base, p.stacked_on) if c)}
    off_base = {name: _OffBase(mirror, name, tips[name], named[name]) for name in named if name in tips}
    return [
        commits.dropped(work, plans) if (commits := off_base.get(plans[-1].base_branch)) else []
        for work, plans in works
    ]


class _OffBase:
    """The commits that a branch lacks, in the history of some named commits and of its own former tips."""

    def __init__(self, mirror: Mirror, branch: str, tip: str, named: Iterable[str]) -> None:
        former_tips = set(_former_tips(mirror, branch))
        revisions = "".join(f"{revision}\n" for revision in (*named, *former_tips, f"^{tip}"))
        listing = mirror.git(
            "log", "--ignore-missing", "--stdin", "-z", "--format=%H %P%n%B", stdin=revisions
        )
        self._parents: dict[str, list[str]] = {}  # newest first
        self._messages: dict[str, str] = {}
        for entry in listing.split("\0")[:-1]:
            ids, _, message = entry.partition("\n")
            commit, *parents = ids.split()
            self._parents[commit] = parents
            self._messages[commit] = message
        self._once_on_base = self._history(former_tips)

    def dropped(self, work: str, plans: Sequence[RunPlan]) -> list[str]:
        ahead = self._history([work])
        beneath_runs = self._history(plan.stacked_on or plan.base for plan in plans)
        if not (suspects := (ahead & self._once_on_base) | (ahead & beneath_runs)):
            return []
        own = {commit for commit in ahead if any(plan.run_id in self._messages[commit] for plan in plans)}
        for plan in plans:
            if plan.stacked_on:
                suspects -= self._history([plan.base]) - self._history([plan.stacked_on])
        if own & self._history(suspects):
            suspects = {commit for commit in suspects if not own & self._history([commit])}
        return [commit for commit in self._parents if commit in suspects]

    def _history(self, commits: Iterable[str]) -> set[str]:
        found = set()
        pending = list(commits)
        while pending:
            if (commit := pending.pop()) in self._parents and commit not in found:
                found.add(commit)
                pending += self._parents[commit]
        return found


def presence(mirror: Mirror, old: str, new: str, tip: str, run_id: str) -> Presence:
    """Return what has become, at `tip`, of the change that a run made from the commit `old` to `new`.

    Later edits to the same lines leave it present. The newest commit at which git can tell decides.
    """
    change, commits = _Change(old, new), _commits_since(mirror, old, tip)
    arrival = _first_containing(mirror, change, commits, run_id) if commits else None
    if not (commits and (landing := _find_landing(mirror, change, commits, arrival))):
        return Presence.ABSENT
    landed_at, change = landing
    paths = change.paths(mirror)
    newer = takewhile(lambda commit: commit != landed_at, reversed(list(commits)))
    # The tip is asked too, since a file that was renamed goes on changing under its new name.
    touching = [commit for commit in newer if commits[commit] & paths]
    for commit in dict.fromkeys([tip, *touching]) if touching else ():
        if (is_there := _has_change(mirror, commit, change, landed_at)) is not None:
            return Presence.PRESENT if is_there else Presence.REVERTED
    return Presence.PRESENT


def gained_at(mirror: Mirror, old: str, new: str, tip: str) -> str | None:
    """Return the base's first commit into which merging the change from `old` to `new` changes nothing.

    `presence` says whether it has been reverted since.
    """
    landing = _find_landing(mirror, _Change(old, new), _commits_since(mirror, old, tip), arrival=None)
    return landing[0] if landing else None


def was_reverted(mirror: Mirror, plan: RunPlan, delivered: str, work: str, tip: str) -> bool:
    """Return whether a run's change has been merged and reverted, with or without a person's later commits.

    `work` is its branch as it is now. A squash of any commit on the way there leaves no other trace.
    """
    commits = [delivered]
    if work != delivered:
        options = "--first-parent", f"--max-count={_MOST_LATER_COMMITS}"
        commits += mirror.git("rev-list", *options, work, f"^{delivered}", f"^{tip}").split()
    return any(presence(mirror, plan.base, each, tip, plan.run_id) is Presence.REVERTED for each in commits)


def _commits_since(mirror: Mirror, old: str, tip: str) -> _Commits:
    changes = bulk.first_parent_changes(mirror.path, tip, f"^{old}") if tip != old else {}
    return {commit: {file.path for file in files} for commit, files in changes.items()}


def _find_landing(
    mirror: Mirror, change: _Change, commits: _Commits, arrival: str | None
) -> tuple[str, _Change] | None:
    """Return which of the commits brought the change in, and the change with any conflicts resolved.

    Only `arrival`, which contains the run's own commit, may have brought in less than the whole change.
    """
    paths = change.paths(mirror)
    untouched = set(paths)
    for commit, touched in commits.items():
        untouched -= touched
        if commit != arrival and (untouched or not touched & paths):
            continue
        missing, conflicts = _missing_and_conflicting(mirror, commit, change)
        if not (missing or conflicts):
            return commit, change
        taken = touched & paths - missing  # `merge -s ours` takes nothing
        if commit == arrival and taken:
            before = mirror.git("rev-parse", f"{commit}^")
            return commit, _Change(before, history.with_files_of(mirror.path, before, commit, taken))
    return None


def _first_containing(mirror: Mirror, change: _Change, commits: _Commits, run_id: str) -> str | None:
    """Return the first of the commits to contain the run's own. An amended one keeps its trailers."""
    tip, own = list(commits)[-1], change.new
    if not mirror.contains(tip, own):
        own = mirror.git("rev-list", "-1", "-F", f"--grep=Dispatcher-Run: {run_id}", tip, f"^{change.old}")
    containing = {own, *mirror.git("rev-list", "--ancestry-path", tip, f"^{own}").split()} if own else set()
    return next((commit for commit in commits if commit in containing), None)


def _missing_and_conflicting(mirror: Mirror, commit: str, change: _Change) -> tuple[set[str], set[str]]:
    """Return the paths in which the commit clearly lacks the change, and those in which git cannot tell."""
    merge = merges.apply_change(mirror, change.old, change.new, commit)
    conflicts = set(merge.conflicts)
    return {changed.path for changed in mirror.changes(commit, merge.tree)} - conflicts, conflicts


def _has_change(mirror: Mirror, commit: str, change: _Change, landed_at: str) -> bool | None:
    """Return whether the commit has the change, or None if it has other text in the same place."""
    missing, conflicts = _missing_and_conflicting(mirror, commit, change)
    if missing:  # a new file that has only been renamed since is still there
        missing -= {file.renamed_from for file in history.stats(mirror.path, landed_at, commit)}
    if missing or any(_is_undone(mirror, commit, change, path) for path in conflicts):
        return False
    return None if conflicts else True


def _is_undone(mirror: Mirror, commit: str, change: _Change, path: str) -> bool:
    """Return whether the file has lost each line that the change added, and has back each that it removed."""
    old, new, now = (_lines(mirror, tree, path) for tree in (change.old, change.new, commit))
    added, removed = new - old, old - new
    if not added + removed or added & (now - old):
        return False
    # If the change only added lines, they may have been rewritten instead. Then the file is no shorter.
    return not removed & (old - now) if removed else now.total() < new.total()


def _lines(mirror: Mirror, tree: str, path: str) -> Counter[str]:
    text = mirror.git("cat-file", "-p", f"{tree}:{path}") if mirror.tracks(tree, path) else ""
    return Counter(text.splitlines())


def _former_tips(mirror: Mirror, branch: str) -> Iterator[str]:
    """Yield the commits that the branch has pointed to.

    The mirror's reflog has those that it has fetched. That of a repository on this machine may have all, and
    the maintainer's clone has those that they have pushed or pulled.
    """
    project, clone = mirror.project, mirror.user.clone
    own = None if project.upstream else project.git_dir  # a fork's copy of the base has another history
    logs = [(git_dir, f"refs/heads/{branch}") for git_dir in (mirror.path, own) if git_dir]
    if clone and (project.upstream or not project.is_checkout):
        logs += (
            (clone.git_dir, f"refs/remotes/{remote.name}/{branch}")
            for remote in LocalRepository(clone).remotes()
            if repository_key(remote.url) == repository_key(project.base_repo)
        )
    for git_dir, ref in logs:
        options = "--walk-reflogs", f"--max-count={_REFLOG_ENTRIES}", "--ignore-missing"
        yield from Git(git_dir)("rev-list", *options, ref, "--").split()
