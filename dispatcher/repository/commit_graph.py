"""How some commits are related, read once, so that no question about two of them needs a git process."""

import functools
import operator
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from dispatcher.repository.git import Git


class CommitGraph:
    """The history of the `tips`, back to a commit that they all contain. Sets of commits are bit masks."""

    def __init__(self, mirror: Path, tips: Iterable[str]) -> None:
        self._bit = {tip: 1 << number for number, tip in enumerate(dict.fromkeys(tips))}
        git = Git(mirror)
        root = git.answer("merge-base", "--octopus", *self._bit)[1]
        self.boundary = [f"^{root}"] if root else []  # leaves out of a range what every tip contains
        listing = git("rev-list", "--topo-order", "--parents", *self._bit, *self.boundary)
        rows = (line.split() for line in (*listing.splitlines(), root) if line)
        parents = {commit: its_parents for commit, *its_parents in rows}  # children come first

        # A commit can be a merge base only if more tips contain it than contain any one of its children.
        self._tips_above: dict[str, int] = {}
        self._junctions: list[str] = []  # parents come first
        from_children = defaultdict[str, set[int]](set)
        for commit, its_parents in parents.items():
            inherited = from_children.pop(commit, set())
            self._tips_above[commit] = mask = _union(inherited) | self._bit.get(commit, 0)
            if mask not in inherited:
                self._junctions.append(commit)
            for parent in its_parents:
                from_children[parent].add(mask)
        self._junctions.reverse()

        own = {commit: 1 << number for number, commit in enumerate(self._junctions)}
        self._junctions_beneath: dict[str, int] = {}
        for commit in reversed(parents):
            beneath = _union(self._junctions_beneath.get(parent, 0) for parent in parents[commit])
            self._junctions_beneath[commit] = beneath | own.get(commit, 0)

    def contains(self, tip: str, commit: str) -> bool:
        """Return whether `commit`, which one of the tips must contain, is `tip` or one of its ancestors."""
        return commit not in self._tips_above or bool(self._tips_above[commit] & self._bit[tip])

    def merge_base(self, one: str, other: str) -> str | None:
        """Return the merge base of two tips, or None if they have several or none."""
        if not (common := self._junctions_beneath[one] & self._junctions_beneath[other]):
            return None
        newest = self._junctions[common.bit_length() - 1]
        return newest if self._junctions_beneath[newest] == common else None


def _union(masks: Iterable[int]) -> int:
    return functools.reduce(operator.or_, masks, 0)
