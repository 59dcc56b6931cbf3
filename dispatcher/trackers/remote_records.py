"""What remote trackers have in common: comments marked with a key, and records that may be malformed."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Any

from loguru import logger
from pydantic import AfterValidator, ValidationError

from dispatcher.domain.item import Comment, Item
from dispatcher.domain.text import clip, one_line, strip_controls
from dispatcher.trackers.contract import BadAnswer

Json = dict[str, Any]
Moment = Annotated[
    datetime, AfterValidator(lambda moment: moment if moment.tzinfo else moment.replace(tzinfo=UTC))
]

_COMMENT_CHARACTERS = 60_000  # GitHub refuses more than 65,536
_MARKER = re.compile(r"\s*^<!-- dispatcher:([\w-]+) -->\s*\Z", re.MULTILINE)


def marked(comment: Comment) -> str:
    """Return the comment's text with a hidden marker of its key, by which it is found again.

    The marker is the whole last line, so that one in quoted text cannot be taken for it.
    """
    text = clip(strip_controls(comment.text), _COMMENT_CHARACTERS)
    return f"{text}\n\n<!-- dispatcher:{comment.key} -->" if comment.key else text


def unmarked(text: str) -> Comment:
    """Return the comment that `marked` wrote as this text. Text with no marker gives one with no key."""
    marker = _MARKER.search(text[-200:])
    return Comment(text.removesuffix(marker[0]), marker[1]) if marker else Comment(text)


class Reader:
    """Turns a tracker's records into items. In a listing, a malformed one is skipped and logged once."""

    def __init__(self, read: Callable[[Any], Item], id_key: str) -> None:
        self._read = read
        self._id_key = id_key
        self._logged: set[str] = set()

    def one(self, record: Any) -> Item:
        try:
            return self._read(record)
        except ValidationError as error:
            name = record.get(self._id_key) if isinstance(record, dict) else None
            flaws = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise BadAnswer(one_line(f"item {name} is malformed ({flaws})", 300)) from None

    def all(self, records: Iterable[Any]) -> Iterator[Item]:
        for record in records:
            try:
                yield self.one(record)
            except BadAnswer as error:
                if str(error) not in self._logged:
                    self._logged.add(str(error))
                    logger.warning("{}, and is skipped", error)
