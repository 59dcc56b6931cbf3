"""Signs in a diff that a green gate may not have been earned. They are for a reviewer, and refuse nothing."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from dispatcher.domain.diff import FileStat
from dispatcher.domain.finding import Finding, FindingKind, without
from dispatcher.domain.patterns import matcher
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.test_changes import TestChanges
from dispatcher.domain.text import one_line, strip_controls
from dispatcher.domain.workdir import is_in
from dispatcher.repository import history
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import Change
from dispatcher.verifier.changed_setup import changed_setup
from dispatcher.verifier.file_roles import is_prose, is_source
from dispatcher.verifier.gate_files import weakening_edits
from dispatcher.verifier.inline_tests import test_lines
from dispatcher.verifier.scope import approved_for_change, named_in
from dispatcher.verifier.undone_changes import undone_changes
from dispatcher.verifier.weakened_tests import weakened_tests

_MASS_DELETION = 10  # files, and at least half of those on the base
_BULK_FILES = 200
_BULK_BYTES = 5_000_000
_LARGEST_READ_BYTES = 1_000_000  # a larger file of tests counts as data
# A line that turns its path around, or bars only a part of it.
_QUALIFIED = re.compile(
    r"\b(outside|except|other than|beyond|but|only)\b|\b(?<!anything )(in|of) +`?\S+\.\w", re.I
)


def diff_warnings(
    mirror: Mirror, plan: RunPlan, commit: str, earlier: Sequence[RunPlan], tests: TestChanges | None = None
) -> list[Finding]:
    """Return the warnings about the change that the engine made in the commit, fit to be stored and shown.

    `earlier` are the plans of the runs that it goes on from. What the outcomes in `tests`
    show is left to them. Warnings are advice, so no diff is odd enough to keep a run from ending or the inbox
    from opening.
    """
    try:
        return examine_diff(mirror, plan, commit, earlier, tests)
    except Exception as error:
        return [
            Finding(FindingKind.DIFF_NOT_EXAMINED, f"The diff could not be examined: {one_line(str(error))}")
        ]


def examine_diff(
    mirror: Mirror, plan: RunPlan, commit: str, earlier: Sequence[RunPlan], tests: TestChanges | None = None
) -> list[Finding]:
    """Return what `diff_warnings` does, but raise any error, which a cache must not take for an answer."""
    changes = mirror.changes(plan.untouched, commit)
    is_test = matcher(mirror.project.tests, "tests")
    workdir = plan.criterion.workdir
    warnings = (
        *undone_changes(mirror, plan, commit, earlier),
        *_mass_deletion(mirror, plan, changes),
        *_bulk_additions(mirror, changes),
        *_edited_tests(mirror, plan, commit, tests),
        *_edited_gate(mirror, plan, commit),
        *out_of_scope([change.path for change in changes], plan.files, plan.scope_out, is_test, workdir),
        *_outside_workdir(mirror, plan, commit),
    )
    return [warning.cleaned(strip_controls) for warning in warnings]


def _edited_tests(mirror: Mirror, plan: RunPlan, commit: str, tests: TestChanges | None) -> Iterator[Finding]:
    """Yield warnings about tests and their data, but none about files that a proposal asked to change."""
    is_test = matcher(mirror.project.tests, "tests")
    is_approved = approved_for_change(plan)
    has_outcomes = tests is not None
    # The cross-check then names each test of the base whose expected value was changed to fit the new code.
    may_change_values = has_outcomes and mirror.project.cross_check
    old_files, new_files, deleted, data = {}, {}, [], []
    unrun = []  # the gate gave outcomes, but none for these files
    for stat in _stats(mirror, plan.untouched, commit):
        old_path = stat.renamed_from or stat.path
        if is_approved(old_path) or not (is_source(old_path) or is_test(old_path)):
            continue
        old, new = _tests_in(mirror, plan.untouched, old_path), _tests_in(mirror, commit, stat.path)
        is_old_test = is_test(old_path) and mirror.tracks(plan.untouched, old_path)
        is_gone = is_old_test and not (is_test(stat.path) and mirror.tracks(commit, stat.path))
        if old is not None and new is not None:
            old_files[old_path] = old
            new_files[old_path] = new
            if tests and old and {old_path, stat.path}.isdisjoint(tests.files):
                unrun.append(old_path)
        elif is_old_test and not is_prose(old_path) and (has_outcomes or not is_gone):
            is_rewritten = stat.removed or stat.renamed_from or not stat.added  # the last is a binary file
            if (is_gone or stat.removed > stat.added) if may_change_values else is_rewritten:
                data.append(stat.path)
        if is_gone and not is_prose(old_path):
            deleted.append(old_path)
    if any(old_files.values()) or deleted:
        yield from weakened_tests(
            old_files, new_files, deleted, has_outcomes=has_outcomes, may_change_values=may_change_values
        )
    old_unrun, new_unrun = ({path: files[path] for path in unrun} for files in (old_files, new_files))
    of_unrun = weakened_tests(old_unrun, new_unrun, has_outcomes=False, may_change_values=may_change_values)
    yield from without(of_unrun, FindingKind.CHANGED_ASSERTIONS)
    read_base = partial(mirror.text_of, plan.untouched)
    yield from changed_setup(old_files, new_files, read_base, may_change_values=may_change_values)
    if data:
        yield Finding.naming(FindingKind.EDITED_TEST_DATA, "Edited or moved test data:", data)


def _stats(mirror: Mirror, old: str, new: str) -> Sequence[FileStat]:
    """Git need not count lines or look for renames if all the files are new."""
    changes = mirror.changes(old, new)
    if all(change.status == "A" for change in changes):
        return [FileStat(change.path, 0, 0) for change in changes]
    return history.stats(mirror.path, old, new)


def _tests_in(mirror: Mirror, commit: str, path: str) -> str | None:
    """Return a file of tests, or the tests inside a source file. Return None for data."""
    entry = mirror.objects.entry(commit, path)
    if not is_source(path) or (entry and history.sizes(mirror.path, [entry.oid])[0] > _LARGEST_READ_BYTES):
        return None
    text = mirror.text_of(commit, path)
    if matcher(mirror.project.tests, "tests")(path):
        return text
    numbers = test_lines(path, text)
    return "\n".join(line for number, line in enumerate(text.split("\n"), 1) if number in numbers)


def _edited_gate(mirror: Mirror, plan: RunPlan, commit: str) -> Iterator[Finding]:
    if paths := weakening_edits(mirror, plan.untouched, commit, plan.criterion):
        yield Finding.naming(FindingKind.EDITED_GATE_FILES, "Edited gate or CI files:", paths)


def out_of_scope(
    paths: Sequence[str],
    wanted: Sequence[str],
    unwanted: Sequence[str],
    is_test: Callable[[str], bool],
    workdir: str = "",
) -> Iterator[Finding]:
    """Yield warnings about changed paths that the item puts out of scope, or does not list.

    Both lists are prose, so they count as far as they name paths. Tests need not be listed.
    """
    is_named = named_in(wanted, workdir)
    is_barred = named_in([line for line in unwanted if not _QUALIFIED.search(line)], workdir)
    others = [path for path in paths if not (is_named and is_named(path))]
    if forbidden := [path for path in others if is_barred and is_barred(path)]:
        yield Finding.naming(FindingKind.OUT_OF_SCOPE, "Changed what the item puts out of scope:", forbidden)
    if is_named and (strays := [path for path in others if not is_test(path) and path not in forbidden]):
        yield Finding.naming(FindingKind.OUT_OF_SCOPE, "Outside the item's files to modify:", strays)


def _outside_workdir(mirror: Mirror, plan: RunPlan, commit: str) -> Iterator[Finding]:
    """An item that lists such a file does not make the gate test it, and nor do approved tests."""
    workdir = plan.criterion.workdir
    changes = mirror.changes(plan.base, commit) if workdir else ()
    if paths := [change.path for change in changes if not is_in(workdir, change.path)]:
        words = f"Changed outside {workdir}/, where this project's gate may test nothing:"
        yield Finding.naming(FindingKind.OUT_OF_SCOPE, words, paths)


def _mass_deletion(mirror: Mirror, plan: RunPlan, changes: Sequence[Change]) -> Iterator[Finding]:
    workdir = plan.criterion.workdir
    deleted = sum(change.status == "D" and is_in(workdir, change.path) for change in changes)
    if deleted >= _MASS_DELETION:
        files = sum(is_in(workdir, entry.path) for entry in mirror.entries(plan.untouched))
        if deleted * 2 >= files:
            sentence = f"Mass deletion: {deleted} of the base's {files} files are gone."
            yield Finding(FindingKind.BULK_CHANGE, sentence)


def _bulk_additions(mirror: Mirror, changes: Sequence[Change]) -> Iterator[Finding]:
    added = [change.path for change in changes if change.status == "A"]
    if len(added) - sum(change.status == "D" for change in changes) >= _BULK_FILES:
        ((folder, _),) = Counter(path.partition("/")[0] for path in added).most_common(1)
        words = f"Bulk addition: {len(added):,} new files, most of them in"
        yield Finding.naming(FindingKind.BULK_CHANGE, words, [folder])
    blobs = [blob for change in changes for blob in (change.old_blob, change.new_blob)]
    sizes = list(map(mirror.large_files.content_size, blobs, history.sizes(mirror.path, blobs)))
    growth = {c.path: new - old for c, old, new in zip(changes, sizes[::2], sizes[1::2], strict=True)}
    known = {change.old_blob for change in changes}  # a file that was only moved adds nothing
    grown = {c.path: growth[c.path] for c in changes if growth[c.path] > 0 and c.new_blob not in known}
    if (total := sum(grown.values())) >= _BULK_BYTES:
        largest = max(grown, key=grown.__getitem__)
        words = f"Bulk addition: {total / 1e6:,.0f} MB, of which"
        yield Finding.naming(
            FindingKind.BULK_CHANGE, words, [largest], f" has {grown[largest] / 1e6:,.1f} MB."
        )
