"""Done takes a claim and a matching receipt, whoever writes to the ledger and however."""

import contextlib
import itertools
import sqlite3
import time
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from dispatcher.domain.effect import PostComment
from dispatcher.domain.evidence import Claim, Criterion, Receipt, Verdict
from dispatcher.domain.outcome import Blocked, Canceled, Cause, Done, Failed, FailureMode, Infra
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import AttemptReport, Conclusion, RunProgress
from dispatcher.domain.run import Run, RunState
from dispatcher.domain.state_machine import AlreadyFinal, IllegalTransition, StaleRevision, TransitionError
from dispatcher.errors import DispatcherError
from dispatcher.ledger import Ledger

CRITERION = Criterion(None, ("make test",), 900, (), ())
CLAIM = Claim("done", "Did it.")
OTHER_ENDINGS = [Blocked("?"), Failed(FailureMode.LOOP, ""), Infra(Cause.LANE, ""), Canceled("")]
FLAWS = {
    "commit": {"commit": "another"},
    "base": {"base": "another"},
    "criterion": {"criterion": "another"},
    "red": {"verdict": Verdict.CHECK_FAILED, "exit_code": 1},
    "rewritten": {"verdict": Verdict.CHECK_ERROR},
    "old": {"age": 24 * 3600 + 60},
    "future": {"age": -6 * 60},
}
_ids = itertools.count()
with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)


def begin(ledger, item_id=None):
    name = str(next(_ids))
    return ledger.runs.begin(
        RunPlan(name, item_id or name, "Title", 1, "project", "lane", "main", "base", CRITERION)
    )


def receipt(age=0, **changes):
    fine = Receipt(
        CRITERION.digest, "base", "commit", "tree", Verdict.PASSED, "", 0, 1, "", "", time.time() - age
    )
    return replace(fine, **changes)


def end(ledger, run, outcome):
    return ledger.runs.end(
        run, Conclusion(AttemptReport(outcome, RunProgress(), None), "commit"), None, [PostComment()]
    )


def succeed_by_hand(sql, run, receipt_id):
    sql(
        """UPDATE runs SET state = 'SUCCEEDED', disposition = 'done', summary = '', diffstat = '',
           ended_at = 1, receipt_id = ?, revision = revision + 1 WHERE id = ?""",
        (receipt_id, run.id),
    )


EVENTS = st.one_of(
    st.tuples(st.just("iterate"), st.none()),
    st.tuples(st.just("claim"), st.sampled_from(["commit", "commit", "other commit"])),
    st.tuples(st.just("end"), st.sampled_from(OTHER_ENDINGS)),
    st.tuples(st.just("done"), st.sampled_from([None] * 5 + list(FLAWS))),
    st.tuples(st.just("done by hand"), st.sampled_from([None] * 5 + list(FLAWS))),
)


@with_fixtures
@given(events=st.lists(EVENTS, max_size=8))
@example(events=[("claim", "commit"), ("done", None), ("iterate", None)])
@example(events=[("claim", "commit"), ("done by hand", None), ("end", Canceled(""))])
@example(events=[("claim", "commit"), ("iterate", None), ("done by hand", None)])
def test_a_run_is_done_exactly_when_a_standing_claim_meets_its_own_receipt(ledger, sql, events):
    run, standing, expected = begin(ledger), None, None
    for event, value in events:
        with contextlib.suppress(TransitionError, ValueError, sqlite3.IntegrityError):
            match event:
                case "iterate":
                    store = ledger.runs.void_claim if standing else ledger.runs.save_progress
                    run = store(run, RunProgress())
                case "claim":
                    run = ledger.runs.claim(run, RunProgress(), CLAIM, value)
                case "end":
                    run = end(ledger, run, value)
                case "done":
                    run = end(ledger, run, Done(CLAIM, receipt(**FLAWS.get(value, {}))))
                case "done by hand":
                    succeed_by_hand(sql, run, ledger.receipts.add(receipt(**FLAWS.get(value, {}))))

        if expected is None:
            if event.startswith("done") and value is None and standing == "commit":
                expected = "done"
            elif event == "end" and not (standing and isinstance(value, Blocked)):
                expected = value.disposition
            standing = {"iterate": None, "claim": standing or value}.get(event, standing)
        ending = ledger.runs.record(run.id).ending
        assert (ending and ending.disposition) == expected


ASSIGNMENTS = st.dictionaries(
    st.sampled_from(["claim_id", "commit_id", "receipt_id", "base", "criterion", "id"]),
    st.sampled_from(["NULL", "1", "2", "'commit'", "'another'"]),
    max_size=3,
)


