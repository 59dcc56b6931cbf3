"""Freezing what done means, and finding the reasons for which a green gate would prove nothing."""

import re
from collections.abc import Sequence

from dispatcher.domain.constraints import Domains
from dispatcher.domain.evidence import AcceptanceTests, Candidate, Conflict, Criterion, PinnedFile
from dispatcher.domain.item import Task
from dispatcher.domain.patterns import matcher
from dispatcher.domain.text import join_names
from dispatcher.repository import merges
from dispatcher.repository.conflicts import why_unresolved
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import GITLINK, Change


def freeze_criterion(
    mirror: Mirror,
    base: str,
    task: Task,
    *,
    keeps_files: bool = False,
    mission_domains: Domains = (),
    conflicts: Sequence[Conflict] = (),
    tests: Sequence[AcceptanceTests] = (),
) -> Criterion:
    """Return what done means for the task: the setup, the gates, and the pinned files.

    Those are as on the base, with the approved `tests` laid on it. No pin keeps their held-back ones out.
    """
    project = mirror.project
    tree, test_pins = _with_tests(mirror, base, tests)
    # The last pattern that matches decides, so an item cannot unpin what its project pins.
    pins = (*task.pins, *project.pins, *test_pins)
    if held_back := [path for each in tests for path in each.held_back if not mirror.tracks(tree, path)]:
        pins += tuple(f"!{_exactly(path)}" for path in filter(matcher(pins, "pins"), held_back))
    own_domains = project.bounds.domains
    return Criterion(
        setup=project.setup,
        gates=(project.gate, task.gate) if task.gate else (project.gate,),
        timeout_seconds=float(project.gate_timeout_seconds),  # as it comes back from JSON, for one digest
        pins=pins,
        pinned=_pinned(mirror, tree, pins),
        keeps_files=keeps_files,
        conflicts=tuple(conflicts),
        domains=mission_domains if own_domains is None else (own_domains, *mission_domains),
        workdir=project.workdir,
    )


def precheck(mirror: Mirror, candidate: Candidate) -> str | None:
    """Return why the gate should not even be run on this candidate, or None if it should."""
    changes = mirror.changes(candidate.base, candidate.commit)
    if reason := why_unresolved(mirror, candidate.commit, candidate.criterion.conflicts):
        return reason
    if not (changes or candidate.criterion.conflicts):  # the base's side may be the right resolution
        return "the diff is empty: the tree is the same as the base"
    if offences := _broken_pins(mirror, candidate):
        return f"pinned paths must stay as they are, but {join_names(offences)}"
    if candidate.criterion.keeps_files and (gone := [c.path for c in changes if c.status == "D"]):
        return f"no tracked file may be deleted or moved (no_source_deletion), but {join_names(gone)} went"
    if submodules := _edited_submodules(changes):
        return f"work inside a submodule cannot be delivered from this repository: {join_names(submodules)}"
    return None


def unmatched_pins(pins: Sequence[str], criterion: Criterion) -> list[str]:
    """Return those of the pins that match no file of the base."""
    paths = [file.path for file in criterion.pinned]
    patterns = (pin for pin in pins if not pin.startswith("!"))
    return [pin for pin in patterns if not any(map(matcher([pin], "pins"), paths))]


def paths_after(mirror: Mirror, tests: AcceptanceTests, base: str, merge: merges.Merge) -> set[str]:
    """Return where the tests are once merged with a later base, which may have renamed one of their files."""
    present = {entry.path for entry in mirror.entries(merge.tree)}
    return present.intersection(tests.paths) | {change.path for change in mirror.changes(base, merge.tree)}


def _with_tests(mirror: Mirror, base: str, tests: Sequence[AcceptanceTests]) -> tuple[str, list[str]]:
    """Return the base's tree with the tests laid on it, and the patterns that pin them.

    A test that conflicts there is unpinned, or nobody could resolve the conflict.
    """
    tree = base
    pinned: set[str] = set()
    unpinned: set[str] = set()
    for each in tests:
        unpinned.update(each.unpinned)
        if each.paths and mirror.has(each.commit):  # an item that was closed long ago has been pruned
            merge = merges.apply_change(mirror, each.base, each.commit, tree)
            pinned |= paths_after(mirror, each, tree, merge)
            tree = merge.tree
            unpinned.update(merge.conflicts)
    return tree, [
        *map(_exactly, sorted(pinned - unpinned)),
        *(f"!{_exactly(path)}" for path in sorted(unpinned)),
    ]


def _exactly(path: str) -> str:
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path)


def _pinned(mirror: Mirror, commit: str, pins: Sequence[str]) -> tuple[PinnedFile, ...]:
    if not pins:
        return ()
    matches = matcher(pins, "pins")
    return tuple(
        PinnedFile(entry.path.encode(errors="backslashreplace").decode(), entry.mode, entry.oid)
        for entry in mirror.entries(commit)
        if matches(entry.path)
    )


def _broken_pins(mirror: Mirror, candidate: Candidate) -> list[str]:
    before = {file.path: file for file in candidate.criterion.pinned}
    after = {file.path: file for file in _pinned(mirror, candidate.commit, candidate.criterion.pins)}

    def offence(path: str) -> str:
        if path not in before:
            return "added"
        if path not in after:
            return "removed"
        return "retyped" if before[path].mode != after[path].mode else "edited"

    return [
        f"{path} was {offence(path)}"
        for path in sorted(before | after)
        if before.get(path) != after.get(path)
    ]


def _edited_submodules(changes: Sequence[Change]) -> list[str]:
    """Return the submodules whose files were edited, in which case a snapshot has files for the link.

    A change that also edits .gitmodules is taken to vendor them on purpose.
    """
    if any(change.path == ".gitmodules" for change in changes):
        return []
    unlinked = (change.path for change in changes if change.old_mode == GITLINK and change.status == "D")
    return [path for path in unlinked if any(change.path.startswith(f"{path}/") for change in changes)]
