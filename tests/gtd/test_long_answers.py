"""An answer is kept whole, and a commit message stays short."""

from dispatcher.domain.summary import LONGEST_SUMMARY
from tests.support.app import FIX
from tests.support.mcp_client import connected
from tests.support.scripted_model import finish

LINES = ["Lesson: This is a finding too.", *(f"Finding {n} is über-important." for n in range(4500))]
ANSWER = "\n".join(LINES)  # more bytes than one argument of a command can hold


def test_a_long_answer_from_standard_input_is_whole_wherever_it_is_read(app):
    (app.root / "answer").write_text(ANSWER)
    (record,) = app.night(f"finish answered - < {app.root}/answer")

    assert record["summary"] == ANSWER
    for page in (app.comment, app.cli("review", "1").stdout, app.cli("show", "1").stdout):
        assert {line.strip("| ") for line in page.splitlines()} >= set(LINES)
    assert "`dispatcher review 1` shows them all" in app.comment[-1000:]  # a tracker that cuts keeps the end
    assert len(app.cli("review").stdout) < 2000
    with connected(app) as call:
        parts = [call("review", item="1")]
        while offset := parts[-1].get("next_offset"):
            parts.append(call("review", item="1", offset=offset))
    assert "".join(part["summary"] for part in parts) == ANSWER


def test_an_engine_is_told_of_the_limit_and_can_shorten_its_answer(app):
    record = app.run(finish("answered", "x" * (LONGEST_SUMMARY + 1)), finish("answered", "Short."), exits=10)
    assert (record["summary"], record["warnings"]) == ("Short.", [])
    assert "over 200,000 characters" in app.cli("logs", "1").stdout


def test_an_answer_that_is_never_shortened_is_kept_with_a_warning(app):
    (app.root / "answer").write_text(ANSWER * 2)
    (record,) = app.night(
        f"test -e {app.root}/answer && finish answered - < {app.root}/answer; rm -f {app.root}/answer"
    )
    assert record["answered"] and "characters omitted" in record["summary"]
    assert "dispatcher logs" in record["warnings"][0]
    assert app.cli("logs", "1").stdout.count(LINES[3000]) >= 2


def test_a_long_summary_makes_a_short_commit_message(app):
    (app.root / "answer").write_text(ANSWER)
    (record,) = app.night(f"{FIX}; finish done - < {app.root}/answer")
    assert record["summary"] == ANSWER
    assert len(app.git("log", "-1", "--format=%B", record["commit"])) < 6000
