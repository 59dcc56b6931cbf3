"""Comments that are marked with a key, and records that may be malformed."""

import pytest
from pydantic import BaseModel

from dispatcher.domain.item import Comment
from dispatcher.trackers.contract import BadAnswer
from dispatcher.trackers.remote_records import Moment, Reader, marked, unmarked


@pytest.mark.parametrize(
    "comment",
    [
        Comment("Done.", "run-1"),
        Comment("A person's words."),
        Comment("Quoted <!-- dispatcher:other -->", "run-1"),
    ],
)
def test_a_comment_reads_back_with_its_own_key(comment):
    assert unmarked(marked(comment)) == comment


def test_a_marker_counts_only_at_the_end():
    assert unmarked("<!-- dispatcher:run-1 -->\nMy reply.").key is None
    assert unmarked("Done.\r\n\r\n<!-- dispatcher:run-1 -->\r\n") == Comment("Done.", "run-1")


def test_a_long_comment_is_cut_to_what_github_takes_and_keeps_its_key():
    text = marked(Comment("\x1b[31m" + "x" * 200_000, "run-1"))
    assert len(text) < 65_536 and "\x1b" not in text and unmarked(text).key == "run-1"


class Record(BaseModel):
    number: int
    at: Moment


def test_a_time_with_no_zone_is_in_utc():
    times = "1970-01-01T00:01:00", "1970-01-01T02:01:00+02:00"
    assert [Record(number=1, at=text).at.timestamp() for text in times] == [60, 60]


def test_a_malformed_record_is_skipped_in_a_listing_and_named_when_it_is_asked_for():
    reader = Reader(Record.model_validate, "number")
    records = [{"number": 1, "at": "soon"}, "text", {"number": 2, "at": "2030-01-01T00:00:00Z"}]
    assert [record.number for record in reader.all(records)] == [2]
    with pytest.raises(BadAnswer, match=r"item 1 is malformed \(at: "):
        reader.one(records[0])
