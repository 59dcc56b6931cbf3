"""Laying an item's approved tests under the run that does its work."""

import time
from dataclasses import replace

from dispatcher.domain.evidence import AcceptanceTests, Side
from dispatcher.domain.item import Item
from dispatcher.domain.proposal import Approval
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run import RunKind
from dispatcher.domain.run_history import latest_of_kind
from dispatcher.domain.text import join_names, slug
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.repository import history, merges
from dispatcher.repository.conflicts import MarkedTree, combine, mark_conflicts
from dispatcher.repository.insertions import keeping_both_insertions
from dispatcher.repository.mirror import Mirror
from dispatcher.verifier.criterion import paths_after
from dispatcher.worker.starting_point import NewRun, Start


def store_approval(ledger: Ledger, mirror: Mirror, approval: Approval) -> None:
    """Store an approval, and keep its tests under refs that are not pruned with the clarify run."""
    folder = f"approved/{slug(approval.item_id)}"
    if approval.tests:
        mirror.publish(approval.tests.commit, f"{folder}/{approval.tests.commit}")
    if (commit := approval.held_back_commit) and mirror.hidden_store.has(commit):
        mirror.hidden_store.keep(commit, f"{folder}/{commit}")
    ledger.proposals.store_approval(approval)


def approved_tests(ledger: Ledger, mirror: Mirror, item: Item) -> AcceptanceTests | None:
    """Return the item's approved tests. A person's commit to one on the item's branch amends it.

    Held-back tests that have been delivered are no secret any more, and are laid and pinned like the others.
    """
    approval = ledger.proposals.approval_of(item.id)
    if not (approval and (tests := approval.tests)):
        return None
    if not mirror.has(tests.commit):
        raise UsageError(
            f"the approved tests of item {item.id} are not in the mirror of project {mirror.name}. "
            f"`dispatcher clarify {item.id}` writes new ones"
        )
    if (last := ledger.runs.latest(item.id)) and (amended := _amended_on_branch(mirror, last, tests)):
        store_approval(ledger, mirror, replace(approval, tests=amended, at=time.time()))
        tests = amended
    runs = latest_of_kind(ledger.runs.history(item.id), RunKind.WORK)
    source = approval.held_back_commit
    if source and any(map(_delivered_held_back, runs)) and mirror.hidden_store.has(source):
        return _with_held_back(mirror.hidden_store, tests, source, runs[-1].plan.run_id)
    return replace(tests, origin=tests.commit)


def tests_changed_since(mirror: Mirror, record: RunRecord, tip: str) -> list[str]:
    """Return the run's approved tests that a person has changed between its commit and its branch's tip."""
    tests, commit = record.plan.tests, record.ending and record.ending.commit
    if not (tests and commit and commit != tip and mirror.has(commit)):
        return []
    paths = *tests.paths, *_delivered_held_back(record)
    return [change.path for change in mirror.changes(commit, tip) if change.path in paths]


def lay_tests(
    mirror: Mirror, run: NewRun, start: Start, tests: AcceptanceTests
) -> tuple[Start, AcceptanceTests]:
    """Return the start with the tests in it, whatever earlier work did to them, and the tests on its base."""
    base = run.stack.commit
    if tests.base == base:
        laid = tests
        marked = MarkedTree(mirror.tree(tests.commit))
    else:
        merge = merges.apply_change(mirror, tests.base, tests.commit, base)
        merge = keeping_both_insertions(mirror, merge, tests.base, base, tests.commit)
        marked = mark_conflicts(
            mirror, merge, Side(base, run.base_branch), Side(tests.commit, "approved tests")
        )
        paths = tuple(sorted(paths_after(mirror, tests, base, merge).difference(merge.conflicts)))
        tree = history.with_files_of(mirror.path, base, merge.tree, paths)
        commit = mirror.checkpoint(tree, base, run.id, "tests") if tree != mirror.tree(base) else base
        laid = replace(tests, base=base, commit=commit, paths=paths, unpinned=merge.conflicts)
    # Earlier work has its own version of a conflicting test, which has been merged with the base already.
    worked_on = {change.path for change in mirror.changes(base, start.marked.tree)}
    new_conflicts = [conflict for conflict in marked.conflicts if conflict.path not in worked_on]
    taken = [*laid.paths, *(conflict.path for conflict in new_conflicts)]
    tree = history.with_files_of(mirror.path, start.marked.tree, marked.tree, taken)
    conflicts = combine((c for c in start.marked.conflicts if c.path not in laid.paths), new_conflicts)
    warnings = start.warnings
    if laid.unpinned:
        warnings += (
            f"The approved tests in {join_names(laid.unpinned)} conflict with {run.base_branch}, "
            "so they were not pinned, and the engine has edited them.",
        )
    return replace(start, marked=MarkedTree(tree, conflicts), warnings=warnings), laid


def _amended_on_branch(mirror: Mirror, last: RunRecord, tests: AcceptanceTests) -> AcceptanceTests | None:
    """Return the tests with a person's commits to them. A file that `edit` has amended keeps that text."""
    origin, tip = last.plan.tests and last.plan.tests.origin, mirror.branches().get(last.branch or "")
    if not (origin and tip):
        return None
    edited = {change.path for change in mirror.changes(origin, tests.commit)}
    if not (paths := set(tests_changed_since(mirror, last, tip)) - edited):
        return None
    tree = history.with_files_of(mirror.path, tests.commit, tip, paths)
    commit = mirror.checkpoint(tree, tests.base, last.plan.run_id, "amended")
    return replace(tests, commit=commit, paths=tuple(sorted({*tests.paths, *paths})))


def _delivered_held_back(record: RunRecord) -> tuple[str, ...]:
    tests, run = record.plan.tests, record.progress.held_back
    return tests.held_back if tests and run and run.passed else ()


def _with_held_back(store: Mirror, tests: AcceptanceTests, source: str, run_id: str) -> AcceptanceTests:
    """Return the tests with the held-back ones among them. One that a person has amended is there already."""
    paths = set(tests.held_back).difference(tests.paths)
    tree = history.with_files_of(store.path, tests.commit, source, paths)
    commit = store.checkpoint(tree, tests.base, run_id)
    store.publish(commit, f"{run_id}/tests-{commit}")
    return replace(tests, commit=commit, paths=tuple(sorted({*tests.paths, *paths})), origin=tests.commit)