@with_fixtures
@given(claimed=st.booleans(), writes=st.lists(st.tuples(st.sampled_from(RunState), ASSIGNMENTS), max_size=5))
@example(
    claimed=False,
    writes=[
        (RunState.VERIFYING, {"claim_id": "1", "commit_id": "'commit'"}),
        (RunState.SUCCEEDED, {"receipt_id": "1"}),
    ],
)
@example(claimed=True, writes=[(RunState.SUCCEEDED, {"commit_id": "'commit'", "receipt_id": "1"})])
def test_no_update_makes_a_run_done_on_the_evidence_of_another(ledger, sql, claimed, writes):
    end(ledger, ledger.runs.claim(begin(ledger), RunProgress(), CLAIM, "commit"), Done(CLAIM, receipt()))
    run = begin(ledger)
    if claimed:
        ledger.runs.claim(run, RunProgress(), CLAIM, "another")

    for state, assignments in writes:
        ending = {"disposition": "'done'", "ended_at": "1"} if state is RunState.SUCCEEDED else {}
        columns = {"state": f"'{state}'", "revision": "revision + 1", **ending, **assignments}
        with contextlib.suppress(sqlite3.IntegrityError):
            changes = ", ".join(f"{column} = {value}" for column, value in columns.items())
            sql(f"UPDATE OR REPLACE runs SET {changes} WHERE item_id = ?", (run.id,))

    assert sql("SELECT disposition FROM runs WHERE item_id = ?", (run.id,)).fetchall() == [(None,)]


@pytest.mark.parametrize("flaw", FLAWS)
def test_the_database_refuses_each_flaw_in_a_receipt(ledger, sql, flaw):
    run = ledger.runs.claim(begin(ledger), RunProgress(), CLAIM, "commit")
    with pytest.raises(sqlite3.IntegrityError, match="fresh passing receipt"):
        succeed_by_hand(sql, run, ledger.receipts.add(receipt(**FLAWS[flaw])))


@pytest.mark.parametrize("age", [24 * 3600 - 60, -4 * 60])
def test_a_receipt_holds_for_a_day_and_allows_for_skew(ledger, age):
    run = ledger.runs.claim(begin(ledger), RunProgress(), CLAIM, "commit")
    assert end(ledger, run, Done(CLAIM, receipt(age))).state is RunState.SUCCEEDED


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE runs SET summary = 'better', revision = revision + 1",
        "UPDATE runs SET state = 'RUNNING', disposition = NULL, ended_at = NULL, revision = revision + 1",
        "DELETE FROM runs",
        "REPLACE INTO runs (id, item_id, number, base, criterion, plan, started_at, tally)"
        " SELECT id, item_id, number, base, criterion, plan, started_at, tally FROM runs",
        "INSERT INTO runs (id, item_id, number, base, criterion, plan, started_at, tally, state, disposition,"
        " ended_at) VALUES ('x', 'x', 1, '', '', '', 0, '', 'SUCCEEDED', 'done', 0)",
        "UPDATE receipts SET commit_id = 'another'",
        "REPLACE INTO receipts SELECT * FROM receipts",
        "DELETE FROM receipts",
        "UPDATE claims SET commit_id = 'another'",
        "REPLACE INTO claims SELECT * FROM claims",
        "DELETE FROM claims",
    ],
)
def test_what_has_ended_is_never_rewritten(ledger, sql, statement):
    end(ledger, ledger.runs.claim(begin(ledger), RunProgress(), CLAIM, "commit"), Done(CLAIM, receipt()))
    with pytest.raises(sqlite3.IntegrityError, match=r"never|starts as RUNNING"):
        sql(statement)


def test_stale_illegal_and_terminal_are_told_apart_and_store_nothing(ledger):
    first = begin(ledger)
    second = ledger.runs.save_progress(first, RunProgress())
    with pytest.raises(StaleRevision):
        end(ledger, first, Canceled(""))
    with pytest.raises(IllegalTransition):
        end(ledger, second, Done(CLAIM, receipt()))
    assert ledger.runs.record(first.id).effects == ()

    ended = end(ledger, second, Blocked("?"))
    for run in (second, ended):
        with pytest.raises(AlreadyFinal):
            ledger.runs.save_progress(run, RunProgress())


def test_only_a_claim_of_done_can_be_verified_or_make_a_done():
    with pytest.raises(IllegalTransition):
        Run(id="1", base="base", criterion="criterion").verifying(Claim("blocked", "?"), "commit")
    with pytest.raises(ValueError, match="claim of done"):
        Done(Claim("failed", ""), receipt())


def test_an_item_has_one_live_run(ledger):
    begin(ledger, "7")
    with pytest.raises(sqlite3.IntegrityError, match="live run"):
        begin(ledger, "7")


def test_a_ledger_from_a_later_version_is_left_alone(sql, tmp_path):
    sql("PRAGMA user_version = 999")
    with pytest.raises(DispatcherError, match="newer dispatcher"):
        Ledger(tmp_path / "ledger")
