"""Resolving a conflict in which both sides have only added lines, as when each adds a test to one file."""

import os
import re

from dispatcher.repository import history
from dispatcher.repository.line_edits import REGULAR_FILES, LineEdits, parse_edits
from dispatcher.repository.merges import Merge
from dispatcher.repository.mirror import Mirror


def keeping_both_insertions(mirror: Mirror, merge: Merge, old: str, ours: str, theirs: str) -> Merge:
    """Return the merge of two changes of `old`, without those conflicts that are between insertions alone."""
    for path in merge.conflicts:
        entries = (mirror.objects.entry(commit, path) for commit in (old, ours, theirs))
        files = [entry for entry in entries if entry and entry.mode in REGULAR_FILES]
        if len(files) < 3:
            continue
        first, second = (
            parse_edits(history.patch_of_blobs(mirror.path, files[0].oid, f.oid)) for f in files[1:]
        )
        if first and second and (text := with_both(os.fsdecode(mirror.blob(old, path)), first, second)):
            tree = history.with_file(mirror.path, merge.tree, path, text, files[1].mode)
            conflicts = tuple(other for other in merge.conflicts if other != path)
            merge = Merge(tree, conflicts, is_clean=not conflicts)
    return merge


def with_both(old: str, ours: LineEdits, theirs: LineEdits) -> str | None:
    """Return the text with both sides' edits, ours first. None if one replaces what the other touches."""
    edits = sorted(dict.fromkeys((*ours.edits, *theirs.edits)), key=lambda edit: edit.start)
    lines = re.findall(r"[^\n]*\n|[^\n]+", old)
    merged: list[str] = []
    for before, edit in zip([None, *edits], edits, strict=False):
        if before and edit.start <= before.end and (before.removed or edit.removed):
            return None
        if any("\n\\" in line for line in edit.added):  # git's remark that the file ends in no newline
            return None
        merged += *lines[before.end if before else 0 : edit.start], *edit.added
    return "".join([*merged, *lines[edits[-1].end :]]) if edits else None
