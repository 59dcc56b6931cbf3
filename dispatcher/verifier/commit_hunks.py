"""The hunks of an engine's change outside the tests, and the trees that lack some of them."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from dispatcher.domain import hunks
from dispatcher.domain.hunks import Hunk, Source
from dispatcher.domain.record import RunRecord
from dispatcher.domain.unchecked import Span
from dispatcher.repository import history
from dispatcher.repository.line_edits import REGULAR_FILES
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import FOLDER, Entry
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.code_lines import code_lines
from dispatcher.verifier.file_roles import is_prose
from dispatcher.verifier.inline_tests import test_lines
from dispatcher.verifier.sides import Sides
from engines.contract import Interrupted

_HEADER = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


@dataclass(frozen=True)
class _Version:
    entry: Entry | None  # None if this side has no such file
    source: Source | None  # None if it is binary, very large, a link or a submodule
    has_tests: bool = False


@dataclass(frozen=True)
class _ChangedFile:
    path: str
    old: _Version
    new: _Version
    hunks: tuple[Hunk, ...]


class CommitHunks:
    def __init__(self, mirror: Mirror, record: RunRecord, commit: str, stop: ShouldStop) -> None:
        self._mirror = mirror
        self._commit = commit
        self._files = list(self._changed_files(record, stop))
        self.hunks = [hunk for file in self._files for hunk in file.hunks]

    def tree_without(self, taken: Collection[Hunk]) -> str:
        entries: dict[str, Entry | None] = {}
        for file in self._files:
            if own := [hunk for hunk in file.hunks if hunk in taken]:
                entries[file.path] = None
                if entry := self._entry_without(file, own):
                    entries[entry.path] = entry
        return self._mirror.objects.with_entries(self._commit, entries)

    def _entry_without(self, file: _ChangedFile, taken: list[Hunk]) -> Entry | None:
        old, new = file.old, file.new
        is_whole = not old.entry and not new.has_tests and len(taken) == len(file.hunks)
        if is_whole or not (new.entry and old.source and new.source):
            return old.entry
        of_lines = [hunk for hunk in taken if hunk.added or hunk.removed]
        text = hunks.without(old.source, new.source, of_lines)
        named = old.entry if old.entry and of_lines != taken else new.entry
        return named._replace(oid=self._mirror.git("hash-object", "-w", "--stdin", stdin=text))

    def _changed_files(self, record: RunRecord, stop: ShouldStop) -> Iterator[_ChangedFile]:
        plan, tests = record.plan, record.progress.tests
        checks = Sides.of(self._mirror, plan, self._commit, tests.files if tests else ()).checks
        checks |= set(plan.tests.held_back if plan.tests else ())
        for stat in history.stats(self._mirror.path, plan.untouched, self._commit):
            if stop():
                raise Interrupted
            old_path = stat.renamed_from or stat.path
            if stat.path not in checks and not (is_prose(old_path) and is_prose(stat.path)):
                old, new = self._version(plan.untouched, old_path), self._version(self._commit, stat.path)
                yield _ChangedFile(stat.path, old, new, tuple(self._hunks(stat.path, old, new)))

    def _version(self, commit: str, path: str) -> _Version:
        entry = self._mirror.objects.entry(commit, path)
        if not entry or entry.mode == FOLDER:
            return _Version(None, Source((), ()))
        (size,) = history.sizes(self._mirror.path, [entry.oid])
        if entry.mode not in REGULAR_FILES or size > history.LARGEST_PARSED_BYTES:
            return _Version(entry, None)
        text = os.fsdecode(self._mirror.blob(commit, path))
        if "\0" in text:
            return _Version(entry, None)
        tests = test_lines(path, text)
        code = ["" if number in tests else line for number, line in enumerate(code_lines(path, text), 1)]
        return _Version(entry, Source(_LINE.findall(text), code), bool(tests))

    def _hunks(self, path: str, old: _Version, new: _Version) -> Iterator[Hunk]:
        is_moved = old.entry and new.entry and old.entry._replace(oid=new.entry.oid) != new.entry
        if is_moved or not (old.source and new.source):
            yield Hunk(Span(path))
        if not (old.source and new.source):
            return
        edits = [(range(1, len(old.source.lines) + 1), range(1, len(new.source.lines) + 1))]
        if old.entry and new.entry:
            patch = history.patch_of_blobs(self._mirror.path, old.entry.oid, new.entry.oid)
            # An attribute can make git show no lines of a file that has changed.
            edits = [(_lines(*each[:2]), _lines(*each[2:])) for each in _HEADER.findall(patch)] or edits
        yield from hunks.split(path, old.source, new.source, edits)


def _lines(first: str, count: str) -> range:
    """Return the lines that one side of a hunk's header names. For none, git names the line before."""
    start = int(first) + (count == "0")
    return range(start, start + int(count or 1))
