"""What an engine notices and leaves alone, as an inbox item that waits for a person's touch.

Whether it still waits is told from the item alone, so that every worker on a tracker agrees. It has a label,
and a mark in its description. Once it is in the inbox, the worker comments on it. From then on, only a person
can have given it another status or taken the label off.
"""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from dispatcher.domain.effect import EffectStatus
from dispatcher.domain.item import Item, Status, Task
from dispatcher.domain.text import one_line

LABEL = "engine-noticed"
MOST_IN_A_RUN = 3
LONGEST_TEXT = 2_000  # characters
# The keys of the worker's comments on such an item.
FILED = "noticed"
FILED_WITHOUT_LABEL = "noticed-unlabelled"  # in a tracker that keeps no labels
TOUCHED = "noticed-touched"  # where the label cannot be taken off

_LONGEST_TITLE = 200
_COMPARED_LETTERS = 120  # fewer than a cut title has, so punctuation cannot move the end of what is compared
_MARK = re.compile(r"\bdispatcher-noticed-[\da-f]{16}\b")
# What a forge reads as a mention or as an issue, in a title and in the commit that is named after it.
_REFERENCE = re.compile(r"(?<![^\W_])@(?=\w)|(?:[#!]|\bGH-|/issues/|/pulls?/)(?=\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Captured:
    """A text that a run has captured, and what has come of it."""

    text: str
    source_id: str  # the item that the run was for
    run_id: str
    item_id: str | None  # of the item that was made of it
    stage: EffectStatus
    error: str | None

    @property
    def title(self) -> str:
        return title_of(self.text)

    @property
    def outcome(self) -> str:
        if self.item_id:
            return f"Captured as item {self.item_id}"
        if self.stage is not EffectStatus.SETTLED:
            return "Not in the inbox yet, and the worker will try again"
        return "Not captured, as the tracker did not take it" if self.error else "Known already"


def title_of(text: str) -> str:
    """Return the first line that has words, changed so that it mentions nobody and closes no issue."""
    line = next((line for line in text.splitlines() if _letters(line)), "")
    return one_line(_REFERENCE.sub(r"\g<0> ", line), _LONGEST_TITLE)


def is_same(text: str, other: str) -> bool:
    """Return whether two texts have the same title, letter case, spaces and punctuation aside."""
    return _letters(title_of(text)) == _letters(title_of(other))


def why_refused(text: str, of_this_run: Sequence[str], earlier: Sequence[str]) -> str | None:
    """Return what to tell an engine whose text is not to be captured."""
    if not title_of(text):
        return "it has no words. Give a short title, and any details on further lines"
    if any(is_same(text, other) for other in (*of_this_run, *earlier)):
        return "it has been captured already"
    if len(of_this_run) >= MOST_IN_A_RUN:
        return f"a run may capture only {MOST_IN_A_RUN} things. If this one matters, say so in your summary"
    return None


def mark_of(text: str, project: str) -> str:
    """Return the word by which the text's item is found again, whatever has become of its title."""
    digest = hashlib.sha256(f"{project}\n{_letters(title_of(text))}".encode()).hexdigest()
    return f"dispatcher-noticed-{digest[:16]}"


def task_for(text: str, project: str, item_id: str, run_id: str) -> Task:
    """Return the new item. The engine's text is in a code block, where nothing reads a field or a mention."""
    fence = "~~~~" + max(re.findall("~+", text), default="")
    paragraphs = (
        f"An engine noticed this while it worked on item {item_id}, in run {run_id}:",
        f"{fence}text\n{text}\n{fence}",
        f"This line keeps it from being captured again: {mark_of(text, project)}",
    )
    return Task(title=title_of(text), description="\n\n".join(paragraphs), project=project, labels=(LABEL,))


def has_label(task: Task) -> bool:
    return LABEL in map(str.lower, task.labels)


def is_noticed(item: Item) -> bool:
    """Return whether an engine has captured the item, as far as the fields that it came with show."""
    return has_label(item) or is_filed(item) or bool(_MARK.search(item.description))


def is_filed(item: Item) -> bool:
    return any(comment.key in (FILED, FILED_WITHOUT_LABEL) for comment in item.comments)


def is_untouched(item: Item) -> bool:
    """Return whether an engine has captured the item, and no person has touched it. It needs the comments."""
    keys = {comment.key for comment in item.comments}
    if TOUCHED in keys:
        return False
    if not is_filed(item):  # a tracker may add it as ready, on its way to the inbox
        return is_noticed(item)
    return item.status is Status.INBOX and (has_label(item) or FILED_WITHOUT_LABEL in keys)


def _letters(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(each for each in folded if unicodedata.category(each)[0] in "LMN")[:_COMPARED_LETTERS]
