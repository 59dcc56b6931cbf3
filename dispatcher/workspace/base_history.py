"""What a base branch's history says of some work: whether it went in, and what has been taken out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from dispatcher.domain.record import Plan
from dispatcher.workspace import history, merges
from dispatcher.workspace.git import Git
from dispatcher.workspace.mirror import Mirror

_REFLOG_ENTRIES = 500


class Presence(Enum):
    ABSENT = auto()  # the base has never had the change
    PRESENT = auto()
    REVERTED = auto()  # the base had the change, and has lost all or part of it


@dataclass(frozen=True)
class _Commit:
    id: str
    paths: frozenset[str]  # those that differ from its first parent


def dropped_commits(mirror: Mirror, work: str, plans: Sequence[Plan]) -> list[str]:
    """Return the commits beneath `work` that were on the base branch, and have been taken off it.

    `plans` are those of the runs that made the work. Their own commits do not count, nor does anything on
    top of those or stacked beneath them: a maintainer may merge a result to try it, and then reset.
    """
    branch = plans[-1].base_branch
    if not (tip := mirror.branches().get(branch)):
        return []
    if not (ahead := _commits(mirror, work, f"^{tip}")):
        return []
    former = {*_former_tips(mirror, branch), *(plan.stacked_on or plan.base for plan in plans)}
    never_on_base = set(_commits(mirror, work, f"^{tip}", *(f"^{commit}" for commit in former)))
    if not (suspects := [commit for commit in ahead if commit not in never_on_base]):
        return []
    own = mirror.git("rev-list", "-F", *(f"--grep={plan.run_id}" for plan in plans), work, f"^{tip}").split()
    stacked = {
        c for plan in plans if plan.stacked_on for c in _commits(mirror, plan.base, f"^{plan.stacked_on}")
    }
    return [c for c in suspects if c not in stacked and not any(mirror.contains(c, commit) for commit in own)]


def presence(mirror: Mirror, old: str, new: str, tip: str, run_id: str) -> Presence:
    """Return what has become, at `tip`, of the change that a run made from the commit `old` to `new`.

    Later edits to the same lines leave it present. The newest commit at which git can tell decides.
    """
    if not (commits := list(_first_parents(mirror, old, tip))):
        return Presence.ABSENT
    paths = {change.path for change in mirror.changes(old, new)}
    if not (landing := _landing(mirror, (old, new), paths, commits, _marker(mirror, old, new, tip, run_id))):
        return Presence.ABSENT
    position, change = landing
    paths = {changed.path for changed in mirror.changes(*change)}
    for later in reversed(commits[position + 1 :]):
        if later.paths & paths and (is_there := _has_change(mirror, later.id, change)) is not None:
            return Presence.PRESENT if is_there else Presence.REVERTED
    return Presence.PRESENT


def _landing(
    mirror: Mirror, change: tuple[str, str], paths: set[str], commits: Sequence[_Commit], marker: str | None
) -> tuple[int, tuple[str, str]] | None:
    """Return where the change went in, and the change as it went in, with any conflicts resolved."""
    untouched = set(paths)
    bearers = (
        set(mirror.git("rev-list", "--ancestry-path", commits[-1].id, f"^{marker}").split())
        if marker
        else set()
    )
    for position, commit in enumerate(commits):
        untouched -= commit.paths
        if commit.paths & paths and not untouched and _has_change(mirror, commit.id, change):
            return position, change
        if marker and (commit.id == marker or commit.id in bearers):
            marker = None
            if landed := commit.paths & paths or commit.paths:  # or else `merge -s ours` took nothing
                before = mirror.git("rev-parse", f"{commit.id}^")
                return position, (before, history.with_files_of(mirror.path, before, commit.id, landed))
    return None


def _marker(mirror: Mirror, old: str, new: str, tip: str, run_id: str) -> str | None:
    """Return the commit of the base that is the run's own. An amended or rebased one keeps its trailers."""
    trailer = f"--grep=Dispatcher-Run: {run_id}"
    return (
        new
        if mirror.contains(tip, new)
        else mirror.git("rev-list", "-1", "-F", trailer, tip, f"^{old}") or None
    )


def _has_change(mirror: Mirror, commit: str, change: tuple[str, str]) -> bool | None:
    """None if the commit has other text in the same place, so that git cannot tell."""
    merge = merges.apply_change(mirror, *change, commit)
    if {changed.path for changed in mirror.changes(commit, merge.tree)} - set(merge.conflicts):
        return False
    return True if merge.is_clean else None


def _first_parents(mirror: Mirror, old: str, tip: str) -> Iterator[_Commit]:
    """Oldest first."""
    options = "--first-parent", "-m", "--reverse", "--no-renames", "--name-only", "-z", "--format=/%H"
    listing = mirror.git("log", *options, tip, f"^{old}") if tip != old else ""
    for entry in re.split(r"(?:^|\0)/", listing)[1:]:  # no path starts with a slash
        commit, _, paths = entry.partition("\0")
        yield _Commit(commit, frozenset(filter(None, paths.removeprefix("\n").split("\0"))))


def _former_tips(mirror: Mirror, branch: str) -> Iterator[str]:
    """From the mirror's reflog, and from that of a repository on this machine, which misses no move."""
    for git_dir in filter(None, (mirror.path, mirror.project.git_dir)):
        options = "--walk-reflogs", f"--max-count={_REFLOG_ENTRIES}", "--ignore-missing"
        yield from Git(git_dir)("rev-list", *options, f"refs/heads/{branch}", "--").split()


def _commits(mirror: Mirror, *revisions: str) -> list[str]:
    listing = "".join(f"{revision}\n" for revision in revisions)
    return mirror.git("rev-list", "--no-merges", "--ignore-missing", "--stdin", stdin=listing).split()
