"""One page of a diff, as the request asks for it and as the template needs it."""

import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from flask import request, url_for

from dispatcher.domain.text import escape_controls
from dispatcher.domain.unchecked import Span
from dispatcher.repository.mirror import Mirror
from dispatcher.web.diff.file_header import Uncompared, is_submodule, uncompared
from dispatcher.web.diff.paging import ChangedFile, PagedDiff, Part, paged_diff
from dispatcher.web.diff.rows import Row, read_lines, read_rows

LISTED_FILES = 500  # on one page of the file list
_HIGHLIGHT_SECONDS = 1
_ROWS_AROUND = 3  # an unchecked line, where only those are shown


@dataclass(frozen=True)
class Section:
    """One file on the page."""

    file: ChangedFile
    rows: Sequence[Row]
    is_continued: bool
    is_commentable: bool
    unchecked: Sequence[Span]
    after_gaps: frozenset[int] = frozenset()  # the indexes of the rows before which some are left out

    def is_unchecked(self, row: Row) -> bool:
        return any(span.has(row.source.line) for span in self.unchecked)

    @property
    def is_unchecked_as_a_whole(self) -> bool:
        return any(span.is_whole_file for span in self.unchecked)

    def of_unchecked_lines(self) -> "Section":
        """Return it with only the unchecked rows, and a few around each."""
        if self.is_unchecked_as_a_whole:
            return self
        marked = (index for index, row in enumerate(self.rows) if self.is_unchecked(row))
        near = {index + step for index in marked for step in range(-_ROWS_AROUND, _ROWS_AROUND + 1)}
        kept = [index for index in range(len(self.rows)) if index in near]
        gaps = frozenset(place for place, index in enumerate(kept) if place and index - 1 not in near)
        return replace(self, rows=[self.rows[index] for index in kept], after_gaps=gaps)

    @property
    def highest_number(self) -> int:
        return max(max(row.source.line.old or 0, row.source.line.new or 0) for row in self.rows)


@dataclass(frozen=True)
class DiffView:
    mirror: Mirror
    old: str
    new: str
    diff: PagedDiff
    is_commentable: bool
    page: int
    list_page: int  # the file list has pages of its own
    is_list_chosen: bool
    kept_arguments: Sequence[tuple[str, str]]  # the request's others, which say what diff this is
    unchecked: Sequence[Span]
    has_only_unchecked: bool = False

    def of_unchecked_lines(self) -> "DiffView":
        """Return a view of the unchecked lines alone. It has only the pages on which there are some."""
        pages = [kept for page in self.diff.pages if (kept := list(filter(self._has_unchecked, page)))]
        diff = replace(self.diff, pages=pages or [[]])
        page = _number_asked_for("page", default=1, last=len(diff.pages))
        return replace(self, diff=diff, page=page, has_only_unchecked=True)

    @property
    def key(self) -> str:
        """A name for all that is shown, so that a live refresh can tell when to leave it alone."""
        shown = self.old, self.new, self.is_commentable, self.page, self.list_page, self.kept_arguments
        return hashlib.sha256(repr((shown, self.unchecked)).encode()).hexdigest()[:16]

    @property
    def last_list_page(self) -> int:
        return _last_list_page(self.diff)

    @property
    def listed_files(self) -> Sequence[ChangedFile]:
        return self.diff.files[(self.list_page - 1) * LISTED_FILES : self.list_page * LISTED_FILES]

    def sections(self) -> list[Section]:
        deadline = time.monotonic() + _HIGHLIGHT_SECONDS
        sections = [self._section(part, deadline) for part in self.diff.pages[self.page - 1]]
        return [each.of_unchecked_lines() for each in sections] if self.has_only_unchecked else sections

    def uncompared(self, file: ChangedFile) -> Uncompared | None:
        return uncompared(self.mirror.path, self.diff.patch, file)

    def page_link(self, page: int, anchor: str = "diff") -> str:
        return f"?{urlencode([*self.kept_arguments, ('page', page)])}#{anchor}"

    def list_link(self, list_page: int) -> str:
        return f"?{urlencode([*self.kept_arguments, ('page', self.page), ('files', list_page)])}#diff"

    def file_link(self, file: ChangedFile) -> str:
        anchor = f"f{file.number}"
        return f"#{anchor}" if file.page == self.page else self.page_link(file.page, anchor)

    def patch_link(self) -> str:
        return url_for("diff.patch", project=self.mirror.name, old=self.old, new=self.new)

    def line_link(self, offset: int) -> str:
        return url_for("diff.line", project=self.mirror.name, old=self.old, new=self.new, offset=offset)

    def _spans_in(self, part: Part) -> list[Span]:
        path = self.diff.files[part.file_number].stat.path
        return [span for span in self.unchecked if span.path == path]

    def _has_unchecked(self, part: Part) -> bool:
        spans = self._spans_in(part)
        lines = read_lines(self.diff.patch, part) if spans else ()
        is_whole = any(span.is_whole_file for span in spans)
        return is_whole or any(span.has(each.line) for each in lines for span in spans)

    def _section(self, part: Part, deadline: float) -> Section:
        patch, file = self.diff.patch, self.diff.files[part.file_number]
        path = file.stat.path
        # A retry could not find the line in a submodule, or under a name that the page has had to alter.
        is_commentable = (
            self.is_commentable and escape_controls(path) == path and not is_submodule(patch, file)
        )
        rows = read_rows(patch, part, path, deadline)
        return Section(file, rows, part.start > file.start, is_commentable, self._spans_in(part))


def diff_view(
    mirror: Mirror, old: str, new: str, *, commentable: bool, unchecked: Sequence[Span] = ()
) -> DiffView:
    """Return the diff, at the request's `page`. Its `files` chooses the page of the file list."""
    diff = paged_diff(mirror.path, old, new)
    page = _number_asked_for("page", default=1, last=len(diff.pages))
    first_file = next((part.file_number for part in diff.pages[page - 1]), 0)
    list_page = _number_asked_for("files", default=first_file // LISTED_FILES + 1, last=_last_list_page(diff))
    kept = [pair for pair in request.args.items(multi=True) if pair[0] not in ("page", "files", "token")]
    return DiffView(
        mirror, old, new, diff, commentable, page, list_page, "files" in request.args, kept, unchecked
    )


def _last_list_page(diff: PagedDiff) -> int:
    return max(math.ceil(len(diff.files) / LISTED_FILES), 1)


def _number_asked_for(name: str, *, default: int, last: int) -> int:
    return min(max(request.args.get(name, default, type=int), 1), last)
