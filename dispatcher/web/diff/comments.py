"""Comments on lines, as the page's script sends them with a retry."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.domain.text import one_line, strip_controls
from dispatcher.errors import UsageError

LONGEST_COMMENT = 5_000  # characters. A brief has no more of one
MOST_COMMENTS = 200


class _LineComment(BaseModel):
    model_config = ConfigDict(strict=True)

    path: str = Field(min_length=1, max_length=4096)
    line: int = Field(ge=1, lt=10**9)
    text: str
    removed: str | None = Field(None, max_length=1000)  # the text of a removed line. `line` is its old number


def parse_comments(values: Sequence[str]) -> list[Feedback]:
    """Read comments that are each written as JSON, with a path, a line and a text. Raises `UsageError`."""
    if len(values) > MOST_COMMENTS:
        raise UsageError(f"there are {len(values):,} line comments, and the most is {MOST_COMMENTS}")
    return [_parse_comment(value) for value in values]


def _parse_comment(value: str) -> Feedback:
    try:
        comment = _LineComment.model_validate_json(value)
    except ValidationError:
        raise UsageError(
            f"a line comment needs a path, a line number and a text, as JSON, not {one_line(value, 80)!r}"
        ) from None
    text = comment.text.replace("\r\n", "\n").strip()
    feedback = Feedback(FeedbackKind.COMMENT, text, path=comment.path, line=comment.line)
    subject = f"the comment on {one_line(feedback.place)}"
    if not text:
        raise UsageError(f"{subject} is empty. Write something, or remove it")
    if len(text) > LONGEST_COMMENT:
        raise UsageError(f"{subject} has {len(text):,} characters, and the most is {LONGEST_COMMENT:,}")
    if comment.removed is None:
        return feedback
    # The result has no such line for a retry to look up, so the comment is on the file, and quotes it.
    excerpt = f"Removed, and was line {comment.line}:\n{strip_controls(comment.removed)}"
    return replace(feedback, line=None, excerpt=excerpt)
