"""Merging the versions of a changelog that a mirror holds. Each is a blob, and all zeros is no file."""

import functools
import os
import re
from pathlib import Path

from dispatcher.domain import changelog_merge
from dispatcher.domain.changelog import Section
from dispatcher.repository.objects import Objects, object_format

_LARGEST_BYTES = 2 * 2**20


def can_merge(mirror: Path, old: str, ours: str, theirs: str) -> bool:
    sections = [section for blob in (old, ours, theirs) if (section := _parsed(mirror, blob))]
    return len(sections) == 3 and changelog_merge.can_merge(*sections)


def merged_blob(mirror: Path, old: str, ours: str, theirs: str) -> str:
    """Store the merge of three that `can_merge`, and return its id. It ends as our file does."""
    objects = Objects(mirror)
    text = changelog_merge.merged_text(*filter(None, (_parsed(mirror, each) for each in (old, ours, theirs))))
    our_text = objects.read(ours)[1]
    ending = our_text[len(our_text.rstrip(b"\r\n")) :]
    return objects.write("blob", os.fsencode(text).rstrip(b"\r\n") + ending, object_format(ours))


@functools.lru_cache(maxsize=512)
def _parsed(mirror: Path, blob: str) -> Section | None:
    """Return None for a file that is binary or very large."""
    data = Objects(mirror).read(blob)[1] if blob.strip("0") else b""
    if b"\0" in data or len(data) > _LARGEST_BYTES:
        return None
    text = os.fsdecode(data)
    newline = re.search(r"\r?\n", text)
    return Section.parse(text if text.endswith("\n") else text + (newline[0] if newline else "\n"))
