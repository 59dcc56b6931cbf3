"""Signs in a diff that a green gate may not have been earned. They are for a reviewer, and refuse nothing."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from dispatcher.domain.diff import FileDiff, FileStat, Line
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.patterns import matcher
from dispatcher.domain.record import RunPlan
from dispatcher.domain.text import counted, one_line, strip_controls
from dispatcher.repository import history
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import Change
from dispatcher.verifier.gate_files import changed_gate_files
from dispatcher.verifier.scope import named_in
from dispatcher.verifier.undone_changes import undone_changes

_MASS_DELETION = 10  # files, and at least half of those on the base
_BULK_FILES = 200
_BULK_BYTES = 5_000_000
_LARGEST_READ_BYTES = 8_000_000
CODE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|scala|cs|php|swift|exs?|c|cc|cpp|h|hpp|sh|bats|lua)$")
_TEST = re.compile(
    r"""\b(?:def|func|fn|function|void)\s+(test\w*|Test\w+)|\b(?:it|test)(?:\.(?:skip|only))?(?:\(\s*|\s+)['"`](.+?)['"`]"""
)
_ASSERTION = re.compile(
    r"\b(assert\w*|require\.\w+|t\.(Error|Fatal)\w*|(EXPECT|ASSERT)_\w+)\b|\b(expect|raises)\(|\.should\b"
)
_SKIP = re.compile(
    r"\b(mark\.(skip|skipif|xfail)|(pytest|unittest)\.(skip\w*|xfail|importorskip)|skipTest|SkipTest|expectedFailure"
    r"|(it|test|describe)\.(skip|only|todo)|x(it|describe|test)(?=\s*[('\"])|t\.Skip\w*)\b"
    r"|@(skip\w*|Disabled|Ignore)\b|#\[ignore|\b(TEST_IGNORE\w*|GTEST_SKIP)\(|\bDISABLED_\w"
    r"|\bif\s*(\(\s*(0|false)\s*\)|(0|False):)|^\s*#\s*if\s+0\b"
)
# A line that turns its path around, or bars only a part of it.
_QUALIFIED = re.compile(
    r"\b(outside|except|other than|beyond|but|only)\b|\b(?<!anything )(in|of) +`?\S+\.\w", re.I
)


def diff_warnings(
    mirror: Mirror, plan: RunPlan, commit: str, earlier: Sequence[RunPlan], *, has_outcomes: bool = False
) -> list[Finding]:
    """Return the warnings about the change that the engine made in the commit, fit to be stored and shown.

    `earlier` are the plans of the runs that it goes on from. Warnings are advice, so no diff is odd enough to
    keep a run from ending or the inbox from opening.
    """
    try:
        return examine_diff(mirror, plan, commit, earlier, has_outcomes=has_outcomes)
    except Exception as error:
        return [
            Finding(FindingKind.DIFF_NOT_EXAMINED, f"The diff could not be examined: {one_line(str(error))}")
        ]


def examine_diff(
    mirror: Mirror, plan: RunPlan, commit: str, earlier: Sequence[RunPlan], *, has_outcomes: bool = False
) -> list[Finding]:
    """Return what `diff_warnings` does, but raise any error, which a cache must not take for an answer."""
    warnings = *undone_changes(mirror, plan, commit, earlier), *_find_warnings(mirror, plan, commit)
    shown = (FindingKind.DELETED_TESTS, FindingKind.SKIPPED_TESTS) if has_outcomes else ()
    return [warning.cleaned(strip_controls) for warning in warnings if warning.kind not in shown]


def _find_warnings(mirror: Mirror, plan: RunPlan, commit: str) -> Iterator[Finding]:
    changes = mirror.changes(plan.untouched, commit)
    is_test = matcher(mirror.project.tests, "tests")
    deleted = sum(change.status == "D" for change in changes)
    if deleted >= _MASS_DELETION:
        files = sum(1 for _ in mirror.entries(plan.untouched))
        if deleted * 2 >= files:
            sentence = f"Mass deletion: {deleted} of the base's {files} files are gone."
            yield Finding(FindingKind.BULK_CHANGE, sentence)
    yield from _bulk_additions(mirror, changes)
    tests = [change for change in changes if is_test(change.path)]
    if all(change.status == "A" for change in tests):  # then no patch is needed
        yield from weakened_tests([_new_file(mirror, change) for change in tests], set(), is_test)
    else:
        gone = {change.path for change in changes if change.status == "D"}
        yield from weakened_tests(history.diffs(mirror.path, plan.untouched, commit), gone, is_test)
    if edited := changed_gate_files(mirror, plan.untouched, commit, plan.criterion):
        yield Finding.naming(FindingKind.EDITED_GATE_FILES, "Edited gate or CI files:", edited)
    yield from out_of_scope([change.path for change in changes], plan.files, plan.scope_out, is_test)


def weakened_tests(
    diffs: Sequence[FileDiff], gone: set[str], is_test: Callable[[str], bool]
) -> Iterator[Finding]:
    """Yield warnings about deleted or skipped tests, changed assertions and edited test data.

    What was only moved to another test file, or indented, does not count.
    """
    tests = [diff for diff in diffs if is_test(diff.stat.path)]
    left = (d.stat.renamed_from for d in diffs if d.stat.renamed_from and not is_test(d.stat.path))
    files = {diff.stat.path for diff in tests if diff.stat.path in gone} | set(filter(is_test, left))
    kept = [diff for diff in tests if diff.stat.path not in gone]
    added = [line for diff in tests for line in diff.text("added")]
    removed = [line for diff in tests for line in diff.text("removed")]

    missing = _test_names(line for diff in kept for line in diff.text("removed")) - _test_names(added)
    softened = _unmatched(kept, "removed", _ASSERTION, added)
    is_renaming = not softened and len(_test_names(added) - _test_names(removed)) >= len(missing)
    if names := files | (set() if is_renaming else missing):
        yield Finding.naming(FindingKind.DELETED_TESTS, "Deleted tests:", names)
    if skipping := _unmatched(tests, "added", _SKIP, removed):
        yield Finding.naming(FindingKind.SKIPPED_TESTS, "Skipped tests in", skipping)
    if softened:
        assertions = counted(softened.total(), "assertion")
        yield Finding.naming(FindingKind.CHANGED_ASSERTIONS, f"{assertions} removed or changed in", softened)
    if data := [d.stat.path for d in kept if not CODE.search(d.stat.path) and _is_rewritten(d)]:
        yield Finding.naming(FindingKind.EDITED_TEST_DATA, "Edited or moved test data:", data)


def out_of_scope(
    paths: Sequence[str], wanted: Sequence[str], unwanted: Sequence[str], is_test: Callable[[str], bool]
) -> Iterator[Finding]:
    """Yield warnings about changed paths that the item puts out of scope, or does not list.

    Both lists are prose, so they count as far as they name paths. Tests need not be listed.
    """
    is_named = named_in(wanted)
    is_barred = named_in([line for line in unwanted if not _QUALIFIED.search(line)])
    others = [path for path in paths if not (is_named and is_named(path))]
    if forbidden := [path for path in others if is_barred and is_barred(path)]:
        yield Finding.naming(FindingKind.OUT_OF_SCOPE, "Changed what the item puts out of scope:", forbidden)
    if is_named and (strays := [path for path in others if not is_test(path) and path not in forbidden]):
        yield Finding.naming(FindingKind.OUT_OF_SCOPE, "Outside the item's files to modify:", strays)


def _new_file(mirror: Mirror, change: Change) -> FileDiff:
    (size,) = history.sizes(mirror.path, [change.new_blob])
    content = mirror.objects.read(change.new_blob)[1] if 0 < size <= _LARGEST_READ_BYTES else b""
    lines = [] if b"\0" in content else content.decode(errors="replace").split("\n")
    return FileDiff(FileStat(change.path, len(lines), 0), [Line("added", line) for line in lines])


def _test_names(lines: Iterable[str]) -> set[str]:
    return {match[1] or match[2] for line in lines if _is_code(line) and (match := _TEST.search(line[:500]))}


def _is_code(line: str) -> bool:
    return not re.match(r"\s*(#(?!\[|if\b)|//|\"\"\"|import |from )", line)


def _unmatched(
    diffs: Iterable[FileDiff],
    side: Literal["added", "removed"],
    sign: re.Pattern[str],
    other_side: Iterable[str],
) -> Counter[str]:
    """Count, for each file, the lines that match `sign` and have no equal on the diff's other side."""
    twins = Counter("".join(line.split()) for line in other_side)
    found = Counter[str]()
    for diff in diffs:
        for line in diff.text(side):
            if sign.search(line[:500]) and _is_code(line):
                squeezed = "".join(line.split())
                twins[squeezed] -= 1
                found[diff.stat.path] += twins[squeezed] < 0
    return +found


def _is_rewritten(diff: FileDiff) -> bool:
    facts = " ".join(line.text for line in diff.lines if line.kind == "fact")
    return bool(
        diff.stat.removed or diff.stat.renamed_from or ("Binary" in facts and "new file" not in facts)
    )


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
